"""Taking the items of a value, one by one or all at once."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from collections.abc import Iterator as Steps
from itertools import repeat
from typing import Any

from kraal.runtime.labels import TRUSTED, Label, join
from kraal.runtime.plan.boxing import boxed, new_list, new_tuple, opened
from kraal.runtime.plan.budget import BOX, CLOSURE
from kraal.runtime.plan.machine import Machine
from kraal.runtime.plan.values import (
    Box,
    Deque,
    Dict,
    Iterator,
    List,
    Members,
    Pair,
    Record,
    Row,
    Step,
    Thrown,
    Tuple,
    View,
    is_enum,
    outer,
    type_name,
)


def iterate(m: Machine, value: Any, label: Label) -> Iterator:
    m.allocated += CLOSURE
    if not isinstance(value, Box):
        if not isinstance(value, (str, range, bytes)) and not is_enum(value):
            raise not_iterable(value, label)
        it = Iterator("iterator", label)
        each = label.written if isinstance(value, str) else label
        it.steps = zip(value, repeat(each), repeat(label.choice))
        return it
    if isinstance(value, Iterator):
        return _cursor(m, value, label.choice)
    pairs = zip(value, value.labels, strict=False) if isinstance(value, Row) else _pairs(value)  # type: ignore[call-overload]
    if pairs is None:
        raise not_iterable(value, label)
    return walk(value, label, pairs)


def not_iterable(value: Any, label: Label) -> Thrown:
    return Thrown(TypeError(f"{type_name(value)!r} object is not iterable"), outer(value, label))


def walk(box: Box, label: Label, pairs: Iterable[Pair]) -> Iterator:
    """An iterator over `pairs`, which are live items of `box`."""
    it = Iterator("iterator", join(label.choice, box.shape), (box,))
    steps = live_steps(box, label, pairs)

    def step() -> Step | None:
        found = next(steps, None)
        if it.shape is not box.shape:
            it.shape = join(it.shape, box.shape)
        return found

    it.steps = iter(step, None)
    return it


def live_steps(box: Any, label: Label, pairs: Iterable[Pair]) -> Steps[Step]:
    shape = None
    own = isinstance(box, Row) and box.own
    for item, item_label in pairs:
        if box.shape is not shape or (own and not box.own):
            shape, own = box.shape, own and box.own
            pick = TRUSTED if own and label is box.origin else label.choice
            if not own and pick is not shape.choice:
                pick = join(pick, shape.choice)
        if pick is not TRUSTED and pick is not item_label.choice:
            item_label = join(item_label, pick)
        yield item, item_label, item_label.choice if own else pick


def _pairs(box: Box) -> Iterable[Pair] | None:
    if isinstance(box, Dict):
        return entries(box, "keys")
    if isinstance(box, View):
        return entries(box.of, box.part)
    if isinstance(box, Members):
        return _members(box, list(box))
    if isinstance(box, Record) and hasattr(box.source, "__pydantic_validator__"):
        opened(box)
        return (
            (new_tuple((key, value), (box.rest.choice, box.label_of(key))), TRUSTED)
            for key, value in box.data.items()
        )
    return None


def entries(box: Dict, part: str, order: Callable[[Any], Any] = iter) -> Iterable[Pair]:
    opened(box)
    if part == "keys":
        return ((key, box.key_label(key)) for key in order(box))
    if part == "values":
        return ((box[key], box.label_of(key)) for key in order(box))
    return (
        (new_tuple((key, box[key]), (box.key_label(key), box.label_of(key))), TRUSTED)
        for key in order(box)
    )


def _members(box: Any, items: list[Any]) -> Iterable[Pair]:
    for item in (*items, box):
        if len(box) != len(items):
            raise RuntimeError("Set changed size during iteration")
        if item is not box:
            yield item, box.shape


def _cursor(m: Machine, source: Iterator, pick: Label) -> Iterator:
    """Steps an iterator that the plan holds, and may have stepped or not under a condition."""

    def step() -> Step | None:
        pc = m.pc
        m.pc = join(pc, join(pick, source.inner))
        m.stepping += 1
        found = next(source.steps, None)
        m.stepping -= 1
        m.pc = pc
        it.shape = join(it.shape, source.shape)
        if found is None or (extra := join(pick, source.inner)) is TRUSTED:
            return found
        return found[0], join(found[1], extra), join(found[2], extra)

    it = Iterator("iterator", join(pick, source.shape), (source,))
    it.steps = iter(step, None)
    return it


def take(m: Machine, it: Iterator) -> Pair | None:
    """The next item, for a use in which its position matters."""
    found = next(it.steps, None)
    pick = it.shape.choice
    m.expose_items(it, pick)
    m.spend(1)
    return found and (found[0], join(found[1], pick))


def drain(m: Machine, value: Any, label: Label) -> tuple[list[Any], list[Label], Label]:
    """All the items, their labels, and the label of how many there are and which is where."""
    if isinstance(value, Row):
        if (count := len(value.labels)) >= 8:
            m.spend(count >> 3)
            m.room(16 * count)
        values: list[Any] = list(value)  # type: ignore[call-overload]
        return values, list(value.labels), join(label.choice, value.shape)
    it = iterate(m, value, label)
    if isinstance(value, range):
        m.spend(len(value[: m.limits.steps + 1]) >> 1)
    values, labels = [], []
    for item, item_label, _ in it.steps:
        m.spend(1)
        values.append(item)
        labels.append(item_label)
    return values, labels, it.shape


def shaped(m: Machine, box: Any, shape: Label) -> Pair:
    """A new container, whose items were picked and placed by `shape`."""
    if shape is not TRUSTED:
        m.change(box, shape)
    m.allocate(BOX + 16 * len(box))
    return box, TRUSTED


def listed(m: Machine, value: Any, label: Label) -> Pair:
    values, labels, shape = drain(m, value, label)
    result = new_list(values, labels)
    if isinstance(value, Row) and value.own and label in (TRUSTED, value.origin):
        m.allocate(BOX + 16 * len(values))
        result.shape, result.own, result.origin = shape, True, value.origin
        return result, TRUSTED
    return shaped(m, result, shape)


def unpack(m: Machine, value: Any, label: Label, before: int, after: int | None) -> list[Pair]:
    """The items for `before` targets, then if `after` is given, for a star and that many more."""
    if after is None and type(value) is Tuple and len(value) == before:
        pick = join(label, value.shape).choice
        if pick is not TRUSTED:
            m.risked(None, pick)
            for item in value:
                m.expose(item, pick)
        return [*zip(value, map(join, value.labels, repeat(pick)))]  # noqa: B905
    if after is None and not isinstance(value, Row):
        it = iterate(m, value, label)
        pairs = [pair for _, pair in zip(range(before + 1), iter(lambda: take(m, it), None))]  # noqa: B905
        values, labels, shape = [v for v, _ in pairs], [each for _, each in pairs], it.shape
    else:
        values, labels, shape = drain(m, value, label)
    wanted = before + (after or 0)
    if len(values) < wanted:
        expected = f"{'' if after is None else 'at least '}{wanted}, got {len(values)}"
        raise Thrown(ValueError(f"not enough values to unpack (expected {expected})"), shape)
    if after is None and len(values) > wanted:
        raise Thrown(ValueError(f"too many values to unpack (expected {wanted})"), shape)
    pick = shape.choice
    if pick is not TRUSTED:
        m.risked(None, pick)
        labels = [join(each, pick) for each in labels]
        for item in values:
            m.expose(item, pick)
    pairs = list(zip(values, labels, strict=True))
    if after is not None:
        middle = slice(before, len(values) - after)
        pairs[middle] = [shaped(m, new_list(values[middle], labels[middle]), shape)]
    return pairs


def extend(m: Machine, box: List, value: Any, label: Label) -> None:
    values, labels, shape = drain(m, value, label)
    m.allocate(16 * len(values))
    m.change(box, shape)
    m.risked(None, shape)
    if box.inner is not TRUSTED:
        for item in values:
            m.keep(box, item)
    box.extend(values)
    box.labels.extend(labels)
    if type(box) is Deque:
        trim(m, box, slice(None, -box.maxlen if box.maxlen else None))


def trim(m: Machine, box: Deque, surplus: slice) -> None:
    if box.maxlen is not None and len(box) > box.maxlen:
        m.change(box, TRUSTED)
        m.work(len(box))
        for value in box[surplus]:
            m.drop(value)
        del box[surplus], box.labels[surplus]


def rebuilt(m: Machine, value: Any, label: Label) -> Pair:
    """The plan's form of what library code computed, with one label for all of it."""
    if isinstance(value, (list, tuple, dict)):
        m.spend(1 + (len(value) >> 2))
    return boxed(value, label), label
