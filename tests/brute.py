"""Moments of the score by brute force from SciPy, sharing no code with the solver."""

from itertools import pairwise, product

import numpy as np

_STEPS, _STENCIL = np.array([-2, -1, 1, 2]), np.array([1, -8, 8, -1]) / 12


def differences(function, theta, step=2e-4):
    """Return the derivatives by each element of theta, on a new first axis."""
    theta, slopes = np.asarray(theta, float), []
    for move in np.diag(step * np.where(theta == 0, 1, np.abs(theta))):
        values = [function(theta + k * move) for k in _STEPS]
        slopes.append(np.tensordot(_STENCIL, values, 1) / move.sum())
    return np.array(slopes)


def is_discrete(distribution):
    return hasattr(distribution, "logpmf")


def log_density(distribution, x):
    return (distribution.logpmf if is_discrete(distribution) else distribution.logpdf)(x)


def _outcomes(distribution, low, high):
    """Return outcomes between two limits, with their probabilities."""
    if is_discrete(distribution):
        first, last = distribution.support()
        x = np.arange(max(np.ceil(low), first), min(high, last, 20_000) + 1)
        return x[distribution.pmf(x) > 0], distribution.pmf(x)[distribution.pmf(x) > 0]
    # Gauss's rule in the probability, on panels that shrink toward each tail. Some are cut at the
    # median, where Laplace's density has its kink.
    tails = np.geomspace(1e-12, 0.5, 40)
    ends = distribution.cdf([low, high])
    edges = np.unique(np.clip([*tails, *1 - tails], *ends))
    nodes, weights = np.polynomial.legendre.leggauss(8)
    chances = np.concatenate([a + (b - a) * (nodes + 1) / 2 for a, b in pairwise(edges)])
    return distribution.ppf(chances), np.outer(np.diff(edges) / 2, weights).ravel()


def information(make, theta, **limits):
    scores, weights = weighted_scores(make, theta, **limits)
    return (scores * weights) @ scores.T


def weighted_scores(make, theta, lower=-np.inf, upper=np.inf, censor_below=None, censor_above=None):
    """`make` turns the parameters into a distribution. Limits of counts are whole numbers."""
    here = make(*theta)
    if not hasattr(here, "ppf"):
        return _vector_scores(make, theta)
    edge = 1 if is_discrete(here) else 0
    low = lower if censor_below is None else censor_below
    high = upper if censor_above is None else censor_above
    x, chances = _outcomes(here, low, high)
    tails = [(lower - edge, low - edge)] * int(low > lower) + [(high, upper)] * int(high < upper)
    tails = [(a, b) for a, b in tails if here.sf(a) > here.sf(b)]

    def log_chances(theta):
        there = make(*theta)
        groups = [np.log(there.sf(a) - there.sf(b)) for a, b in tails]
        total = there.sf(lower - edge) - there.sf(upper)
        return np.append(log_density(there, x), groups) - np.log(total)

    weights = np.append(chances, [here.sf(a) - here.sf(b) for a, b in tails])
    return differences(log_chances, theta, step=1e-5), weights / weights.sum()


def _vector_scores(make, theta):
    """For a multinomial, by enumeration, or a normal vector, by Gauss-Hermite."""
    here = make(*theta)
    if is_discrete(here):
        counts = np.array([*product(range(here.n + 1), repeat=len(here.p))])
        x = counts[counts.sum(axis=1) == here.n]
        weights = here.pmf(x)
    else:
        nodes, each = np.polynomial.hermite_e.hermegauss(4)
        z = np.array([*product(nodes, repeat=here.dim)])
        x = here.mean + z @ np.linalg.cholesky(here.cov).T
        weights = np.prod([*product(each / each.sum(), repeat=here.dim)], axis=1)
    return differences(lambda moved: log_density(make(*moved), x), theta), weights


def assert_same_information(got, expected, tolerance):
    """Compare relative to the diagonal, as the solver's own tolerance does."""
    scale = np.sqrt(np.diagonal(expected, axis1=-2, axis2=-1))
    scale = scale[..., None] * scale[..., None, :]
    np.testing.assert_allclose(
        got / scale, expected / scale, rtol=0, atol=tolerance, equal_nan=False
    )
