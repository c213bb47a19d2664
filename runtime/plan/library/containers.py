"""Lists, tuples, deques and sets."""

from __future__ import annotations

import collections
import operator
from typing import Any

from kraal.runtime.labels import TRUSTED, Label, join
from kraal.runtime.plan.access import delete_item, item
from kraal.runtime.plan.boxing import new_tuple
from kraal.runtime.plan.displays import as_set, members, new_set, tupled
from kraal.runtime.plan.iteration import extend, listed, shaped, trim
from kraal.runtime.plan.library.iterators import NO, ZERO, sort
from kraal.runtime.plan.library.pure import pure
from kraal.runtime.plan.machine import Machine
from kraal.runtime.plan.measure import deep
from kraal.runtime.plan.operators import result
from kraal.runtime.plan.registry import METHODS, constructor, method
from kraal.runtime.plan.values import (
    NOTHING,
    Box,
    Deque,
    FrozenSet,
    List,
    Pair,
    Set,
    Thrown,
    Tuple,
    View,
    hashes_alike,
    outer,
)

EMPTY: Pair = "", TRUSTED


def changing(m: Machine, receiver: Pair, label: Label = TRUSTED) -> Any:
    m.change(receiver[0], join(receiver[1].choice, label))
    return receiver[0]


def done(receiver: Pair) -> Pair:
    """The `None` that a change gives."""
    return None, receiver[1].choice


@constructor(list)
def _list(m: Machine, items: Pair = EMPTY, /) -> Pair:
    return listed(m, *items)


@constructor(tuple)
def _tuple(m: Machine, items: Pair = EMPTY, /) -> Pair:
    return tupled(m, *items)


@constructor(collections.deque)
def _deque(m: Machine, /, iterable: Pair = EMPTY, maxlen: Pair = NOTHING) -> Pair:
    box = Deque()
    box.labels, box.maxlen = [], collections.deque(maxlen=maxlen[0]).maxlen
    m.change(box, outer(*maxlen).choice)
    extend(m, box, *iterable)
    return box, TRUSTED


@method("copy", List)
def _copy_list(m: Machine, self: Pair, /) -> Pair:
    box = self[0]
    copy, _ = _deque(m, self, (box.maxlen, TRUSTED)) if type(box) is Deque else listed(m, *self)
    return copy, self[1].choice


@method("append", List)
def _append(m: Machine, self: Pair, new: Pair, /) -> Pair:
    box, label = self
    if label is not TRUSTED or box.own or box.nested:
        changing(m, self)
    if isinstance(new[0], Box):
        m.keep(box, new[0])
    box.append(new[0])
    box.labels.append(new[1])
    return None, label.choice


@method("extend", List)
def _extend(m: Machine, self: Pair, items: Pair, /) -> Pair:
    extend(m, changing(m, self), *items)
    return done(self)


@method("insert", List)
def _insert(m: Machine, self: Pair, index: Pair, new: Pair, /) -> Pair:
    box = changing(m, self, index[1].choice)
    m.work(len(box))
    m.risked(*index)
    m.keep(box, new[0])
    box.insert(index[0], new[0])
    box.labels.insert(index[0], new[1])
    return done(self)


@method("appendleft", Deque)
def _appendleft(m: Machine, self: Pair, new: Pair, /) -> Pair:
    _insert(m, self, ZERO, new)
    trim(m, self[0], slice(self[0].maxlen, None))
    return done(self)


@method("append", Deque)
def _append_right(m: Machine, self: Pair, new: Pair, /) -> Pair:
    _append(m, self, new)
    trim(m, self[0], slice(1))
    return done(self)


@method("insert", Deque)
def _insert_if_room(m: Machine, self: Pair, index: Pair, new: Pair, /) -> Pair:
    m.risked(*self)
    if len(self[0]) == self[0].maxlen:
        raise IndexError("deque already at its maximum size")
    return _insert(m, self, index, new)


@method("rotate", Deque)
def _rotate(m: Machine, self: Pair, n: Pair = (1, TRUSTED), /) -> Pair:
    box = changing(m, self, outer(*n).choice)
    m.work(len(box))
    m.risked(*n)
    cut = -operator.index(n[0]) % (len(box) or 1)
    box[:], box.labels[:] = box[cut:] + box[:cut], box.labels[cut:] + box.labels[:cut]
    return done(self)


@method("pop", List)
def _pop(m: Machine, self: Pair, index: Pair = (-1, TRUSTED), /) -> Pair:
    changing(m, self, index[1].choice)
    if not self[0]:
        empty = "an empty deque" if type(self[0]) is Deque else "empty list"
        raise Thrown(IndexError(f"pop from {empty}"), outer(*self))
    found = item(m, *self, *index)
    delete_item(m, *self, *index)
    return found


@method("popleft", Deque)
def _popleft(m: Machine, self: Pair, /) -> Pair:
    return _pop(m, self, ZERO)


@method("remove", List)
def _remove(m: Machine, self: Pair, old: Pair, /) -> Pair:
    label = join(deep(m, *self), deep(m, *old)).choice
    box = changing(m, self, label)
    if old[0] not in box:
        raise Thrown(ValueError("list.remove(x): x not in list"), label)
    delete_item(m, *self, box.index(old[0]), label)
    m.risked(None, label)
    return done(self)


@method("clear", List)
def _clear(m: Machine, self: Pair, /) -> Pair:
    delete_item(m, *self, slice(None), TRUSTED)
    return done(self)


@method("reverse", List)
def _reverse(m: Machine, self: Pair, /) -> Pair:
    box = changing(m, self)
    m.work(len(box))
    box.reverse()
    box.labels.reverse()
    return done(self)


@method("sort", List)
def _sort(m: Machine, self: Pair, /, *, key: Pair = NOTHING, reverse: Pair = NO) -> Pair:
    new, _ = sort(m, self, key=key, reverse=reverse)
    box = changing(m, self, new.shape)
    box[:], box.labels[:] = new, new.labels
    m.risked(new, TRUSTED)
    return done(self)


for _cls, _base in ((List, list), (Tuple, tuple)):
    method("index", _cls)(pure(_base.index))
    method("count", _cls)(pure(_base.count))


@constructor(set)
def _set(m: Machine, items: Pair = EMPTY, /) -> Pair:
    return new_set(m, *items)


@constructor(frozenset)
def _frozenset(m: Machine, items: Pair = EMPTY, /) -> Pair:
    return new_set(m, *items, frozenset)


def _on_sets(name: str) -> None:
    changes = name.endswith("update")

    @method(name, *((Set,) if changes else (Set, FrozenSet)))
    def on_sets(m: Machine, self: Pair, /, *others: Pair) -> Pair:
        box, label = self[0], outer(self[0], self[1].choice)
        sets, repeatable = [], box.repeatable
        for other in others:
            items, each, alike = members(m, *other)
            repeatable &= alike
            sets.append(items)
            label = join(label, each)
        m.work(100 * len(box))
        m.risked(None, label)
        if changes:
            getattr(changing(m, self, label).native, name)(*sets)
            box.repeatable = repeatable
            return done(self)
        found = getattr(box.native, name)(*sets)
        if isinstance(found, bool):
            return result(m, found, label)
        return as_set(m, found, label, repeatable)[0], self[1].choice


for _name in ("difference", "intersection", "symmetric_difference"):
    _on_sets(_name)
    _on_sets(f"{_name}_update")
for _name in ("copy", "isdisjoint", "issubset", "issuperset", "union", "update"):
    _on_sets(_name)


def _on_member(name: str) -> None:
    @method(name, Set)
    def on_member(m: Machine, self: Pair, member: Pair, /) -> Pair:
        label = deep(m, *member)
        box = changing(m, self, label)
        m.risked(None, box.shape if name == "remove" else label)
        getattr(box.native, name)(member[0])
        box.repeatable &= name != "add" or hashes_alike(member[0])
        return done(self)


for _name in ("add", "discard", "remove"):
    _on_member(_name)


@method("pop", Set)
def _pop_member(m: Machine, self: Pair, /) -> Pair:
    box = changing(m, self)
    if not box:
        raise KeyError("pop from an empty set")
    if box.repeatable:
        return box.native.pop(), box.shape
    m.spend(len(box) >> 3)
    box.native.remove(first := next(iter(box)))
    return first, box.shape


@method("clear", Set)
def _clear_set(m: Machine, self: Pair, /) -> Pair:
    changing(m, self).native.clear()
    return done(self)


@method("isdisjoint", View)
def _isdisjoint(m: Machine, self: Pair, other: Pair, /) -> Pair:
    return METHODS[Set]["isdisjoint"](m, new_set(m, *self), other)


@method("_replace", Tuple)
def _replace(m: Machine, self: Pair, /, **changes: Pair) -> Pair:
    box, label = self
    pairs = box.kind(*zip(box, box.labels, strict=True))._replace(**changes)
    new = new_tuple([value for value, _ in pairs], tuple(each for _, each in pairs))
    new.kind = box.kind
    return shaped(m, new, outer(box, label))[0], label
