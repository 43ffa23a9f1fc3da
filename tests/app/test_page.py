import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.app.browser import browsing, field, run
from tests.app.live import running_service, wait_until
from tests.app.studies import LIVES, SHORT, STUDY
from tests.app.test_examples import EXAMPLES

HOSTILE = "=<img src=x onerror=alert(1)>'$(exit 1)'''"


@pytest.fixture
def page(service):
    with browsing(service.client.base_url) as opened:
        yield opened


def open_request(page, request):
    expect(page.locator("#workbench")).to_be_visible()
    file = {
        "name": "r.json",
        "mimeType": "application/json",
        "buffer": json.dumps(request).encode(),
    }
    page.locator("#file").set_input_files(file)
    expect(page.locator("#example")).to_have_value("")


def downloaded(page, button):
    with page.expect_download() as started:
        page.get_by_role("button", name=button, exact=True).click()
    return Path(started.value.path()).read_text()


def test_an_example_gives_its_limit_its_plot_and_its_stan_file(page):
    assert "Answered" in run(page)
    expect(page.get_by_role("cell", name="23.301")).to_be_visible()
    assert page.locator("#result img").evaluate("image => image.decode().then(() => image.width)")
    assert json.loads(downloaded(page, "JSON"))["levels"] == [0.9, 0.95]
    page.get_by_role("radio", name="export").check()
    expect(page.locator("#status")).to_contain_text("has changed")
    run(page)
    assert "matchprior_log_prior" in downloaded(page, "prior.stan")


def test_a_workspace_opens_unchanged(page):
    open_request(page, json.loads((EXAMPLES / "workspace.json").read_text()))
    run(page)
    expect(page.get_by_role("heading", name="Limits for mu")).to_be_visible()


@pytest.mark.parametrize(
    ("name", "text", "mentions", "selected"),
    [
        ("parameters", '{"s": {}, "b": {"lower": "x"}, "eps": {}}', "number", '"x"'),
        ("constants", "{t: 27}", "well formed", None),
        (
            "observations",
            "n ~ poisson(s)\n\ny ~ poison(b)\nz ~ poisson(eps)",
            "poisson",
            "y ~ poison(b)",
        ),
        ("interest", HOSTILE, "", None),
    ],
)
def test_an_error_is_shown_at_its_field(page, name, text, mentions, selected):
    (box := field(page, name)).fill(text)
    run(page)
    assert box.get_attribute("aria-invalid") == "true"
    assert mentions in page.locator(f"#{box.get_attribute('aria-describedby')}").inner_text()
    if selected:
        assert (
            box.evaluate("box => box.value.slice(box.selectionStart, box.selectionEnd)") == selected
        )
    assert page.locator("img").count() == 0


def test_a_label_stays_text_in_the_page_the_csv_and_the_copies(page):
    request = {key: SHORT[key] for key in SHORT if key != "prior"} | {"priors": {HOSTILE: None}}
    open_request(page, request)
    run(page)
    expect(page.locator("th", has_text=HOSTILE)).to_be_visible()
    assert page.locator("img").count() == 1
    assert {row["prior"] for row in csv.DictReader(downloaded(page, "CSV").splitlines())} == {
        f"'{HOSTILE}"
    }
    for name, program in ("curl", ["bash", "-c"]), ("Python", [sys.executable, "-c"]):
        page.get_by_role("button", name=f"Copy as {name}").click()
        expect(page.locator("#status")).to_have_text("Copied.")
        code = page.evaluate("navigator.clipboard.readText()")
        printed = subprocess.check_output([*program, code], text=True, timeout=200)
        assert "onerror=alert(1)>" in printed
        assert "$(exit 1)" in printed


def test_a_study_shows_its_progress_and_can_be_cancelled(page, service):
    before = len(service.client.get("/v1/jobs").json())
    open_request(page, STUDY | {"replicates": 10**6})
    page.get_by_role("button", name="Run").click()
    page.wait_for_selector("progress[value]")
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#status")).to_have_text("Cancelled.")
    wait_until(lambda: len(service.client.get("/v1/jobs").json()) <= before)


def test_the_reference_lists_every_route(page, service):
    page.get_by_role("link", name="API reference").click()
    for path in service.client.get("/openapi.json").json()["paths"]:
        expect(page.get_by_role("heading", name=path).first).to_be_visible()
    expect(page.locator("#WorkspaceModel")).to_be_visible()


def test_with_keys_the_page_asks_for_one_and_never_copies_it():
    key = "a-key-of-some-length"
    with (
        running_service(workers=1, api_keys=key) as service,
        browsing(service.client.base_url) as page,
    ):
        for tried in "not-the-right-key", key:
            page.locator("#key").fill(tried)
            page.get_by_role("button", name="Use key").click()
            expect(page.locator("#key-problem")).to_contain_text("refused")
        open_request(page, {"model": LIVES, "interest": "m", "grid": {"m": [1, 2]}})
        assert "Answered" in run(page)
        page.get_by_role("button", name="Copy as curl").click()
        expect(page.locator("#snippet")).to_contain_text("$MATCHPRIOR_API_KEY")
        assert key not in page.locator("#snippet").inner_text()
