"""The built-in functions that take any value, and exceptions."""

from __future__ import annotations

import builtins
import typing
from types import UnionType
from typing import Any

from kraal.runtime.labels import TRUSTED, join, join_all
from kraal.runtime.plan import rules
from kraal.runtime.plan.access import attribute
from kraal.runtime.plan.boxing import plain
from kraal.runtime.plan.formatting import show
from kraal.runtime.plan.host import NotFoundInData
from kraal.runtime.plan.machine import Machine
from kraal.runtime.plan.measure import deep
from kraal.runtime.plan.registry import ATTRIBUTES, CONSTRUCTORS, NAMES, constructor, function
from kraal.runtime.plan.values import (
    NOTHING,
    Builtin,
    Code,
    Function,
    Method,
    Pair,
    Thrown,
    kind,
    outer,
    type_name,
)


@function("len")
def _len(m: Machine, value: Pair, /) -> Pair:
    if not hasattr(type(value[0]), "__len__"):
        error = TypeError(f"object of type {type_name(value[0])!r} has no len()")
        raise Thrown(error, outer(*value))
    return len(value[0]), outer(*value)


@constructor(type)
def _type(m: Machine, value: Pair, /) -> Pair:
    return kind(value[0]), outer(*value)


@function("isinstance")
def _isinstance(m: Machine, value: Pair, classes: Pair, /) -> Pair:
    label = join(outer(*value), deep(m, *classes))
    return _is_a(kind(value[0]), classes[0]), label


def _is_a(cls: type, classes: Any) -> bool:
    if typing.get_origin(classes) in (UnionType, typing.Union):
        classes = typing.get_args(classes)
    if isinstance(classes, tuple):
        return any(_is_a(cls, each) for each in classes)
    if not isinstance(classes, type):
        raise TypeError("isinstance() arg 2 must be a type, a tuple of types, or a union")
    return classes in cls.__mro__


@function("issubclass")
def _issubclass(m: Machine, cls: Pair, classes: Pair, /) -> Pair:
    if not isinstance(cls[0], type):
        raise TypeError("issubclass() arg 1 must be a class")
    return _is_a(cls[0], classes[0]), join(cls[1], deep(m, *classes))


@function("callable")
def _callable(m: Machine, value: Pair, /) -> Pair:
    return isinstance(value[0], (Function, Builtin, Method, type)), outer(*value)


@function("getattr")
def _getattr(m: Machine, value: Pair, name: Pair, default: Pair | None = None, /) -> Pair:
    if not isinstance(name[0], str):
        raise TypeError("attribute name must be string")
    pick = join(outer(*value), name[1]).choice
    m.reach([(value[0], rules.SHARE)], name[1].choice)
    m.reach([(default and default[0], rules.SHARE)], pick)
    try:
        found = attribute(m, *value, name[0])
    except Thrown as error:
        if default is None:
            error.label = join(error.label, name[1])
            raise
        found = default
    return found[0], join(found[1], pick)


@function("hasattr")
def _hasattr(m: Machine, value: Pair, name: Pair, /) -> Pair:
    found, _ = _getattr(m, value, name, (_hasattr, TRUSTED))
    changes = name[0] in rules.MUTATORS and hasattr(kind(value[0]), name[0])
    return found is not _hasattr or changes, join(outer(*value), name[1])


def print_(
    m: Machine, /, *values: Pair, sep: Pair = NOTHING, end: Pair = NOTHING, flush: Pair = NOTHING
) -> Pair:
    if not all(each is None or isinstance(each, str) for each, _ in (sep, end)):
        raise TypeError("sep and end must be None or a string")
    shown = [show(m, *value, conversion="s") for value in values]
    between = " " if sep[0] is None else sep[0]
    m.allocate(sum(len(part) + len(between) for part, _ in shown) + len(end[0] or ""))
    m.output.append(between.join(part for part, _ in shown) + ("\n" if end[0] is None else end[0]))
    # The host copies printed text several times, to store and show it.
    m.output_size += len(m.output[-1])
    m.room(16 * m.output_size)
    label = join_all(each for _, each in (*shown, sep, end))
    m.printed = join(m.printed, label.written)
    m.risked(None, label)
    return NOTHING


def printer() -> Function:
    """`print` as a value. It has effects, and so each session has its own."""
    return Function("print", print_, Code(rules.Effects(flags=rules.PRINTS), []))


def make_exception(m: Machine, cls: Pair, /, *args: Pair) -> Pair:
    label = join_all(deep(m, *pair) for pair in (cls, *args))
    error = cls[0](*(plain(value) for value, _ in args))
    size = len(repr(error))
    m.allocate(size)
    m.spend(size >> 6)
    return error, label


def exception(cls: type[Exception]) -> type[Exception]:
    CONSTRUCTORS[cls] = lambda m, /, *args: make_exception(m, (cls, TRUSTED), *args)
    return cls


NAMES |= {
    name: exception(cls)
    for name, cls in vars(builtins).items()
    if isinstance(cls, type)
    and issubclass(cls, Exception)
    and not issubclass(cls, (RecursionError, MemoryError, BaseExceptionGroup))
}
NAMES |= {"NotFoundInData": exception(NotFoundInData), "BaseException": BaseException}
NAMES |= {"object": object, "__name__": "__main__"}
ATTRIBUTES[Exception] = frozenset({"args"})
