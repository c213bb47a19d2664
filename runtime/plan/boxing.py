"""Plain values into boxes and back."""

from __future__ import annotations

import copy
import dataclasses
from enum import Enum
from itertools import chain, repeat
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

from pydantic import BaseModel

from kraal.runtime.labels import Label
from kraal.runtime.plan.rules import NOT_TEXT
from kraal.runtime.plan.values import (
    Box,
    Dict,
    Fields,
    FrozenSet,
    List,
    Members,
    Pair,
    Record,
    Row,
    Set,
    Token,
    Tuple,
    View,
)
from kraal.runtime.results import Result

TEXTS = frozenset({str, bytes})
ATOMS = NOT_TEXT | TEXTS
"""The common types that need no box."""
_EXTRA = attrgetter("__pydantic_extra__")
_TUPLES = {Tuple}
_NONE: frozenset[str] = frozenset()


def boxed(value: Any, label: Label, trusted: frozenset[str] = _NONE) -> Any:
    """The plan's own form of a plain value. Whoever refers to it must carry `label`."""
    if type(value) in ATOMS or isinstance(value, Enum):
        return value
    box: Box
    if type(value) is list and ATOMS.issuperset(map(type, value)):
        box = List(value)
        box.labels, box.shape = [label] * len(value), label
    # Asking pydantic's metaclass would cost more than all the rest.
    elif BaseModel in type(value).__mro__:
        extra = value.__pydantic_extra__
        return Record(value, value.__dict__ | extra if extra else value.__dict__, label, trusted)
    elif isinstance(value, Box):
        return value
    elif isinstance(value, dict):
        box = lazily(Dict, value, label)
        box.trusted = trusted
    elif isinstance(value, (list, tuple)):
        items = map(boxed, value, repeat(label), repeat(trusted))
        box = _row(value, items, [label] * len(value), label)
    elif isinstance(value, (set, frozenset)):
        cls = Set if isinstance(value, set) else FrozenSet
        # A replay reads it from the store, and so gives it another history.
        box = cls(cls.kind(map(boxed, value, repeat(label))), repeatable=False)
        box.shape = label
    elif isinstance(value, SimpleNamespace):
        return Record(value, vars(value), label, trusted)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        data = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return Record(value, data, label, trusted)
    else:
        return value
    box.exposed = box.inner = label.choice
    return box


def lazily(cls: type[Dict], value: dict[Any, Any], label: Label) -> Dict:
    """The keys of a plain dictionary are boxed now, so that a plan's own keys can find them."""
    if ATOMS.issuperset(map(type, value)):
        box = cls(value)
    else:
        box = cls((boxed(key, label), item) for key, item in value.items())
    box.shape = box.rest = label
    box.lazy = True
    return box


def _row(value: Any, items: Any, labels: list[Label], shape: Label) -> Row:
    row: Row
    if isinstance(value, list):
        row = List(items)
        row.labels = labels
    else:
        row = Tuple(items)
        row.labels = tuple(labels)
        if hasattr(value, "_fields"):
            row.kind = type(value)
    row.shape = shape
    return row


def received(result: Result) -> Pair:
    value, label, trusted = result.value, result.label, result.trusted_fields
    if result.records is None or not isinstance(value, (list, tuple)):
        return boxed(value, label, trusted), label
    labels = list(result.records)
    items: Any = map(boxed, value, labels, repeat(trusted))
    if all(BaseModel in cls.__mro__ for cls in set(map(type, value))) and not any(
        map(_EXTRA, value)
    ):
        items = map(Record, value, map(attrgetter("__dict__"), value), labels, repeat(trusted))
    row = _row(value, items, labels, label)
    # The reference must not be private, or no record could keep its own readers. Whatever looks
    # at the list itself also gets its shape.
    row.own, row.origin = True, label.choice.with_readers(None)
    return row, row.origin


def field_of(box: Fields, key: Any, label: Label) -> Any:
    """The value at a key that is there, given its label."""
    value = box.data[key]
    if box.lazy and (child := boxed(value, label)) is not value:
        (box.own_data() if isinstance(box, Record) else box.data)[key] = value = child
        if box.deferred:
            box.deferred(child, box.inner)
    return value


def opened(box: Box) -> None:
    """Box all that is directly inside."""
    if isinstance(box, Fields) and box.lazy:
        for key in [key for key, value in box.data.items() if type(value) not in ATOMS]:
            field_of(box, key, box.label_of(key))
        box.lazy = False


def plain(value: Any, made: dict[int, tuple[Any, Box]] | None = None) -> Any:
    """A copy that holds nothing of the plan's. The value must have been measured, to bound it.

    `made` collects the box that each container was copied from.
    """
    if type(value) in ATOMS:
        return value
    if not isinstance(value, Box):
        if isinstance(value, BaseException):
            return copy.copy(value)
        return repr(value) if isinstance(value, Token) else value
    result: Any
    if isinstance(value, (List, Tuple)):
        flat = ATOMS.issuperset(map(type, value))
        result = list(value) if flat else [plain(item, made) for item in value]
        if isinstance(value, Tuple):
            result = tuple(result) if value.kind is tuple else value.kind(*result)
    elif isinstance(value, Dict):
        result = {plain(key): plain(item, made) for key, item in value.items()}
    elif isinstance(value, Record):
        result = value.holding({key: plain(item, made) for key, item in value.data.items()})
    elif isinstance(value, Members):
        result = value.kind(map(plain, value))
    elif isinstance(value, View):
        result = list(getattr(plain(value.of), value.part)())
    else:
        return repr(value)
    if made is not None:
        made[id(result)] = result, value
    return result


def atoms_in(items: Any) -> Any:
    """The atoms, if the items are all atoms or all tuples of atoms. Else None."""
    kinds = set(map(type, items))
    if kinds == _TUPLES and max(map(len, items)) < 8:
        items = [*chain.from_iterable(items)]
        kinds = set(map(type, items))
    return items if kinds <= ATOMS else None


def new_tuple(values: Any, labels: tuple[Label, ...]) -> Tuple:
    box = Tuple(values)
    box.labels = labels
    return box


def new_list(values: Any, labels: list[Label]) -> List:
    box = List(values)
    box.labels = labels
    return box
