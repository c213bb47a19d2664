"""The state of a session's plans, and how a labelled condition reaches the heap.

A label must say the same whichever way a hidden condition went. So before code runs or is skipped
under one, `enter` labels all that the code could change, from its `Effects` alone.

Aliases need one more idea. After `x = a if secret else b`, a write through `x` says something about
both lists, though it finds only one. So every box that a labelled choice could have picked is
*exposed* to that label, and a write through a labelled reference *flushes*: each exposed box takes
its exposure into its shape. Until such a write, being exposed costs a box nothing.

A function or iterator that is exposed may be run at any time without our seeing it in this run of
the plan. Its effects are applied at once, and its variables are *watched* from then on.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any
from weakref import ref

from kraal.runtime.labels import TRUSTED, Label, join
from kraal.runtime.plan import rules
from kraal.runtime.plan.boxing import atoms_in, opened
from kraal.runtime.plan.budget import Budget
from kraal.runtime.plan.host import Host, Limits
from kraal.runtime.plan.rules import ASSIGN, CHANGE, FILL, ITEMS, LATER, REMOTE, SHARE, Effects
from kraal.runtime.plan.values import Box, Cell, Code, Dict, Fields, Function, List, Record, Set

_MUTABLE = (List, Dict, Set, Record)
_KEEPS = SHARE | ASSIGN | REMOTE
_WRITES = CHANGE | ASSIGN | REMOTE
_CHANGES = CHANGE | FILL
_ELSEWHERE = REMOTE | LATER


class Machine(Budget):
    host: Host

    def __init__(self, limits: Limits) -> None:
        self.variables: dict[str, Cell] = {}
        self.version = 0
        """Rises when a box changes that another's measure depends on."""
        self._unflushed: list[ref[Box]] = []
        self._unopened: list[ref[Box]] = []
        """Boxes whose values are exposed as they are boxed, which a flush cannot wait for."""
        self._prune_at = 1000
        self._always_flush = False
        self._always_printed = TRUSTED
        self._watched = TRUSTED
        super().__init__(limits)

    def start(self) -> None:
        super().start()
        self.line = 0
        self.pc = TRUSTED
        """The conditions that the running code is under."""
        self.outer = TRUSTED
        """In a generator, those of whoever asked for the next item."""
        self.trying = False
        self.risk = TRUSTED
        """What could have thrown since the enclosing `try` began."""
        self.progress = self._watched
        self.output: list[str] = []
        self.output_size = 0
        self.printed = self._always_printed
        self.dropped: list[Box] = []
        """The boxes taken out of their place during this statement of the plan."""
        if len(self._unflushed) + len(self._unopened) > self._prune_at:
            self._prune()

    def _prune(self) -> None:
        for boxes in (self._unflushed, self._unopened):
            boxes[:] = [box for box in boxes if box() is not None]
        self._prune_at = 2 * (len(self._unflushed) + len(self._unopened)) + 1000

    def roots(self) -> list[Any]:
        self._prune()
        return [self.variables, self.output, self.dropped, self._unflushed, self._unopened]

    def lasting(self) -> tuple[Label, bool]:
        """What earlier plans leave to the next: its first `progress`, and whether it must flush."""
        return self._watched, self._always_flush

    def control(self) -> Label:
        if self.outer is TRUSTED is self.risk:
            return self.pc
        return join(join(self.pc, self.outer), self.risk)

    def risked(self, value: Any, label: Label) -> None:
        """An operation did not throw. The label of its result covers why not."""
        if self.trying:
            self.risk = join(self.risk, label.choice)
            if isinstance(value, Box):
                self.risk = join(self.risk, value.shape.choice)

    def enter(
        self, effects: Effects, cells: Sequence[Cell], label: Label, later: bool = False
    ) -> None:
        """Label all that some code could change, because `label` decides whether it runs."""
        if not effects.flags and not later:
            # Most conditions concern only plain data that the code reaches by its own variables.
            for index, role in effects.uses:
                cell = cells[index]
                if role & _ELSEWHERE or (
                    role & CHANGE and (role & ASSIGN or cell.label is not TRUSTED)
                ):
                    break
                value = cell.value
                if type(value) is not str and isinstance(value, Box):
                    if value.active:
                        break
                    if role & _CHANGES or value.exposed is not label:
                        self._use(value, role, label)
            else:
                return
        self.apply(Code(effects, cells, later), label)  # type: ignore[arg-type]

    def apply(self, first: Code, label: Label, values: Sequence[Any] | None = None) -> None:
        """As `enter`. `values`, one for each use, stand in for what the variables hold now."""
        writes: dict[Cell, int] = {}
        flags = 0
        found = [first]
        for code in found:
            self.fuel -= 1
            flags |= rules.later(code.effects.flags) if first.escapes else code.effects.flags
            for place, (index, role) in enumerate(code.effects.uses):
                cell = code.cells[index]
                value = cell.value if values is None or code is not first else values[place]
                if first.escapes or role & LATER:
                    self._watch(cell, role, label)
                if role & _WRITES:
                    writes[cell] = writes.get(cell, 0) | role
                    if role & REMOTE:
                        cell.label = join(cell.label, label)
                if not isinstance(value, Box):
                    continue
                if type(value) is not Function or first.escapes or role & (_KEEPS | ITEMS | LATER):
                    self._use(value, role, label)
                elif value.code is not None and value.code not in found:
                    found.append(value.code)
        for cell, role in writes.items():
            if role & CHANGE and (role & (ASSIGN | REMOTE) or cell.label is not TRUSTED):
                flags |= rules.INDIRECT
        if flags & rules.PRINTS:
            self.printed = join(self.printed, label)
        if rules.lasting(flags) & rules.PRINTS:
            self._always_printed = join(self._always_printed, label)
        if rules.lasting(flags) & rules.INDIRECT:
            self._always_flush = True
        if flags & rules.INDIRECT or self._always_flush:
            self.flush()

    def _use(self, box: Box, role: int, label: Label) -> None:
        if role & _KEEPS:
            self.expose(box, label)
        elif role & ITEMS or box.active:
            self.expose_items(box, label)
        if role & _CHANGES and isinstance(box, _MUTABLE):
            self.change(box, label)

    def _watch(self, cell: Cell, role: int, label: Label) -> None:
        roles, condition = cell.watch or (0, TRUSTED)
        cell.watch = roles | (role & ~ASSIGN), join(condition, label)
        # A function's own variables exist only if it ran, and a later plan needs it to reach them.
        if cell in self.variables.values():
            self._watched = join(self._watched, label)
        if role & CHANGE:
            self._always_flush = True

    def rewatch(self, cell: Cell) -> None:
        """A watched variable has a new value."""
        assert cell.watch
        roles, label = cell.watch
        self.enter(Effects(((0, roles),)), [cell], label, later=True)

    def reach(self, values: Iterable[tuple[Any, int]], label: Label) -> None:
        """As `enter`, for library code that uses each value in the role beside it."""
        boxes = [(Cell(value), role) for value, role in values if role and isinstance(value, Box)]
        if boxes and label is not TRUSTED:
            uses = tuple((index, role) for index, (_, role) in enumerate(boxes))
            self.enter(Effects(uses), [cell for cell, _ in boxes], label)

    def expose(self, value: Any, label: Label) -> None:
        if isinstance(value, Box) and value.exposed is not label and label is not TRUSTED:
            self._expose(value, label)
            if self._always_flush:
                self.flush()

    def expose_items(self, box: Box, label: Label) -> None:
        if box.inner is not label and join(box.inner, label) is not box.inner:
            self._expose(box, label, itself=False)
            if self._always_flush:
                self.flush()

    def _expose(self, first: Box, label: Label, itself: bool = True) -> None:
        stack, later = [(first, itself)], self._expose
        while stack:
            box, itself = stack.pop()
            inner = join(box.inner, label)
            if itself:
                exposed = inner if box.exposed is box.inner else join(box.exposed, label)
                if exposed is not box.exposed:
                    box.exposed = exposed
                    if isinstance(box, _MUTABLE):
                        self._unflushed.append(ref(box))
            if inner is box.inner:
                continue
            box.inner = inner
            self.fuel -= 1
            if isinstance(box, Fields) and box.lazy:
                if not box.deferred:
                    box.deferred = later
                    self._unopened.append(ref(box))
                if type(box) is Record and box.shared:
                    continue
            children = box.children()
            if atoms_in(children) is None:
                whole = not box.borrows
                stack += [(child, whole) for child in children if isinstance(child, Box)]
            if box.active and type(box) is not Function:
                self._reshape(box, label)
            if box.code:
                self.apply(box.code, label)

    def flush(self) -> None:
        while self._unopened:
            if (box := self._unopened.pop()()) is not None:
                opened(box)
        while self._unflushed:
            if (box := self._unflushed.pop()()) is not None:
                self._reshape(box, box.exposed)

    def _reshape(self, box: Box, label: Label) -> None:
        if box.shape is not label:
            box.shape = join(box.shape, label)
        box.measured = None
        if box.nested:
            self.version += 1
        if isinstance(box, List) and box.own:
            box.own, box.origin = False, None

    def change(self, box: Box, label: Label) -> None:
        """Call before any write to a box. `label` covers where it goes and whether it happens."""
        self._reshape(box, label)
        if box.shape is not TRUSTED and box.shape.choice is not box.inner:
            self.expose_items(box, box.shape.choice)

    def keep(self, box: Box, value: Any) -> None:
        """`value` is going into `box`."""
        if box.inner is not TRUSTED:
            self.expose(value, box.inner)

    def drop(self, value: Any) -> None:
        if isinstance(value, Box):
            self.dropped.append(value)
