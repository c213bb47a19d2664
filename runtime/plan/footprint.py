"""Counts the memory that a plan's values hold, while taking little itself."""

from __future__ import annotations

from collections.abc import Iterator
from gc import get_referents
from itertools import islice
from sys import getrefcount, getsizeof
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from kraal.runtime.labels import Label

_NOT_THE_PLANS = (Label, type, ModuleType, CodeType, FrameType)
_LEAVES = frozenset({str, int, float, bool})
_BATCH = 1000
# What the allocator adds to an object, and what it costs to remember having counted one.
_OVERHEAD, _SEEN = 16, 96


def _held_once() -> int:
    holder = [object()]
    item = holder[0]
    return getrefcount(item)


_HELD_ONCE = _held_once()


def footprint(found: list[Any], without: object, enough: int) -> int:
    """The bytes of all that `found` leads to, or some number above `enough`."""
    seen, total = {id(without)}, 0
    long: list[Iterator[Any]] = []
    while (found or long) and total <= enough:
        if not found:
            found = [*islice(long[-1], _BATCH)]
            if not found:
                long.pop()
            continue
        item = found.pop()
        if id(item) in seen:
            continue
        # Remembering every object would take as much memory as they do.
        if getrefcount(item) > _HELD_ONCE:
            seen.add(id(item))
            total += _SEEN
        if type(item) in _LEAVES:
            total += getsizeof(item) + _OVERHEAD
        elif not isinstance(item, _NOT_THE_PLANS):
            total += getsizeof(item) + _OVERHEAD
            if isinstance(item, (list, tuple, set, frozenset, dict)) and len(item) > _BATCH:
                long += iter(item), iter(item.values() if isinstance(item, dict) else ())
                found.append(getattr(item, "__dict__", None))
            else:
                found += get_referents(item.__closure__ if type(item) is FunctionType else item)
                if isinstance(item, dict):
                    found += item  # The collector skips keys that are text.
    return total
