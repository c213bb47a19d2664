"""What a plan may have done to its containers so far, and what reading one may then give.

A bound never changes. A change is noted for the sites of its target, only ever adds to what was
noted before, and is taken in by whoever reads a bound with one of those sites.
"""

from __future__ import annotations

import secrets
from collections.abc import Hashable
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from kraal.runtime.labels import TRUSTED, Label, join_all
from kraal.runtime.verify.bounds import (
    CODE,
    MAX_OPTIONS,
    NEVER,
    RESTLESS,
    Atom,
    Blob,
    Bound,
    Entries,
    Function,
    Items,
    Sites,
    Unmodelled,
    constant,
    either,
    is_numeric,
    known,
    number,
    renamed,
    row,
)


class Change(NamedTuple):
    shape: Label = TRUSTED
    item: Bound = NEVER
    key: Bound = NEVER

    def plus(self, other: Change) -> Change:
        item, key = either(self.item, other.item), either(self.key, other.key)
        return Change(self.shape | other.shape, item, key)


_UNCHANGED = Change()


class Heap:
    def __init__(self) -> None:
        self.seen = TRUSTED
        """The join of all that has come into the plan. No label in it is above `seen.written`."""
        self.always_flush = False
        self.harmless = True
        """Whether no function of the plan calls a tool or changes what it did not make."""
        self._changes: dict[Hashable, Change] = {}
        self._version = 0
        self._sites: set[Hashable] = set()
        self._exposed: set[Hashable] = set()
        # No outsider can guess it, so no real name is ever taken for a symbol.
        self.prefix, self._symbols = secrets.token_hex(8), count()

    @property
    def state(self) -> object:
        """Differs whenever a read could give more."""
        return self.seen, self._version, len(self._sites), len(self._exposed)

    def symbol(self) -> str:
        return f"{self.prefix}{next(self._symbols)}:"

    def site(self, site: Hashable) -> Sites:
        self._sites.add(site)
        return frozenset({site})

    def change(self, target: Bound, shape: Label, item: Bound = NEVER, key: Bound = NEVER) -> None:
        sites = target.sites if isinstance(target, Items | Entries) else self._reach(target)
        self._note(self._sites if CODE in sites else sites, Change(shape, item, key))

    def expose(self, value: Bound) -> None:
        """A labelled choice may pick something in it. Which label does so is not followed."""
        self._exposed |= value.whole[1]

    def flush(self) -> None:
        self._note(self._all_exposed(), Change(self.seen.choice))

    def _all_exposed(self) -> Sites:
        sites = self._closure(frozenset(self._exposed))
        return frozenset(self._sites) if CODE in sites else sites

    def _note(self, sites: Sites | set[Hashable], change: Change) -> None:
        for site in sites:
            before = self._changes.get(site)
            if (after := (before or _UNCHANGED).plus(change)) != before:
                self._changes[site] = after
                self._version += 1

    def _reach(self, value: Bound) -> Sites:
        return self._closure(value.whole[1])

    def _closure(self, sites: Sites) -> Sites:
        fresh = sites
        while fresh := fresh & self._changes.keys():
            changes = [self._changes[site] for site in fresh]
            fresh = frozenset().union(*(c.item.whole[1] | c.key.whole[1] for c in changes)) - sites
            sites |= fresh
        return sites

    def deep(self, *values: Bound) -> Label:
        """The label of all that is in these values."""
        return self.blob(*values).label

    def blob(self, *values: Bound) -> Blob:
        if self.always_flush:
            self.flush()
        sites = frozenset().union(*map(self._reach, values))
        if CODE in sites and not self.harmless:
            raise Unmodelled("a function or generator that is kept for later")
        if CODE in sites or RESTLESS in sites:
            return Blob(self.seen.written, sites)
        label = join_all(value.whole[0] for value in values)
        for change in filter(None, map(self._changes.get, sites)):
            label |= change.shape | change.item.whole[0] | change.key.whole[0]
        return Blob(label, sites)

    def computed(self, site: Hashable, *operands: Bound, keeps: bool = True) -> Blob:
        """What any operation may give. It is new, or if it `keeps` them, part of an operand."""
        found = self.blob(*operands)
        return Blob(found.label.written, self.site(site) | (found.sites if keeps else frozenset()))

    def now(self, value: Bound) -> Bound:
        """With the changes that it may have had."""
        if isinstance(value, Atom | Function):
            return value
        if self.always_flush:
            self.flush()
        changes = list(filter(None, map(self._changes.get, value.sites)))
        if not isinstance(value, Items | Entries):
            return self.blob(value) if changes or value.sites & {CODE, RESTLESS} else value
        if not changes:
            return value
        shape = join_all(change.shape for change in changes) | value.shape
        item = either(*(change.item for change in changes))
        if isinstance(value, Items):
            return Items(value.label, value.sites, shape, either(value.item, item))
        fields = {name: either(each, item) for name, each in value.fields.items()}
        keys = either(value.keys, *(change.key for change in changes))
        return Entries(value.label, value.sites, shape, fields, either(value.rest, item), keys)

    def outer(self, value: Bound) -> Label:
        return self.now(value).outer

    def items(self, value: Bound) -> Items:
        """What iterating over it gives."""
        value = self.now(value)
        if isinstance(value, Items):
            return value
        if isinstance(value, Entries):
            return Items(value.label, shape=value.shape, item=value.keys)
        if is_numeric(value):
            found = known(value)
            if found and type(found.value) is range and not found.value[MAX_OPTIONS:]:
                numbers = row(constant(each, value.label) for each in found.value)
                return replace(numbers, shape=value.label)
            return Items(TRUSTED, shape=value.label, item=number(value.label))
        whole = self.blob(value)
        item = Blob(whole.label.written, whole.sites)
        return Items(TRUSTED, shape=whole.label, item=item, lazy=True)

    def picked(self, items: Items) -> Bound:
        """An item, for a use in which its position matters."""
        return items.item.under(items.outer.choice)

    def own_item(self, items: Items, symbol: str) -> Bound:
        assert items.own
        return renamed(items.item, items.own, symbol).under(items.label.choice)

    def item(self, site: Hashable, owner: Bound, key: Bound) -> Bound:
        owner, pick, found = self.now(owner), self.deep(key).choice, known(key)
        if isinstance(owner, Entries):
            named = found and isinstance(found.value, str)
            value = owner.fields.get(found.value, owner.rest) if found and named else owner.values
            return value.under(pick | owner.outer.choice)
        if not isinstance(owner, Items):
            return self.computed(site, owner, key)
        index = found.value if found and type(found.value) is int else None
        if owner.own and owner.positional:
            symbol = self.symbol() if index is None else f"{self.prefix}[{owner.own}{index}]"
            return self.own_item(owner, symbol).under(pick)
        if owner.parts and index is not None and -len(owner.parts) <= index < len(owner.parts):
            return owner.parts[index].under(pick | owner.outer.choice)
        return self.picked(owner).under(pick)

    def slice(self, site: Hashable, owner: Bound, label: Label) -> Bound:
        """`label` covers the slice's ends."""
        owner = self.now(owner)
        if not isinstance(owner, Items):
            return self.computed(site, owner, number(label))
        if owner.own and owner.positional and label is TRUSTED:
            item = renamed(owner.item, owner.own, own := self.symbol())
            return replace(owner, sites=self.site(site), item=item, own=own)
        shape = owner.shape | (owner.label | label).choice
        return Items(TRUSTED, self.site(site), shape, owner.item)

    def listed(self, site: Hashable, items: Items, shape: Label = TRUSTED) -> Items:
        """A new list of the same items, which `shape` may have placed."""
        return Items(TRUSTED, self.site(site), items.shape | items.label.choice | shape, items.item)

    def members(self, site: Hashable, items: Items) -> Items:
        """A new set, whose shape covers all that is in it."""
        label = self.deep(items)
        return Items(TRUSTED, self.site(site), label, items.item.under(label))
