"""Types as values: `list[str]`, `Literal["a"]`, `int | None`.

Pydantic evaluates any text that it finds where a type belongs, so none may ever get there.
"""

from __future__ import annotations

import typing
from enum import Enum
from typing import Annotated, Any, Literal, Optional, Union

from pydantic.fields import FieldInfo

from kraal.runtime.plan.machine import Machine
from kraal.runtime.plan.values import Box, type_name

_GENERIC = (list, dict, set, frozenset, tuple, Optional, Union)
_MAX_TEXT = 100_000


def is_type(value: Any) -> bool:
    if isinstance(value, type):
        return not issubclass(value, Box)
    return value is None or typing.get_origin(value) is not None


def as_type(value: Any) -> Any:
    if not is_type(value):
        raise TypeError(f"expected a type such as str or list[str], not a {type_name(value)}")
    return value


def subscripted(m: Machine, generic: Any, key: Any) -> Any:
    parts = tuple(key) if isinstance(key, tuple) else (key,)
    if generic is Literal:
        if not all(part is None or isinstance(part, (str, int, bytes, Enum)) for part in parts):
            raise TypeError("Literal takes text, whole numbers, booleans and None")
    elif generic is Annotated:
        notes = [note for note in parts[1:] if isinstance(note, (str, FieldInfo))]
        parts = (as_type(parts[0]), *notes)
    elif any(generic is each for each in _GENERIC):
        parts = tuple(part if part is ... else as_type(part) for part in parts)
    else:
        raise TypeError(f"{type_name(generic)!r} object is not subscriptable")
    return bounded(m, generic[parts if len(parts) != 1 else parts[0]])


def bounded(m: Machine, annotation: Any) -> Any:
    """A type that is used twice in the next one, again and again, would double each time."""
    size = len(repr(annotation))
    m.allocate(size)
    m.spend(size >> 6)
    if size > _MAX_TEXT:
        raise m.too_deep()
    return annotation
