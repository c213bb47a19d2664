"""A tool's result with its labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from kraal.runtime.labels import Label


@dataclass(slots=True)
class Result:
    value: Any
    """Plain data as `kraal.runtime.codec` defines it. The receiver must not change it."""
    label: Label
    """Covers the whole value. For a list, this is also the label of its length."""
    records: Sequence[Label] | None = None
    """For a list or tuple whose elements have readers of their own: the label of each."""
    trusted_fields: frozenset[str] = frozenset()
    """These fields or keys of the value, or of its elements, are at least `selected`."""
    size: int = 0
    """The length of its stored form."""
