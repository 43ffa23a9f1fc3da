"""How each parameter's range grows with the size R."""

from collections.abc import Mapping

import jax
import numpy as np

from solvers.model.expressions.evaluate import evaluate
from solvers.model.expressions.graph import Node, Op
from solvers.model.expressions.parser import parse_expression
from solvers.model.expressions.scope import Scope
from solvers.model.model import Model
from solvers.model.points import rows_by_key
from solvers.priors.berger_bernardo.chart import Chart
from solvers.priors.berger_bernardo.groups import keys_of
from solvers.spec.errors import Refusal, pointer_to
from solvers.spec.fields import Floats
from solvers.spec.priors import Ends

BOXES = 12
_SIZE = Node(Op.CONSTANT, (), payload="box size")
_SIDES = ("lower", "upper")
# Logarithms of R, among which the largest box is chosen.
_LOG_SIZES = np.geomspace(36 / 2**7, 36 * 2**4, 11 * 8 + 1)
_TOO_FAR, _FARTHEST_START = 300, 10  # in the chart
_RESOLVED = 1e-13  # the least distance from a bound, relative to the bound
_GROWTH = 0.1


class Boxes:
    def __init__(
        self, given: Mapping[str, Ends], model: Model, chart: Chart, integrated: np.ndarray
    ) -> None:
        self._model, self._chart, self._integrated = model, chart, integrated
        space, self.ends = model.space, dict(given)
        rows = rows_by_key({key: pointer_to("prior", "boxes", key) for key in given}, space)
        is_left = integrated.copy()
        is_left[[row for named in rows.values() for row in named]] = False
        self.is_default = np.array_equal(is_left, integrated)
        for key in keys_of(is_left, space):
            self.ends[key] = [None, None]
        self._rows = rows_by_key(dict.fromkeys(self.ends, "/prior/boxes"), space)
        constants = {name: node for name, node in model.scope.nodes.items() if not node.parameters}
        self._scope = Scope(constants | {"R": _SIZE}, model.constants)
        self._nodes = {}
        for key, ends in self.ends.items():
            whole = chart.rows(space.places.get(key, self._rows[key]))
            texts = [end or _default_end(whole, side) for side, end in enumerate(ends)]
            self.ends[key] = list(texts)
            self._nodes[key] = [self._read(key, side, text) for side, text in enumerate(texts)]
        self._reaches = self._distances(_LOG_SIZES)
        self._require_growth()

    def _read(self, key: str, side: int, text: str) -> Node:
        pointer = pointer_to("prior", "boxes", key, side)
        node = parse_expression(text, self._scope, pointer)
        if node.shape not in ((), self._model.space.shapes.get(key)):
            detail = (
                "An end is an expression in R and the constants: one number, or for a vector one "
                'for each element. Give one such as "R^2".'
            )
            raise Refusal("invalid_boxes", detail, pointer)
        return node

    def _distances(self, log_sizes: Floats) -> Floats:
        """Return how far out the ends are in the chart, as (parameters, sides, sizes)."""
        space, inputs = self._model.space, self._model.inputs
        # One length for every call, so that each operation compiles once.
        sizes = jax.device_put(np.exp(np.resize(log_sizes, len(_LOG_SIZES))))
        values = inputs.constants | {_SIZE.payload: sizes}
        theta = np.tile(self._chart.centre, (2, 1, len(log_sizes)))
        for key, nodes in self._nodes.items():
            rows = list(self._rows[key])
            for side, end in enumerate(evaluate(nodes, values)):
                ends = np.asarray(end)[..., : len(log_sizes)]
                picked = np.array(rows) - space.places[key].start if nodes[side].shape else ...
                theta[side, rows] = ends[picked]
        bounds = np.stack([self._chart.lower, self._chart.upper])
        distances = np.stack([-self._chart.x_of(theta[0]), self._chart.x_of(theta[1])])
        with np.errstate(invalid="ignore"):
            is_lost = np.isfinite(bounds) & (np.abs(theta - bounds) < _RESOLVED * np.abs(bounds))
        return np.where(is_lost, np.inf, distances).swapaxes(0, 1)

    def _require_growth(self) -> None:
        for key, rows in self._rows.items():
            for side, word in enumerate(_SIDES):
                if not all(map(_grows, self._reaches[list(rows), side])):
                    example = _default_end(self._chart.rows(rows[:1]), side)
                    detail = (
                        f"The {word} end must stay inside the bounds of {key}, and move toward "
                        f'its {word} one as R grows, as "{example}" does. For that, give null. '
                        "It cannot be fixed, even on the bound."
                    )
                    raise Refusal("invalid_boxes", detail, pointer_to("prior", "boxes", key, side))
                # From so far, which end outgrows which may show only beyond the largest box.
                if (np.abs(self._reaches[list(rows), side, 0]) > _FARTHEST_START).any():
                    detail = (
                        f"Near R = 1 the {word} end must lie within a factor of 20,000 of the "
                        f"reference. Rescale it, or give {key} a `reference` of its size."
                    )
                    raise Refusal("invalid_boxes", detail, pointer_to("prior", "boxes", key, side))

    def log_size_for(self, reach: float) -> float:
        """Return log R where the slowest end is this far out, if floating point holds the rest."""
        reaches = self._reaches[self._integrated].reshape(-1, len(_LOG_SIZES))
        is_past = ~(reaches.max(axis=0) <= _TOO_FAR) | (reaches.min(axis=0) > 1.001 * reach)
        # Small boxes may be empty or undefined, which does not end the search.
        is_past &= np.maximum.accumulate(np.isfinite(reaches).all(axis=0))
        return float(_LOG_SIZES[max(int(np.append(is_past, True).argmax()) - 1, 0)])

    def edges(self, log_size: float) -> Floats:
        """Return nested boxes that hold the centre, evenly spaced in log R up to this."""
        distances = self._distances(log_size * np.arange(1, BOXES + 1) / BOXES)
        return np.maximum.accumulate(np.clip(np.nan_to_num(distances), 0, _TOO_FAR), axis=-1)


def _grows(reach: Floats) -> bool:
    """An end may reach its bound at last, by rounding or overflow, but not stop short of it."""
    known = reach[np.isfinite(reach)]
    late = known[-8:]  # over the last doubling of log R
    return len(known) > 1 and late[-1] > max(late[0], 0) + _GROWTH and not np.isnan(reach[-1])


def _default_end(chart: Chart, side: int) -> str:
    """Write the end that lies about log R from the centre, in the chart."""
    lower, upper = float(chart.lower[0, 0]), float(chart.upper[0, 0])
    below, above = chart.centre - lower, upper - chart.centre
    if np.isfinite([lower, upper]).all():
        odds = _scaled(below / above if side else above / below, "*")
        return _offset([lower, upper][side], "+-"[side], f"{upper - lower!r} / (1 + {odds})")
    if np.isfinite(lower):
        return _offset(lower, "+", _scaled(below, "/*"[side]))
    if np.isfinite(upper):
        return _offset(upper, "-", _scaled(above, "*/"[side]))
    centre = _numbers(chart.centre, digits=17)
    return _offset(0.0 if centre == "0" else centre, "-+"[side], _scaled(chart.scale, "*"))


def _offset(start: float | str, sign: str, step: str) -> str:
    return f"{start} {sign} {step}" if start else sign.strip("+") + step


def _scaled(factors: Floats, operator: str) -> str:
    return f"{_numbers(factors)} {operator} R".removeprefix("1 * ")


def _numbers(column: Floats, digits: int = 6) -> str:
    texts = [repr(float(f"{value:.{digits}g}")).removesuffix(".0") for value in column[:, 0]]
    return texts[0] if len(set(texts)) == 1 else f"[{', '.join(texts)}]"
