import csv
import json
import os
import pty
import re
import subprocess

import numpy as np
import pytest
from typer.testing import CliRunner

from app.command.cli import cli
from app.command.request_files import read_request_file
from tests.app.live import COMMAND, free_port
from tests.app.test_examples import EXAMPLES
from tests.app.test_routes import DENSITY, NO_PRIOR, WITH_NULLS
from tests.helpers import NORMAL, assert_close, refusal


def run(*arguments, **options):
    return CliRunner().invoke(cli, [str(a) for a in arguments], catch_exceptions=False, **options)


@pytest.fixture
def request_file(tmp_path):
    path = tmp_path / "request.json"
    path.write_text(json.dumps(WITH_NULLS))
    return path


@pytest.fixture(params=["here", "on a server"])
def where(request):
    if request.param == "here":
        return []
    return ["--url", request.getfixturevalue("service").client.base_url]


def test_json_is_the_routes_answer(request_file, where, service):
    printed = json.loads(run("prior", request_file, "--json", *where).stdout)
    assert printed == service.client.post("/v1/prior", json=WITH_NULLS).json()


def test_the_summary_names_the_prior_the_values_and_the_nulls(request_file, where):
    text = run("prior", request_file, *where).stdout
    for expected in ("flat on mu + 2 * sigma = 0", "0.693147", "null", "misses_surface"):
        assert expected in text


def test_output_takes_its_form_from_its_name(request_file, where, tmp_path):
    assert "misses_surface" in run("prior", request_file, "-o", tmp_path / "a.npz", *where).stdout
    assert_close(np.load(tmp_path / "a.npz")["density"], DENSITY)
    assert "misses_surface" in run("prior", request_file, "-o", tmp_path / "a.csv", *where).stdout
    assert run("prior", request_file, "-o", tmp_path / "a.xls", *where).exit_code == 1


def test_output_never_overwrites_the_request(request_file):
    assert run("prior", request_file, "-o", request_file).exit_code == 1
    assert json.loads(request_file.read_text()) == WITH_NULLS


def test_a_port_in_use_gets_a_plain_message(service):
    assert "--port" in run("serve", "--port", service.client.base_url.port).stderr


def test_a_refusal_names_the_field_and_leaves_the_output_alone(where, tmp_path):
    kept = tmp_path / "kept.csv"
    kept.write_text("earlier results")
    result = run("prior", "-", "-o", kept, *where, input=json.dumps(WITH_NULLS | {"interest": "m"}))
    assert (result.exit_code, result.stdout) == (1, "")
    assert "/interest" in result.stderr
    assert kept.read_text() == "earlier results"


def test_a_server_that_is_not_there_gets_a_plain_message(request_file):
    result = run("prior", request_file, "--url", f"http://127.0.0.1:{free_port()}")
    assert result.exit_code == 1
    assert "Check the address" in result.stderr


def test_a_printed_example_can_be_put_to_other_questions():
    example = run("examples").stdout
    assert "eps" in run("information", "-", input=example).stdout
    assert "residual" in run("check", "-", input=run("examples", "lhc-jeffreys").stdout).stdout
    assert "lhc-ten-channels" in run("examples", "--list").stdout
    assert "Did you mean 'lhc'" in run("examples", "lch").stderr


def test_a_terminal_shows_progress(request_file):
    reader, terminal = pty.openpty()
    env = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(
        [*COMMAND, "prior", request_file], stderr=terminal, stdout=terminal, env=env
    ):
        os.close(terminal)
        shown = b""
        while b"misses_surface" not in shown:
            shown += os.read(reader, 4096)
    os.close(reader)
    assert b"Solving" in shown


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", '{"σ": 1e-6,\r\n "no": [10]}'),
        ("a.yaml", "# a comment\r\nσ: 1e-6\r\nno: [010]\r\n"),
    ],
)
def test_files_read_the_same_however_they_were_saved(tmp_path, name, text, encoding):
    (tmp_path / name).write_bytes(text.encode(encoding))
    assert read_request_file(tmp_path / name) == {"σ": 1e-6, "no": [10]}


@pytest.mark.parametrize(
    ("name", "content", "mentions"),
    [
        ("a.json", b'{"s": 1, "s": 2}', "twice"),
        ("a.yaml", b"s: 1\ns: 2", "duplicate"),
        ("a.json", b'{"s": 1\n "t": 2}', "line 2"),
        ("a.json", '{"é": 1}'.encode("cp1252"), "UTF-8"),
        ("a.yaml", "é: 1".encode("cp1252"), "UTF-8"),
        ("a.json", b"[" * 100_000, "not well formed"),
        ("a.yaml", b"s: !!python/object/apply:os.getpid []", "not well formed"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_ambiguous_or_broken_file_is_refused_with_the_cause(tmp_path, name, content, mentions):
    (tmp_path / name).write_bytes(content)
    assert mentions in refusal(read_request_file, tmp_path / name).detail


def test_a_request_names_its_csv_files_and_they_are_never_overwritten(tmp_path, where):
    table, path = tmp_path / "fans.csv", tmp_path / "request.yaml"
    table.write_text("load,hours\n1,2\n3,0.5\n")
    path.write_text(
        """
        model:
          parameters: {rate: {lower: 0}}
          constants: {load: {csv: fans.csv, column: load}}
          observations:
            - name: t
              distribution: exponential(rate * load)
              censor_above: {csv: fans.csv, column: hours}
        points: {rate: 1}
        """
    )
    answer = json.loads(run("information", path, "--json", *where).stdout)
    assert_close(answer["information"], [[[2 - np.exp(-2) - np.exp(-1.5)]]], 1e-12)
    assert "overwrite" in run("information", path, "-o", table, *where).stderr
    assert table.read_text().startswith("load,hours")


def test_a_verdict_and_a_refusal_show_the_evidence(where):
    verdict, refused = (
        run(q, "-", *where, input=json.dumps(NO_PRIOR)) for q in ("existence", "prior")
    )
    assert (verdict.exit_code, refused.exit_code) == (0, 1)
    assert "Verdict: none" in verdict.stdout
    for text in verdict.stdout, refused.stderr:
        assert re.search(r"\[eta, w\] +inconsistent", text)


def test_a_check_shows_both_residuals_and_the_coverage_error_for_each_interest():
    request = NO_PRIOR | {"interest": ["mu", "sigma"], "prior": "jeffreys", "sample_size": 100}
    request |= {"criterion": {"order": 2}, "levels": [0.95]}
    text = run("check", "-", input=json.dumps(request)).stdout
    assert re.search(
        r"For mu:.* -1 +-0.000848.*For sigma:.*-0.7071068 +-0.3333333", text, re.DOTALL
    )


def test_a_summary_gives_the_groups_the_boxes_and_the_convergence(where):
    request = json.loads(run("examples", "lhc").stdout)
    request["prior"] = {"kind": "local", "base": "reverse_reference"}
    text = run("prior", "-", *where, input=json.dumps(request)).stdout
    for expected in ("(s) (b, eps), with s from 1 / R to R, tilted", "integrated over s"):
        assert expected in text


@pytest.mark.parametrize("interest", ["s", ["s", "b"]])
def test_the_index_is_in_every_form_with_or_without_points(interest, where, tmp_path):
    request = json.loads(run("examples", "lhc-orthogonality").stdout) | {"interest": interest}
    column = "orthogonality_index" + ("[s][s]" if isinstance(interest, list) else "")
    for grid, rows in [(request["grid"], 3), (None, 1)]:
        text = json.dumps(request | {"grid": grid})
        index = json.loads(run("information", "-", "--json", *where, input=text).stdout)
        index = np.ravel(index["orthogonality_index"])[0]
        assert f"{index:.7g}" in run("information", "-", *where, input=text).stdout
        for name in ("a.csv", "a.npz"):
            assert not run("information", "-", "-o", tmp_path / name, *where, input=text).exit_code
        assert np.load(tmp_path / "a.npz")["orthogonality_index"].flat[0] == index
        table = csv.DictReader((tmp_path / "a.csv").read_text().splitlines())
        assert [float(row[column]) for row in table] == [index] * rows


def test_limits_from_a_csv_file(where, tmp_path):
    (tmp_path / "lives.csv").write_text("hours,failed\n100,1\n300,0\n200,1\n")
    (tmp_path / "r.yaml").write_text(
        """
        model: {parameters: {m: {lower: 0}}, observations: ["x ~ exponential(1 / m)"]}
        interest: m
        prior: {kind: expression, density: 1 / m}
        data: {x: {csv: lives.csv, column: hours}}
        censored: {x: {csv: lives.csv, column: failed, flags: {0: right, 1: false}}}
        levels: [0.5]
        sensitivity: true
        """
    )
    text = run("posterior", tmp_path / "r.yaml", *where).stdout
    for expected in (
        "MLE is 300",
        "357.",
        "95% interval",
        "3 of x, 1 right-censored",
        "reverse Kaplan-Meier",
    ):
        assert expected in text
    assert "plug-in" in run("predict", tmp_path / "r.yaml", *where).stdout
    for name in "a.csv", "a.npz":
        assert (
            "No value"
            not in run("posterior", tmp_path / "r.yaml", "-o", tmp_path / name, *where).stdout
        )
    assert "jeffreys" in json.loads(np.load(tmp_path / "a.npz")["metadata"].item())["sensitivity"]
    (row,) = csv.DictReader((tmp_path / "a.csv").read_text().splitlines())
    assert_close([float(row["quantile"]), *np.load(tmp_path / "a.npz")["quantiles"]], 357.495, 0.2)


def test_a_workspace_is_read_bare_or_by_name_and_translates_to_the_same_model(tmp_path):
    (tmp_path / "w.json").write_bytes((EXAMPLES / "workspace.json").read_bytes())
    (tmp_path / "r.yaml").write_text("model: {histfactory: w.json}")
    (tmp_path / "plain.json").write_text(run("translate", tmp_path / "w.json").stdout)
    grid = "--set", "grid={mu: 2, background_error: 1}", "--set", "data=null", "--json"
    first, *others = (
        run("information", tmp_path / name, *grid).stdout
        for name in ("w.json", "r.yaml", "plain.json")
    )
    assert json.loads(first)["interest"] == "mu"
    assert others == [first, first]
    assert "limit" in run("posterior", tmp_path / "w.json", "--measurement", "limt").stderr
    assert run("posterior", tmp_path / "r.yaml", "-o", tmp_path / "w.json").exit_code == 1


def test_an_export_is_its_code_and_its_name_must_suit_the_target(tmp_path):
    request = json.dumps({"model": NORMAL, "interest": "mu"})
    printed = run("export", "-", input=request)
    assert printed.stdout.startswith("// A log prior")
    assert "formula" in printed.stderr
    assert "--target" in run("export", "-", "-o", tmp_path / "p.py", input=request).stderr
    run("export", "-", "-o", tmp_path / "p.py", "--target", "pymc", input=request)
    assert "import pymc" in (tmp_path / "p.py").read_text()


def test_a_study_with_unanswered_data_sets_has_a_summary():
    counts = {"parameters": {"m": {"lower": 0}}, "observations": ["n ~ poisson(m)"]}
    request = {"model": counts, "interest": "m", "truth": {"m": 1}}
    prior = "--set", "prior={kind: expression, density: 1 / m}"
    assert "improper" in run("coverage", "-", "--no-job", *prior, input=json.dumps(request)).stdout


def test_set_reaches_into_a_statement():
    request = json.dumps({"model": NORMAL, "grid": {"mu": 0, "sigma": 1}})
    printed = run(
        "information", "-", "--json", "--set", "model.observations.0.count=7", input=request
    )
    assert json.loads(printed.stdout)["information"][0][0] == 7
    assert (
        "Count from 0" in run("prior", "-", "--set", "model.observations.1=x", input=request).stderr
    )
