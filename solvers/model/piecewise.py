"""Chebyshev series of a function of one variable, on pieces that are halved until they converge."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from solvers.spec.fields import Floats
from solvers.spec.status import Status

TERMS = 14
_NODES = chebpts1(TERMS)
_TO_SERIES = np.linalg.inv(chebvander(_NODES, TERMS - 1))
_MOST_HALVINGS, _HALVINGS_AT_A_FAILURE, _MOST_HALVED = 14, 3, 64
_SHARE_OF_ERROR = 0.03  # the samples' own estimate is cautious


class Samples(NamedTuple):
    values: Floats  # (columns, places)
    scales: Floats  # of each value
    error: Floats  # (places,), relative to the scales
    status: np.ndarray


class Pieces(NamedTuple):
    """In rising order, on the last axis."""

    centres: Floats
    radii: Floats
    series: Floats  # (terms, columns, pieces)
    tails: Floats  # the last coefficients, relative to the scales
    error: Floats
    status: np.ndarray


@np.errstate(all="ignore")
def fit_pieces(sample: Callable[[Floats], Samples], edges: Floats, target: float) -> Pieces:
    centres, radii, done = (edges[1:] + edges[:-1]) / 2, np.diff(edges) / 2, []
    for halvings in range(_MOST_HALVINGS + 1):
        found = sample((centres + radii * _NODES[:, None]).ravel())
        values, scales, error, status = (a.reshape(*a.shape[:-1], TERMS, -1) for a in found)
        series = np.einsum("kn,cnp->kcp", _TO_SERIES, values)
        tails = np.fmax.reduce(np.abs(series[-2:]).sum(axis=0) / scales.min(axis=1))
        error, is_good = error.max(axis=0), status == Status.OK
        is_rough = tails > np.maximum(target, _SHARE_OF_ERROR * error)
        is_partly_good = is_good.any(axis=0) & (halvings < _HALVINGS_AT_A_FAILURE)
        again = np.where(is_good.all(axis=0), is_rough, is_partly_good)
        again &= (halvings < _MOST_HALVINGS) and again.sum() <= _MOST_HALVED
        pieces = Pieces(centres, radii, series, tails, error, status.max(axis=0))
        done.append([part[..., ~again] for part in pieces])
        if not again.any():
            break
        radii = np.repeat(radii[again] / 2, 2)
        centres = np.repeat(centres[again], 2) + radii * np.resize([-1, 1], len(radii))
    joined = [np.concatenate(parts, axis=-1) for parts in zip(*done, strict=True)]
    return Pieces._make(part[..., np.argsort(joined[0])] for part in joined)
