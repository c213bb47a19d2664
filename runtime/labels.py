"""Labels: where a value came from, how far it is trusted, and who may read it."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from enum import IntEnum
from functools import lru_cache, reduce
from operator import attrgetter
from typing import Any, NamedTuple, NoReturn
from weakref import ref

Readers = frozenset[str] | None
"""Who may read a value besides the user: `None` is everyone, and the empty set is nobody."""

PRIVATE: frozenset[str] = frozenset()

# Past this many calls of one tool, a label says "tool#*", so that its size stays bounded.
MAX_CALLS_PER_TOOL = 8
_MANY = 32
_RECENT = 4096


class Level(IntEnum):
    UNTRUSTED = 0
    SELECTED = 1
    TRUSTED = 2

    def __str__(self) -> str:
        return self.name.lower()


class _Draft:
    """A label while it is made. A result needs one for each record, so this must be quick."""

    __slots__ = ("__weakref__", "_wildcards", "choice", "level", "readers", "sources", "written")

    sources: frozenset[str]
    level: Level
    readers: Readers
    choice: Label
    """The label of an authentic value that this one picked: `untrusted` becomes `selected`."""
    written: Label
    """The label of text built from this value: `selected` becomes `untrusted`."""
    _wildcards: tuple[tuple[str, str], ...]


class Label(_Draft):
    """Immutable and interned: equal labels are the same object. `a | b` is their join.

    A source is a call, written `tool#n` where it is the session's nth.
    """

    __slots__ = ()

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
        return self.level is _TRUSTED

    def __or__(self, other: Label) -> Label:
        return join(self, other)

    def at(self, level: Level) -> Label:
        """The same sources and readers at another level."""
        if self.written.level is level:
            return self.written
        if self.choice.level is level:
            return self.choice
        return _intern(self.sources, level, self.readers)

    def with_readers(self, readers: Readers) -> Label:
        return _intern(self.sources, self.level, readers)

    def with_each(self, readers: Sequence[Readers]) -> list[Label]:
        """`with_readers` for the records of a result, which would only crowd the cache."""
        with _interning:
            made = {each: _find(self.sources, self.level, each) for each in set(readers)}
        return list(map(made.__getitem__, readers))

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


_interned: dict[tuple[frozenset[str], bool, Readers], ref[Label]] = {}
_interning = threading.Lock()
_sweep_at = _RECENT
_TRUSTED, _SELECTED, _UNTRUSTED = Level.TRUSTED, Level.SELECTED, Level.UNTRUSTED


@lru_cache(maxsize=_RECENT)
def _intern(sources: frozenset[str], level: Level, readers: Readers) -> Label:
    with _interning:
        return _find(sources, level, readers)


def _find(sources: frozenset[str], level: Level, readers: Readers) -> Label:
    key = sources, level is _TRUSTED, readers
    known = _interned.get(key)
    label = known() if known else None
    if label is None:
        _interned[key] = ref(label := _create(*key))
        if len(_interned) > _sweep_at:
            _sweep()
    return label.choice if level is _SELECTED else label


def _sweep() -> None:
    """In bulk, which costs a fraction of a callback for each label that dies."""
    global _sweep_at
    for key in [key for key, known in _interned.items() if known() is None]:
        del _interned[key]
    _sweep_at = 2 * len(_interned) + _RECENT


def _create(sources: frozenset[str], trusted: bool, readers: Readers) -> Label:
    """An untrusted label is made with its selected twin, so that either leads to the other."""
    written: Any = _Draft()
    choice = written if trusted else _Draft()
    written.level, choice.level = (_TRUSTED, _TRUSTED) if trusted else (_UNTRUSTED, _SELECTED)
    written.sources = choice.sources = sources
    written.readers = choice.readers = readers
    written.written = choice.written = written
    written.choice = choice.choice = choice
    written._wildcards = choice._wildcards = _wildcards(sources)
    written.__class__ = Label
    if not trusted:
        choice.__class__ = Label
    return written  # type: ignore[no-any-return]


@lru_cache(maxsize=256)
def _wildcards(sources: frozenset[str]) -> tuple[tuple[str, str], ...]:
    return tuple((source, f"{_tool(source)}#*") for source in sources)


def _has_sources(a: Label, b: Label) -> bool:
    for source, wildcard in b._wildcards:
        if source not in a.sources and wildcard not in a.sources:
            return False
    return True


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


def join(a: Label, b: Label) -> Label:
    """Unite the sources, take the lower level and intersect the readers."""
    if a is b or b is TRUSTED:
        return a
    if a is TRUSTED:
        return b
    if a.choice is b.choice:
        return a.written
    # What a loop gathers soon covers each new record, whose label no cache has seen.
    readers = a.readers
    if readers is not None and (not readers or b.readers is None or readers <= b.readers):
        if b.sources is a.sources or b.sources <= a.sources or _has_sources(a, b):
            if a.level <= b.level:
                return a
            return a.written if a.level is _SELECTED else a.at(b.level)
    elif b.readers == PRIVATE and a.sources <= b.sources:
        if b.level <= a.level:
            return b
        return b.written if b.level is _SELECTED else b.at(a.level)
    return _join(a, b)


@lru_cache(maxsize=_RECENT)
def _join(a: Label, b: Label) -> Label:
    if _has_sources(a, b):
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
    """It is quickest if a private label, where there is one, comes first."""
    every = list(labels)
    if len(every) < _MANY or every[0].readers != PRIVATE:
        every = list(set(every))
        if len(every) < _MANY:
            return reduce(join, every, TRUSTED)
    # The records of one result each have a label, and differ only in their readers.
    level = min(map(attrgetter("level"), every))
    sources = frozenset[str]().union(*set(map(attrgetter("sources"), every)))
    if PRIVATE in map(attrgetter("readers"), every):
        return Label(sources, level, PRIVATE)
    readers = set(map(attrgetter("readers"), every)) - {None}
    return Label(sources, level, frozenset.intersection(*readers) if readers else None)


TRUSTED = Label()
"""The label of what the user wrote: it changes nothing in a join."""
