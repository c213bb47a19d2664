"""The built-in functions that take an iterable."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from kraal.runtime.labels import TRUSTED, Label, join, join_all
from kraal.runtime.plan import rules
from kraal.runtime.plan.boxing import new_list, new_tuple
from kraal.runtime.plan.calls import call_back
from kraal.runtime.plan.iteration import drain, entries, iterate, shaped, take, walk
from kraal.runtime.plan.machine import Machine
from kraal.runtime.plan.measure import measure
from kraal.runtime.plan.operators import BINARY, result
from kraal.runtime.plan.registry import function
from kraal.runtime.plan.values import (
    NOTHING,
    Box,
    Dict,
    Iterator,
    Pair,
    Row,
    Step,
    Thrown,
    Tuple,
    View,
    outer,
    type_name,
)

STOPPED_IN_STEP = "the function of map or filter raised StopIteration; give next a default"
NO: Pair = False, TRUSTED
ZERO: Pair = 0, TRUSTED


def _iterator(
    name: str, shape: Label, sources: tuple[Any, ...], step: Callable[[], Step | None]
) -> Iterator:
    it = Iterator(name, shape, sources)
    it.steps = iter(step, None)
    return it


@function("iter")
def _iter(m: Machine, items: Pair, /) -> Pair:
    if isinstance(items[0], Iterator):
        return items
    return iterate(m, *items), items[1].choice


@function("next")
def _next(m: Machine, source: Pair, default: Pair | None = None, /) -> Pair:
    if not isinstance(source[0], Iterator):
        error = TypeError(f"{type_name(source[0])!r} object is not an iterator")
        raise Thrown(error, outer(*source))
    it = iterate(m, *source)
    found = take(m, it)
    pick = it.shape.choice
    if default:
        m.expose(default[0], pick)
    if found := found or default:
        return found[0], join(found[1], pick)
    raise Thrown(StopIteration(), pick)


@function("enumerate")
def _enumerate(m: Machine, /, iterable: Pair, start: Pair = ZERO) -> Pair:
    source = iterate(m, *iterable)
    count = operator.index(start[0]) - 1
    m.risked(*start)

    def step() -> Step | None:
        nonlocal count
        found = next(source.steps, None)
        it.shape = join(it.shape, source.shape)
        if found is None:
            return None
        count += 1
        pair = new_tuple((count, found[0]), (join(start[1], it.shape.choice), found[1]))
        m.keep(it, pair)
        return pair, found[2], found[2]

    it = _iterator("enumerate", source.shape, (source,), step)
    return it, TRUSTED


def _together(
    m: Machine, name: str, iterables: tuple[Pair, ...], strict: Pair, *others: Any
) -> Iterator:
    sources = [iterate(m, *each) for each in iterables]

    def step() -> Step | None:
        pairs: list[Pair] = []
        pc = m.pc
        for source in sources:
            # One source's length decides how far the others are taken.
            m.expose_items(it, it.shape.choice)
            m.pc = join(pc, it.shape.choice)
            pair = take(m, source)
            it.shape = join(it.shape, source.shape)
            if pair is None:
                break
            pairs.append(pair)
        pick = it.shape.choice
        m.expose_items(it, pick)
        m.risked(None, pick)
        if strict[0] and len(pairs) < len(sources):
            if pairs or any(take(m, source) for source in sources[1:]):
                error = ValueError("zip() arguments have different lengths")
                raise Thrown(error, join_all([pick, *(each.shape for each in sources)]))
            it.shape = join_all([it.shape, *(each.shape for each in sources)])
        m.pc = pc
        if not pairs or len(pairs) < len(sources):
            return None
        return new_tuple([v for v, _ in pairs], tuple(e for _, e in pairs)), pick, pick

    shape = join_all([outer(*strict), *(source.shape for source in sources)])
    it = _iterator(name, shape, (*sources, *others), step)
    return it


@function("zip")
def _zip(m: Machine, /, *iterables: Pair, strict: Pair = NO) -> Pair:
    return _together(m, "zip", iterables, strict), TRUSTED


def _in_step(m: Machine, callee: Pair, condition: Label, *args: Pair) -> Pair:
    """CPython would end the iterator, so any function could shorten it, with no label to show."""
    try:
        return call_back(m, callee, condition, *args)
    except Thrown as caught:
        if isinstance(caught.error, StopIteration):
            caught.error = RuntimeError(STOPPED_IN_STEP)
        raise


@function("map")
def _map(m: Machine, callee: Pair, first: Pair, /, *more: Pair) -> Pair:
    rows = _together(m, "map", (first, *more), NO, callee[0])

    def step() -> Step | None:
        found = next(rows.steps, None)
        it.shape = join(it.shape, rows.shape)
        if found is None:
            return None
        row, pick, _ = found
        value, label = _in_step(m, callee, pick, *zip(row, row.labels, strict=True))
        return value, join(label, pick), pick

    it = _iterator("map", rows.shape, (rows,), step)
    return it, TRUSTED


@function("filter")
def _filter(m: Machine, test: Pair, items: Pair, /) -> Pair:
    source = iterate(m, *items)

    def step() -> Step | None:
        while True:
            m.expose_items(it, it.shape.choice)
            pc, m.pc = m.pc, join(m.pc, it.shape.choice)
            pair = take(m, source)
            m.pc = pc
            it.shape = join(it.shape, source.shape)
            m.expose_items(it, it.shape.choice)
            if pair is None:
                return None
            verdict = pair if test[0] is None else _in_step(m, test, it.shape.choice, pair)
            pick = it.shape = join(it.shape, outer(*verdict)).choice
            m.expose_items(it, pick)
            m.expose(pair[0], pick)
            if verdict[0]:
                return pair[0], join(pair[1], pick), pick

    it = _iterator("filter", join(source.shape, test[1]).choice, (source, test[0]), step)
    return it, TRUSTED


@function("reversed")
def _reversed(m: Machine, items: Pair, /) -> Pair:
    value: Any
    value, label = items
    if isinstance(value, Row):
        pairs = zip(reversed(value), reversed(value.labels), strict=False)  # type: ignore[call-overload]
        return walk(value, label, pairs), TRUSTED
    if isinstance(value, (Dict, View)):
        box, part = (value.of, value.part) if isinstance(value, View) else (value, "keys")
        return walk(value, label, entries(box, part, reversed)), TRUSTED
    if isinstance(value, (str, bytes, range)):
        return iterate(m, value[::-1], label), TRUSTED
    raise Thrown(TypeError(f"{type_name(value)!r} object is not reversible"), outer(*items))


def _search(m: Machine, items: Pair, wanted: bool) -> tuple[bool, Label]:
    it = iterate(m, *items)
    label, pc, found = it.shape.choice, m.pc, False
    for value, each, _ in it.steps:
        m.spend(1)
        label = join(label, outer(value, each))
        if label is not TRUSTED and isinstance(items[0], Iterator):
            m.expose_items(it, label.choice)
            m.pc = join(pc, label.choice)
        if found := bool(value) is wanted:
            break
    m.pc = pc
    return found, join(label, it.shape.choice)


@function("any")
def _any(m: Machine, items: Pair, /) -> Pair:
    return _search(m, items, True)


@function("all")
def _all(m: Machine, items: Pair, /) -> Pair:
    found, label = _search(m, items, False)
    return not found, label


@function("sum")
def _sum(m: Machine, items: Pair, /, start: Pair = ZERO) -> Pair:
    values, labels, shape = drain(m, *items)
    if isinstance(start[0], (str, bytes)):
        raise TypeError("sum() can't sum strings [use ''.join(seq) instead]")
    pick = shape.choice
    m.expose(start[0], pick)
    if {int, float, bool}.issuperset(map(type, [start[0], *values])):
        m.work(100 * len(values))
        return result(m, sum(values, start[0]), join_all([pick, start[1], *labels]))
    total = start
    for value, label in zip(values, labels, strict=True):
        m.spend(1)
        m.expose(value, pick)
        total = BINARY["+"](m, *total, value, label)
    return total[0], join(total[1], pick)


def sort_keys(
    m: Machine, values: list[Any], labels: list[Label], shape: Label, key: Pair
) -> tuple[list[Any], Label]:
    """What to order the values by, and the label of the order that this gives."""
    pick = shape.choice
    keys = new_list(values, labels)
    if key[0] is not None or key[1] is not TRUSTED:
        pick = join(pick, key[1].choice)
        m.reach([(keys, rules.ITEMS), (key[0], rules.RUN)], pick)
    if key[0] is not None:
        pairs = [
            call_back(m, key, pick, (value, join(label, pick)))
            for value, label in zip(values, labels, strict=True)
        ]
        keys = new_list([value for value, _ in pairs], [label for _, label in pairs])
    keys.shape = pick
    label, size = measure(m, keys, pick)
    m.work(size * len(keys).bit_length() >> 3)
    if set(map(type, keys)) == {Tuple}:
        # Python compares its own tuples several times faster.
        return [*map(tuple, keys)], label.choice
    return keys, label.choice


def compared(label: Label, compare: Callable[[], Any]) -> Any:
    """The keys are no operands of the plan's line, so their failure is labelled here."""
    try:
        return compare()
    except (TypeError, ArithmeticError) as error:
        raise Thrown(error, label.written) from None


@function("sorted")
def sort(m: Machine, items: Pair, /, *, key: Pair = NOTHING, reverse: Pair = NO) -> Pair:
    values, labels, shape = drain(m, *items)
    keys, pick = sort_keys(m, values, labels, shape, key)
    pick = join(pick, outer(*reverse).choice)
    places = range(len(values))
    order = compared(pick, lambda: sorted(places, key=keys.__getitem__, reverse=reverse[0]))
    box = new_list(map(values.__getitem__, order), [*map(labels.__getitem__, order)])
    return shaped(m, box, join(shape, pick))


def _extreme(best: Callable[..., Any]) -> None:
    @function(best.__name__)
    def extreme(
        m: Machine, first: Pair, /, *more: Pair, key: Pair = NOTHING, default: Pair | None = None
    ) -> Pair:
        if more:
            values, labels = [v for v, _ in (first, *more)], [e for _, e in (first, *more)]
            shape = TRUSTED
        else:
            values, labels, shape = drain(m, *first)
        keys, pick = sort_keys(m, values, labels, shape, key)
        for value in [*values, default and default[0]] if pick is not TRUSTED else ():
            if isinstance(value, Box):
                m.expose(value, pick)
        if values:
            place = compared(pick, lambda: best(range(len(values)), key=keys.__getitem__))
            return values[place], join(labels[place], pick)
        if default:
            return default[0], join(default[1], pick)
        raise Thrown(ValueError(f"{best.__name__}() arg is an empty sequence"), pick)


_extreme(min)
_extreme(max)
