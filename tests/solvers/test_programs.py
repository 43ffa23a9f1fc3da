import gc
import subprocess
import sys
import weakref

import jax
import numpy as np
import pytest

from solvers.model import programs
from solvers.model.build import build_model
from solvers.model.expressions import graph
from solvers.model.scalar import Scalar
from solvers.questions import ask
from solvers.spec.model import ModelSpec
from solvers.spec.requests import PriorRequest
from tests.helpers import NORMAL, check, information, lhc, on, one, posterior, predict, prior


@pytest.fixture
def compilations():
    events = []

    def record(event, duration, **_):
        if event.endswith("backend_compile_duration"):
            events.append(event)

    jax.monitoring.register_event_duration_secs_listener(record)
    yield events
    jax.monitoring.unregister_event_duration_listener(record)


def test_new_constants_bounds_boundaries_and_grids_compile_nothing(compilations):
    def ask_everything(model, surface, **where):
        prior(model, "s", **where)
        prior(model, "s", on(surface, "jeffreys"), **where)
        check(model, "s", "jeffreys", **where)
        information(model, **where)

    def model(t, count, upper):
        observations = [
            *lhc()["observations"],
            {"name": "m", "distribution": "poisson(b)", "count": count},
        ]
        known = lhc(t, [100, 50]) | {"observations": observations}
        known["parameters"]["s"] = {"lower": 0, "upper": upper}
        return known

    ask_everything(model([33, 20], 1, None), "s = 1", points={"s": [2], "b": 3, "eps": 1})
    assert compilations
    compilations.clear()
    axis = {"start": 0.5, "stop": 9, "num": 40}
    ask_everything(
        model([3.5, 7], 4, 20), "s = 2.5", grid={"s": axis, "b[1]": axis, "b": 1, "eps": axis}
    )
    ask_everything(
        model([1, 1], 2, None), "s = 0", points={"s": np.arange(700.0), "b": 3, "eps": 1}
    )
    assert not compilations


def test_new_constants_and_boxes_compile_nothing_for_the_priors_to_compare(compilations):
    def ask_everything(t, s, upper):
        model, grid = lhc(t), {"s": s, "b": 3, "eps": 1}
        boxes = {"s": [None, upper]}
        for spec in ("tibshirani", "local", {"kind": "reverse_reference", "boxes": boxes}):
            prior(model, "s", spec, grid=grid)
        information(model, interest="s", grid=grid, region=grid | {"s": [0, t]})

    ask_everything(33.0, [1, 2], "2 * R")
    compilations.clear()
    ask_everything(4.0, np.arange(90.0), "7 * R")
    assert not compilations


def test_the_cache_of_programs_is_bounded():
    formulas = build_model(ModelSpec.model_validate(NORMAL)).formulas
    kernels = [Scalar(formulas, graph.number(i)) for i in range(programs.CACHED_PROGRAMS + 1)]
    first = weakref.ref(programs.compiled(kernels[0]))
    assert first() is programs.compiled(kernels[0])
    for kernel in kernels[1:]:
        programs.compiled(kernel)
    gc.collect()
    assert first() is None


def test_long_work_reports_its_progress():
    reports, axis = [], {"start": 1, "stop": 2, "num": 800}
    request = PriorRequest(model=NORMAL, prior="flat", grid={"mu": axis, "sigma": axis})
    ask(request, lambda done, total: reports.append((done, total)))
    assert len(reports) > 1
    assert reports == [(done, len(reports)) for done in range(len(reports))]


def test_the_server_and_the_command_start_without_jax():
    code = "import sys, app.service.server, app.command.cli; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], timeout=60).returncode == 0


def test_new_data_of_the_same_shape_compile_nothing(compilations):
    lives = one({"m": {"lower": 0}}, distribution="exponential(1 / m)")

    def ask_everything(counts, values, flags):
        posterior(lhc(), "s", dict(zip("nyz", counts, strict=True)))
        predict(NORMAL, {"x": values})
        posterior(lives, "m", {"x": values}, "jeffreys", censored={"x": flags})

    ask_everything([9, 8, 70], [1, 2, 4, 8], [True, False, False, False])
    compilations.clear()
    ask_everything([0, 90, 120], [30, 25, 70, 31], [False, True, True, False])
    assert not compilations
