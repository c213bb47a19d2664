"""Variables, conditions and loops, as `plan.control` and `plan.machine` treat them at run time.

Every branch is taken, and every loop goes round until nothing grows. What a condition labels comes
from the summaries that the compiler gives the machine.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from kraal.runtime.labels import TRUSTED, Label
from kraal.runtime.plan import rules
from kraal.runtime.plan.compiler.effects import Regions, Summary
from kraal.runtime.plan.compiler.names import Names, Variable
from kraal.runtime.plan.rules import ASSIGN, CHANGE, FILL, RUN
from kraal.runtime.verify.bounds import MAX_OPTIONS, NEVER, Bound, Unmodelled, either
from kraal.runtime.verify.heap import Heap
from kraal.runtime.verify.world import World

MAX_STEPS = 20_000

Source = Callable[[], Bound]
"""Gives an iterable as it is now. An iterator sees what the loop over it changes."""


@dataclass(slots=True)
class Region:
    """A loop or the body of a function, which a condition can cut short."""

    summary: Summary
    base: Label
    """The conditions that each turn starts under."""
    early: bool = False
    """Whether one turn can decide that there is no other."""
    onward: Region | None = None
    """What a jump out of it cuts short too."""
    label: Label = TRUSTED


class Control:
    def __init__(self, names: Names, regions: Regions, heap: Heap, world: World) -> None:
        self.names, self.regions, self.heap, self.world = names, regions, heap, world
        self.variables: dict[Variable, Bound] = {}
        self.pc = TRUSTED
        self.steered = False
        """In a `try` or a callback, all that has been seen counts as a condition."""
        self.certain = True
        """Whether every run gets here, unless it has failed."""
        self.region: Region | None = None
        self._ever: list[dict[Variable, Bound]] = []
        self._steps = 0

    @property
    def control(self) -> Label:
        return self.pc | self.heap.seen.choice if self.steered else self.pc

    def spend(self, steps: int = 1) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise Unmodelled("a plan this long or this deeply nested")

    def store(self, variable: Variable, value: Bound) -> None:
        self.variables[variable] = value = either(value)
        if variable.captured:
            self.heap.expose(value)
        for ever in self._ever:
            ever[variable] = either(ever.get(variable, NEVER), value)

    def settle(self, summary: Summary, condition: Label, but: Collection[object] = ()) -> None:
        for variable, role in summary.uses.items() if condition is not TRUSTED else ():
            if role & ASSIGN and variable in self.variables and variable not in but:
                self.store(variable, self.variables[variable].under(condition))

    def enter(self, summary: Summary, condition: Label) -> None:
        if condition is TRUSTED:
            return
        self.spend(len(summary.uses) >> 2)
        flushes = bool(summary.flags & rules.INDIRECT)
        for variable, role in summary.uses.items():
            if variable.scalar:
                continue
            value = self.variables.get(variable, NEVER)
            if role & ~RUN:
                self.heap.expose(value)
            if role & (CHANGE | FILL):
                self.heap.change(value, condition)
            if role & CHANGE and (role & ASSIGN or value.label is not TRUSTED):
                flushes = True
        if flushes:
            self.heap.flush()

    def skip(self, region: Region | None, condition: Label) -> None:
        while region:
            region.label |= condition
            if region.early:
                region.base |= condition
            self.enter(region.summary, condition)
            region = region.onward

    @contextmanager
    def perhaps(self, *, steered: bool = False) -> Iterator[None]:
        before = self.certain, self.steered
        self.certain, self.steered = False, self.steered or steered
        yield
        self.certain, self.steered = before

    def branch(self, node: ast.AST, condition: Label, *arms: Callable[[], object]) -> None:
        """One of `arms` runs."""
        summary, before, pc = self.regions.of[node], self.variables, self.pc
        self.enter(summary, condition)
        if summary.jumps:
            self.skip(self.region, condition)
            self.certain = False
        self.spend(len(before) >> 4)
        ends, last = [], pc
        for arm in arms:
            self.variables, self.pc = dict(before), pc | condition
            with self.perhaps():
                arm()
            ends.append(self.variables)
            last |= self.pc
        for end in ends[:-1]:
            for variable, value in end.items():
                if (other := self.variables.get(variable, NEVER)) is not value:
                    self.variables[variable] = either(value, other)
        self.settle(summary, condition)
        self.pc = last if summary.jumps else pc

    @contextmanager
    def cut_short(self) -> Iterator[None]:
        """For code that may stop anywhere: a variable then has any value that it ever had."""
        self._ever.append(dict(self.variables))
        yield
        self.variables = self._ever.pop()

    def anywhere(self) -> None:
        """Go on from any place in the code that `cut_short` encloses."""
        self.spend(1 + (len(self.variables) >> 4))
        self.variables = dict(self._ever[-1])

    def repeat(self, turn: Callable[[], object]) -> None:
        """`turn` runs any number of times. It gives whatever else has to stop growing."""
        with self.cut_short():
            gathered: object = None
            while True:
                self.anywhere()
                before = dict(self.variables), self.heap.state, self.world.state, gathered
                gathered = turn()
                if before == (self._ever[-1], self.heap.state, self.world.state, gathered):
                    return

    def loop(
        self,
        region: Region,
        source: Source,
        target: ast.expr,
        body: Callable[[Bound, str | None], object],
    ) -> None:
        """`body` takes an item, and its symbol if it has its own readers, and is as a `turn`."""
        parts = target.elts if isinstance(target, ast.Tuple) else [target]
        fresh = [self.names.variables.get(part) for part in parts]

        def turn(place: int | None) -> object:
            items = self.heap.items(source())
            self.skip(region, items.outer.choice)
            self.settle(region.summary, region.label, fresh)
            symbol, condition = None, items.outer.choice
            if items.own:
                item = self.heap.own_item(items, symbol := self.heap.symbol())
                condition = item.label.choice
            elif items.parts and place is not None and place < len(items.parts):
                item = items.parts[place].under(condition)
            else:
                item, self.certain = self.heap.picked(items), False
            self.certain &= place is not None
            if items.lazy and region.early:
                item = item.under(region.label)
            self.pc = region.base | condition
            return body(item, None if items.lazy else symbol)

        def turns() -> object:
            # Taking constants one by one keeps them constants, for the rules that read values.
            if places is None or self.heap.items(source()).parts is None:
                return turn(None), region.label
            for place in range(places):
                self.anywhere()
                gathered = turn(place)
            return gathered, region.label

        certain = self.certain
        first = self.heap.items(source()).parts
        places = len(first) if first and len(first) <= MAX_OPTIONS else None
        self.repeat(turns)
        self.certain = certain and not region.onward

    def close(self, region: Region, before: Label) -> None:
        self.settle(region.summary, region.label)
        self.pc = before | region.label | self.pc if region.onward else before
