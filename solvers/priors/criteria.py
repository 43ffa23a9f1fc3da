"""From a criterion's specification to its fields."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import logit

from solvers.equations.field import Fields
from solvers.equations.interest import read_interests
from solvers.equations.matching import matching_fields
from solvers.equations.predictive import PredictiveFields
from solvers.model.expressions.graph import Node
from solvers.model.model import Model
from solvers.model.prediction.observation import NewObservation, read_new_observation
from solvers.model.prediction.rules import Integrated, Rule, direct_rule
from solvers.model.prediction.tables import tabulated_rule
from solvers.spec.priors import MatchingCriterion, PredictiveCriterion, Region

# These stand for all levels. The first few make the basis, so they lie far apart. None is the
# mirror image of another, or a round number that might be a mixture's weight.
_EVERY_LEVEL = [0.83, 0.21, 0.54, 0.968, 0.043, 0.37, 0.71, 0.994, 0.008]
_EVERY_LEVEL += [0.12, 0.91, 0.29, 0.62, 0.46, 0.77, 0.075, 0.943, 0.018]
_FEWEST_LEVELS, _SPARE_LEVELS = 7, 3
_LETTERS = {"quantile": "mu", "hpd": "xi"}
_MEASURES = {"quantile": "quantile", "hpd": "volume"}


@dataclass(frozen=True)
class Criterion:
    model: Model  # with any constants that the fields add
    fields: Fields
    interests: tuple[Node, ...] = ()
    observation: NewObservation | None = None
    measure: str | None = None  # what a surface calls the quantile or the volume

    @property
    def echo(self) -> dict[str, Any]:
        """What the specification left open."""
        return {"observation": self.observation.picked} if self.observation else {}

    @property
    def warnings(self) -> list[str]:
        return self.observation.warnings if self.observation else []

    @property
    def remedy(self) -> str:
        """For a criterion that no prior meets."""
        if self.observation is None:
            return "Match one interest to first order, and use `check` to see what that leaves."
        return 'Match one `level`, or give "local": true for the nearest thing at the reference.'


def read_criterion(
    spec: MatchingCriterion | PredictiveCriterion,
    model: Model,
    interest: str | list[str] | None,
    role: str = "prior",
    levels: Sequence[float] | None = None,
) -> Criterion:
    """`role` is the field of the request that holds it, and `levels` replace a predictive one's."""
    if isinstance(spec, MatchingCriterion):
        interests = read_interests(interest, model, role)
        return Criterion(model, matching_fields(model.formulas, interests, spec.order), interests)
    new = read_new_observation(model, spec, role)
    rule = direct_rule(new.components, spec.region)
    if isinstance(rule, Integrated):
        rule = tabulated_rule(new.components, spec.region, new.model) or rule
    if levels is None:
        count = max(_FEWEST_LEVELS, len(set(rule.arguments)) + _SPARE_LEVELS)
        levels = _EVERY_LEVEL[:count] if spec.level == "all" else [spec.level]
    return at_levels(new, rule, spec.region, levels, role)


def at_levels(
    new: NewObservation, rule: Rule, region: Region, levels: Sequence[float], role: str
) -> Criterion:
    name = f"levels of the {role}"
    model = new.model.with_constants({name: rule.for_levels(logit(np.array(levels)))})
    names = tuple(f"{_LETTERS[region]}({level})" for level in levels)
    fields = PredictiveFields(model.formulas, rule, name, len(levels), names)
    is_measured = len(levels) == len(new.components) == 1
    is_free = _MEASURES[region] not in model.scope.nodes
    measure = _MEASURES[region] if is_measured and is_free else None
    return Criterion(model, fields, observation=new, measure=measure)


def unscaled(fields: Fields) -> Fields:
    """Return the fields whose residuals give the error in coverage."""
    return replace(fields, is_scaled=False) if isinstance(fields, PredictiveFields) else fields
