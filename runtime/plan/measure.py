"""The label and size of a whole value, for operations that look at all of it.

C code that compares, hashes or prints a value cannot be stopped, and a few shared lists can stand
for more items than there are atoms. So such code runs only on a value that was measured first.
"""

from __future__ import annotations

from itertools import chain
from operator import attrgetter
from sys import getsizeof
from typing import Any

from kraal.runtime.labels import TRUSTED, Label, join, join_all
from kraal.runtime.plan.boxing import ATOMS, TEXTS, atoms_in, opened
from kraal.runtime.plan.budget import LONG
from kraal.runtime.plan.machine import Machine
from kraal.runtime.plan.values import Box, Dict, Fields, Members, Method, Opaque, Row, View

_LABELS, _SHAPE = attrgetter("labels"), attrgetter("shape")


def deep(m: Machine, value: Any, label: Label) -> Label:
    """The label that covers everything in a value."""
    if isinstance(value, Box):
        return measure(m, value, label)[0]
    if type(value) in TEXTS and len(value) > LONG:
        m.work(len(value))
    return label


def measure(m: Machine, value: Any, label: Label) -> tuple[Label, int]:
    """`deep`, and about the bytes that the value would take if it shared nothing."""
    if not isinstance(value, Box):
        return deep(m, value, label), _size(value)
    inside, size, _ = _measure(m, value, 0)
    if size > 4096:
        m.room(size)
        m.work(size >> 3)
    return join(label, inside), size


def _size(atom: Any) -> int:
    return getsizeof(atom) if type(atom) in ATOMS else 64 + len(repr(atom))


def _sizes(atoms: Any) -> int:
    try:
        return sum(map(str.__sizeof__, atoms))
    except TypeError:
        return sum(map(getsizeof, atoms))


def _measure(m: Machine, box: Box, depth: int) -> tuple[Label, int, int]:
    """The label of all that is in a box, its size and its height."""
    count, label, size, height = 0, box.shape, 64, 1
    if box.measured and box.measured[0] == m.version:
        _, count, label, size, height = box.measured
        # Appending is the one change that leaves a measure standing.
        if not isinstance(box, list) or count == len(box):
            return label, size, height
    if depth > m.limits.depth:
        raise m.too_deep()
    items: Any
    labels: Any
    if isinstance(box, Row):
        items, labels = (box[count:], box.labels[count:]) if count else (box, box.labels)  # type: ignore[index]
    elif isinstance(box, Fields):
        opened(box)
        items = [*box.data.values()]
        labels = [*map(box.label_of, box.data)] if box.labels else [box.rest]
        if isinstance(box, Dict):
            items += box
            labels += map(box.key_label, box) if box.key_labels else ()
    elif isinstance(box, Members):
        items, labels = box.native, ()
    elif isinstance(box, View):
        items, labels = (box.of,), ()
    else:
        return join(label, box.receiver[1]) if isinstance(box, Method) else label, size, height
    atoms = atoms_in(items)
    if atoms is not None and atoms is not items:
        shapes = set(map(_SHAPE, items))
        labels = [*set(labels), *shapes, *chain.from_iterable(map(_LABELS, items))]
        size, height = size + 64 * len(items), max(height, 2)
    for each in labels if len(labels) < 8 else (join_all([label, *labels]),):
        if each is not label:
            label = join(label, each)
    m.spend(1 + (len(items) >> 3))
    if atoms is not None:
        size += _sizes(atoms)
    else:
        for item in items:
            if isinstance(item, Box):
                item.nested = True
                item_label, item_size, item_height = _measure(m, item, depth + 1)
                label, height = join(label, item_label), max(height, item_height + 1)
                size += item_size
            else:
                size += _size(item)
        if height > m.limits.depth:
            raise m.too_deep()
    box.measured = m.version, count + len(items), label, size, height
    return label, size, height


def reachable(value: Any, label: Label, beyond: Label | None = None) -> Label:
    """The join of every label that a value leads to, whatever its size.

    A function or iterator stands for `beyond`, if that is given, and else for its variables.
    """
    labels = {label}
    seen: set[int] = set()
    stack = [value]
    while stack:
        box = stack.pop()
        if not isinstance(box, Box) or id(box) in seen:
            continue
        seen.add(id(box))
        labels.add(box.shape)
        if isinstance(box, Fields) and box.deferred and box.inner is not box.exposed and not beyond:
            opened(box)
        stack += box.children()
        if isinstance(box, Row):
            labels.update(box.labels)
        elif isinstance(box, Fields):
            labels.add(box.rest)
            labels.update((box.labels or {}).values())
            labels.update((getattr(box, "key_labels", None) or {}).values())
        elif isinstance(box, Opaque) and beyond:
            labels.add(beyond)
        elif isinstance(box, Method):
            labels.add(box.receiver[1])
        elif box.code:
            labels.update(cell.label for cell in box.code.cells)
            labels.update(cell.watch[1] for cell in box.code.cells if cell.watch)
            stack += [cell.value for cell in box.code.cells]
        labels.add(TRUSTED if beyond else box.exposed)
    return join_all(labels)
