"""Branches, loops, function bodies and `try` blocks at run time.

Each is a region of code that labelled conditions steer. Inside, the conditions are the machine's
control and leave constants trusted. The heap is labelled when a condition is met, and the
variables where control joins again.
"""

from __future__ import annotations

from collections.abc import Callable
from collections.abc import Iterator as Steps
from itertools import chain, islice, repeat
from operator import length_hint
from types import TracebackType
from typing import Any

from kraal.runtime.labels import TRUSTED, Label, join
from kraal.runtime.plan.access import attribute
from kraal.runtime.plan.boxing import ATOMS, field_of, new_list
from kraal.runtime.plan.failures import thrown
from kraal.runtime.plan.iteration import iterate, live_steps
from kraal.runtime.plan.machine import Machine
from kraal.runtime.plan.rules import Effects
from kraal.runtime.plan.values import Box, Cell, Code, List, Pair, Record, Row, Step, Thrown, outer

Jump = Callable[[Label], None]
"""Tells a region that a condition decides whether control leaves it early."""


def branch(m: Machine, value: Any, label: Label, effects: Effects, cells: list[Cell]) -> Label:
    """Enter a branch on the truth of a value. Gives the condition."""
    if type(value) is not bool:
        label = outer(value, label)
    if label is TRUSTED:
        return label
    condition = label.choice
    if m.pc is not condition:
        m.pc = join(m.pc, condition)
    if m.trying:
        m.risk = join(m.risk, condition)
    if effects.uses or effects.flags:
        m.enter(effects, cells, condition)
    return condition


def settle(variables: tuple[int, ...], cells: list[Cell], condition: Label) -> None:
    for index in variables:
        cell = cells[index]
        if cell.label.choice is not condition:
            cell.label = join(cell.label, condition)


class Frame:
    """The body of a function, which a condition can leave by `return` or `yield`."""

    __slots__ = ("cells", "effects", "escapes", "label", "m")

    def __init__(self, m: Machine, effects: Effects, cells: list[Cell], escapes: bool) -> None:
        self.m, self.effects, self.cells = m, effects, cells
        self.escapes, self.label = escapes, TRUSTED

    def leave(self, condition: Label) -> None:
        if condition is not TRUSTED:
            self.label = join(self.label, condition)
            self.m.enter(self.effects, self.cells, condition, self.escapes)


class Loop:
    """`early` says that the body can break or return, and `onward` where it can jump to."""

    __slots__ = (
        "base",
        "before",
        "cells",
        "early",
        "effects",
        "finished",
        "label",
        "m",
        "onward",
        "source",
    )

    def __init__(
        self,
        m: Machine,
        effects: Effects,
        cells: list[Cell],
        early: bool = False,
        onward: Jump | None = None,
    ) -> None:
        self.m, self.effects, self.cells, self.early, self.onward = m, effects, cells, early, onward
        self.before = self.base = m.pc
        self.label = TRUSTED
        """All that has decided which turns are taken, and how much of each."""
        self.source: Box | None = None
        self.finished = False

    def over(self, value: Any, label: Label, holder: Cell | None = None) -> Steps[Pair]:
        """A generator keeps the items in `holder`, since they are part of what it can change."""
        if not isinstance(value, Row):
            it = iterate(self.m, value, label)
            return self._turns(self._hold(it, holder), TRUSTED, it.steps)
        # A list knows its own shape, and the commonest loops need no iterator.
        pairs = zip(self._hold(value, holder), value.labels)  # noqa: B905
        turns = self._turns(value, label.choice, live_steps(value, label, pairs))
        if value.own and label in (TRUSTED, value.origin):
            self.skip(join(value.shape.choice, label))
            return chain(self._own_turns(pairs, value, "own"), turns)
        return turns

    def over_field(self, record: Any, label: Label, name: str) -> Steps[Pair]:
        """`over` a field. A tool's list of atoms needs no box while its record is untouched."""
        if type(record) is Record and record.shared and label is record.rest:
            raw = record.data.get(name)
            if type(raw) is list and record.shape is TRUSTED and ATOMS.issuperset(map(type, raw)):
                own = label.choice if name in record.trusted else label
                self.skip(own.choice)
                return self._over_unboxed(record, name, raw, own)
        return self.over(*attribute(self.m, record, label, name))

    def _over_unboxed(self, record: Record, name: str, raw: list[Any], own: Label) -> Steps[Pair]:
        items = iter(raw)
        yield from self._own_turns(zip(items, repeat(own)), record, "shared")
        if record.shared:
            self.finished = True
            return
        box = record.assigned.get(name, field_of(record, name, own))
        pairs = islice(zip(box, box.labels), len(raw) - length_hint(items), None)  # noqa: B905
        yield from self._turns(self._hold(box, None), own.choice, live_steps(box, own, pairs))

    def _hold(self, source: Any, holder: Cell | None) -> Any:
        self.source = source
        if holder:
            holder.value = source
        return source

    def _own_turns(self, pairs: Steps[Pair], owner: Box, untouched: str) -> Steps[Pair]:
        """Each item's label is its turn's condition, while the owner has the flag `untouched`."""
        m, carried, steps = self.m, self.effects.carried, self.effects.steps
        for pair in pairs if getattr(owner, untouched) else ():
            if carried:
                settle(carried, self.cells, self.label)
            base, condition = self.base, pair[1].choice
            m.pc = condition if base is TRUSTED or base is condition else join(base, condition)
            m.fuel -= steps
            if m.fuel < 0:
                m.refuel()
            yield pair
            if not getattr(owner, untouched):
                return

    def _turns(self, source: Box, pick: Label, turns: Steps[Step]) -> Steps[Pair]:
        m, cells, carried, steps = self.m, self.cells, self.effects.carried, self.effects.steps
        shape = None
        for item, item_label, condition in turns:
            if source.shape is not shape:
                shape = source.shape
                self.skip(join(shape.choice, pick))
            if carried and self.label is not TRUSTED:
                settle(carried, cells, self.label)
            base = self.base
            m.pc = condition if base is TRUSTED or base is condition else join(base, condition)
            m.fuel -= steps
            if m.fuel < 0:
                m.refuel()
            yield item, item_label
        if source.shape is not shape:
            self.skip(join(source.shape.choice, pick))
        self.finished = True

    def turn(self) -> None:
        settle(self.effects.carried, self.cells, self.label)
        self.m.pc = self.base
        self.m.spend(self.effects.steps)

    def holds(self, value: Any, label: Label) -> bool:
        """The test of a `while`."""
        self.early = True
        self.finished = not self.passes(value, label)
        return not self.finished

    def passes(self, value: Any, label: Label) -> bool:
        """The `if` of a comprehension."""
        if type(value) is not bool:
            label = outer(value, label)
        if label is not TRUSTED:
            m, condition = self.m, label.choice
            if m.pc is not condition:
                m.pc = join(m.pc, condition)
            self.skip(condition)
        return bool(value)

    def skip(self, condition: Label) -> None:
        """A condition decides whether this turn goes on."""
        if condition is TRUSTED:
            return
        m = self.m
        if self.label is not condition:
            self.label = condition if self.label is TRUSTED else join(self.label, condition)
        if m.trying:
            m.risk = join(m.risk, condition)
        if self.early:
            self.base = join(self.base, condition)
            if self.source is not None:
                m.expose_items(self.source, condition)
        if self.effects.uses or self.effects.flags:
            m.enter(self.effects, self.cells, condition)
        if self.onward:
            self.onward(condition)

    def leave(self, condition: Label) -> None:
        """A condition decides whether the loop goes on."""
        self.early = True
        self.skip(condition)

    def otherwise(self) -> bool:
        """Whether the `else` clause runs."""
        settle(self.effects.assigned, self.cells, self.label)
        self.m.pc = join(self.before, self.label)
        return self.finished

    def close(self) -> None:
        if self.label is not TRUSTED:
            settle(self.effects.assigned, self.cells, self.label)
        # A jump out of the `else` clause leaves its condition in `pc` alone.
        self.m.pc = join(self.m.pc, join(self.before, self.label)) if self.onward else self.before


class Comprehension(Loop):
    """The outermost loop of a comprehension, which gathers its result."""

    __slots__ = ("labels", "own", "values")

    def start(self, value: Any, label: Label) -> Steps[Pair]:
        self.own = isinstance(value, Row) and value.own
        self.values: list[Any] = []
        self.labels: list[Label] = []
        return self.over(value, label)

    def add(self, value: Any, label: Label) -> None:
        self.values.append(value)
        if self.own and label.choice is not (pc := self.m.pc):
            label = pc if label is TRUSTED else join(label, pc)
        self.labels.append(label)

    def absorb(self, inner: Loop) -> None:
        inner.close()
        self.label = join(self.label, inner.label)

    def gathered(self) -> List:
        self.close()
        result = new_list(self.values, self.labels)
        result.own, self.values, self.labels = self.own, [], []
        if self.own:
            result.shape = self.label
        elif self.label is not TRUSTED:
            self.m.change(result, self.label)
        return result


class Span:
    """Code that an exception may cut short anywhere, so that its condition is known only after."""

    def __init__(self, m: Machine, effects: Effects, cells: list[Cell]) -> None:
        self.m, self.code = m, Code(effects, cells, escapes=False)
        self._values = [cells[index].value for index, _ in effects.uses]
        self._dropped = len(m.dropped)

    def settle(self, condition: Label) -> None:
        if condition is TRUSTED:
            return
        for box in self.m.dropped[self._dropped :]:
            self.m.expose(box, condition)
        settle(self.code.effects.assigned, self.code.cells, condition)
        self.m.apply(self.code, condition, self._values)


class Attempt(Span):
    """A `try` statement, but for its `finally`."""

    def __init__(self, m: Machine, effects: Effects, cells: list[Cell], onward: Jump | None):
        super().__init__(m, effects, cells)
        self._onward = onward
        self._state = m.pc, m.outer, m.depth, len(m.running)
        self._trying, self._risk = m.trying, m.risk
        self.halted = False
        """Whether the host or a limit has ended the run."""

    def __enter__(self) -> None:
        self.m.trying = True

    def catch(self, error: Exception) -> Thrown:
        m = self.m
        caught = thrown(m, error)
        m.risk = join(m.risk, caught.label.choice)
        self._unwind()
        self.settle(m.risk)
        return caught

    def _unwind(self) -> None:
        m = self.m
        m.pc, m.outer, m.depth, running = self._state
        del m.running[running:]

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        m = self.m
        self.halted = True
        if error is not None and not isinstance(error, Exception):
            return
        caught = error and self.catch(error)
        self.halted = False
        risk = m.risk
        self._unwind()
        self.settle(risk)
        m.trying = self._trying
        m.risk = risk if self._trying else self._risk
        if self._onward:
            m.pc = join(m.pc, risk)
            self._onward(risk)
        if caught:
            raise caught from None
