import copy

import numpy as np
import pyhf
import pytest
from scipy import integrate, optimize

from benchmarks.workspaces import modifier, sample, search, workspace
from solvers.model.build import build_model
from solvers.model.likelihood.sample import read_sample
from solvers.spec.requests import PosteriorRequest
from solvers.spec.validation import validate
from tests.helpers import assert_close, check, coverage, information, posterior, prior, refusal

SIGNAL = modifier("mu", "normfactor")
LUMI = {"name": "lumi", "auxdata": [1.02], "sigmas": [0.05], "inits": [1], "bounds": [[0.5, 1.5]]}


def counting(signal=1.0, background=5.0, seen=30, *modifiers, settings=()):
    samples = [sample("s", [signal], SIGNAL), sample("b", [background], *modifiers)]
    return workspace({"bin": samples}, {"bin": [seen]}, *settings)


def every_modifier(seed):
    """Its channels are out of order and of unequal length, and it has empty bins and samples."""
    random, channels, counts = np.random.default_rng(seed), {}, {}
    for name, length in ("z", 3), ("a", 4), ("m", 3):
        samples = []
        for label in ["signal", "top", "w"][: random.integers(2, 4)]:
            nominal = random.uniform(5, 60, length) * (random.uniform(size=length) > 0.2)
            nominal[-1] *= name != "a"
            errors, shifts = (
                nominal * random.uniform(0, 0.2, length),
                random.normal(1, 0.1, (2, length)),
            )
            errors[random.integers(length)] *= random.integers(2)
            shapes = dict(zip(["hi_data", "lo_data"], (nominal * shifts).tolist(), strict=True))
            scales = {"hi": random.uniform(0.9, 1.6), "lo": random.uniform(0.5, 1.1)}
            choices = [
                modifier("lumi", "lumi"),
                modifier("jet energy/scale", "normsys", scales),
                modifier("jet energy/scale", "histosys", shapes),
                modifier("1st", "histosys", shapes),
                modifier("held", "normsys", scales),
                modifier("n", "normfactor"),
                modifier(f"sys_{name}_{label}", "shapesys", errors.tolist()),
                modifier(f"factor{length}", "shapefactor"),
            ]
            own = [each for each in choices if random.uniform() < 0.6]
            if label == "top" or (label == "w" and seed % 2):
                own.append(
                    modifier(f"stat_{name}" if seed % 2 else "stat", "staterror", errors.tolist())
                )
            samples.append(sample(label, nominal, *own, *[SIGNAL] * (label == "signal")))
        channels[name] = samples
        counts[name] = random.uniform(0.5, 1.5, length) * np.sum(
            [s["data"] for s in samples], axis=0
        )
    settings = LUMI, {"name": "held", "fixed": True, "inits": [0.4]}
    return workspace(channels, counts, *settings)


@pytest.mark.parametrize("seed", range(6))
def test_expected_counts_and_likelihood_ratios_are_pyhfs(seed):
    given, random = every_modifier(seed), np.random.default_rng(seed)
    theirs = pyhf.Workspace(given)
    request = validate(PosteriorRequest, {"model": {"histfactory": given}})
    ours, rival = read_sample(request.model, request.data, {}), theirs.model()
    config, space = rival.config, ours.model.space
    names = {"jet energy/scale": "jet_energy_scale", "1st": "_1st"}
    is_empty = rival.expected_actualdata(config.suggested_init()) == 0
    order = np.r_[*(config.channel_slices[name] for name in "zam")]

    logs = []
    for _ in range(8):
        point, named = np.array(config.suggested_init(), float), {}
        for name in (name for name in config.par_order if names.get(name, name) in space.shapes):
            rows = np.r_[config.par_slice(name)]
            is_shift = config.param_set(name).suggested_bounds[0][0] < 0
            rows = [r for r in rows if not config.suggested_fixed()[r] and acts(rival, r)]
            point[rows] += random.normal(0, 1.2 if is_shift else 0.1, len(rows))
            named[names.get(name, name)] = point[rows]
        theta = np.concatenate([named[name] for name in space.shapes])
        expected = ours.model.value_at(ours.model.scope.nodes["expected"], theta)
        kept = rival.expected_actualdata(point)[order][~is_empty[order]]
        np.testing.assert_allclose(expected, kept, rtol=1e-12)
        found = ours.likelihood(theta[:, None], ours.inputs)
        logs.append([found[0], rival.logpdf(point, theirs.data(rival))[0]])
    assert_close(np.diff(np.diff(logs, axis=0)), 0, 1e-8)


def acts(model, row):
    """A free shapefactor on an empty bin changes nothing."""
    start = np.array(model.config.suggested_init(), float)
    moved = start + 0.1 * (np.arange(len(start)) == row)
    return (model.expected_data(start) != model.expected_data(moved)).any()


def test_the_fit_range_does_not_cap_the_limit_and_auxiliary_counts_need_not_be_whole():
    given = counting(1.0, 5.0, 30, modifier("error", "shapesys", [1.3]))
    rival = (theirs := pyhf.Workspace(given)).model()
    gamma, mu = np.linspace(1e-3, 4, 401), np.linspace(0, 90, 1801)
    counts = (5 / 1.3) ** 2
    mean = mu[:, None] + 5 * gamma
    logs = 30 * np.log(mean) - mean + counts * (np.log(gamma) - gamma)
    assert_close(theirs.data(rival), [30, counts])
    sums = integrate.cumulative_simpson(np.exp(logs - logs.max()).sum(axis=1), x=mu, initial=0)
    expected = optimize.brentq(lambda x: np.interp(x, mu, sums / sums[-1]) - 0.95, 0, 90)
    answer = posterior({"histfactory": given}, None, {}, "flat", levels=[0.95])
    assert answer.quantiles[0] > 30
    assert_close(answer.quantiles, [expected], 0.01)


def test_a_measurement_is_chosen_by_name_and_its_fixed_parameters_stay():
    given = counting(1.0, 5.0, 30, modifier("lumi", "lumi"), settings=[LUMI])
    held = {"poi": "mu", "parameters": [LUMI | {"fixed": True, "inits": [1.2]}]}
    given["measurements"].append({"name": "held", "config": held})
    first = information({"histfactory": given}, grid={"mu": 2})
    assert first.parameters == ["mu", "lumi"]
    assert "first measurement" in first.warnings[0]
    second = information({"histfactory": given, "measurement": "held"}, grid={"mu": 2})
    assert (second.parameters, second.warnings) == (["mu"], [])
    assert_close(second.information, [[1 / 8]])
    wrong = refusal(information, {"histfactory": given, "measurement": "hold"}, grid={})
    assert wrong.pointer == "/model/measurement"


def test_a_signal_stays_positive_unless_bounds_free_it():
    given = counting(10.0, 400.0, 380, settings=[{"name": "mu", "bounds": [[-10, 10]]}])
    kept = posterior({"histfactory": given}, None, {})
    freed = posterior({"histfactory": given, "bounds": {"mu": [-20, None]}}, None, {})
    assert kept.quantiles[0] > 0 > freed.quantiles[1]
    assert (len(kept.warnings), freed.warnings) == (1, [])


def test_the_prior_crosses_the_joints_of_the_interpolation():
    given = {
        "histfactory": counting(4.0, 20.0, 22, modifier("a", "normsys", {"hi": 1.3, "lo": 0.8}))
    }
    grid = {"mu": [0.1, 6], "a": [-1.1, -0.9, 0.9, 1.1]}
    assert np.isfinite(prior(given, grid=grid).log_prior).all()
    assert_close(check(given, None, grid=grid, tolerance=1e-4).residual, 0, 1e-4)


def test_true_values_default_to_the_workspaces_own():
    given = counting(4.0, 20.0, 22, modifier("error", "shapesys", [3.0]))
    study = coverage({"histfactory": given}, None, {"mu": 5}, prior="jeffreys", replicates=400)
    assert_close(study.coverage["jeffreys"], study.levels, 0.08)


def test_channels_of_unequal_length_form_blocks_that_change_no_residual():
    model = {"histfactory": search([9, 8, 7], 6, 5)}
    read = validate(PosteriorRequest, {"model": model}).model
    assert build_model(read).formulas.structure.blocks == 24
    found = check(model, None, "flat", grid={"mu": 0.7, "norm0": 0.5})
    theta = {"mu": 0.7} | dict.fromkeys(set(read.parameters) - {"mu"}, 0) | {"norm0": 0.5}
    theta |= dict.fromkeys((name for name in read.parameters if "stat" in name), 1)
    space, step = build_model(read).space, 1e-5
    centre = np.concatenate(
        [np.full(len(space.places[name]), theta[name]) for name in space.shapes]
    )
    moved = centre + step * np.vstack([np.eye(space.size), -np.eye(space.size)])
    points = {name: part.T for name, part in space.split(moved.T).items()}
    columns = np.linalg.inv(information(model, points=points).information)[..., 0]
    ahead, behind = np.split(columns / np.sqrt(columns[:, :1]), 2)
    assert_close(found.residual, np.trace(ahead - behind) / (2 * step))


def test_a_histosys_that_can_empty_a_bin_is_named_with_a_prior_that_works():
    shifts = modifier("a", "histosys", {"hi_data": [5.5, 1.5], "lo_data": [4.5, 0.5]})
    given = workspace(
        {"c": [sample("s", [3, 1], SIGNAL), sample("b", [5, 1], shifts)]}, {"c": [5, 0]}
    )
    notes = validate(PosteriorRequest, {"model": {"histfactory": given}}).workspace
    assert "a = -2 no background is left in bin 1 of 'c'" in notes.remedy
    assert posterior({"histfactory": given}, None, {}, "local").quantiles[2] > 1


def test_a_setting_can_free_an_element_that_has_no_uncertainty_of_its_own():
    setting = {"name": "a", "fixed": False, "sigmas": [0.5]}
    given = counting(1.0, 5.0, 3, modifier("a", "staterror", [0]), settings=[setting])
    assert_close(
        information({"histfactory": given}, grid={"mu": 0}).information, [[0.2, 1], [1, 9]]
    )


def spoiled(path, value):
    given = copy.deepcopy(counting(1.0, 5.0, 3, modifier("a", "normsys", {"hi": 1.1, "lo": 0.9})))
    *parents, last = (int(key) if key.isdigit() else key for key in path.split("/"))
    holder = given
    for key in parents:
        holder = holder[key]
    holder[last] = value
    return given


BACKGROUND = "channels/0/samples/1"


@pytest.mark.parametrize(
    ("path", "value", "blamed", "mentions"),
    [
        (f"{BACKGROUND}/data", [1, 2], "", "1 bin"),
        (f"{BACKGROUND}/name", "s", "channels/0/samples", "named 's'"),
        (f"{BACKGROUND}/modifiers/0/data", {"hi": 1.1, "lo": 0}, "", "not positive"),
        (f"{BACKGROUND}/modifiers/0/data", {"hi": 60, "lo": 1}, "", "not positive"),
        (f"{BACKGROUND}/modifiers/0/type", "overallsys", f"{BACKGROUND}/modifiers/0", "normsys"),
        (f"{BACKGROUND}/modifiers/0/name", "mu", f"{BACKGROUND}/modifiers/0", "both"),
        (
            f"{BACKGROUND}/modifiers/0",
            modifier("lumi", "lumi"),
            "measurements/0/config/parameters",
            "sigmas",
        ),
        ("channels/0/samples/0/data", [0], "measurements/0/config/poi", "empty"),
        ("measurements/0/config/poi", "nu", "", "'nu'"),
        ("observations/0/name", "other", "observations", "missing"),
        ("observations/0/data", [-1], "", "negative"),
        ("version", "2.0.0", "", "1.0.0"),
    ],
)
def test_a_fault_is_refused_at_its_place_in_the_workspace(path, value, blamed, mentions):
    found = refusal(validate, PosteriorRequest, {"model": {"histfactory": spoiled(path, value)}})
    assert found.pointer == f"/model/histfactory/{blamed or path}"
    assert mentions in found.detail


def test_an_event_in_an_empty_bin_is_refused():
    given = workspace({"c": [sample("s", [1, 0], SIGNAL)]}, {"c": [1, 2]})
    assert "bin 1 of 'c'" in refusal(posterior, {"histfactory": given}, None, {}).detail
