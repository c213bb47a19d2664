"""The functions and generators that a plan defines."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from inspect import Parameter, Signature
from itertools import starmap
from typing import Any

from kraal.runtime.labels import TRUSTED, Label, join
from kraal.runtime.plan.boxing import new_tuple
from kraal.runtime.plan.budget import CLOSURE
from kraal.runtime.plan.calls import keyword
from kraal.runtime.plan.control import Frame, settle
from kraal.runtime.plan.displays import put
from kraal.runtime.plan.failures import out_of_generator
from kraal.runtime.plan.machine import Machine
from kraal.runtime.plan.rules import Effects
from kraal.runtime.plan.values import Cell, Code, Dict, Function, Iterator, Pair, Step, Thrown


@dataclass(frozen=True, slots=True, eq=False)
class Definition:
    """A call's cells are its parameters, its other variables, and then its free variables."""

    name: str
    signature: Signature
    defaults: tuple[str, ...]
    """The parameters that have one."""
    variables: int
    """How many it has besides parameters and free ones."""
    captured: tuple[int, ...]
    """Its variables that an inner function can see."""
    inside: Effects
    outside: Effects
    """By the index among its free variables, followed by its defaults."""
    generator: bool
    escapes: bool


def define(
    definition: Definition, body: Callable[..., Any], free: list[Cell], defaults: Sequence[Pair]
) -> Function:
    parameters = definition.signature.parameters
    simple = all(each.kind <= Parameter.POSITIONAL_OR_KEYWORD for each in parameters.values())
    count = len(parameters) if simple else -1
    others, steps = range(definition.variables), definition.inside.steps
    escapes = definition.generator and definition.escapes

    def call(m: Machine, /, *args: Pair, **kwargs: Pair) -> Pair:
        if kwargs or len(args) != count:
            args = _bind(m, definition, defaults, args, kwargs)
        cells = [*starmap(Cell, args)]
        if definition in m.running:
            # Recursion is a loop, and its arguments are carried into the next turn.
            settle(tuple(range(len(args))), cells, m.control())
        for _ in others:
            cells.append(Cell())
        cells += free
        frame = Frame(m, definition.inside, cells, escapes)
        if definition.generator:
            return _generator(m, definition, frame, body(m, cells, frame)), TRUSTED
        m.descend(definition, steps)
        pc = m.pc
        value, label = body(m, cells, frame)
        m.pc = pc
        m.running.pop()
        m.depth -= 1
        if frame.label is TRUSTED:
            return value, label
        settle(definition.captured, cells, frame.label)
        return value, join(label, frame.label)

    code = Code(definition.outside, free + [Cell(*pair) for pair in defaults])
    return Function(definition.name, call, code)


def _bind(
    m: Machine,
    definition: Definition,
    defaults: Sequence[Pair],
    args: tuple[Pair, ...],
    kwargs: dict[str, Pair],
) -> tuple[Pair, ...]:
    try:
        given = definition.signature.bind(*args, **kwargs).arguments
    except TypeError as error:
        raise Thrown(TypeError(f"{definition.name}() {error}"), TRUSTED) from None
    given = dict(zip(definition.defaults, defaults, strict=True)) | given
    pairs: list[Pair] = []
    for name, parameter in definition.signature.parameters.items():
        if parameter.kind is Parameter.VAR_POSITIONAL:
            rest = given.get(name, ())
            pairs.append((new_tuple([v for v, _ in rest], tuple(e for _, e in rest)), TRUSTED))
        elif parameter.kind is Parameter.VAR_KEYWORD:
            box = Dict()
            for key, pair in given.get(name, {}).items():
                put(m, box, *keyword(key), *pair)
            pairs.append((box, TRUSTED))
        else:
            pairs.append(given[name])
    return tuple(pairs)


def _generator(m: Machine, definition: Definition, frame: Frame, body: Any) -> Iterator:
    own_pc: Label = TRUSTED
    m.allocate(CLOSURE + 64 * len(frame.cells))

    def step() -> Step | None:
        nonlocal own_pc
        pc, outer = m.pc, m.outer
        m.pc, m.outer = own_pc, join(pc, outer)
        m.descend(definition, definition.inside.steps)
        try:
            pair = next(body, None)
        except Exception as error:
            raise out_of_generator(m, error) from None
        m.running.pop()
        m.depth -= 1
        own_pc, m.pc, m.outer = m.pc, pc, outer
        it.shape = shape = join(it.shape, frame.label)
        if definition.captured:
            settle(definition.captured, frame.cells, shape)
        return pair and (pair[0], join(pair[1], shape), shape)

    it = Iterator("generator", TRUSTED)
    it.steps, it.code = iter(step, None), Code(frame.effects, frame.cells, frame.escapes)
    return it
