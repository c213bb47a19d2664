"""Calling a value or a method."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import GenericAlias
from typing import Any

from kraal.runtime.labels import TRUSTED, Label, join
from kraal.runtime.plan import rules
from kraal.runtime.plan.iteration import drain, entries
from kraal.runtime.plan.machine import Machine
from kraal.runtime.plan.registry import CLASS_METHODS, CONSTRUCTORS, METHODS, STATICS, method_of
from kraal.runtime.plan.values import (
    Box,
    Builtin,
    Dict,
    Function,
    Method,
    Module,
    Pair,
    Thrown,
    kind,
    outer,
    type_name,
)

Keywords = Mapping[str, Pair]
NO_KEYWORDS: Keywords = {}
MAKER = "__plan_maker__"
"""On a class that a plan defined: how to make an instance. No other class's code is ever run."""


def call(
    m: Machine, callee: Any, label: Label, args: Sequence[Pair], kwargs: Keywords = NO_KEYWORDS
) -> Pair:
    if label is TRUSTED:
        return _call(m, callee, args, kwargs)
    # Another callee might have kept or changed any argument.
    pick = label.choice
    shared = [(value, rules.SHARE) for value, _ in (*args, *kwargs.values())]
    m.reach([*shared, (callee, rules.RUN)], pick)
    m.risked(None, pick)
    pc, m.pc = m.pc, join(m.pc, pick)
    value, result = _call(m, callee, args, kwargs, label)
    m.pc = pc
    return value, join(result, pick)


def _call(
    m: Machine, callee: Any, args: Sequence[Pair], kwargs: Keywords, label: Label = TRUSTED
) -> Pair:
    if isinstance(callee, (Function, Builtin)):
        return callee.call(m, *args, **kwargs)
    if isinstance(callee, Method):
        return call_method(m, *callee.receiver, callee.method, args, kwargs)
    if isinstance(callee, GenericAlias):
        callee = callee.__origin__
    if isinstance(callee, type):
        if make := CONSTRUCTORS.get(callee):
            return make(m, *args, **kwargs)
        if maker := vars(callee).get(MAKER):
            made: Pair = maker(m, (callee, label), *args, **kwargs)
            return made
        raise Thrown(TypeError(f"a plan cannot make a {callee.__name__}; use a dict"), label)
    raise Thrown(TypeError(f"{type_name(callee)!r} object is not callable"), outer(callee, label))


def call_back(m: Machine, callee: Pair, condition: Label, *args: Pair) -> Pair:
    """A call by library code, which has already applied the callee's effects to `condition`."""
    pc, m.pc = m.pc, join(m.pc, condition)
    m.spend(1)
    if type(callee[0]) is Function and callee[1] is TRUSTED:
        result = callee[0].call(m, *args)
    else:
        result = call(m, *callee, args)
    if m.trying:
        m.risked(*result)
    m.pc = pc
    return result


def call_method(
    m: Machine,
    value: Any,
    label: Label,
    name: str,
    args: Sequence[Pair],
    kwargs: Keywords = NO_KEYWORDS,
) -> Pair:
    found = (table := METHODS.get(type(value))) and table.get(name)
    if not found:
        found = _inherited(value, label, name)
    if label is TRUSTED:
        return found(m, (value, label), *args, **kwargs)
    if name in rules.MUTATORS:
        m.flush()
    if not kwargs:
        for arg, _ in args:
            if type(arg) is not str and isinstance(arg, Box):
                break
        else:
            return found(m, (value, label), *args)
    # The method of another receiver might have done with the arguments all that its name allows.
    places: list[tuple[int | str, Pair]] = [*enumerate(args), *kwargs.items()]
    roles = [(arg, rules.argument_role(name, place, len(args))) for place, (arg, _) in places]
    m.reach(roles, label.choice)
    pc, m.pc = m.pc, join(m.pc, label.choice)
    result = found(m, (value, label), *args, **kwargs)
    m.pc = pc
    return result


def _inherited(value: Any, label: Label, name: str) -> Any:
    if found := method_of(type(value), name):
        return found
    member = static(value, name)
    if member is None:
        raise no_attribute(value, label, name)

    def call_member(m: Machine, _: Pair, /, *args: Pair, **kwargs: Pair) -> Pair:
        result, result_label = _call(m, member, args, kwargs)
        return result, join(result_label, label.choice)

    return CLASS_METHODS.get(name, call_member) if isinstance(member, Method) else call_member


def static(owner: Any, name: str) -> Any:
    """An attribute of a module or a class, or None."""
    if isinstance(owner, Module):
        return owner.members.get(name)
    if not isinstance(owner, type):
        return None
    if name in STATICS.get(owner, ()):
        return STATICS[owner][name]
    if name in CLASS_METHODS and MAKER in vars(owner) and hasattr(owner, name):
        return Method((owner, TRUSTED), name)
    if name in getattr(owner, "__members__", ()):
        return owner[name]  # type: ignore[index]
    if name in rules.MUTATORS or not hasattr(owner, name):
        return None

    def unbound(m: Machine, receiver: Pair, /, *args: Pair, **kwargs: Pair) -> Pair:
        if not issubclass(kind(receiver[0]), owner):
            given = type_name(receiver[0])
            error = TypeError(f"{owner.__name__}.{name} does not apply to a {given!r} object")
            raise Thrown(error, outer(*receiver))
        return call_method(m, *receiver, name, args, kwargs)

    kinds = (getattr(cls, "kind", cls) for cls, table in METHODS.items() if name in table)
    known = any(issubclass(each, owner) for each in kinds)
    return Builtin(name, unbound) if known else None


def no_attribute(value: Any, label: Label, name: str) -> Thrown:
    whose = repr(value) if isinstance(value, (Module, type)) else f"{type_name(value)!r} object"
    return Thrown(AttributeError(f"{whose} has no attribute {name!r}"), outer(value, label))


class Keyword(str):
    """The name of an argument that came from `**`, and so is data."""

    label: Label


def keyword(name: str) -> Pair:
    return (str(name), name.label) if isinstance(name, Keyword) else (name, TRUSTED)


class Arguments:
    """The arguments of a call with `*` or `**`, whose number may itself be labelled."""

    def __init__(self) -> None:
        self.args: list[Pair] = []
        self.kwargs: dict[str, Pair] = {}
        self.shape = TRUSTED

    def add(self, m: Machine, value: Any, label: Label, name: str | None) -> Pair:
        """`name` is a keyword, `*`, `**`, or None for one positional argument."""
        if name is None:
            self.args.append((value, label))
        elif name == "*":
            values, labels, shape = drain(m, value, label)
            self.args += zip(values, labels, strict=True)
            self.shape = join(self.shape, shape.choice)
        elif name != "**":
            self._keyword(name, (value, label))
        elif isinstance(value, Dict):
            self.shape = join(self.shape, outer(value, label).choice)
            for key, key_label in entries(value, "keys"):
                self.shape = join(self.shape, key_label.choice)
                if isinstance(key, str):
                    key = Keyword(key)
                    key.label = join(key_label, self.shape)
                self._keyword(key, (value[key], value.label_of(key)))
        else:
            raise TypeError(f"argument after ** must be a mapping, not {type_name(value)}")
        return None, self.shape

    def _keyword(self, name: Any, pair: Pair) -> None:
        if not isinstance(name, str) or name in self.kwargs:
            raise Thrown(TypeError("keywords must be strings, each given once"), self.shape)
        self.kwargs[name] = pair

    def call(self, m: Machine, callee: Any, label: Label, name: str | None) -> Pair:
        """Call `callee`, or its method `name`."""
        args = [(value, join(each, self.shape)) for value, each in self.args]
        kwargs = {
            key: (value, join(each, self.shape)) for key, (value, each) in self.kwargs.items()
        }
        label = join(label, self.shape)
        m.reach([(value, rules.SHARE) for value, _ in (*args, *kwargs.values())], label.choice)
        try:
            if name is None:
                return call(m, callee, label, args, kwargs)
            return call_method(m, callee, label, name, args, kwargs)
        except (Thrown, RecursionError, MemoryError):
            raise
        except Exception:
            # The arguments are no operands of the compiled line, so it could not label this.
            m.pc = join(m.pc, m.progress)
            raise
