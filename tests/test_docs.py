"""Run the commands and the Python of each page in order, in a folder that has the examples."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.app.live import environment, running_service

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def harmless(line):
    """What installs, or serves until it is stopped, has only its arguments checked."""
    command = re.sub(r"\s+#.*", "", line)
    if command.startswith("make "):
        return f"{command} --dry-run --directory {ROOT}"
    if re.search(r"matchprior serve|^dask ", command):
        return f"{command} --help"
    if command.startswith("pip install"):
        extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
            "optional-dependencies"
        ]
        assert set(re.findall(r"\[(\w+)\]", line)) <= set(extras)
    if command.startswith("docker compose"):
        services = (ROOT / "docker-compose.yml").read_text()
        assert all(
            word in services for word in command.split()[2:] if word not in ("up", "--profile")
        )
    is_setup = command.startswith(("pip install", "docker compose", ". .venv"))
    return "" if is_setup else re.sub(r"\bcurl ", "curl --fail --silent --show-error ", command)


@pytest.mark.slow
@pytest.mark.timeout(1500)
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name
)
def test_every_command_runs(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    env = environment(state_dir=tmp_path / "state")
    env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), env["PATH"]])
    with running_service(workers=1) as service:
        address = f"127.0.0.1:{service.client.base_url.port}"
        for language, text in blocks(page):
            text = re.sub(r"(localhost|127\.0\.0\.1):8000", address, text)
            command = [sys.executable, "-c", text]
            if language == "sh":
                script = "\n".join(map(harmless, text.replace("\\\n", "").splitlines()))
                command = ["bash", "-e", "-o", "pipefail", "-c", script]
            ended = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, timeout=900)
            assert ended.returncode == 0, f"{text}\n{ended.stderr.decode()}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_tutorial_shows_the_example_as_it_is():
    request = (ROOT / "examples/pumps.yaml").read_text().partition("\n")[2]
    assert request in (ROOT / "docs/tutorial.md").read_text()
