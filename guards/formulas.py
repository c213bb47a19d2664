"""Amounts that depend on a call's arguments, such as `price * quantity` or `len(recipients)`."""

from __future__ import annotations

import ast
import math
import operator
from collections.abc import Callable, Mapping
from decimal import Decimal
from numbers import Real
from typing import Annotated, Any

from pydantic import PlainValidator, WithJsonSchema

MAX_LENGTH = 300

Arguments = Mapping[str, Any]

_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
_FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "len": len,
    "abs": abs,
    "sum": lambda items: math.fsum(map(_number, items)),
}
_ALLOWED = "Use numbers, arguments and their fields, + - * /, len(), sum() and abs()."


class Formula:
    """Made from a number, a formula's text, or a function of the arguments."""

    def __init__(self, source: Any) -> None:
        self.arguments: set[str] = set()
        self.function: Callable[[Arguments], Any] = source
        if callable(source):
            return
        if not isinstance(source, str | int | float) or len(str(source)) > MAX_LENGTH:
            raise ValueError(f"give a number, or a formula of at most {MAX_LENGTH} characters.")
        try:
            self.function = self._compile(ast.parse(str(source).strip(), mode="eval").body)
        except SyntaxError:
            raise ValueError(f"`{source}` is no formula. {_ALLOWED}") from None

    def __call__(self, args: Arguments) -> float:
        """NaN if these arguments give no finite number, so that it passes no test."""
        try:
            amount = _number(self.function(args))
        except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError):
            return math.nan
        return amount if math.isfinite(amount) else math.nan

    def _compile(self, node: ast.expr) -> Callable[[Arguments], Any]:
        match node:
            case ast.Constant(int() | float() as value) if not isinstance(value, bool):
                return lambda args: value
            case ast.Name(name):
                self.arguments.add(name)
                return operator.itemgetter(name)
            case ast.Attribute(owner, name) if not name.startswith("_"):
                record = self._compile(owner)
                return lambda args: _field(record(args), name)
            case ast.UnaryOp(ast.USub(), operand):
                inner = self._compile(operand)
                return lambda args: -_number(inner(args))
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                apply, a, b = _OPERATORS[type(op)], self._compile(left), self._compile(right)
                return lambda args: apply(_number(a(args)), _number(b(args)))
            case ast.Call(ast.Name(name), [argument], []) if name in _FUNCTIONS:
                function, inner = _FUNCTIONS[name], self._compile(argument)
                return lambda args: function(inner(args))
        raise ValueError(f"a formula cannot hold `{ast.unparse(node)}`. {_ALLOWED}")


def _number(value: Any) -> float:
    if not isinstance(value, Real | Decimal):
        raise TypeError
    return float(value)


def _field(record: Any, name: str) -> Any:
    """Of a record, or of each in a list."""
    if isinstance(record, list | tuple):
        return [_field(item, name) for item in record]
    return record[name] if isinstance(record, Mapping) else getattr(record, name)


Amount = Annotated[Formula, PlainValidator(lambda source: Formula(source)), WithJsonSchema({})]
