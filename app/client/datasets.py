"""An answer with labelled dimensions. This needs xarray."""

from typing import TYPE_CHECKING, Any

import numpy as np

from app.formats import arrays_in, as_document
from solvers.spec.answers import CoverageAnswer, DataAnswer, PointwiseAnswer

if TYPE_CHECKING:
    from xarray import Dataset

type _Variables = dict[str, Any]


def as_dataset(answer: PointwiseAnswer | DataAnswer | CoverageAnswer) -> Dataset:
    """The warnings become an attribute. Echoes and evidence stay on the answer."""
    from xarray import Dataset

    if isinstance(answer, PointwiseAnswer):
        variables, coordinates = _pointwise(answer)
    elif isinstance(answer, DataAnswer):
        variables, coordinates = _limits(answer)
    else:
        variables, coordinates = _coverage(answer)
    return Dataset(variables, coordinates, {"warnings": "\n".join(answer.warnings)})


def _apart(answer: PointwiseAnswer | CoverageAnswer, name: str) -> str:
    """A parameter may have any name, such as `level`."""
    return _apart(answer, f"{name}_") if name in answer.axes else name


def _pointwise(answer: PointwiseAnswer) -> tuple[_Variables, _Variables]:
    variables, coordinates = dict[str, Any](), dict[str, Any](answer.axes)
    for name, array in arrays_in(as_document(answer)):
        if name.startswith(("axes.", "characteristics.")):
            continue
        leading = [] if name in answer.overall else answer.point_dimensions
        labels, own = answer.labels_of(name), range(array.ndim - len(leading))
        trailing = [f"{name} axis {k}" for k in own]
        coordinates |= dict(zip(trailing, labels, strict=False))
        variables[_apart(answer, name)] = [*leading, *trailing], array
    return variables, coordinates


def _limits(answer: DataAnswer) -> tuple[_Variables, _Variables]:
    interests = ["interest"] * (answer.quantiles.ndim - 1)
    coordinates: _Variables = {"level": answer.levels, "end": ["low", "high"]}
    coordinates |= {name: getattr(answer, name) for name in interests}
    coordinates["at"] = [*interests, "point"], answer.marginal.at
    variables: _Variables = {"density": ([*interests, "point"], answer.marginal.density)}
    for field in "quantiles", "quantile_errors", "interval", "interval_errors":
        last = "level" if field.startswith("quantile") else "end"
        variables[field] = [*interests, last], getattr(answer, field)
    return variables, coordinates


def _coverage(answer: CoverageAnswer) -> tuple[_Variables, _Variables]:
    prior, level, labels = _apart(answer, "prior"), _apart(answer, "level"), list(answer.coverage)
    variables: _Variables = {}
    for field, arrays in as_document(answer).items():
        if field not in ("axes", "failures", "priors") and isinstance(arrays, dict):
            dimensions = [prior, *answer.axes, *[level] * (not field.startswith("interval"))]
            variables[_apart(answer, field)] = dimensions, np.array([arrays[k] for k in labels])
    none = np.zeros([len(values) for values in answer.axes.values()])
    shares = [answer.failures[k].share if k in answer.failures else none for k in labels]
    variables[_apart(answer, "unanswered")] = [prior, *answer.axes], np.array(shares)
    return variables, {**answer.axes, prior: labels, level: answer.levels}
