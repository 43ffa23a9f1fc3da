"""Sweeting's h: the tilt that brings Jeffreys' prior nearest to matching every level.

Under Jeffreys' prior times exp(h · θ), the residual at level p is R(p) + v(p) · h. The h here
minimises the integral over p of the square of its derivative by p. For a sample from one
distribution that is Sweeting's (2008) formula, and it is the gradient of log(prior / Jeffreys)
wherever a prior matches every level. Where the new observation leaves directions open, as in a
regression, it is the shortest such h.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jax import Array
from numpy.polynomial import chebyshev
from scipy import special

from solvers.equations.predictive import PredictiveFields
from solvers.model.dense import DenseInformation
from solvers.model.model import Inputs
from solvers.model.piecewise import TERMS, Pieces, Samples, fit_pieces
from solvers.model.prediction.observation import NewObservation
from solvers.model.prediction.rules import direct_rule
from solvers.model.programs import compiled
from solvers.priors import closed_form
from solvers.priors.criteria import at_levels, unscaled
from solvers.priors.residual import Inspection, Residual
from solvers.spec.fields import Floats
from solvers.spec.priors import Region
from solvers.spec.status import Status

# Quantiles are integrated over the log odds, and regions over -log(1 - p).
_EDGES = np.array([0, 1, 2.5, 5, 9, 14, 20, 27, 34, 41])
_FAR_EDGES = np.array([50, 65, 85, 110, 150, 200, 260, 330])  # which closed forms can reach
_LEAST_REACH = 14
_TARGET = 1e-11
_NODES, _WEIGHTS = special.roots_legendre(TERMS + 6)
_UNSEEN = 1e-7  # of the fields' size
_CURL_STEP = 0.02  # in spreads, or of the distance to a bound


class Slope(NamedTuple):
    value: Floats
    error: Floats
    status: Status


@dataclass(frozen=True)
class _AtOwnLevels:
    """Jeffreys' residual, for a batch whose last row holds each point's level."""

    residual: Residual
    levels: str

    @property
    def working_numbers(self) -> int:
        return self.residual.working_numbers

    def __call__(self, batch: Array, inputs: Inputs) -> Inspection:
        constants = inputs.constants | {self.levels: batch[-1:]}
        return self.residual(batch[:-1], inputs._replace(constants=constants), 1.0)


class Tilt:
    def __init__(self, new: NewObservation, region: Region) -> None:
        self._rule, self._region = direct_rule(new.components, region), region
        criterion = at_levels(new, self._rule, region, [0.5], "prior")
        fields, self.model = criterion.fields, criterion.model
        assert isinstance(fields, PredictiveFields)
        jeffreys = closed_form.by_rule("jeffreys", self.model.formulas)
        residual = Residual(unscaled(fields), jeffreys)
        self._program = compiled(_AtOwnLevels(residual, fields.levels))

    def inspect(self, theta: Floats, log_odds: Floats) -> Inspection:
        marks = self._rule.for_levels(log_odds)
        count = max(theta.shape[1], len(marks))
        batch = np.vstack([np.broadcast_to(theta, (len(theta), count)), np.resize(marks, count)])
        return self._program(batch, self.model.inputs.with_reference(self.model.reference))

    @np.errstate(all="ignore")
    def at(self, point: Floats) -> Slope:
        theta = point[:, None]
        middle = self.inspect(theta, np.zeros(1))
        if middle.residual.status[0] != Status.OK:
            return Slope(np.nan * point, np.nan * point, Status(middle.residual.status[0]))
        spread, unit = middle.flow.spread[:, 0], middle.flow.velocity_size[0, 0]
        matrix = compiled(DenseInformation(self.model.formulas))(theta, self.model.inputs).matrix
        root = np.linalg.cholesky(np.asarray(matrix)[..., 0] * spread * spread[:, None])
        rate = middle.flow.divergence_size[0, 0] / unit or 1.0

        def sample(places: Floats) -> Samples:
            flow, _, residual, _ = self.inspect(theta, self._log_odds(places))
            velocity = root.T @ (flow.velocity[0] / spread[:, None])
            values = np.vstack([velocity, residual.value / rate]) / unit
            per_root = self._density(places) ** -0.5
            error = flow.noise * flow.velocity_size[0] / unit * per_root
            return Samples(values * per_root, np.ones_like(values), error, residual.status)

        edges: np.ndarray = _EDGES if self._rule.lane_numbers else np.r_[_EDGES, _FAR_EDGES]
        pieces = fit_pieces(
            sample, edges if self._region == "hpd" else np.r_[-edges[:0:-1], edges], _TARGET
        )
        is_good = pieces.status == Status.OK
        bad = pieces.centres[~is_good]
        low, high = bad[bad < 0].max(initial=-np.inf), bad[bad > 0].min(initial=np.inf)
        pieces = Pieces._make(
            p[..., (low < pieces.centres) & (pieces.centres < high)] for p in pieces
        )
        if min(-low, high) < _LEAST_REACH:
            return Slope(np.nan * point, np.nan * point, Status.NO_REGION)

        # The error shows in what the last terms, and the last stretch of each tail, contribute.
        reach = np.abs(pieces.centres) + pieces.radii
        farthest = np.where(pieces.centres < 0, reach[0], reach[-1])
        weights = root * rate / spread[:, None]
        best = weights @ self._least_squares(pieces, pieces.series)
        others = pieces.series[:-2], pieces.series * (reach < 0.9 * farthest)
        error = sum(np.abs(weights @ self._least_squares(pieces, s) - best) for s in others)
        noise = np.abs(weights).sum(axis=1) * pieces.error[np.argmin(reach)]
        return Slope(best, 3 * error + 10 * noise, Status.OK)

    def _log_odds(self, places: Floats) -> Floats:
        return places + np.log(-np.expm1(-places)) if self._region == "hpd" else places

    def _density(self, places: Floats) -> Floats:
        """Return the derivative of the level by the variable of integration."""
        return np.exp(-places) if self._region == "hpd" else 1 / (2 + 2 * np.cosh(places))

    def _least_squares(self, pieces: Pieces, series: Floats) -> Floats:
        places = pieces.centres[:, None] + pieces.radii[:, None] * _NODES
        growth = (
            -0.5 if self._region == "hpd" else -np.tanh(places / 2) / 2
        )  # of the density's root
        slopes = chebyshev.chebval(_NODES, chebyshev.chebder(series)) / pieces.radii[:, None]
        slopes += growth * chebyshev.chebval(_NODES, series)
        rows = (slopes * np.sqrt(pieces.radii[:, None] * _WEIGHTS)).reshape(len(slopes), -1)
        left, sizes, right = np.linalg.svd(rows[:-1], full_matrices=False)
        return np.asarray(-left @ np.where(sizes > _UNSEEN, right @ rows[-1] / sizes, 0))

    def curl(self, point: Floats) -> tuple[Floats, Floats]:
        """Return the matrix of dh_j/dθ_i − dh_i/dθ_j, and its error, by differences."""
        bounds, flow = self.model.bounds, self.inspect(point[:, None], np.zeros(1)).flow
        to_bound = np.minimum(point - bounds.lower[:, 0], bounds.upper[:, 0] - point)
        steps = _CURL_STEP * np.minimum(flow.spread[:, 0], to_bound)
        around = [[self.at(point + k * move) for k in (-2, -1, 1, 2)] for move in np.diag(steps)]
        values, errors = (np.array([[s[part] for s in row] for row in around]) for part in (0, 1))
        with np.errstate(all="ignore"):
            fine, coarse = (
                np.einsum("k,ikj->ij", np.array(weights), values) / steps[:, None]
                for weights in ([1 / 12, -2 / 3, 2 / 3, -1 / 12], [0, -1 / 2, 1 / 2, 0])
            )
            noise = errors.mean(axis=1) / steps[:, None]
        curl = fine - fine.T
        return curl, (np.abs(curl - (coarse - coarse.T)) + noise + noise.T) * (
            1 - np.eye(len(curl))
        )
