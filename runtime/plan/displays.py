"""Making sets and dictionaries, and displays that have a `*` or `**` in them."""

from __future__ import annotations

from typing import Any

from kraal.runtime.labels import TRUSTED, Label, join, join_all
from kraal.runtime.plan.access import picking, store
from kraal.runtime.plan.boxing import new_tuple, opened
from kraal.runtime.plan.budget import BOX
from kraal.runtime.plan.iteration import drain, shaped, unpack
from kraal.runtime.plan.machine import Machine
from kraal.runtime.plan.measure import deep
from kraal.runtime.plan.values import (
    Dict,
    FrozenSet,
    Members,
    Pair,
    Set,
    hashes_alike,
    outer,
    type_name,
)


def put(m: Machine, box: Dict, key: Any, key_label: Label, value: Any, label: Label) -> Pair:
    store(m, box, picking(m, box, TRUSTED, key, key_label), key, key_label, value, label)
    return None, box.shape


def merge(m: Machine, box: Dict, source: Any, label: Label) -> Pair:
    """`{**source}`."""
    if not isinstance(source, Dict):
        raise TypeError(f"{type_name(source)!r} object is not a mapping")
    return update(m, box, source, label)


def update(m: Machine, box: Dict, source: Any, label: Label) -> Pair:
    """Put in the entries of a dictionary, or pairs."""
    if isinstance(source, Dict):
        opened(source)
        m.change(box, outer(source, label).choice)
        for key, value in list(source.items()):
            m.spend(1)
            put(m, box, key, source.key_label(key), value, source.label_of(key))
        return None, box.shape
    values, labels, shape = drain(m, source, label)
    m.change(box, shape.choice)
    for value, value_label in zip(values, labels, strict=True):
        m.spend(1)
        m.change(box, outer(value, value_label).choice)
        m.expose(value, box.shape.choice)
        key, item = unpack(m, value, value_label, 2, None)
        put(m, box, *key, *item)
    return None, box.shape


def new_dict(m: Machine, source: Any, label: Label) -> Pair:
    box = Dict()
    update(m, box, source, label)
    return box, TRUSTED


def members(m: Machine, value: Any, label: Label) -> tuple[Any, Label, bool]:
    """An iterable's items for Python's sets, one label for all, and whether each hashes alike."""
    if isinstance(value, Members):
        return value.native, deep(m, value, label), value.repeatable
    values, labels, label = drain(m, value, label)
    if set(map(type, values)) == {str}:  # Nobody can make text collide.
        m.work(100 * len(values) + sum(map(len, values)))
        return values, join_all([label, *labels]), False
    found = set()
    # One at a time, since keys that collide take quadratic time.
    for item, item_label in zip(values, labels, strict=True):
        m.spend(1)
        label = join(label, deep(m, item, item_label))
        found.add(item)
    items = dict.fromkeys(values) if type(value) is Dict else values
    return items, label, all(map(hashes_alike, values))


def as_set(m: Machine, native: Any, label: Label, repeatable: bool) -> Pair:
    box = (Set if type(native) is set else FrozenSet)(native, repeatable)
    m.allocate(2 * BOX + 64 * len(box))
    box.shape = label
    return box, TRUSTED


def new_set(m: Machine, value: Any, label: Label, cls: type = set) -> Pair:
    items, label, repeatable = members(m, value, label)
    return as_set(m, cls(items), label, repeatable)


def constant_set(m: Machine, items: frozenset[Any]) -> Pair:
    return as_set(m, set(items), TRUSTED, repeatable=True)


def tupled(m: Machine, value: Any, label: Label) -> Pair:
    values, labels, shape = drain(m, value, label)
    return shaped(m, new_tuple(values, tuple(labels)), shape)
