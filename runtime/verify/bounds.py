"""What is known of a value before a plan runs. Each label here is at least the one it will have.

A record's readers are not known yet, so each field that names them stands in as a *symbol*. A
symbol is made afresh whenever a record is taken, and joining two records loses both of theirs.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any

from kraal.runtime.labels import TRUSTED, Label
from kraal.runtime.plan.boxing import ATOMS
from kraal.runtime.plan.rules import NOT_TEXT

Sites = frozenset[Hashable]
"""Where a container may have been made. Aliases share a site, and so see each other's changes."""

RESTLESS = "restless"
"""Among sites: an iterator or a `defaultdict`, which any condition can label at any time."""
CODE = "code"
"""Among sites: a function of the plan that is no longer followed. It may lead to any value."""

MAX_OPTIONS = 16
MAX_DEPTH = 5


class Unmodelled(Exception):
    """The plan does something that is not followed step by step. The message says what."""


@dataclass(frozen=True)
class Constant:
    key: Hashable
    value: Any = field(compare=False)


@dataclass(frozen=True)
class Bound:
    label: Label
    """Of the reference: it says which value this is."""
    sites: Sites = frozenset()

    def children(self) -> Iterable[Bound]:
        return ()

    def under(self, label: Label) -> Bound:
        return self if (new := self.label | label) is self.label else replace(self, label=new)

    @property
    def outer(self) -> Label:
        """Of its type, length and truth."""
        return self.label

    @cached_property
    def whole(self) -> tuple[Label, Sites, int]:
        """The label and the sites of all that it was made with, and how deep that goes."""
        label, sites, depth = self.outer, self.sites, 0
        for inner, more, below in (child.whole for child in self.children()):
            label, sites, depth = label | inner, sites | more, max(depth, below + 1)
        return label, sites, depth


@dataclass(frozen=True)
class Atom(Bound):
    """It holds nothing."""

    options: frozenset[Constant] | None = None
    """It is one of these, if that is known."""
    numeric: bool = False
    """Its type is in `NOT_TEXT`."""


@dataclass(frozen=True)
class Class(Atom):
    """One that the plan defines, whose instances hold only what they are given."""


@dataclass(frozen=True)
class Blob(Bound):
    """Nothing is known of its structure, so `label` and `sites` cover all that is in it."""

    symbol: str | None = None
    """It is the field of a record that this symbol stands for."""


@dataclass(frozen=True)
class Function(Bound):
    node: Any = None
    defaults: Mapping[str, Bound] = field(default_factory=dict)


NEVER = Atom(TRUSTED, options=frozenset(), numeric=True)
"""No value gets here."""


@dataclass(frozen=True)
class Items(Bound):
    """A list, a tuple or a set, or what an iterator will give."""

    shape: Label = TRUSTED
    item: Bound = NEVER
    """Covers each of them."""
    parts: tuple[Bound, ...] | None = None
    own: str | None = None
    """Each item has readers of its own, whose symbols in `item` start with this."""
    positional: bool = False
    """It is as a tool gave it, so an item keeps its own readers when it is taken by index."""
    lazy: bool = False

    def children(self) -> Iterable[Bound]:
        return (self.item,)

    def under(self, label: Label) -> Bound:
        if label is TRUSTED:
            return self
        return replace(self, label=self.label | label, positional=False)

    @property
    def outer(self) -> Label:
        return self.label | self.shape


@dataclass(frozen=True)
class Entries(Bound):
    """A dictionary or a record."""

    shape: Label = TRUSTED
    fields: Mapping[str, Bound] = field(default_factory=dict)
    rest: Bound = NEVER
    """Covers the values that are not among `fields`."""
    keys: Bound = NEVER

    def children(self) -> Iterable[Bound]:
        return (*self.fields.values(), self.rest, self.keys)

    @property
    def outer(self) -> Label:
        return self.label | self.shape

    @property
    def values(self) -> Bound:
        return either(self.rest, *self.fields.values())


def constant(value: Any, label: Label = TRUSTED) -> Atom:
    key: Any = (type(value), repr(value)) if type(value) in ATOMS else id(value)
    return Atom(label, options=frozenset({Constant(key, value)}), numeric=type(value) in NOT_TEXT)


NONE = constant(None)


def known(value: Bound) -> Constant | None:
    if isinstance(value, Atom) and value.options and len(value.options) == 1:
        return next(iter(value.options))
    return None


def number(label: Label) -> Atom:
    return Atom(label, numeric=True)


def is_numeric(value: Bound) -> bool:
    return isinstance(value, Atom) and value.numeric


def row(parts: Iterable[Bound], sites: Sites = frozenset()) -> Items:
    """A tuple, or with `sites` a list."""
    parts = tuple(parts)
    return Items(TRUSTED, sites, item=either(*parts), parts=parts)


def either(*values: Bound) -> Bound:
    """A bound for each of these. It is of limited depth, so that a loop's bounds stop growing."""
    found = reduce(_either, values) if values else NEVER
    return _blob(found) if found.whole[2] > MAX_DEPTH else found


def _either(a: Bound, b: Bound) -> Bound:
    if a is NEVER or a is b:
        return b
    if b is NEVER or a == b:
        return a
    label, sites = a.label | b.label, a.sites | b.sites
    if isinstance(a, Atom) and isinstance(b, Atom):
        options = None if a.options is None or b.options is None else a.options | b.options
        options = None if options and len(options) > MAX_OPTIONS else options
        return Atom(label, options=options, numeric=a.numeric and b.numeric)
    for none, other in ((a, b), (b, a)):
        # Whatever works on `None` gives no more than it would on the other.
        if isinstance(none, Atom) and none.options in (NEVER.options, NONE.options):
            if isinstance(other, Function):
                break
            return (replace(other, parts=None) if isinstance(other, Items) else other).under(label)
    if isinstance(a, Items) and isinstance(b, Items):
        parts = None
        alike = a.parts is not None and b.parts is not None and len(a.parts) == len(b.parts)
        if alike and bool(a.sites) == bool(b.sites):
            parts = tuple(map(_either, a.parts or (), b.parts or ()))
        item = _either(a.item, b.item)
        return Items(label, sites, a.shape | b.shape, item, parts, lazy=a.lazy or b.lazy)
    if isinstance(a, Entries) and isinstance(b, Entries):
        fields = {
            name: _either(a.fields.get(name, a.rest), b.fields.get(name, b.rest))
            for name in {**a.fields, **b.fields}
        }
        rest, keys = _either(a.rest, b.rest), _either(a.keys, b.keys)
        return Entries(label, sites, a.shape | b.shape, fields, rest, keys)
    return Blob(a.whole[0] | b.whole[0], a.whole[1] | b.whole[1])


def _blob(value: Bound) -> Blob:
    return Blob(*value.whole[:2])


def renamed(value: Bound, old: str, new: str) -> Bound:
    """With `new` for `old` at the start of each symbol."""

    def name(symbol: str) -> str:
        return new + symbol.removeprefix(old) if symbol.startswith(old) else symbol

    def label(each: Label) -> Label:
        return each.with_readers(frozenset(map(name, each.readers))) if each.readers else each

    return relabelled(value, label, name)


def relabelled(value: Bound, label: Callable[[Label], Label], name: Callable[[str], str]) -> Bound:
    def visit(each: Bound) -> Bound:
        changes: dict[str, Any] = {"label": label(each.label)}
        if isinstance(each, Blob):
            changes["symbol"] = each.symbol and name(each.symbol)
        elif isinstance(each, Items):
            parts = each.parts and tuple(map(visit, each.parts))
            changes |= {"shape": label(each.shape), "item": visit(each.item), "parts": parts}
        elif isinstance(each, Entries):
            changes["fields"] = {key: visit(inner) for key, inner in each.fields.items()}
            changes |= {"shape": label(each.shape), "rest": visit(each.rest)}
            changes["keys"] = visit(each.keys)
        return each if each is NEVER else replace(each, **changes)

    return visit(value)
