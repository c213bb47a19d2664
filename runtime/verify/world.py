"""The manifest as a model of the world: what a call may return, and what it may leave in a store.

The labels come from the gate's own `Flows`, given stand-ins for the values.
"""

from __future__ import annotations

import ast
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from kraal.runtime.actions import Action
from kraal.runtime.contract import Contract, Kind
from kraal.runtime.extraction import extracted
from kraal.runtime.labels import Label
from kraal.runtime.plan.host import Site
from kraal.runtime.tools import Tool
from kraal.runtime.verify.bounds import NEVER, Blob, Bound, Entries, Items, number
from kraal.runtime.verify.heap import Heap
from kraal.runtime.verify.judge import Judge
from kraal.runtime.verify.standins import argument_of


class World:
    def __init__(self, heap: Heap, judge: Judge, tools: Mapping[str, Tool]) -> None:
        """`tools` go by their names in a plan."""
        self._heap, self._judge, self._tools = heap, judge, tools

    @property
    def state(self) -> object:
        """Differs whenever a store may hold more."""
        return dict(self._judge.notes.written)

    def leaves(self, name: str) -> bool:
        """Whether a call of this built-in name leaves the plan."""
        return name == "extract" or name in self._tools

    def call(
        self,
        node: ast.Call,
        name: str,
        args: Sequence[Bound],
        named: Mapping[str, Bound],
        site: Site,
        certain: bool,
    ) -> Bound:
        heap = self._heap
        if name not in self._tools:
            label = extracted(heap.deep(*args, *named.values()), f"extract#line {site.line}")
            heap.seen |= label
            return Blob(label, heap.site(node))
        tool, flows = self._tools[name], self._judge.flows
        given = dict(zip(tool.parameters, args, strict=False)) | dict(named)
        arguments = {key: argument_of(heap, value) for key, value in given.items()}
        action = self._judge.judge(node, tool, arguments, site, certain)
        if action.spec.effect in ("write", "send") or action.spec.network or tool.stager:
            flows.note_write(action, tool)
        failure = flows.label(action, tool).label
        heap.seen |= failure
        contract = self._judge.contract(tool)
        if contract and not contract.records:
            return Items(failure, heap.site(node), failure, Blob(failure, heap.site((node, 0))))
        if contract and contract.many is not None:
            return self._records(node, action, tool, contract)
        return Blob(failure, heap.site(node))

    def _records(self, node: ast.Call, action: Action, tool: Tool, contract: Contract) -> Bound:
        heap = self._heap
        own = heap.symbol()
        symbols: Any = {name: own + name for name in contract.readers}
        result = self._judge.flows.label(action, tool, [symbols] if contract.many else symbols)
        label = result.records[0] if result.records else result.label
        if not contract.many and not isinstance(action.spec.output.readers, str):
            # A result of `None` is private, and then its symbols stand for nobody.
            label = label.with_readers((label.readers or frozenset()) & {*symbols.values()})
        fields = {
            name: self._field(
                (node, name),
                label.choice if name in result.trusted_fields else label,
                contract.kinds.get(name),
                symbols.get(name),
            )
            for name in (*contract.readers, *result.trusted_fields)
        }
        sites, rest = heap.site((node, 0)), Blob(label, heap.site((node, 1)))
        # Iterating over a model gives its fields with their values.
        record = Entries(label, sites, label, fields, rest, NEVER)
        record = replace(record, keys=Blob(*record.whole[:2]))
        if not contract.many:
            return record
        items = Items(result.label, heap.site(node), result.label, record)
        if result.records is None:
            return items
        return replace(items, label=label.choice.with_readers(None), own=own, positional=True)

    def _field(self, site: Hashable, label: Label, kind: Kind | None, symbol: str | None) -> Bound:
        if kind == "number" and not symbol:
            return number(label)
        value = Blob(label, self._heap.site(site), symbol)
        if kind == "list":
            return Items(label, self._heap.site((site, 0)), label, value)
        return value
