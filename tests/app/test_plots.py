import io
import json
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from app.formats import as_document
from app.plots import write_plot
from app.plots.coverage import draw_coverage
from app.plots.fields import draw_prior
from app.plots.limits import draw_limits
from tests.app.studies import LIVES, SHORT
from tests.app.test_command import run
from tests.app.test_jobs import DATA
from tests.helpers import NORMAL, POSITIVE, assert_close, coverage, one, posterior, prior

AXIS = {"start": 0.5, "stop": 3, "num": 12}
PLANE = {"model": NORMAL, "interest": "mu / sigma", "grid": {"mu": AXIS, "sigma": AXIS}}
COUNT = {"model": one({"m": POSITIVE}, distribution="poisson(m)"), "data": {"x": [3, 5]}}


def drawn(draw, answer):
    draw(figure := Figure(layout="constrained"), as_document(answer))
    return figure.axes[0]


@pytest.mark.parametrize(
    ("question", "request_"),
    [
        ("prior", PLANE),
        ("prior", PLANE | {"grid": {"mu": 1, "sigma": 1}}),
        ("prior", PLANE | {"grid": {"mu": AXIS, "sigma": [0, 1]}}),
        ("prior", PLANE | {"grid": None, "points": {"mu": [1, 2], "sigma": 0}}),
        ("prior", PLANE | {"grid": {"mu": [1] * 8, "sigma": AXIS}}),
        ("check", PLANE | {"prior": "flat", "interest": ["mu", "sigma"]}),
        ("check", PLANE | {"prior": "flat", "criterion": "predictive"}),
        ("information", PLANE | {"interest": "mu"}),
        ("posterior", DATA),
        ("predict", COUNT),
        ("coverage", SHORT | {"truth": {"m": 1}, "levels": [0.9]}),
    ],
)
def test_every_question_with_arrays_has_a_plot(service, question, request_):
    response = service.client.post(f"/v1/{question}?format=png", json=request_).raise_for_status()
    assert response.headers["content-type"] == "image/png"
    assert Image.open(io.BytesIO(response.content)).width >= 1800


def test_the_route_a_job_and_the_command_draw_the_same_plot(service, tmp_path):
    direct = service.client.post("/v1/prior?format=svg", json=PLANE).content
    assert b"characteristics" in direct
    assert service.result(service.submit("prior", PLANE, "?format=svg")).content == direct
    for where in [], ["--url", service.client.base_url, "-o", tmp_path / "prior.csv"]:
        run("prior", "-", "--plot", plot := tmp_path / "prior.svg", *where, input=json.dumps(PLANE))
        assert plot.read_bytes() == direct
        plot.unlink()
    assert run("prior", "-", "--plot", "prior.gif", input=json.dumps(PLANE)).exit_code == 1


def test_a_heat_map_has_each_value_in_its_place_and_true_characteristics():
    grid = {"mu": AXIS, "sigma": {"values": [3, 1, 2, 0.5, 0.7, 1.5, 2.5, 2.2]}}
    answer = prior(NORMAL, "mu / sigma", grid=grid, include=["characteristics"])
    axes = drawn(draw_prior, answer)
    assert_close(
        axes.collections[0].get_array(), answer.log_prior.T[np.argsort(answer.axes["sigma"])]
    )
    assert (axes.get_xlim(), axes.get_ylim()) == ((0.5, 3), (0.5, 3))
    mu, sigma = answer.characteristics.along.values()
    invariant = mu**2 + 2 * sigma**2  # the field is along (1, -mu / (2 sigma))
    assert np.isfinite(invariant).mean() > 0.5
    assert np.nanmax(np.abs(invariant / np.nanmedian(invariant, axis=1, keepdims=True) - 1)) < 1e-4


def test_the_limits_and_the_bands_are_the_answers():
    answer = posterior(LIVES, "m", DATA["data"])
    marks = [each.get_segments()[0][0, 0] for each in drawn(draw_limits, answer).collections[1:]]
    assert_close(marks, answer.quantiles)
    study = coverage(LIVES, "m", {"m": [2, 1]}, prior="flat", replicates=99, levels=[0.5])
    axes, (covered, error) = (
        drawn(draw_coverage, study),
        (study.coverage["flat"], study.standard_error["flat"]),
    )
    assert_close(axes.lines[0].get_ydata(), covered[::-1, 0])
    assert_close(
        axes.collections[0].get_paths()[0].vertices[:, 1].max(), (covered + 2 * error).max()
    )


def test_limits_far_from_zero_keep_their_digits():
    axes = drawn(draw_limits, posterior(NORMAL, "mu", {"x": [91.1876, 91.1871, 91.1882, 91.1879]}))
    assert len({text.get_text().split()[-1] for text in axes.texts}) == 3


def test_a_label_stays_text():
    labels = [r"$\frac{$", "--><script>alert(1)</script>\x00", "_hidden"]
    study = coverage(LIVES, "m", {"m": 1}, priors=dict.fromkeys(labels, "flat"), replicates=20)
    write_plot(as_document(study), "svg", file := io.BytesIO())
    assert not any("script" in node.tag for node in ElementTree.fromstring(file.getvalue()).iter())
    assert b"_hidden" in file.getvalue()
