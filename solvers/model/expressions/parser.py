"""Read an expression into a graph. Nothing that a user writes is executed."""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

from solvers.model.expressions import graph
from solvers.model.expressions.functions import COMPARISONS
from solvers.model.expressions.graph import ExpressionError, Node
from solvers.model.expressions.habits import CHARACTERS
from solvers.model.expressions.removable import without_removable_zero
from solvers.model.expressions.scope import Index, Scope
from solvers.spec import limits
from solvers.spec.errors import Refusal, quoted

_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<symbol>\*\*|[<>=!]=|[-+*/^@<>=()\[\],:])"
    r"|(?P<name>[^-+*/^@<>=!()\[\],:\s]+)"
    r"|(?P<other>\S)"
)
_COMPARISON, _SUM, _PRODUCT, _SIGN, _POWER = range(1, 6)
_BINDING = (
    dict.fromkeys(COMPARISONS, _COMPARISON)
    | dict.fromkeys("+-", _SUM)
    | dict.fromkeys("*/@", _PRODUCT)
    | dict.fromkeys(["^", "**"], _POWER)
)


class _Token(NamedTuple):
    kind: str
    text: str
    start: int


def parse_expression(text: str, scope: Scope, pointer: str) -> Node:
    return _parse(text, scope, pointer, _Parser.expression)


def parse_scalar(text: str, scope: Scope, pointer: str) -> Node:
    return as_scalar(parse_expression(text, scope, pointer), pointer)


def parse_equation(text: str, scope: Scope, pointer: str) -> tuple[Node, Node]:
    left, right = _parse(text, scope, pointer, _Parser.equation)
    return as_scalar(left, pointer), as_scalar(right, pointer)


def parse_distribution(text: str, scope: Scope, pointer: str) -> tuple[str, list[Node]]:
    """Return the name of a family and its arguments."""
    if re.search(r"[^<>=!]=(?!=)", text):
        raise Refusal("invalid_expression", "Give the arguments in order, without names.", pointer)
    return _parse(text, scope, pointer, _Parser.distribution)


def as_scalar(node: Node, pointer: str) -> Node:
    if node.size != 1:
        detail = (
            f"This has shape {node.shape}, and one number is needed. Use an index, sum or prod."
        )
        raise Refusal("invalid_expression", detail, pointer)
    return graph.take(node, lambda positions: positions.reshape(())) if node.shape else node


def _parse[T](text: str, scope: Scope, pointer: str, rule: Callable[[_Parser], T]) -> T:
    parser = _Parser(text, scope)
    try:
        parsed = rule(parser)
        parser.expect("", "an operator, such as *, or the end")
    except ExpressionError as error:
        read = text[: parser.last.start + len(parser.last.text)]
        place = f"At the end of {quoted(read[-40:])}" if read.strip() else "At the start"
        raise Refusal(error.code, f"{place}: {error}.", pointer) from None
    return parsed


class _Parser:
    """Precedence climbing. Chains such as a + b + c loop, so only nesting counts as depth."""

    def __init__(self, text: str, scope: Scope) -> None:
        tokens = (_Token(m.lastgroup or "", m.group(), m.start()) for m in _TOKEN.finditer(text))
        self._tokens = tokens
        self._end = _Token("end", "", len(text))
        self._next = next(tokens, self._end)
        self.last = _Token("start", "", 0)
        self._text, self._scope = text, scope
        self._depth = 0

    def equation(self) -> tuple[Node, Node]:
        left = self.expression(_SUM)
        if not self._accept("=="):
            self.expect("=", "= (a surface is an equation, such as s = 1)")
        return left, self.expression(_SUM)

    def distribution(self) -> tuple[str, list[Node]]:
        family = self._advance().text
        self.expect("(", "( (a distribution is written as family(arguments))")
        return family, self._items(self.expression, ")")

    def expression(self, weakest: int = _COMPARISON) -> Node:
        self._depth += 1
        if self._depth > limits.EXPRESSION_DEPTH:
            raise ExpressionError(
                f"The nesting passes the limit of {limits.EXPRESSION_DEPTH} levels. "
                "Name its parts in `definitions`",
                "limit_exceeded",
            )
        start = self._next.start
        node, compared = self._noted(self._operand(), start), False
        while (binding := _BINDING.get(self._next.text, 0)) >= weakest:
            symbol = self._advance().text.replace("**", "^")
            if compared and binding == _COMPARISON:
                raise ExpressionError("Comparisons do not chain. Nest two uses of `where`")
            compared = binding == _COMPARISON
            self._scope.count_operation()
            right = self.expression(_SIGN if binding == _POWER else binding + 1)
            node = self._noted(without_removable_zero(graph.operate(symbol, node, right)), start)
        self._depth -= 1
        return node

    def expect(self, text: str, wanted: str) -> None:
        if not self._accept(text):
            raise self._unexpected(self._advance(), wanted)

    def _noted(self, node: Node, start: int) -> Node:
        stop = self.last.start + len(self.last.text)
        return self._scope.note_source(node, self._text, start, stop)

    def _operand(self) -> Node:
        if self._accept("-"):
            return graph.operate("negative", self.expression(_SIGN))
        if self._accept("+"):
            return self.expression(_SIGN)
        node = self._atom()
        while self._accept("["):
            self._scope.count_operation()
            node = self._scope.index(node, self._items(self._index, "]"))
        return node

    def _atom(self) -> Node:
        token = self._advance()
        if token.kind == "number":
            if not math.isfinite(float(token.text)):
                raise ExpressionError("This number is too large. Rescale the model")
            return graph.number(float(token.text))
        if token.kind == "name" and token.text.isidentifier():
            if not self._accept("("):
                return self._scope.look_up(token.text)
            self._scope.count_operation()
            return self._scope.call(token.text, self._items(self.expression, ")"))
        if token.text == "(":
            node = self.expression()
            self.expect(")", ")")
            return node
        if token.text == "[":
            return graph.stack(self._items(self.expression, "]"))
        raise self._unexpected(token, "a number, a name, ( or [")

    def _index(self) -> Index:
        if self._next.text in (",", "]"):
            raise ExpressionError("An index is missing. For all of them write :, as in X[:, 1]")
        if self._accept(":"):
            return None, self._range_end()
        start = self.expression()
        return (start, self._range_end()) if self._accept(":") else start

    def _range_end(self) -> Node | None:
        return None if self._next.text in (",", "]") else self.expression()

    def _items[T](self, item: Callable[[], T], closing: str) -> list[T]:
        items = [item()]
        while self._accept(","):
            items.append(item())
        self.expect(closing, f"an operator, a comma or {closing}")
        return items

    def _accept(self, text: str) -> bool:
        found = self._next.text == text
        if found:
            self._advance()
        return found

    def _advance(self) -> _Token:
        self.last, self._next = self._next, next(self._tokens, self._end)
        return self.last

    def _unexpected(self, token: _Token, wanted: str) -> ExpressionError:
        if token.kind == "end":
            return ExpressionError(f"The text ends early. Expected {wanted}")
        stray = [c for c in token.text if token.kind == "name" and not ("_" + c).isidentifier()]
        if stray:
            return ExpressionError(
                f"The character {stray[0]!r} (U+{ord(stray[0]):04X}) is not part of the language. "
                + CHARACTERS.get(stray[0], "Use plain + - * / ^")
            )
        return ExpressionError(f"Expected {wanted}, and found {quoted(token.text)}")
