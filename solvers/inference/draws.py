"""Draws from the posterior."""

import numpy as np

from solvers.inference.landscape import Target
from solvers.inference.weights import Weighed
from solvers.spec.fields import Floats

_STEPS = 30


@np.errstate(all="ignore")
def draw(target: Target, nodes: Weighed, count: int, seed: int) -> Floats:
    """Resample the nodes, and move each off its grid by Metropolis steps, which keep the law.

    A step is a multiple of the difference of two nodes. The costly prior is consulted only on the
    steps that its stand-in accepts (Christen and Fox's delayed acceptance).
    """
    random, chances = np.random.default_rng(seed), nodes.probabilities
    free = nodes.free[random.choice(len(chances), count, p=chances)]
    pool = nodes.free[random.choice(len(chances), max(count, 1000), p=chances)]
    height, ratio = target.guide(free), target.correction(free).log_ratio
    for _ in range(_STEPS):
        first, second = pool[random.integers(len(pool), size=(2, count))]
        size = np.exp(random.normal(0, 0.7, (count, 1))) / np.sqrt(free.shape[1])
        trials = free + size * (first - second)
        rises = target.guide(trials) - height
        passed = np.flatnonzero(np.log(random.uniform(size=count)) < rises)
        changes = target.correction(trials[passed]).log_ratio - ratio[passed]
        is_taken = np.log(random.uniform(size=len(passed))) < changes
        taken = passed[is_taken]
        free[taken], height[taken] = trials[taken], height[taken] + rises[taken]
        ratio[taken] += changes[is_taken]
    return free
