"""Whether a value is one that the user typed, whole."""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import date
from typing import Any

_OPENING = frozenset("\"'`([{<\u2018\u201c$\u20ac\u00a3")
_MOMENT = re.compile(r"(\d{4})-(0[1-9]|1[0-2])-(\d\d)(?:[ T](\d\d:\d\d)(?::00)?)?", re.ASCII)
_MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_CLOSING = frozenset("\"'`)]}>\u2019\u201d.,;:!?")


def is_typed(value: Any, messages: Iterable[str]) -> bool:
    """`corp.com` is not typed in "bob@corp.com", nor `100` in "100.50" or "-100"."""
    if isinstance(value, list | tuple):
        return bool(value) and all(is_typed(item, messages) for item in value)
    if any(_whole(text, message) for text in _spellings(value) for message in messages):
        return True
    moment = _MOMENT.fullmatch(str(value)) if isinstance(value, str | date) else None
    return bool(moment and any(_has_moment(moment, message) for message in messages))


def _has_moment(moment: re.Match[str], message: str) -> bool:
    """Tools want `2025-01-11 09:30`, where people write "at 9:30 on January 11th, 2025"."""
    year, month, day, time = moment.groups()
    days = [f"{int(day)}{ending}" for ending in ("", "st", "nd", "rd", "th")]
    name = _MONTHS[int(month) - 1]
    dates = (text for d in days for text in (f"{name} {d}", f"{d} {name}", f"{d} of {name}"))
    if not _whole(f"{year}-{month}-{day}", message) and not (
        _whole(year, message) and any(_whole(text, message) for text in dates)
    ):
        return False
    return not time or _whole(time, message) or _whole(time.removeprefix("0"), message)


def _spellings(value: Any) -> set[str]:
    if type(value) is str:
        return {value} if value.strip() else set()
    if type(value) is int:
        return {str(value), f"{value:,}", f"{value}.0", f"{value}.00", f"{value:,}.00"}
    if type(value) is float:
        if value.is_integer():
            return _spellings(int(value))
        return {repr(value)} | (
            {f"{value:.2f}", f"{value:,.2f}"} if round(value, 2) == value else set()
        )
    return set()


def _whole(text: str, message: str) -> bool:
    start = message.find(text)
    while start >= 0:
        left, right = start, start + len(text)
        while left and message[left - 1] in _OPENING:
            left -= 1
        while right < len(message) and message[right] in _CLOSING:
            right += 1
        if not message[max(left - 1, 0) : left].strip() and not message[right : right + 1].strip():
            return True
        start = message.find(text, start + 1)
    return False
