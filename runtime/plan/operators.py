"""Arithmetic, comparison and membership."""

from __future__ import annotations

import operator
from collections.abc import Callable
from decimal import Decimal
from pathlib import PurePath
from sys import getsizeof
from typing import Any

from kraal.runtime.labels import TRUSTED, Label, join
from kraal.runtime.plan import rules
from kraal.runtime.plan.access import picking, writing
from kraal.runtime.plan.annotations import bounded, is_type
from kraal.runtime.plan.boxing import TEXTS, lazily, new_list, new_tuple, plain
from kraal.runtime.plan.budget import BOX, LONG, SMALL, LimitExceeded
from kraal.runtime.plan.calls import call_method
from kraal.runtime.plan.displays import as_set, members, update
from kraal.runtime.plan.formatting import percent, text
from kraal.runtime.plan.iteration import extend, iterate, rebuilt, shaped, take
from kraal.runtime.plan.machine import Machine
from kraal.runtime.plan.measure import deep
from kraal.runtime.plan.values import (
    Box,
    Counter,
    Dict,
    FrozenSet,
    Iterator,
    List,
    Members,
    Pair,
    Row,
    Set,
    Thrown,
    View,
    outer,
    type_name,
)

Binary = Callable[[Machine, Any, Label, Any, Label], Pair]

# Python refuses to print a number that is any longer.
MAX_BITS = 14_000
_WORD = 1 << 64
_NUMBERS = frozenset({int, float, bool})
_ON_SETS: dict[str, Callable[[Any, Any], Any]] = {
    "|": operator.ior,
    "&": operator.iand,
    "-": operator.isub,
    "^": operator.ixor,
}


def check_bits(bits: float) -> None:
    if bits > MAX_BITS:
        raise LimitExceeded(f"a number would have more than {MAX_BITS:,} bits")


def result(m: Machine, value: Any, operands: Label) -> Pair:
    """What Python computed from whole values."""
    cls = type(value)
    if cls is str or cls is bytes:
        return text(m, value, operands) if len(value) > SMALL else (value, operands.written)
    if cls is int and not -_WORD < value < _WORD:
        check_bits(value.bit_length())
        m.allocate(getsizeof(value))
    elif cls is Decimal:
        check_bits(4 * max(abs(value.adjusted()), getsizeof(value)))
    elif isinstance(value, PurePath):
        m.allocate(32 * len(str(value)))
    if cls in rules.NOT_TEXT:
        return value, operands
    return rebuilt(m, value, rules.computed(cls, operands))


def _binary(symbol: str, apply: Callable[[Any, Any], Any]) -> Binary:
    grows = symbol in ("**", "<<")

    def binary(m: Machine, a: Any, a_label: Label, b: Any, b_label: Label) -> Pair:
        label = a_label if a_label is b_label else join(a_label, b_label)
        if type(a) in _NUMBERS and type(b) in _NUMBERS and not grows:
            value = apply(a, b)
            return (value, label) if -_WORD < value < _WORD else result(m, value, label)
        if symbol == "%" and isinstance(a, (str, bytes)):
            return percent(m, a, b, label)
        if isinstance(a, Box) or isinstance(b, Box):
            return _on_boxes(m, symbol, apply, (a, a_label), (b, b_label))
        if symbol == "|" and is_type(a) and is_type(b):
            return bounded(m, a | b), label
        _check_growth(m, symbol, a, b)
        return result(m, apply(a, b), label)

    return binary


def _check_growth(m: Machine, symbol: str, a: Any, b: Any) -> None:
    if symbol == "+" and type(a) in TEXTS and type(b) in TEXTS:
        m.room((len(a) + len(b)) * (1 if a.isascii() and b.isascii() else 4))
    elif symbol == "*":
        for sequence, count in ((a, b), (b, a)):
            if isinstance(sequence, (str, bytes)) and isinstance(count, int):
                m.room(len(sequence) * count * (1 if sequence.isascii() else 4))
    elif isinstance(a, int) and isinstance(b, int):
        if symbol == "**" and abs(a) > 1:
            check_bits((a.bit_length() - 1) * b)
        elif symbol == "<<" and a:
            check_bits(b)


def _on_boxes(
    m: Machine, symbol: str, apply: Callable[[Any, Any], Any], left: Pair, right: Pair
) -> Pair:
    a, b = left[0], right[0]
    shape = join(outer(*left), outer(*right))
    if symbol == "+" and isinstance(a, Row) and isinstance(b, Row):
        if isinstance(a, List) == isinstance(b, List):
            m.room(24 * (len(a.labels) + len(b.labels)))
            make: Any = new_list if isinstance(a, List) else new_tuple
            return _typed(m, make(apply(a, b), a.labels + b.labels), shape, left, right)
    elif symbol == "*" and (isinstance(a, Row) or isinstance(b, Row)):
        row: Any
        row, count = (a, b) if isinstance(a, Row) else (b, a)
        if isinstance(count, int):
            m.room(24 * len(row) * count)
            m.expose_items(row, shape.choice)
            make = new_list if isinstance(row, List) else new_tuple
            return _typed(m, make(row * count, row.labels * count), shape.choice, left, right)
    elif type(a) is Counter and type(b) is Counter and symbol in ("+", "-", "|", "&"):
        label = join(deep(m, *left), deep(m, *right))
        counts = lazily(Counter, apply(a.kind(plain(a)), b.kind(plain(b))), label)
        m.allocate(BOX + 64 * len(counts))
        return counts, label
    elif symbol == "|" and isinstance(a, Dict) and isinstance(b, Dict):
        merged = Dict()
        update(m, merged, *left)
        update(m, merged, *right)
        return _typed(m, merged, shape.choice, left, right)
    elif symbol in _ON_SETS and _is_set_operation(a, b):
        (x, x_label, x_alike), (y, y_label, y_alike) = members(m, *left), members(m, *right)
        x, y = (set(each) if isinstance(each, (list, dict)) else each for each in (x, y))
        box, _ = as_set(m, apply(x, y), join(x_label, y_label), x_alike and y_alike)
        return box, join(left[1], right[1]).choice
    names = f"{type_name(a)!r} and {type_name(b)!r}"
    raise Thrown(TypeError(f"unsupported operand type(s) for {symbol}: {names}"), shape)


def _is_set_operation(a: Any, b: Any) -> bool:
    if any(isinstance(each, View) and each.part != "values" for each in (a, b)):
        return isinstance(a, Box)
    return isinstance(a, Members) and isinstance(b, Members)


def _typed(m: Machine, box: Box, shape: Label, left: Pair, right: Pair) -> Pair:
    """With other operands the result might have been no box, so its reference is labelled too."""
    return shaped(m, box, shape)[0], join(left[1], right[1]).choice


_ARITHMETIC = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "|": operator.or_,
    "&": operator.and_,
    "^": operator.xor,
}
BINARY = {symbol: _binary(symbol, apply) for symbol, apply in _ARITHMETIC.items()}
IN_PLACE = ("+", "*", *_ON_SETS)


def in_place(m: Machine, a: Any, a_label: Label, b: Any, b_label: Label, symbol: str) -> Pair:
    """`a += b` and the like, where `a` might be a container."""
    pick = writing(m, a_label)
    if isinstance(b, Box):
        m.reach([(b, rules.ITEMS)], pick)
    if not isinstance(a, (List, Dict, Set)):
        return BINARY[symbol](m, a, a_label, b, b_label)
    if isinstance(a, List) and symbol == "+":
        m.change(a, pick)
        extend(m, a, b, b_label)
    elif isinstance(a, Dict) and symbol == "|" and type(a) is not Counter:
        m.change(a, pick)
        update(m, a, b, b_label)
    elif isinstance(a, Set) and isinstance(b, Members) and symbol in _ON_SETS:
        m.change(a, join(pick, deep(m, b, b_label)))
        m.work(100 * len(a))
        m.allocate(64 * len(b))
        _ON_SETS[symbol](a.native, b.native)
        a.repeatable &= b.repeatable
    elif isinstance(a, Set):
        new, label = BINARY[symbol](m, a, a_label, b, b_label)
        m.change(a, outer(new, label))
        a.native, a.repeatable = new.native, new.repeatable
    else:
        new, label = BINARY[symbol](m, a, a_label, b, b_label)
        m.change(a, outer(new, label))
        for child in a.children():
            m.drop(child)
        a.clear()
        if isinstance(a, List):
            a.labels.clear()
            extend(m, a, new, label)
        else:
            update(m, a, new, label)
    return a, a_label


def pure_method(
    m: Machine, value: Any, label: Label, name: str, table: dict[type, Any], *constants: Any
) -> Pair:
    """A method whose arguments are short constants, which add nothing to the label."""
    apply = table.get(cls := type(value))
    if apply is None or (cls in TEXTS and len(value) > LONG):
        return call_method(m, value, label, name, [(each, TRUSTED) for each in constants])
    made = apply(value, *constants)
    if type(made) is str and len(made) <= SMALL:
        return made, label.written
    return (made, label) if type(made) is bool else result(m, made, label)


def unary(m: Machine, value: Any, label: Label, apply: Callable[[Any], Any]) -> Pair:
    if type(value) is Counter and apply is not operator.invert:
        return BINARY["+" if apply is operator.pos else "-"](m, Counter(), TRUSTED, value, label)
    return apply(value), label


def negation(value: Any, label: Label) -> Pair:
    return not value, label if type(value) is bool else outer(value, label)


def compare(
    m: Machine, a: Any, a_label: Label, b: Any, b_label: Label, apply: Callable[[Any, Any], Any]
) -> Pair:
    if type(a) in rules.NOT_TEXT and type(b) in rules.NOT_TEXT:
        return apply(a, b), a_label if b_label is TRUSTED else join(a_label, b_label)
    if isinstance(a, Box) and isinstance(b, Box):
        label = join(deep(m, a, a_label), deep(m, b, b_label))
        if type(a) is View or type(b) is View:
            a, b = (each.native if isinstance(each, (View, Members)) else each for each in (a, b))
        return apply(a, b), label
    if isinstance(a, Box) or isinstance(b, Box):
        return apply(a, b), join(outer(a, a_label), outer(b, b_label))
    if type(a) in TEXTS and len(a) > LONG:
        m.work(len(a))
    return apply(a, b), join(a_label, b_label)


def identical(a: Any, a_label: Label, b: Any, b_label: Label, expected: bool) -> Pair:
    return (a is b) is expected, join(outer(a, a_label), outer(b, b_label))


def contains(m: Machine, item: Any, item_label: Label, box: Any, label: Label, yes: bool) -> Pair:
    if type(box) is str:
        if len(box) > LONG:
            m.work(len(box))
        return (item in box) is yes, join(item_label, label)
    if isinstance(box, View) and box.part == "keys":
        box = box.of
    if isinstance(box, (Dict, Members)):
        item_label = deep(m, item, item_label)
        if type(item) is Set and isinstance(box, Members):
            item = FrozenSet(frozenset(item.native), item.repeatable)
        label = join(picking(m, box, label, item, item_label), item_label)
        return (item in box) is yes, label
    item_label = deep(m, item, item_label)
    if isinstance(box, Iterator):
        it = iterate(m, box, label)
        label = join(label, item_label)
        m.expose_items(it, label.choice)
        while pair := take(m, it):
            label = join(label, deep(m, *pair))
            m.expose_items(it, label.choice)
            if pair[0] is item or pair[0] == item:
                return yes, label
        return not yes, join(label, it.shape)
    if isinstance(box, range) and not isinstance(item, int):
        m.work(10 * len(box[: _WORD >> 2]))
    label = join(item_label, deep(m, box, label))
    return (item in (box.native if isinstance(box, View) else box)) is yes, label
