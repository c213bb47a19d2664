"""Results as JSON. Reading one builds only the types listed here, whatever the sender says."""

from __future__ import annotations

import base64
import datetime
import decimal
import enum
from collections.abc import Callable, Iterator, Mapping
from typing import Any

_COLLECTIONS: dict[str, Any] = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
# A datetime is also a date, so it comes first.
_TIMES: dict[str, Any] = {
    "datetime": datetime.datetime,
    "date": datetime.date,
    "time": datetime.time,
}
_BUILDERS: dict[str, Callable[[Any], Any]] = {
    "bytes": base64.b64decode,
    "decimal": decimal.Decimal,
    "timedelta": lambda parts: datetime.timedelta(*parts),
    **{tag: kind.fromisoformat for tag, kind in _TIMES.items()},
}


def flatten(value: Any) -> Any:
    """A scalar as it is, and all else as `[tag, content]`. Records become dictionaries."""
    if isinstance(value, enum.Enum):
        return flatten(value.value)
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, Mapping):
        return ["dict", [[flatten(key), flatten(item)] for key, item in value.items()]]
    for tag, kind in _COLLECTIONS.items():
        if isinstance(value, kind):
            return [tag, [flatten(item) for item in value]]
    for tag, kind in _TIMES.items():
        if isinstance(value, kind):
            return [tag, value.isoformat()]
    if isinstance(value, (bytes, bytearray)):
        return ["bytes", base64.b64encode(value).decode()]
    if isinstance(value, decimal.Decimal):
        return ["decimal", str(value)]
    if isinstance(value, datetime.timedelta):
        return ["timedelta", [value.days, value.seconds, value.microseconds]]
    return flatten(_simpler(value))


def _simpler(value: Any) -> Any:
    if hasattr(value, "__pydantic_root_model__"):
        return value.root if value.__pydantic_root_model__ else dict(value)
    if hasattr(value, "__dataclass_fields__"):
        import dataclasses

        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, (Iterator, range)):
        return list(value)
    if type(value).__module__.split(".")[0] in ("pathlib", "uuid", "ipaddress", "pydantic"):
        return str(value)
    raise TypeError(
        f"A {type(value).__name__} cannot leave the sandbox. "
        "Return plain data, a dataclass or a pydantic model."
    )


def rebuild(flat: Any, scrub: Callable[[Any], Any]) -> Any:
    """The reverse of `flatten`, with `scrub` applied to every string and every run of bytes."""
    if isinstance(flat, str):
        return scrub(flat)
    if flat is None or isinstance(flat, (int, float)):
        return flat
    tag, content = flat
    if tag == "dict":
        return {rebuild(key, scrub): rebuild(item, scrub) for key, item in content}
    if tag in _COLLECTIONS:
        return _COLLECTIONS[tag](rebuild(item, scrub) for item in content)
    value = _BUILDERS[tag](content)
    return scrub(value) if isinstance(value, bytes) else value
