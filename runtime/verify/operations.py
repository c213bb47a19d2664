"""Bounds for operators, attributes and changes. What has no rule here is `Heap.computed`."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from kraal.runtime.labels import TRUSTED, Label
from kraal.runtime.plan import values
from kraal.runtime.plan.registry import method_of
from kraal.runtime.verify import folding
from kraal.runtime.verify.bounds import (
    NEVER,
    Atom,
    Bound,
    Entries,
    Items,
    constant,
    either,
    is_numeric,
    number,
    row,
)
from kraal.runtime.verify.heap import Heap

VIEWS = ("keys", "values", "items")
_PARTS_OF_TIME = frozenset({"year", "month", "day", "hour", "minute", "second", "days", "seconds"})


def attribute(heap: Heap, site: Hashable, owner: Bound, name: str) -> Bound:
    if found := folding.attribute(owner, name):
        return found
    is_method = name.startswith("_") or any(
        method_of(cls, name) for cls in (values.Counter, values.OrderedDict, values.Record)
    )
    if isinstance(owner, Entries) and not is_method:
        return heap.item(site, owner, constant(name))
    if is_numeric(owner) and name in _PARTS_OF_TIME:
        return number(owner.label)
    return heap.computed(site, owner)


def view(heap: Heap, site: Hashable, owner: Bound, part: str) -> Bound:
    owner = heap.now(owner)
    if not isinstance(owner, Entries):
        return heap.computed(site, owner)
    pair = row([owner.keys, owner.values])
    item = {"keys": owner.keys, "values": owner.values, "items": pair}[part]
    return Items(owner.label, shape=owner.shape, item=item)


def binary(heap: Heap, site: Hashable, symbol: str, left: Bound, right: Bound) -> Bound:
    if found := folding.binary(symbol, left, right):
        return found
    left, right = heap.now(left), heap.now(right)
    if is_numeric(left) and is_numeric(right) and symbol != "**":  # A power may be complex.
        return number(left.label | right.label)
    if symbol == "+" and isinstance(left, Items) and isinstance(right, Items):
        parts = None if left.parts is None or right.parts is None else left.parts + right.parts
        sites = heap.site(site) if left.sites else frozenset()
        label, item = (left.label | right.label).choice, either(left.item, right.item)
        return Items(label, sites, left.outer | right.outer, item, parts)
    atoms = isinstance(left, Atom), isinstance(right, Atom)
    if all(atoms) or (symbol == "+" and any(atoms)) or (symbol == "%" and atoms[0]):
        return Atom(heap.deep(left, right).written)
    return heap.computed(site, left, right)


def in_place(heap: Heap, site: Hashable, symbol: str, old: Bound, other: Bound) -> Bound:
    """`old += other` and the like, where `old` might be a container."""
    if isinstance(old, Atom):
        writing(heap, old)
        return binary(heap, site, symbol, old, other)
    if symbol == "+" and isinstance(old, Items):
        extend(heap, old, other)
    else:
        mutate(heap, site, old, [other])
    return either(old, binary(heap, site, symbol, old, other))


def writing(heap: Heap, target: Bound) -> Label:
    """A write goes through this reference."""
    if (label := heap.now(target).label) is not TRUSTED:
        heap.flush()
    return label.choice


def put(heap: Heap, target: Bound, key: Bound = NEVER, new: Bound = NEVER) -> None:
    """Set an item or an attribute. With no `key` this appends, and with no `new` it deletes."""
    shape = writing(heap, target) | heap.deep(key).choice
    heap.change(target, shape, new, key)


def extend(heap: Heap, target: Bound, more: Bound) -> None:
    shape, items = writing(heap, target), heap.items(more)
    heap.change(target, shape | items.shape | items.label.choice, items.item)


def mutate(heap: Heap, site: Hashable, target: Bound, operands: Sequence[Bound]) -> Bound:
    """Any change at all. Gives what it may return."""
    writing(heap, target)
    anything = heap.computed(site, target, *operands)
    heap.change(target, anything.label, anything, anything)
    return anything
