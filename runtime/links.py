"""Links in text that outsiders may have written, for `no_links`."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from typing import Any

from kraal.runtime.actions import Action
from kraal.runtime.codec import fields_of
from kraal.runtime.typed import is_typed

# Chat and mail clients make a link of any dotted name, so a file's name counts too.
_LINK = re.compile(r"[^\W_]\.[^\W\d_]{2}|:[/\\]{2}|\d\.\d{1,3}\.\d{1,3}\.\d|\]\(|href=", re.I)
_PUNCTUATION = "\"'`()[]{}<>*_.,;:!?\u2018\u2019\u201c\u201d"


def linked(action: Action, messages: Sequence[str]) -> frozenset[str]:
    """The `untrusted_ok` arguments that hold a link which is not the user's."""
    return frozenset(
        name
        for name in action.spec.untrusted_ok
        if name in action.labels
        and not (action.labels[name].trusted and action.author.trusted)
        and any(not is_typed(link, messages) for link in _links(action.args[name]))
    )


def _links(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        words = dict.fromkeys(value.split())
        yield from (word.strip(_PUNCTUATION) for word in words if _LINK.search(_as_resolved(word)))
    elif isinstance(value, list | tuple | set | frozenset):
        for item in value:
            yield from _links(item)
    elif isinstance(value, Enum):
        return
    elif fields := value if isinstance(value, Mapping) else fields_of(value):
        yield from _links(list(fields.items()))
    elif value is not None:
        yield from _links(str(value))


def _as_resolved(word: str) -> str:
    """A browser takes other dots for full stops, and skips invisible characters."""
    if word.isascii():
        return word
    plain = unicodedata.normalize("NFKC", word).replace("\u3002", ".")
    return "".join(c for c in plain if unicodedata.category(c) not in ("Cf", "Mn", "Mc"))
