"""Expressions as graphs whose shapes are known and checked before any array exists."""

import enum
import hashlib
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from solvers.model.expressions.functions import OPERATORS, Function, whole_power
from solvers.spec import limits

Shape = tuple[int, ...]
_LARGEST_WHOLE_POWER = 64
_MOST_DIMENSIONS = 4


class ExpressionError(Exception):
    """A fault in an expression. The parser adds where it stands."""

    def __init__(self, detail: str, code: str = "invalid_expression") -> None:
        super().__init__(detail)
        self.code = code


class Op(enum.Enum):
    NUMBER = enum.auto()  # payload: the array, which is compiled in
    CONSTANT = enum.auto()  # payload: the name of an argument of the compiled program
    PARAMETER = enum.auto()  # payload: the name
    VARIABLE = enum.auto()  # payload: the name of the outcome in a written density
    APPLY = enum.auto()  # payload: an elementwise Function
    STACK = enum.auto()
    TAKE = enum.auto()  # payload: positions in the flattened input
    MATMUL = enum.auto()
    SUM = enum.auto()
    PRODUCT = enum.auto()


class Node:
    """One operation. Nodes are equal when they compute the same thing, so they key caches."""

    def __init__(self, op: Op, shape: Shape, inputs: Sequence[Node] = (), payload: Any = None):
        require_small(shape)
        self.op, self.shape, self.inputs, self.payload = op, shape, tuple(inputs), payload
        own = frozenset([payload] if op is Op.PARAMETER else [])
        self.parameters: frozenset[str] = own.union(*(node.parameters for node in self.inputs))
        own = frozenset([payload] if op is Op.VARIABLE else [])
        self.variables: frozenset[str] = own.union(*(node.variables for node in self.inputs))
        content = payload.tobytes() if isinstance(payload, np.ndarray) else repr(payload).encode()
        parts = [f"{op}{shape}".encode(), content, *(node.digest for node in self.inputs)]
        self.digest: bytes = hashlib.blake2b(b"".join(parts), digest_size=16).digest()

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def function_name(self) -> str:
        return self.payload.name if self.op is Op.APPLY else ""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)


def require_small(shape: Shape) -> None:
    if math.prod(shape) > limits.ARRAY_ELEMENTS or len(shape) > _MOST_DIMENSIONS:
        raise ExpressionError(
            f"An array of shape {shape} passes the limit of {limits.ARRAY_ELEMENTS:,} elements "
            f"in {_MOST_DIMENSIONS} dimensions. Use a smaller one",
            "limit_exceeded",
        )


def walk(roots: Iterable[Node]) -> Iterator[Node]:
    """Yield each distinct node once, after its inputs. Long sums are too deep to recurse on."""
    seen: set[Node] = set()
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        node, inputs_done = pending.pop()
        if inputs_done:
            yield node
        elif node not in seen:
            seen.add(node)
            pending.append((node, True))
            pending.extend((child, False) for child in reversed(node.inputs))


def fold[T](roots: Sequence[Node], rule: Callable[[Node, list[T]], T]) -> list[T]:
    """Compute a value for each root, from each node and the values of its inputs."""
    values: dict[Node, T] = {}
    for node in walk(roots):
        values[node] = rule(node, [values[child] for child in node.inputs])
    return [values[root] for root in roots]


def substitute(root: Node, replacements: Mapping[Node, Node]) -> Node:
    def rule(node: Node, inputs: list[Node]) -> Node:
        if node in replacements:
            return replacements[node]
        shape = common_shape(inputs) if node.op is Op.APPLY else node.shape
        return Node(node.op, shape, inputs, node.payload)

    return fold([root], rule)[0]


def number(value: ArrayLike) -> Node:
    array = np.asarray(value, dtype=np.float64)
    return Node(Op.NUMBER, array.shape, payload=array)


def whole_number(node: Node) -> int | None:
    is_whole = node.op is Op.NUMBER and not node.shape and float(node.payload).is_integer()
    return int(node.payload) if is_whole else None


def common_shape(nodes: Sequence[Node]) -> Shape:
    shapes = [node.shape for node in nodes]
    for shape in shapes:
        if len(shape) == 2 and shape[0] > 1 == shape[1] and shape[:1] in shapes:
            raise ExpressionError(
                f"A column of shape {shape} with a vector of length {shape[0]} would pair every "
                "element with every other. Give the column as a plain list"
            )
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise ExpressionError(
            f"The shapes {' and '.join(map(str, shapes))} do not match. Give vectors of one length"
        ) from None


def apply(function: Function, *inputs: Node) -> Node:
    return Node(Op.APPLY, common_shape(inputs), inputs, function)


def operate(symbol: str, *inputs: Node) -> Node:
    if symbol == "@":
        return _matmul(*inputs)
    if symbol == "negative" and inputs[0].op is Op.NUMBER:
        return number(-inputs[0].payload)
    if symbol == "^":
        exponent = whole_number(inputs[1])
        if exponent is not None and abs(exponent) <= _LARGEST_WHOLE_POWER:
            return apply(whole_power(exponent), inputs[0])
    if symbol in ("==", "!=") and any(node.parameters for node in inputs):
        raise ExpressionError(
            f"A parameter tested with {symbol} has no derivative there. Use a smooth expression"
        )
    return apply(OPERATORS[symbol], *inputs)


def _matmul(left: Node, right: Node) -> Node:
    ranks_fit = all(len(node.shape) in (1, 2) for node in (left, right))
    if not ranks_fit or left.shape[-1] != right.shape[0]:
        raise ExpressionError(
            f"The shapes {left.shape} and {right.shape} do not fit in @. The last length on the "
            "left must equal the first on the right"
        )
    return Node(Op.MATMUL, left.shape[:-1] + right.shape[1:], (left, right))


def stack(items: Sequence[Node]) -> Node:
    if len({item.shape for item in items}) > 1:
        raise ExpressionError("The items of this list differ in shape. Give rows of one length")
    shape = (len(items), *items[0].shape)
    require_small(shape)
    if all(item.op is Op.NUMBER for item in items):
        return number(np.stack([item.payload for item in items]))
    return Node(Op.STACK, shape, items)


def take(source: Node, select: Callable[[NDArray[np.intp]], ArrayLike]) -> Node:
    """Pick or rearrange elements, as `select` does to an array of the source's shape."""
    positions = np.array(select(np.arange(source.size).reshape(source.shape)))
    if positions.size == 0:
        raise ExpressionError("This selects no elements. Widen the range")
    return Node(Op.TAKE, positions.shape, (source,), positions)


def as_column(node: Node) -> Node:
    """Add a last axis to a vector, so that it broadcasts along the rows of a matrix."""
    return take(node, lambda positions: positions[..., None]) if node.shape else node


def broadcast_to(node: Node, shape: Shape) -> Node:
    require_small(shape)
    return node if node.shape == shape else take(node, lambda at: np.broadcast_to(at, shape))


def reduce(op: Op, source: Node) -> Node:
    return Node(op, (), (source,))


def is_affine(root: Node, varies: Callable[[Node], bool] = lambda n: bool(n.parameters)) -> bool:
    """Return whether the derivatives are the same at every value of what varies."""

    def rule(node: Node, inputs: list[bool]) -> bool:
        varying = [varies(child) for child in node.inputs]
        if node.op is Op.MATMUL or node.function_name == "*":
            return all(inputs) and not all(varying)
        if node.function_name == "/":
            return all(inputs) and not varying[1]
        sums = node.op in (Op.STACK, Op.TAKE, Op.SUM) or node.function_name in (
            "+",
            "-",
            "negative",
        )
        return all(inputs) and (sums or not any(varying))

    return fold([root], rule)[0]


def lift_numbers(root: Node, prefix: str) -> tuple[Node, dict[str, NDArray[np.float64]]]:
    """Replace written numbers with constants, so that changing them compiles nothing."""
    values: dict[str, NDArray[np.float64]] = {}

    def lifted(node: Node) -> Node:
        if node.op is not Op.NUMBER:
            return node
        # One constant per use: numbers that happen to be equal now may differ next time.
        name = f"{prefix} {len(values)}"
        values[name] = node.payload
        return Node(Op.CONSTANT, node.shape, payload=name)

    def rebuild(node: Node, inputs: list[Node]) -> Node:
        return Node(node.op, node.shape, [lifted(child) for child in inputs], node.payload)

    return lifted(fold([root], rebuild)[0]), values
