"""The reference point, and the fixed probes around it."""

from collections.abc import Callable, Iterable
from typing import cast

import numpy as np

from solvers.equations.brackets import FlowAt
from solvers.model.diagnosis import diagnose
from solvers.model.model import Model
from solvers.model.points import assign
from solvers.model.space import Bounds
from solvers.spec.errors import pointer_to
from solvers.spec.fields import Floats
from solvers.spec.priors import ResolvedPrior
from solvers.spec.status import Status

# Gives the status of the model and the interest, and the rounding noise, at columns of theta.
Regularity = Callable[[Floats], tuple[np.ndarray, Floats]]

_MOVES_PER_SCALE = 8
_MOVE_SCALES = (1, 0.1, 3, 0.01, 10, 1e-3, 100, 1e4)
_FARTHEST_LOG_MOVE = 12
_WELL_CONDITIONED = 1e-9
_RINGS, _DIRECTIONS = (0.5, 1, 2, 3), 12
PROBE_RADII = np.repeat(_RINGS, _DIRECTIONS)  # in standard errors
_SIGHT_RADII = 2.0 ** np.r_[-40:-8:2, -8:8, 8:41:2]
_MOST_CHANGES = (1.0, 4.0)  # rays take turns: near probes are precise, and far ones see more
_LOUDER = 100
_FARTHEST_LOG_PROBE = 3


def given_reference(spec: ResolvedPrior, model: Model) -> Floats:
    """Take what the prior gives, else what the model gives, else NaN."""
    given = model.reference.copy()
    for key in sorted(spec.reference, key=lambda key: key not in model.space.places):
        pointer = pointer_to("prior", "reference", key)
        assign(given, key, spec.reference[key], model.space, model.bounds, pointer)
    return given


def resolved_reference[Spec: ResolvedPrior](
    spec: Spec, model: Model, regularity: Regularity
) -> tuple[Spec, Floats]:
    """Return the reference, and the prior's echo with it filled in."""
    reference = find_reference(model, given_reference(spec, model), regularity)
    return echoed(spec, model, reference), reference


def echoed[Spec: ResolvedPrior](spec: Spec, model: Model, reference: Floats) -> Spec:
    """Return the prior with this reference, less any NaN in it."""
    named = {name: np.array(value) for name, value in model.named(reference).items()}
    if np.isnan(reference).any():
        pairs = zip(model.space.labels, reference, strict=True)
        named = {label: np.array(value) for label, value in pairs if not np.isnan(value)}
    return cast(Spec, spec.model_copy(update={"reference": named}))


def of_fields(flow_at: FlowAt) -> Regularity:
    """A point where the fields vanish counts as noisy, so it is chosen only if all are such."""

    @np.errstate(all="ignore")
    def regularity(theta: Floats) -> tuple[np.ndarray, Floats]:
        flow = flow_at(theta)
        return flow.status, np.where(flow.vanishes.all(axis=0), 1, flow.noise)

    return regularity


def find_reference(model: Model, given: Floats, regularity: Regularity) -> Floats:
    """Complete the given values with the first of a fixed list at which all is regular."""
    candidates = np.where(np.isnan(given)[:, None], _candidates(model.bounds), given[:, None])
    status, noise = regularity(candidates[:, :1])
    if status[0] == Status.OK and noise[0] <= _WELL_CONDITIONED:
        return candidates[:, 0]
    status, noise = regularity(candidates)
    regular = status == Status.OK
    if not regular.any():
        raise diagnose(model, candidates, status)
    good_enough = max(_WELL_CONDITIONED, 100 * noise[regular].min())
    return candidates[:, np.argmax(regular & (noise <= good_enough))]


def probes(reference: Floats, spread: Floats, model: Model) -> Floats:
    """Return points around the reference, at a few standard errors in every direction."""
    bounds = model.bounds
    centre, scale = centre_and_scale(reference, spread, bounds)
    # A large sample must not shrink the probes to a point, since a grid will not shrink.
    if bounds.bounded.any() and not model.has_data:
        scale = scale / min(1, scale[bounds.bounded].max())
    return _rays(centre, scale, _RINGS, bounds).reshape(len(centre), -1)


def probes_within_sight(flow_at: FlowAt, reference: Floats, bounds: Bounds) -> Floats:
    """Return points as far out on each ray as the fields still resemble those at the reference.

    That distance depends neither on the units nor on the size of the sample.
    """
    here = flow_at(reference[:, None])
    centre, scale = centre_and_scale(reference, here.spread[:, 0], bounds)
    theta = _rays(centre, scale, _SIGHT_RADII, bounds)
    here, there = flow_at(centre), flow_at(theta.reshape(len(centre), -1))
    with np.errstate(all="ignore"):
        turn = there.velocity / there.spread - here.velocity / here.spread
        turn = (np.linalg.norm(turn, axis=1) / here.velocity_size).max(axis=0)
        change = np.maximum(turn, np.abs(np.log(there.spread / here.spread)).max(axis=0))
    is_unlike = change > np.resize(_MOST_CHANGES, change.shape)
    is_seen = (there.status == Status.OK) & ~is_unlike & ~(there.noise > _LOUDER * here.noise)
    counts = np.logical_and.accumulate(is_seen.reshape(theta.shape[1:])).sum(axis=0)
    return theta[:, counts[counts > 0] - 1, np.flatnonzero(counts)]


def centre_and_scale(reference: Floats, spread: Floats, bounds: Bounds) -> tuple[Floats, Floats]:
    """Move off any bound, and return the standard errors in unconstrained coordinates."""
    centre, spread = reference[:, None], spread[:, None]
    inward = np.minimum(spread, (bounds.upper - bounds.lower) / 2)
    centre = centre + inward * (centre == bounds.lower) - inward * (centre == bounds.upper)
    return centre, spread * bounds.stretch(centre)


def _rays(centre: Floats, scale: Floats, radii: Iterable[float], bounds: Bounds) -> Floats:
    """Return points in fixed directions, with the shape (parameters, radii, directions)."""
    normal = np.random.RandomState(0).standard_normal((len(centre), _DIRECTIONS // 2))
    moves = scale * np.hstack([r * sign * normal for r in radii for sign in (1, -1)])
    free = bounds.unconstrain(centre) + _capped(moves, bounds, _FARTHEST_LOG_PROBE)
    return bounds.constrain(free).reshape(len(centre), -1, _DIRECTIONS)


def _candidates(bounds: Bounds) -> Floats:
    # RandomState's stream is frozen, so no upgrade of NumPy can change a default prior.
    sizes = np.random.RandomState(0).uniform(0.2, 1, (len(bounds.lower), _MOVES_PER_SCALE))
    signs = np.random.RandomState(1).choice([-1, 1], sizes.shape)
    signs[:, :3], signs[:, 3] = 1, -1
    moves = np.hstack(
        [0 * sizes[:, :1], *(scale * signs * sizes.round(2) for scale in _MOVE_SCALES)]
    )
    return bounds.constrain(_capped(moves, bounds, _FARTHEST_LOG_MOVE))


def _capped(moves: Floats, bounds: Bounds, farthest: float) -> Floats:
    return np.where(bounds.bounded, np.clip(moves, -farthest, farthest), moves)
