"""Labels: where a value came from, how far it is trusted, and who may read it."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Iterable
from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple, NoReturn
from weakref import WeakValueDictionary

Readers = frozenset[str] | None
"""Who may read a value besides the user: `None` is everyone, and the empty set is nobody."""

PRIVATE: frozenset[str] = frozenset()

# Past this many calls of one tool, a label says "tool#*", so that its size stays bounded.
MAX_CALLS_PER_TOOL = 8


class Level(IntEnum):
    UNTRUSTED = 0
    SELECTED = 1
    TRUSTED = 2

    def __str__(self) -> str:
        return self.name.lower()


class Label:
    """Immutable and interned: equal labels are the same object. `a | b` is their join.

    A source is a call, written `tool#n` where it is the session's nth.
    """

    __slots__ = ("__weakref__", "level", "readers", "sources")

    sources: frozenset[str]
    level: Level
    readers: Readers

    def __new__(
        cls,
        sources: Iterable[str] = (),
        level: Level = Level.TRUSTED,
        readers: Iterable[str] | None = None,
    ) -> Label:
        bounded = _bounded(frozenset(sources))
        return _intern(bounded, level, None if readers is None else frozenset(readers))

    @property
    def trusted(self) -> bool:
        return self.level is Level.TRUSTED

    def __or__(self, other: Label) -> Label:
        return self if self is other else join(self, other)

    def at(self, level: Level) -> Label:
        """The same sources and readers at another level."""
        return self if level is self.level else _intern(self.sources, level, self.readers)

    def with_readers(self, readers: Readers) -> Label:
        return _intern(self.sources, self.level, readers)

    def to_json(self) -> dict[str, Any]:
        readers = None if self.readers is None else sorted(self.readers)
        return {"sources": sorted(self.sources), "level": str(self.level), "readers": readers}

    @staticmethod
    def from_json(data: dict[str, Any]) -> Label:
        return Label(data["sources"], Level[data["level"].upper()], data["readers"])

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("labels are immutable")

    def __reduce__(self) -> tuple[Any, ...]:
        return Label, (self.sources, self.level, self.readers)

    def __repr__(self) -> str:
        readers = "public" if self.readers is None else sorted(self.readers) or "private"
        return f"Label({self.level}, {readers}, from {sorted(self.sources)})"


class Labelled(NamedTuple):
    """A plain value, with one label that covers everything in it."""

    value: Any
    label: Label


_interned: WeakValueDictionary[tuple[frozenset[str], Level, Readers], Label] = WeakValueDictionary()
_interning = threading.Lock()


@lru_cache(maxsize=4096)
def _intern(sources: frozenset[str], level: Level, readers: Readers) -> Label:
    label = object.__new__(Label)
    object.__setattr__(label, "sources", sources)
    object.__setattr__(label, "level", level)
    object.__setattr__(label, "readers", readers)
    with _interning:
        return _interned.setdefault((sources, level, readers), label)


def _tool(source: str) -> str:
    return source.rpartition("#")[0]


def _bounded(sources: frozenset[str]) -> frozenset[str]:
    if len(sources) < 2:
        return sources
    calls = Counter(map(_tool, sources))
    many = {t for t, n in calls.items() if t and (n > MAX_CALLS_PER_TOOL or f"{t}#*" in sources)}
    if not many:
        return sources
    return frozenset(f"{tool}#*" if (tool := _tool(s)) in many else s for s in sources)


@lru_cache(maxsize=4096)
def join(a: Label, b: Label) -> Label:
    """Unite the sources, take the lower level and intersect the readers."""
    if b.sources <= a.sources:
        sources = a.sources
    elif a.sources <= b.sources:
        sources = b.sources
    else:
        sources = _bounded(a.sources | b.sources)
    if a.readers is None or b.readers is None:
        readers = a.readers if b.readers is None else b.readers
    else:
        readers = a.readers & b.readers
    return _intern(sources, a.level if a.level <= b.level else b.level, readers)


def join_all(labels: Iterable[Label]) -> Label:
    result = TRUSTED
    for label in set(labels):
        result = join(result, label)
    return result


TRUSTED = Label()
"""The label of what the user wrote: it changes nothing in a join."""
