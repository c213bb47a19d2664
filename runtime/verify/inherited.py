"""Bounds for what the session's earlier plans left in its variables."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from kraal.runtime.labels import Label
from kraal.runtime.plan import rules
from kraal.runtime.plan.boxing import ATOMS
from kraal.runtime.plan.compiler.names import Names, Variable
from kraal.runtime.plan.machine import Machine
from kraal.runtime.plan.measure import reachable
from kraal.runtime.plan.values import UNBOUND, Box, Builtin, Dict, Fields, Members, Module, Row
from kraal.runtime.verify.bounds import (
    MAX_DEPTH,
    MAX_OPTIONS,
    NEVER,
    Atom,
    Blob,
    Bound,
    Entries,
    Items,
    Unmodelled,
    constant,
    either,
    relabelled,
)
from kraal.runtime.verify.heap import Heap

MAX_VALUES = 2000
"""Past this many, what is left of a variable gets one label."""


def inherit(names: Names, machine: Machine, heap: Heap) -> dict[Variable, Bound]:
    """Raises `Unmodelled` if a variable leads to code, which could call any tool."""
    heap.seen, heap.always_flush = machine.lasting()
    cells = [(each, machine.variables.get(each.name)) for each in names.main.own if each.is_global]
    watched = [cell.watch[0] for _, cell in cells if cell and cell.watch]
    if any(roles & rules.REMOTE for roles in watched):
        raise Unmodelled("a variable that a function of an earlier plan assigns")
    # The machine labels whatever container such a variable is given next.
    heap.always_flush |= any(roles & rules.FILL for roles in watched)
    found: dict[Variable, Bound] = {}
    lifter, needed = _Lifter(heap), set(_read_first(names))
    for variable, cell in cells:
        if variable not in needed:
            continue
        if cell is None:
            value = names.builtins.get(variable.name, UNBOUND)
            _refuse_code(value)
            found[variable] = NEVER if value is UNBOUND else constant(value)
            continue
        _refuse_code(cell.value)
        heap.seen |= reachable(cell.value, cell.label)
        if cell.value is not UNBOUND:
            found[variable] = lifter.lift(cell.value, cell.label, shown=True)
            heap.expose(found[variable])
    return found


def _read_first(names: Names) -> Iterator[Variable]:
    assigned: set[Variable | None] = set()
    for statement in names.main.statements:
        yield from names.reads[statement] - assigned
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement]
        assigned.update(map(names.variables.get, targets))


def _refuse_code(value: Any) -> None:
    stack, seen = [value], set()
    for each in stack:
        if isinstance(each, Builtin) or (isinstance(each, Box) and each.active):
            raise Unmodelled("a function, an iterator or a tool that a variable held beforehand")
        if isinstance(each, Box) and id(each) not in seen:
            seen.add(id(each))
            inside: Any = each if isinstance(each, Dict | Members) else ()
            stack += [v for v in (*each.children(), *inside) if type(v) not in ATOMS]


class _Lifter:
    def __init__(self, heap: Heap) -> None:
        self._heap, self._left = heap, MAX_VALUES
        # Any two of them may be aliases.
        self._sites = heap.site("inherited")

    def lift(self, value: Any, label: Label, *, shown: bool, depth: int = 0) -> Bound:
        """Only what is `shown` is a constant, since a refusal tells the planner about those."""
        self._left -= 1
        shown = shown and _is_open(label)
        if type(value) in ATOMS and not (type(value) is str and not shown):
            numeric = type(value) in rules.NOT_TEXT
            return constant(value, label) if shown else Atom(label, numeric=numeric)
        if type(value) is str:
            return Blob(label)
        if shown and isinstance(value, type | Module):
            return constant(value, label)
        if isinstance(value, Row | Fields) and depth < MAX_DEPTH - 1:
            size = len(value.data if isinstance(value, Fields) else value.labels)
            if size < self._left:
                shown = shown and _is_open(value.shape)
                if isinstance(value, Row):
                    return self._items(value, label, shown, depth + 1)
                return self._entries(value, label, shown, depth + 1)
        return Blob(reachable(value, label), self._sites)

    def _items(self, box: Any, label: Label, shown: bool, depth: int) -> Bound:
        pairs = list(zip(box, box.labels, strict=True))
        parts = tuple(self.lift(*pair, shown=shown, depth=depth) for pair in pairs)
        exact = shown and len(parts) <= MAX_OPTIONS and isinstance(box, list)
        items = Items(label, self._sites, box.shape, either(*parts), parts if exact else None)
        if not (box.own and isinstance(items.item, Entries) and (readers := _reader_fields(pairs))):
            return items
        own = self._heap.symbol()
        symbols = frozenset(own + name for name in readers)
        record = relabelled(items.item, lambda each: each.with_readers(symbols), str)
        assert isinstance(record, Entries)
        fields = {name: Blob(*record.fields[name].whole[:2], own + name) for name in readers}
        record = replace(record, fields={**record.fields, **fields})
        return replace(items, item=record, own=own, positional=label is box.origin)

    def _entries(self, box: Fields, label: Label, shown: bool, depth: int) -> Bound:
        whole = Blob(reachable(box, label), self._sites)
        if isinstance(box, Dict) and (type(box) is not Dict or set(map(type, box)) - {str}):
            return whole
        shown = shown and _is_open(box.rest)
        fields = {
            name: self.lift(value, box.label_of(name), shown=shown, depth=depth)
            for name, value in box.data.items()
        }
        return Entries(label, self._sites, box.shape, fields, NEVER, whole)


def _is_open(label: Label) -> bool:
    return label.trusted and label.readers is None


def _reader_fields(records: list[tuple[Any, Label]]) -> set[str]:
    """The fields that name only readers of all that is in their record, in every record."""
    common: set[str] | None = None
    for record, label in records:
        if not isinstance(record, Fields):
            return set()
        readers = reachable(record, label, label).readers or frozenset()
        names = {
            name
            for name, value in record.data.items()
            if all(
                type(v) is str and v in readers
                for v in (value if isinstance(value, list) else [value])
            )
        }
        common = names if common is None else common & names
    return common or set()
