"""Turn a JAX function of one point into scalar steps, so that no formula is written twice."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from jax.extend.core import Jaxpr, JaxprEqn, Literal, jaxprs_in_params
from jax.interpreters.partial_eval import dce_jaxpr

from solvers.export.steps import OPERATIONS, Formula, NoFormula, Recorder

_MOST_TERMS = 200_000  # in one primitive
_LONGEST_LOOP = 64
_MOVES = {  # primitives that only move elements, and how many leading operands they move
    **dict.fromkeys(["broadcast_in_dim", "reshape", "squeeze", "transpose", "slice", "rev"], 1),
    **dict.fromkeys(["gather", "dynamic_slice", "split", "unstack", "tile"], 1),
    **dict.fromkeys(["pad", "dynamic_update_slice"], 2),
    **dict.fromkeys(["concatenate", "stack"], None),
}


class _Traced(NamedTuple):
    steps: np.ndarray  # the position of each element's step


def formula_of(function: Callable[[Array], Array], size: int) -> Formula:
    """The function takes one column of parameters."""
    _require_straight(_traced(function, size))
    with jax.disable_jit():  # which unrolls the short loops
        jaxpr = _traced(function, size)
    recorder = Recorder()
    theta = _Traced(np.array([[recorder.parameter(row)] for row in range(size)]))
    interpreter = _Interpreter(recorder)
    (result,) = interpreter.run(jaxpr, [theta])
    return Formula(recorder.steps, interpreter.steps_of(result).ravel().tolist())


def _traced(function: Callable[[Array], Array], size: int) -> Jaxpr:
    jaxpr = jax.make_jaxpr(lambda theta: function(theta))(np.zeros((size, 1)))
    return dce_jaxpr(jaxpr, True, instantiate=True)[0]


def _require_straight(jaxpr: Jaxpr) -> None:
    for equation in jaxpr.eqns:
        name, inner = equation.primitive.name, jaxprs_in_params(equation.params)
        if name in ("while", "cond") or equation.params.get("length", 0) > _LONGEST_LOOP:
            raise NoFormula
        for each in inner:
            _require_straight(each)


class _Interpreter:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    def run(self, jaxpr: Jaxpr, arguments: list[Any]) -> list[Any]:
        known = dict(zip(jaxpr.all_invars, [*jaxpr.consts, *arguments], strict=True))

        def read(atoms: Any) -> list[Any]:
            return [atom.val if isinstance(atom, Literal) else known[atom] for atom in atoms]

        for equation in jaxpr.eqns:
            results = self._results(equation, read(equation.invars))
            known.update(zip(equation.outvars, results, strict=True))
        return read(jaxpr.outvars)

    def steps_of(self, value: Any) -> np.ndarray:
        if isinstance(value, _Traced):
            return value.steps
        numbers, places = np.unique(np.asarray(value, dtype=float), return_inverse=True)
        return np.array([self._recorder.number(number) for number in numbers], int)[places]

    def _results(self, equation: JaxprEqn, inputs: list[Any]) -> list[Any]:
        name, settings = equation.primitive.name, equation.params
        if name in ("jit", "custom_jvp_call"):
            return self.run(next(iter(jaxprs_in_params(settings))), inputs)
        if not any(isinstance(each, _Traced) for each in inputs):
            return _bound(equation, inputs)
        if name in _MOVES:
            moved = inputs[: _MOVES[name]]
            rest = _require_constant(inputs[len(moved) :])
            # The positions stand in for the values, in the type that the primitive expects.
            found = _bound(equation, [*(self.steps_of(x).astype(float) for x in moved), *rest])
            if any(np.isnan(each).any() for each in found):
                raise NoFormula
            return [_Traced(np.asarray(each, dtype=int)) for each in found]
        if name == "scatter-add":
            return [_Traced(self._scattered(equation, *inputs))]
        shape = equation.outvars[0].aval.shape  # type: ignore[attr-defined]
        steps = self._computed(name, settings, *map(self.steps_of, inputs))
        return [_Traced(np.asarray(steps, dtype=int).reshape(shape))]

    def _each(self, operation: str, *operands: Any) -> np.ndarray:
        if math.prod(np.broadcast_shapes(*map(np.shape, operands))) > _MOST_TERMS:
            raise NoFormula
        apply = np.frompyfunc(partial(self._recorder.apply, operation), len(operands), 1)
        return np.asarray(apply(*operands), dtype=int)

    def _totals(self, operation: str, steps: np.ndarray, axes: Any) -> list[int]:
        last = np.moveaxis(steps, axes, range(-len(axes), 0))
        rows = last.reshape(-1, math.prod(steps.shape[axis] for axis in axes))
        return [self._recorder.total(operation, row) for row in rows.tolist()]

    def _computed(self, name: str, settings: dict[str, Any], x: np.ndarray, *rest: Any) -> Any:
        each, zero, one = self._each, self._recorder.zero, self._recorder.one
        match name:
            case "copy" | "stop_gradient":
                return x
            case "convert_element_type" if np.dtype(settings["new_dtype"]).kind == "f":
                return each("mul", x, one)
            case "add_any":
                return each("add", x, *rest)
            case "neg":
                return each("sub", zero, x)
            case "rsqrt":
                return each("div", one, each("sqrt", x))
            case "square" | "integer_pow":
                exponent = settings.get("y", 2)
                factors = np.repeat(x[..., None], abs(exponent), axis=-1)
                power = self._totals("mul", factors, [-1]) if exponent else np.full(x.shape, one)
                return each("div", one, power) if exponent < 0 else power
            case "max" | "min":
                return each("where", each("gt" if name == "max" else "lt", x, *rest), x, *rest)
            case "select_n" if len(rest) == 2:
                return each("where", x, rest[1], rest[0])
            case "and":
                return each("where", x, *rest, zero)
            case "or":
                return each("where", x, one, *rest)
            case "not":
                return each("where", x, zero, one)
            case "eq" | "ne":
                is_equal = each("where", each("le", x, *rest), each("ge", x, *rest), zero)
                is_equal = np.where(x == rest[0], one, is_equal)  # a test for NaN
                is_equal = np.where(rest[0] == self._recorder.number(np.inf), zero, is_equal)
                return is_equal if name == "eq" else each("where", is_equal, zero, one)
            case "is_finite":
                return np.full(x.shape, one)
            case "reduce_sum" | "reduce_prod":
                return self._totals("add" if name == "reduce_sum" else "mul", x, settings["axes"])
            case "dot_general":
                left, right = _paired((x, *rest), *settings["dimension_numbers"])
                return self._totals("add", each("mul", left[:, :, None], right[:, None]), [-1])
            case _ if name in OPERATIONS:
                return each(name, x, *rest)
        raise NoFormula

    def _scattered(self, equation: JaxprEqn, base: Any, places: Any, updates: Any) -> np.ndarray:
        """Each update goes where the transposed scatter would fetch it from."""
        _require_constant([places])
        base, updates = self.steps_of(base), self.steps_of(updates)
        fetch = jax.linear_transpose(
            lambda added: _bound(equation, [0.0 * base, places, added])[0], 1.0 * updates
        )
        (targets,) = fetch(1.0 + np.arange(base.size).reshape(base.shape))
        parts = [[step] for step in [self._recorder.zero, *base.ravel().tolist()]]
        for target, step in zip(np.ravel(targets), updates.ravel().tolist(), strict=True):
            parts[int(target)].append(step)
        return np.reshape([self._recorder.total("add", part) for part in parts[1:]], base.shape)


def _bound(equation: JaxprEqn, inputs: list[Any]) -> list[Any]:
    primitive = equation.primitive
    result = primitive.bind(*inputs, **primitive.get_bind_params(equation.params))
    return list(result) if primitive.multiple_results else [result]


def _require_constant(values: list[Any]) -> list[Any]:
    if any(isinstance(value, _Traced) for value in values):
        raise NoFormula
    return values


def _paired(operands: Any, summed: Any, batched: Any) -> Iterator[np.ndarray]:
    """Give each operand of a product the axes (batch, its own, summed)."""
    for steps, inner, batch in zip(operands, summed, batched, strict=True):
        own = [axis for axis in range(steps.ndim) if axis not in (*inner, *batch)]
        lengths = [math.prod(steps.shape[axis] for axis in axes) for axes in (batch, own, inner)]
        yield steps.transpose(*batch, *own, *inner).reshape(lengths)
