"""A proper posterior, and the ways to integrate it, the most exact first."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from solvers.inference.chains import Chains
from solvers.inference.climb import Sites
from solvers.inference.fit import Fit, Maximum, maximum_likelihood
from solvers.inference.importance import Importance
from solvers.inference.landscape import HEAVIEST_GEV, LIGHTEST_TAIL, Landscape, Target
from solvers.inference.modes import find_modes, rivals, starting_sites, with_scanned
from solvers.inference.nested import Nested
from solvers.inference.nodes import Rule, Unreliable
from solvers.inference.scans import hills, pole_among
from solvers.inference.tails import Divergence, find_divergence, runaway
from solvers.inference.weights import Weighed
from solvers.priors import closed_form
from solvers.priors.prior import Prior
from solvers.spec.errors import Refusal, listed, pointer_to
from solvers.spec.families import Domain
from solvers.spec.fields import Floats
from solvers.spec.priors import PredictiveSpec, RuleSpec
from solvers.spec.status import EXPLANATIONS, Status, fault_of

T = TypeVar("T")

FEW = 4  # parameters, for quadrature
QUADRATURE_TOLERANCE, _IMPORTANCE_TOLERANCES, _NUTS_TOLERANCES = 1e-3, (5e-3, 3e-2), (0.1, 0.2)
_BEYOND_NUTS = 0.02
_ROUGH_TOLERANCES = (QUADRATURE_TOLERANCE, 1e-2)  # where points must be counted, not integrated
_PRIOR_SHARE = 0.1  # of the tolerance
_LARGEST_GAP, _NOTED_GAP = 0.2, 1e-3  # of the smallest tail
_RIVAL_SHARE = 1e-3  # likewise
_PLAUSIBLE = 8.0  # a fall in log likelihood
_ROUGH_MARGIN = 3.0


class Method(NamedTuple):
    name: str
    rule: Callable[[int | None], Rule]  # given the coordinate that is held, if there is one
    is_sliced: bool
    tolerances: Sequence[float]  # to try in turn, if the request has none


class Improper(Refusal):
    pass


class Posterior:
    def __init__(
        self, fit: Fit, prior: Prior, smallest_tail: float, tolerance: float | None, seed: int
    ) -> None:
        """With no `tolerance`, each method has its own."""
        self.smallest_tail, self._tolerance, self.seed = smallest_tail, tolerance, seed
        self._fit, self.warnings = fit, list[str]()
        aim = _PRIOR_SHARE * (tolerance or QUADRATURE_TOLERANCE)
        # A reference prior is only a limit, which a tighter tolerance would not reach.
        aim = max(aim, prior.spec.default_tolerance * (prior.convergence is not None))
        self.target = Target(fit.sample, prior, aim, smallest_tail)
        _require_one_turn(self.target)
        guide, modes = self.target.guide, _modes(fit, self.target)
        self.mode = modes.take([0])
        self._require_values()
        self.target.join_at(self.mode.x[0])
        if divergence := find_divergence(self.target, self.mode):
            if divergence.moves.any():
                raise _improper(fit, self.target, divergence)
            detail = (
                f"The posterior's density is infinite at {self.describe(self.mode.x[0])}. If the "
                "model ends there, declare that as a bound, such as -1 for a gev or gpd shape."
            )
            raise Refusal("posterior_failed", detail, "/model/parameters")
        self.rivals, is_cut_off = rivals(guide, modes, _RIVAL_SHARE * smallest_tail)
        if is_cut_off.any() and guide.size > 1:
            first, second = (
                self.describe(x) for x in (self.mode.x[0], self.rivals.x[is_cut_off][0])
            )
            detail = (
                f"The posterior has separate peaks, at {first} and at {second}. Give bounds that "
                "keep one, as for the order of a mixture's components or for one turn of an angle."
            )
            raise Refusal("multimodal_posterior", detail, "/model/parameters")

    @cached_property
    def maximum(self) -> Maximum:
        return self._fit.maximum or maximum_likelihood(self.target.guide, self.mode)

    def describe(self, free: Floats) -> str:
        return self.target.prior.model.describe(self.target.guide.theta(free[None])[:, 0])

    def integrate(
        self, begin: Callable[[Method], Callable[[float], T]], can_slice: bool, is_smooth: bool
    ) -> T:
        """`begin` sets up a method, and returns a way to finish it within a tolerance."""
        faults = []
        for method in self._methods(can_slice, is_smooth):
            try:
                finish, tolerances = begin(method), method.tolerances
                for tolerance in tolerances[:-1] if self._tolerance is None else ():
                    try:
                        return finish(tolerance)
                    except Unreliable:
                        continue
                return finish(self._tolerance or tolerances[-1])
            except Unreliable as fault:
                faults.append(f"by {method.name}, {fault}")
        detail = (
            f"The posterior could not be integrated: {'; '.join(faults)}. Raise "
            "`tolerance`, ask for less extreme `levels`, declare bounds, or try another prior."
        )
        raise Refusal("posterior_failed", detail)

    @property
    def _order(self) -> list[int]:
        """A bounded parameter is often a scale, given which the others are nearly normal."""
        return list(map(int, np.argsort(~self.target.guide.is_bounded, kind="stable")))

    def _methods(self, can_slice: bool, is_smooth: bool) -> Iterator[Method]:
        guide = self.target.guide

        def free(held: int | None) -> list[int]:
            return [row for row in self._order if row != held]

        def nested(held: int | None) -> Rule:
            return Nested(free(held), self.smallest_tail if held is None else 1.0)

        def importance(held: int | None) -> Rule:
            return Importance(free(held), guide.is_bounded, self.seed)

        def chains(_: int | None) -> Rule:
            return Chains(guide, Sites.joined([self.mode, self.rivals]), self.seed)

        if guide.size <= FEW:
            tolerances = [QUADRATURE_TOLERANCE] if is_smooth else _ROUGH_TOLERANCES
            yield Method("quadrature", nested, can_slice, tolerances)
            return
        has_one_peak = not len(self.rivals.x)
        if has_one_peak and can_slice:
            yield Method("importance sampling on slices", importance, True, _IMPORTANCE_TOLERANCES)
        if has_one_peak:  # a slice may tie together blocks that are independent in the whole
            yield Method("importance sampling", importance, False, _IMPORTANCE_TOLERANCES)
        if (self._tolerance or np.inf) >= _BEYOND_NUTS or not has_one_peak:
            yield Method("NUTS", chains, False, _NUTS_TOLERANCES)

    def spanning_points(self) -> Floats:
        """Return points that cover the posterior, out to its far tails."""
        guide, order = self.target.guide, self._order
        few = guide.size <= FEW
        rule = Nested(order, 1e-2) if few else Importance(order, guide.is_bounded, self.seed)
        return rule.nodes(guide, self.mode, [-1 if few else 3])[0].x

    def prior_warnings(self) -> list[str]:
        around = self.mode.x + np.vstack([self.mode.frame[0].T, -self.mode.frame[0].T])
        return self.target.prior.warnings_at(self.target.points(around))

    def require_sound(self, nodes: Weighed, margin: float = _ROUGH_MARGIN) -> None:
        """Refuse for what nodes show and no finer ones would mend. Rough ones get a `margin`."""
        guide, chances = self.target.guide, nodes.probabilities
        divergence = runaway(guide, self.mode, nodes.free[chances.argmax()])
        for row in self._cut_rows:
            is_near = guide.theta(nodes.free)[row] > HEAVIEST_GEV - 1
            if chances[is_near].sum() > margin * _NOTED_GAP * self.smallest_tail:
                divergence = Divergence(np.eye(guide.size)[row])
        if divergence:
            raise _improper(self._fit, self.target, divergence)
        if (share := nodes.gap) > margin * _LARGEST_GAP * self.smallest_tail:
            finding, remedy = self._gap(nodes, share)
            detail = f"{finding} That is too much for the levels asked for. {remedy}"
            raise Refusal("prior_has_gaps", detail, "/prior")

    def accept(self, nodes: Weighed) -> None:
        """Make the last checks on the nodes of an answer, and note what its reader must know."""
        self.require_sound(nodes, margin=1)
        guide, chances = self.target.guide, nodes.probabilities
        model = guide.sample.model
        if nodes.gap > _NOTED_GAP * self.smallest_tail:
            note = "A stand-in took its place, and the errors include the difference."
            self.warnings.append(f"{self._gap(nodes, nodes.gap)[0]} {note}")
        for row in np.flatnonzero(
            (guide.bounds.lower == LIGHTEST_TAIL) & (model.bounds.lower < LIGHTEST_TAIL)
        ):
            share = chances[guide.theta(nodes.free)[row] < LIGHTEST_TAIL + 0.1].sum()
            if share > _LARGEST_GAP * self.smallest_tail:
                self.warnings.append(
                    f"This prior exists only for {model.space.labels[row]} > -1/2, where the "
                    f"information is finite, and {share:.1%} of the posterior is within 0.1 "
                    "of that."
                )
        self.warnings += [
            f"{model.space.labels[row]} was kept below {HEAVIEST_GEV:g}, where the posterior has "
            "faded. Far beyond, a prior that is built on the GEV's information outgrows any "
            "likelihood. Declare an `upper` to choose the bound."
            for row in self._cut_rows
        ]

    @property
    def _cut_rows(self) -> np.ndarray:
        guide = self.target.guide
        is_cut = (guide.bounds.upper == HEAVIEST_GEV) & np.isinf(guide.sample.model.bounds.upper)
        return np.flatnonzero(is_cut)

    def _gap(self, nodes: Weighed, share: float) -> tuple[str, str]:
        worst = int((nodes.probabilities * (nodes.status != Status.OK)).argmax())
        status, place = Status(nodes.status[worst]), self.describe(nodes.free[worst])
        finding = f"The prior has no value on {100 * share:.2g}% of the posterior, as at {place}."
        return f"{finding} {fault_of(status, 'there')}", EXPLANATIONS[status][1]

    def _require_values(self) -> None:
        """A written prior with no value where the data are likely must not act as a bound."""
        guide, mode = self.target.guide, self.mode
        if not np.isfinite(mode.height[0]):
            where = f"at {self.describe(mode.x[0])}, where the data are likely"
        elif isinstance(guide.density, closed_form.Written):
            moves = 2 * np.random.RandomState(0).normal(size=(256, guide.size))
            x = mode.x + moves @ mode.frame[0].T
            is_likely = guide.log_likelihood(x) > guide.log_likelihood(mode.x) - _PLAUSIBLE
            is_lost = (
                is_likely & np.isnan(guide(x)) & (np.abs(x * guide.is_bounded) < 25).all(axis=1)
            )
            if not is_lost.any():
                return
            where = f"at {self.describe(x[is_lost.argmax()])}, which the data do not exclude"
        else:
            return
        detail = (
            f"The prior has no value {where}. Give a density that is finite and not negative, or "
            "bounds that keep the model and the prior regular."
        )
        raise Refusal("prior_has_gaps", detail, "/prior")


def _require_one_turn(target: Target) -> None:
    guide = target.guide
    model = guide.sample.model
    for name, family, domain in guide.sample.domains:
        rows = model.space.places[name]
        is_open = np.isinf(guide.bounds.upper - guide.bounds.lower)[rows].any()
        if (
            (family, domain) == ("von_mises", Domain.REAL)
            and is_open
            and name not in _written_in(guide)
        ):
            detail = (
                f"The posterior is improper: it repeats with every turn of {name}. Give {name} a "
                "`lower` and an `upper` that are 2π apart, with the data near the middle."
            )
            raise Improper("improper_posterior", detail, pointer_to("model", "parameters", name))


def _modes(fit: Fit, target: Target) -> Sites:
    guide, known = target.guide, fit.modes
    if not (known.is_settled.all() and np.array_equal(astuple(guide.bounds), astuple(fit.bounds))):
        known = with_scanned(guide, find_modes(guide))
    if not _written_in(guide) or not np.isfinite(known.height[0]):
        return find_modes(guide, known)
    # A prior of the user's may have peaks and poles of its own, wherever the data lie.
    peak = known.take([0])
    tops = hills(guide.log_prior, guide, peak)
    if pole := pole_among(guide, tops, peak):
        way = f"{guide.sample.model.space.labels[pole[0]]} → {pole[1]:g}"
        detail = (
            f"The posterior is improper: its integral diverges as {way}, where the prior has a "
            'pole. Give a prior without one, such as "jeffreys".'
        )
        raise Improper("improper_posterior", detail, "/prior")
    return find_modes(guide, Sites.joined([known, tops, starting_sites(guide)]))


def _written_in(guide: Landscape) -> frozenset[str]:
    return (
        guide.density.scalar.node.parameters
        if isinstance(guide.density, closed_form.Written)
        else frozenset()
    )


def _improper(fit: Fit, target: Target, divergence: Divergence) -> Refusal:
    model, bounds, spec = fit.sample.model, target.guide.bounds, target.prior.spec
    ends = np.where(divergence.moves > 0, bounds.upper[:, 0], bounds.lower[:, 0])
    ends = np.where((ends == HEAVIEST_GEV) & (divergence.moves > 0), model.bounds.upper[:, 0], ends)
    moved = np.flatnonzero(divergence.moves)
    ways = listed(f"{model.space.labels[row]} → {ends[row]:g}".replace("inf", "∞") for row in moved)
    remedy = (
        "Jeffreys', the independence and the flat prior fail too. Add data, bound the parameters, "
        'or give a proper prior, as {"kind": "expression", "density": "..."}.'
    )
    for kind in "jeffreys", "independence", "flat":
        density = closed_form.by_rule(kind, model.formulas)
        # The survey stops short of where the information of a GEV makes its priors diverge.
        if density != target.prior.density and (
            kind == "flat" or HEAVIEST_GEV not in fit.bounds.upper
        ):
            rule = Prior(
                model, RuleSpec.model_validate({"kind": kind}), density, target.prior.inputs
            )
            other = Target(fit.sample, rule, 1.0, target.smallest_tail)
            mode = _modes(fit, other).take([0])
            if np.isfinite(mode.height[0]) and not find_divergence(other, mode):
                remedy = f'With "prior": "{kind}" it is proper.'
                break
    if isinstance(spec, PredictiveSpec) and spec.local and not spec.tempered:
        remedy += ' A tilt with "tempered": true is bounded.'
    detail = f"The posterior is improper: its integral diverges as {ways}. {remedy}"
    return Improper("improper_posterior", detail, "/prior")
