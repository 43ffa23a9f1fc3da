"""List the data sets of a discrete experiment with their chances, all but the least likely."""

import math

import numpy as np

from solvers.model.simulation.experiment import Experiment, Part
from solvers.model.simulation.sources import Choice, Source, TooMany
from solvers.spec.fields import Floats

OMITTED = 1e-5  # at most, in probability
_MOST_STEPS = 2000
_SLACK, _MOST_NUMBERS = 8, 2**25  # of candidates, before they are merged and pruned

Listing = tuple[Floats, Floats]  # data sets in rows, and their chances


def distinct(sets: Floats) -> tuple[Floats, np.ndarray]:
    """Return the different rows, and the place of each given one among them."""
    order = np.lexsort(sets.T[::-1])  # several times as fast as `np.unique` on rows
    ordered = sets[order]
    is_new = np.r_[True, (ordered[1:] != ordered[:-1]).any(axis=1)]
    places = np.empty(len(sets), dtype=int)
    places[order] = np.cumsum(is_new) - 1
    return ordered[is_new], places


def enumerated(experiment: Experiment, truth: Floats, most: int) -> Listing:
    """Raise `TooMany` if more than `most` data sets would be needed."""
    if not experiment.is_discrete:
        raise TooMany
    sets, chances = np.zeros((1, 0)), np.ones(1)
    allowance = OMITTED / (2 * len(experiment.parts))
    for part, source in zip(experiment.parts, experiment.sources(truth), strict=True):
        own, own_chances = _of_part(part, source, allowance, most)
        first, second, chances = _pairs(chances, own_chances, allowance, most, experiment.size)
        sets = np.hstack([sets[first], own[second]])
        if len(sets) > most:
            raise TooMany
    return sets, chances


def _of_part(part: Part, source: Source, allowance: float, most: int) -> Listing:
    choices: list[Choice] = []
    for choice in source.choices():
        choices.append(choice)
        if len(choices) * part.repeats > _MOST_STEPS:
            raise TooMany
    sets, chances, width = np.zeros((1, 0)), np.ones(1), math.prod(part.shape)
    allowance /= len(choices) * part.repeats
    for repeat in range(part.repeats):
        sets = np.hstack([sets, np.zeros((len(sets), width))])
        for choice in choices:
            first, second, chances = _pairs(chances, choice.chances, allowance, most, part.size)
            sets = sets[first].reshape(len(first), repeat + 1, width)
            sets[np.arange(len(sets)), -1, choice.places[second]] += choice.amounts[second]
            if not part.is_vector:  # the order of a row's repeats does not matter
                sets[..., choice.places[0]].sort(axis=1)
            sets, places = distinct(sets.reshape(len(sets), -1))
            chances = np.asarray(np.bincount(places, chances), float)
            if len(sets) > most:
                raise TooMany
    return sets, chances


def _pairs(
    first: Floats, second: Floats, allowance: float, most: int, width: int
) -> tuple[np.ndarray, np.ndarray, Floats]:
    """Return the likelier pairs and their chances, leaving out at most the allowance."""
    order = np.argsort(-second, kind="stable")
    ranked = second[order]
    rest = np.r_[np.cumsum(ranked[::-1])[::-1], 0]
    least = allowance
    while first @ rest[counts := np.searchsorted(-ranked, -least / first)] > allowance:
        least /= 2
    if counts.sum() > min(_SLACK * most, _MOST_NUMBERS // width):
        raise TooMany
    left = np.repeat(np.arange(len(first)), counts)
    right = order[np.arange(len(left)) - (np.cumsum(counts) - counts)[left]]
    return left, right, first[left] * second[right]
