"""All that a plan can name. The modules of `library` fill these tables, and nothing else is there.

A library function takes the machine and then a (value, label) pair for each argument, and gives a
pair. The labels of its result and of the result's shape must cover the fact that it did not throw.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

from kraal.runtime.plan.values import Builtin, Module, Pair

Call = Callable[..., Pair]
_C = TypeVar("_C", bound=Call)

NAMES: dict[str, Any] = {}
"""What needs no import."""
MODULES: dict[str, Module] = {}
CONSTRUCTORS: dict[type, Call] = {}
METHODS: dict[type, dict[str, Call]] = defaultdict(dict)
"""By the type of the receiver, which is the first pair."""
UNGUARDED: dict[str, dict[type, Callable[..., Any]]] = defaultdict(dict)
"""Python's own, by name and type, for the pure methods of atoms that cannot pass a limit."""
ATTRIBUTES: dict[type, frozenset[str]] = {}
"""The plain data attributes of atoms."""
STATICS: dict[type, dict[str, Any]] = defaultdict(dict)
"""The attributes of classes."""
CLASS_METHODS: dict[str, Call] = {}
"""The methods of a model that a plan defined. The class is the first pair."""


def _named(call: _C, name: str) -> _C:
    # Python words the errors for wrong arguments, with this name.
    call.__qualname__ = name
    return call


def function(name: str) -> Callable[[_C], _C]:
    def register(call: _C) -> _C:
        NAMES[name] = Builtin(name, _named(call, name))
        return call

    return register


def constructor(cls: type) -> Callable[[_C], _C]:
    def register(call: _C) -> _C:
        NAMES[cls.__name__], CONSTRUCTORS[cls] = cls, _named(call, cls.__name__)
        return call

    return register


def method(name: str, *receivers: type) -> Callable[[_C], _C]:
    def register(call: _C) -> _C:
        for receiver in receivers:
            METHODS[receiver][name] = _named(call, name)
        return call

    return register


def module(name: str, members: dict[str, Any]) -> None:
    NAMES[name] = MODULES[name] = Module(name, members)


def method_of(cls: type, name: str) -> Call | None:
    for base in cls.__mro__:
        if base in METHODS and name in METHODS[base]:
            return METHODS[base][name]
    return None


def attribute_names() -> frozenset[str]:
    """Every attribute that is not a field of some record."""
    tables = [*METHODS.values(), *ATTRIBUTES.values(), *STATICS.values(), CLASS_METHODS]
    return frozenset().union(*tables, *(each.members for each in MODULES.values()))
