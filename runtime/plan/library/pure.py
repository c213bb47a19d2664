"""Python's own functions, for those that look at their arguments whole and keep none of them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from kraal.runtime.labels import TRUSTED, join
from kraal.runtime.plan.boxing import TEXTS, new_list
from kraal.runtime.plan.budget import LONG
from kraal.runtime.plan.iteration import drain
from kraal.runtime.plan.machine import Machine
from kraal.runtime.plan.measure import deep
from kraal.runtime.plan.operators import result
from kraal.runtime.plan.registry import METHODS, UNGUARDED, Call
from kraal.runtime.plan.values import Box, Builtin, Pair

Guard = Callable[..., None]
"""Takes the machine and the plain arguments, and refuses a call that would pass a limit."""


def pure(apply: Callable[..., Any], guard: Guard | None = None) -> Call:
    def call(m: Machine, /, *args: Pair, **kwargs: Pair) -> Pair:
        label = TRUSTED
        values = []
        for value, each in args:
            if len(value) > LONG if type(value) in TEXTS else isinstance(value, Box):
                each = deep(m, value, each)
            if each is not TRUSTED:
                label = each if label is TRUSTED else join(label, each)
            values.append(value)
        if not kwargs and not guard:
            made = apply(*values)
            return (made, label) if type(made) is bool else result(m, made, label)
        named = {}
        for name, (value, each) in kwargs.items():
            label = join(label, deep(m, value, each))
            named[name] = value
        if guard:
            guard(m, *values, **named)
        return result(m, apply(*values, **named), label)

    return call


def gathered(m: Machine, value: Any, label: Any) -> Pair:
    """The items of an iterable, for a pure function."""
    values, labels, shape = drain(m, value, label)
    return new_list(values, labels), shape.choice


def of_items(call: Call) -> Call:
    """For a function whose first argument is an iterable."""

    def on_list(m: Machine, items: Pair, /, *args: Pair, **kwargs: Pair) -> Pair:
        return call(m, gathered(m, *items), *args, **kwargs)

    return on_list


def pure_functions(owner: Any, names: str, guard: Guard | None = None) -> dict[str, Builtin]:
    return {name: Builtin(name, pure(getattr(owner, name), guard)) for name in names.split()}


def pure_methods(cls: type, names: str, guard: Guard | None = None) -> None:
    for name in names.split():
        if hasattr(cls, name):
            METHODS[cls][name] = pure(getattr(cls, name), guard)
            if not guard:
                UNGUARDED[name][cls] = getattr(cls, name)


def only(allowed: str) -> Guard:
    """Other keywords would hand Python a callable."""

    def guard(m: Machine, /, *args: Any, **kwargs: Any) -> None:
        if others := sorted(kwargs.keys() - set(allowed.split())):
            raise TypeError(f"the keyword {others[0]!r} is not supported in a plan")

    return guard
