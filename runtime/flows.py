"""Where a call's data go and where its result came from, by what the manifest declares."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import Enum
from functools import reduce
from itertools import chain
from typing import Any

from kraal.runtime.actions import Action, Recipient
from kraal.runtime.codec import fields_of, fields_of_each
from kraal.runtime.errors import PolicyError
from kraal.runtime.found import Found
from kraal.runtime.labels import PRIVATE, TRUSTED, Label, Level, Readers, join, join_all
from kraal.runtime.ledger import Ledger
from kraal.runtime.manifest import GROUP, RESOLVER, Manifest, Output
from kraal.runtime.results import Result
from kraal.runtime.threads import wait
from kraal.runtime.tools import Tool

Resolver = Callable[..., Any]
"""Gives names, such as a channel's members. It takes arguments or a record's fields by name."""

UNKNOWN = Label(level=Level.UNTRUSTED, readers=PRIVATE)
_LEVELS = {str(level): level for level in Level}


class Flows:
    def __init__(
        self,
        manifest: Manifest,
        resolvers: Mapping[str, Resolver],
        workspace: str | None,
        ledger: Ledger,
    ) -> None:
        self._manifest, self._resolvers = manifest, resolvers
        self._workspace, self._ledger = workspace, ledger
        self._disclosable = {spec.store for spec in manifest.tools.values() if spec.discloses}
        self._sensitive = {name for name, spec in manifest.tools.items() if spec.output.sensitive}
        self.found = Found(manifest, ledger)

    def audience(self, action: Action) -> tuple[Recipient, ...] | None:
        spec = action.spec
        if spec.to is None and (spec.effect in ("send", "fetch") or not spec.network):
            return None
        people = [
            Recipient(name, via, self._picked_by(via))
            for via in spec.to or ()
            for name in self._names(via, action.args)
            if name not in self._manifest.user
        ]
        return (*people, *(Recipient(host, "network") for host in spec.network))

    def disclosed(self, action: Action, tool: Tool) -> dict[str, Label]:
        labels = {}
        for argument in action.spec.discloses:
            ids = _flat(action.args.get(argument))
            labels[argument] = join_all(self._object(action.spec.store, id) for id in ids)
        if action.spec.network and self._in_workspace(tool):
            labels["workspace"] = _declared(self._manifest.workspace) | self._stored(action, tool)
        return labels

    def is_sensitive(self, action: Action) -> bool:
        if not self._sensitive:
            return False
        labels = (*action.labels.values(), *action.disclosed.values())
        sources = join_all((*labels, action.control, action.author)).sources
        return any(source.rpartition("#")[0] in self._sensitive for source in sources)

    def note_write(self, action: Action, tool: Tool) -> None:
        """Must be in the transaction that records the intent, so that no reader can be ahead."""
        if not (stores := _stores(action, tool)):
            return
        chosen = action.control.at(max(action.control.level, Level.SELECTED))
        written = join_all(action.labels.values()) | chosen | action.author
        if tool.stager:  # Its changes carry all that it could read.
            written |= self._stored(action, tool) | (UNKNOWN if action.spec.network else TRUSTED)
        # A call's number means nothing in a later session.
        sources = (source.rpartition("#")[0] + "#*" for source in written.sources if "#" in source)
        written = Label(sources, written.level, written.readers)
        for store in stores:
            before = self._noted(f"store:{store}", TRUSTED, shared=True)
            if (after := before | written) is not before:
                self._ledger.set_note(f"store:{store}", after.to_json(), shared=True)

    def label(self, action: Action, tool: Tool, value: Any = None) -> Result:
        """Label what a call returned. With no value, this is the label of its failure."""
        output = action.spec.output
        stored = self._stored(action, tool)
        if self._in_workspace(tool):
            stored |= _declared(self._manifest.workspace)
        if action.spec.network:
            stored |= UNKNOWN
        given = reduce(join, action.labels.values(), stored)
        level = min(given.level, _LEVELS[output.trust])
        private = output.readers == "private" or (output.readers != "public" and value is None)
        base = Label(given.sources | {action.id}, level, PRIVATE if private else given.readers)
        # Whatever was written to a store may come back in any field.
        fields = frozenset(output.trusted_fields if stored.level > Level.UNTRUSTED else ())
        if private or output.readers == "public":
            return Result(value, base, None, fields)
        if not isinstance(value, list | tuple):
            return Result(value, self._of_records(base, action, [value])[0], None, fields)
        records = self._of_records(base, action, value)
        shape = base.with_readers(PRIVATE)
        if all(self._is_fixed(entry, action) for entry in output.readers):
            # Those who may read every record that the call could return may also count them.
            shape = self._of_records(base, action, [None])[0] | join_all(records)
        return Result(value, shape, records, fields)

    def note_objects(self, action: Action, result: Result) -> None:
        """Remember each record's label by its id, for a later call that `discloses` it."""
        spec = action.spec
        if spec.output.id is None or spec.store is None or spec.store not in self._disclosable:
            return
        records = result.value if isinstance(result.value, list | tuple) else [result.value]
        for record, label in zip(
            records, result.records or [result.label] * len(records), strict=True
        ):
            if (id := fields_of(record).get(spec.output.id)) is not None:
                self._ledger.set_note(self._object_key(spec.store, id), label.to_json())

    def _object(self, store: str | None, id: Any) -> Label:
        # Ids are unique only within a store: file 1 is not email 1.
        known = self._noted(self._object_key(store, id), UNKNOWN)
        return known | self._noted(f"store:{store}", TRUSTED, shared=True)

    def _object_key(self, store: str | None, id: Any) -> str:
        return "object:" + self._ledger.digest(store, str(id))

    def _stored(self, action: Action, tool: Tool) -> Label:
        label = TRUSTED
        for store in _stores(action, tool):
            label |= self._noted(f"store:{store}", TRUSTED, shared=True)
        return label

    def _noted(self, key: str, default: Label, *, shared: bool = False) -> Label:
        data = self._ledger.note(key, shared=shared)
        return Label.from_json(data) if data else default

    def _in_workspace(self, tool: Tool) -> bool:
        return tool.stager is not None and tool.stager.scope == self._workspace

    def _of_records(self, base: Label, action: Action, records: Sequence[Any]) -> list[Label]:
        rows = fields_of_each(records)
        columns = [self._readers(entry, action, rows) for entry in action.spec.output.readers]
        readers = map(PRIVATE.union, *columns) if columns else [PRIVATE] * len(rows)
        if base.readers is not None:
            readers = map(base.readers.intersection, readers)
        return base.with_each(list(readers))

    def _readers(
        self, entry: str, action: Action, rows: list[dict[str, Any]]
    ) -> Iterable[Iterable[str]]:
        """Those that one entry names, for each record."""
        is_field = not entry.startswith((GROUP, RESOLVER))
        values: list[Any] = [row.get(entry) for row in rows] if is_field else []
        kinds = set(map(type, values))
        if kinds == {str}:
            return zip(values)
        if kinds == {list} and set(map(type, chain.from_iterable(values))) <= {str}:
            return values

        def names(row: dict[str, Any]) -> list[str]:
            try:
                return self._names(entry, {**action.args, **row})
            except Exception:  # The call has run, so the safe answer is fewer readers.
                return []

        return map(names, rows)

    def _names(self, entry: str, values: Mapping[str, Any]) -> list[str]:
        if entry.startswith(GROUP):
            return list(self._manifest.groups[entry.removeprefix(GROUP)])
        if entry.startswith(RESOLVER):
            resolver = self._resolvers[entry.removeprefix(RESOLVER)]
            found = wait(resolver(**{name: values[name] for name in _parameters(resolver)}))
            if found is None:
                raise PolicyError(f"{entry} returned None. Return a list, even an empty one.")
            return list(map(str, _flat(found)))
        return list(map(str, _flat(values.get(entry))))

    def _is_fixed(self, entry: str, action: Action) -> bool:
        """Whether it names the same readers whatever the call returns."""
        # The verifier has no resolvers, so that it counts on nobody whom they might name.
        known = entry.startswith(RESOLVER) and entry.removeprefix(RESOLVER) in self._resolvers
        named = known or entry.startswith(GROUP)
        return named and all(name in action.args for name in self._picked_by(entry))

    def _picked_by(self, entry: str) -> tuple[str, ...]:
        if entry.startswith(RESOLVER):
            return _parameters(self._resolvers[entry.removeprefix(RESOLVER)])
        return () if entry.startswith(GROUP) else (entry,)


def check_resolvers(
    manifest: Manifest, tools: Mapping[str, Tool], resolvers: Mapping[str, Resolver]
) -> None:
    for name in tools.keys() & manifest.tools.keys():
        spec = manifest.tools[name]
        for entry in (*(spec.to or ()), *spec.output.readers):
            if not entry.startswith(RESOLVER):
                continue
            resolver = resolvers.get(key := entry.removeprefix(RESOLVER))
            if resolver is None:
                raise PolicyError(f"{name} names {entry}. Pass resolvers={{{key!r}: function}}.")
            unknown = set(_parameters(resolver)) - set(tools[name].parameters)
            if unknown and entry in (spec.to or ()):
                raise PolicyError(
                    f"{entry} takes {', '.join(sorted(unknown))}, which {name} does not. "
                    "Name its parameters after the tool's."
                )


def _parameters(resolver: Resolver) -> tuple[str, ...]:
    return tuple(inspect.signature(resolver).parameters)


def _declared(output: Output) -> Label:
    readers: Readers = None if output.readers == "public" else PRIVATE
    return Label((), _LEVELS[output.trust], readers)


def _stores(action: Action, tool: Tool) -> set[str]:
    """A manifest entry for a built-in tool adds to its store, and cannot take it away."""
    names = (action.spec.store, tool.spec and tool.spec.store, tool.stager and tool.stager.scope)
    return {name for name in names if name}


def _flat(value: Any) -> Iterator[Any]:
    if type(value) is not str and isinstance(value, (list, tuple, set, frozenset, Iterator)):
        for item in value:
            yield from _flat(item)
    elif isinstance(value, Enum):
        yield from _flat(value.value)
    elif value is not None:
        yield value
