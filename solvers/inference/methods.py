"""The ways to integrate a posterior, the most exact first."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from solvers.inference.chains import Chains
from solvers.inference.climb import Sites
from solvers.inference.importance import Importance
from solvers.inference.landscape import Landscape, is_dear
from solvers.inference.nested import Nested
from solvers.inference.nodes import Nodes, Rule, Unreliable
from solvers.inference.posterior import QUADRATURE_TOLERANCE, Posterior
from solvers.spec.errors import Refusal

_FEW = 4  # parameters, for quadrature
_COUNTING_TOLERANCES = (QUADRATURE_TOLERANCE, 1e-2)
_IMPORTANCE_TOLERANCES, _NUTS_TOLERANCES = (5e-3, 3e-2), (0.1, 0.2)
_DEAR_TOLERANCES = (3e-2, 0.1)
_BEYOND_NUTS = 0.02


class Method(NamedTuple):
    name: str
    rule: Callable[[int | None], Rule]  # given the coordinate that is held, if there is one
    is_sliced: bool
    tolerances: Sequence[float]  # to try in turn, if the request has none


def integrate[T](
    posterior: Posterior,
    begin: Callable[[Method], Callable[[float], T]],
    can_slice: bool,
    must_count: bool = False,
) -> T:
    """`begin` sets up a method, and returns a way to finish it within a tolerance."""
    faults = []
    for method in _methods(posterior, can_slice, must_count):
        *hopes, last = [posterior.tolerance] if posterior.tolerance else method.tolerances
        try:
            finish = begin(method)
            for tolerance in hopes:
                try:
                    return finish(tolerance)
                except Unreliable:
                    continue
            return finish(last)
        except Unreliable as fault:
            faults.append(f"by {method.name}, {fault}")
    detail = (
        f"The posterior could not be integrated: {'; '.join(faults)}. Raise `tolerance`, ask for "
        "less extreme `levels`, declare bounds, or try another prior."
    )
    raise Refusal("posterior_failed", detail)


def spanning_nodes(posterior: Posterior) -> Nodes:
    """Return rough nodes that cover the posterior's guide, out to its far tails."""
    guide, rows = posterior.target.guide, free_rows(posterior.target.guide, None)
    if guide.size <= _FEW:
        nested = Nested(rows, min(posterior.target.smallest_tail, 1e-2))
        return nested.nodes(guide, posterior.mode, [-1])[0]
    return Importance(rows, guide.is_bounded, posterior.seed).nodes(guide, posterior.mode, [3])[0]


def _methods(posterior: Posterior, can_slice: bool, must_count: bool) -> Iterator[Method]:
    guide, tail = posterior.target.guide, posterior.target.smallest_tail
    is_sparing = is_dear(posterior.target.prior)

    def nested(held: int | None) -> Rule:
        return Nested(free_rows(guide, held), tail if held is None else 1.0)

    def importance(held: int | None) -> Rule:
        return Importance(
            free_rows(guide, held), guide.is_bounded, posterior.seed, is_sparing=is_sparing
        )

    def chains(_: int | None) -> Rule:
        return Chains(guide, Sites.joined([posterior.mode, posterior.rivals]), posterior.seed)

    if guide.size <= _FEW:
        tolerances = _COUNTING_TOLERANCES if must_count else [QUADRATURE_TOLERANCE]
        yield Method("quadrature", nested, can_slice, tolerances)
        return
    has_one_peak = not len(posterior.rivals.x)
    hopes = _DEAR_TOLERANCES if is_sparing else _IMPORTANCE_TOLERANCES
    if has_one_peak and can_slice:
        yield Method("importance sampling on slices", importance, True, hopes)
    if has_one_peak:  # a slice may tie together blocks that are independent in the whole
        yield Method("importance sampling", importance, False, hopes)
    if (posterior.tolerance or np.inf) >= _BEYOND_NUTS or not has_one_peak:
        yield Method("NUTS", chains, False, _NUTS_TOLERANCES)


def free_rows(guide: Landscape, held: int | None) -> list[int]:
    """A bounded parameter goes first: often it is a scale, given which the rest are near normal."""
    order = np.argsort(~guide.is_bounded, kind="stable")
    return [int(row) for row in order if row != held]
