"""Values as text, for a model or a person."""

from __future__ import annotations

import json
import re
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

from pydantic_core import to_jsonable_python

from kraal.runtime.codec import fields_of
from kraal.runtime.labels import Label
from kraal.runtime.text import inert, one_line

# The joints of Markdown links and images, and the start of an HTML tag. A page that renders an
# answer would fetch an image by itself, and so send its address to whoever wrote it.
_MARKUP = re.compile(r"\](?=[(\[:])|!(?=\[)|<(?=[/!?]|[A-Za-z][\w-]*(?:[\s/>]|$))")
_BRACKETS = str.maketrans("\u27e6\u27e7", "[]")


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=_plain)


def _plain(value: Any) -> Any:
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return fields_of(value) or to_jsonable_python(value, fallback=str)


def as_text(value: Any) -> str:
    if isinstance(value, str | date | time | timedelta | Decimal):
        return str.__str__(value) if isinstance(value, str) else str(value)
    try:
        return as_json(value)
    except (TypeError, ValueError):  # JSON cannot hold a dict keyed by dates or tuples.
        return repr(value)


def marked(value: Any, label: Label) -> str:
    """For display: inert, and if it is not trusted, in brackets that name its source."""
    lines = isinstance(value, list) and value and all(isinstance(item, str) for item in value)
    text = "\n".join(value) if lines else as_text(value)
    text = _MARKUP.sub(r"\g<0> ", inert(text).translate(_BRACKETS))
    if label.trusted:
        return text
    source = one_line(", ".join(sorted(label.sources)) or "outside")
    if "\n" not in text:
        return f"\u27e6{text} \u00b7 from {source}\u27e7"
    body = "".join(f"\u2502 {line}\n" for line in text.rstrip("\n").split("\n"))
    return f"\u27e6from {source}\n{body}\u27e7"
