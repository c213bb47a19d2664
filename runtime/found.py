"""The values that `found_ok` lets a model pass after it has seen untrusted data.

Such a model could list every record there is, so only two kinds of call count: one that it wrote
before it could be steered, and a write or send, which the gate has let through.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from kraal.runtime.actions import Action
from kraal.runtime.codec import fields_of
from kraal.runtime.labels import Level
from kraal.runtime.ledger import Ledger
from kraal.runtime.manifest import Manifest
from kraal.runtime.results import Result


class Found:
    def __init__(self, manifest: Manifest, ledger: Ledger) -> None:
        self._ledger = ledger
        self._places: dict[str, set[str]] = defaultdict(set)
        for spec in manifest.tools.values():
            for places in spec.found_ok.values():
                for place in places:
                    self._places[manifest.split(place)[0]].add(place)

    def note(self, action: Action, result: Result) -> None:
        if action.tool not in self._places:
            return
        unsteered = action.author.trusted and all(it.trusted for it in action.labels.values())
        if not unsteered and action.spec.effect in ("read", "fetch"):
            return
        for place in self._places[action.tool]:
            field = place[len(action.tool) + 1 :]
            if field in result.trusted_fields or result.label.level > Level.UNTRUSTED:
                for record in _items(result.value):
                    for value in _items(fields_of(record).get(field) if field else record):
                        self._ledger.set_note(self._key(place, value), 1)

    def arguments(self, action: Action) -> frozenset[str]:
        def is_found(value: Any, places: tuple[str, ...]) -> bool:
            return any(self._ledger.note(self._key(place, value)) for place in places)

        return frozenset(
            name
            for name, places in action.spec.found_ok.items()
            if name in action.labels
            and (values := _items(action.args[name]))
            and all(is_found(value, places) for value in values)
        )

    def _key(self, place: str, value: Any) -> str:
        return "found:" + self._ledger.digest(place, value)


def _items(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]
