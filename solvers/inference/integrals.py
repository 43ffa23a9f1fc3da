"""Sum the nodes of each site, with the replicates' measure of the error."""

from typing import NamedTuple

import numpy as np

from solvers.inference.nodes import Nodes, Rule
from solvers.inference.weights import Weighed, scaled_weights
from solvers.spec.fields import Floats


class Integrals(NamedTuple):
    """With the sites last. All but the first are relative."""

    log_mass: Floats
    deviations: Floats
    rim: Floats
    gap: Floats
    error: Floats


def integrals_of(nodes: Nodes, rule: Rule, count: int) -> Integrals:
    weights, log_unit = scaled_weights(nodes.log_weight, nodes.site, count)
    sums = _by_replicate(nodes, weights, rule, count)
    rim = np.bincount(nodes.site[nodes.is_rim], weights[nodes.is_rim], count) / rule.replicates
    mean, nothing = sums.mean(axis=0), np.zeros(count)
    deviations = rule.caution * (sums / mean - 1)
    return Integrals(log_unit + np.log(mean), deviations, rim / mean, nothing, nothing)


def ratios_of(nodes: Nodes, found: Weighed, rule: Rule, count: int) -> Integrals:
    """Return the factor by which each site's integral changes when its nodes are reweighed."""
    plain, plain_unit = scaled_weights(nodes.log_weight, nodes.site, count)
    weights, unit = scaled_weights(found.log_weight, nodes.site, count)
    sums, plain_sums = (_by_replicate(nodes, each, rule, count) for each in (weights, plain))
    mean, plain_mean = sums.mean(axis=0), plain_sums.mean(axis=0)

    def share(factor: Floats, of: Floats = weights) -> Floats:
        return np.asarray(
            np.bincount(nodes.site, of * factor, count) / np.bincount(nodes.site, of, count)
        )

    return Integrals(
        np.nan_to_num(unit - plain_unit + np.log(mean / plain_mean), posinf=0, neginf=0),
        rule.caution * (sums / mean - plain_sums / plain_mean),
        np.abs(share(nodes.is_rim) - share(nodes.is_rim, plain)),
        share(found.status != 0),
        share(found.error),
    )


def _by_replicate(nodes: Nodes, weights: Floats, rule: Rule, count: int) -> Floats:
    sums = np.bincount(nodes.replicate * count + nodes.site, weights, rule.replicates * count)
    return np.asarray(sums, float).reshape(rule.replicates, count)
