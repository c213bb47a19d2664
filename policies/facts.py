"""Turns an action into the `input` of Rego. It states facts and judges none of them."""

from __future__ import annotations

import json
import math
import re
import unicodedata
from collections.abc import Callable, Collection, Mapping
from decimal import Decimal
from typing import Any

from pydantic import AnyUrl, BaseModel
from pydantic_core import to_jsonable_python

from kraal.runtime.actions import Action, Change
from kraal.runtime.errors import PolicyError
from kraal.runtime.labels import Label, Level

Summary = tuple[Any, ...]

MAX_NUMBER = 2**53
MAX_DEPTH = 50

_LEVELS = {level: str(level) for level in Level}
_URL_NAME = re.compile(r"(?:^|_)(?:url|href)s?$|[a-z]Urls?$")
# What a client would fetch: a scheme, a network path, or a host with a path or a common ending.
_URL = re.compile(
    r"""[\x00-\x20"'<(]*+(?!file:///(?![/\\]))(?:
        [a-z][a-z0-9+.:\t\r\n-]{1,40}:[/\\]{2} | (?:https?|ftps?|wss?): | [/\\]{2}[\w\[] | www\.
        | git@[\w.-]++:
        | (?:[\w-]{1,63}+\.){1,127}+(?:[a-z]{2,24}(?::\d++)?[/?] | (?:com|net|org|io)(?![\w.@ -]))
        | (?:\d{1,3}\.){3}\d{1,3}[:/]
    )""",
    re.IGNORECASE | re.VERBOSE,
)
# HFS+ skips these characters. Windows drops dots, spaces and a stream's name from a name's end.
_IGNORED = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")
_TAIL = re.compile(r":[^/]*+|(?<=[^/. ])[. ]++(?=[/:]|\Z)")
_SURROGATE = re.compile("[\ud800-\udfff]")


def summarise(action: Action, *, named: bool) -> Summary:
    """All that the stock rules may know of an action, as a key for its verdict.

    Unless `named`, recipients are numbered, and readers who are not among them are left out.
    The stock rules only compare the two, so a loop over a thousand senders needs one verdict.
    """
    spec, audience = action.spec, action.audience or ()
    names = {r.name: r.name if named else i for i, r in enumerate(audience)}

    def brief(label: Label) -> Any:
        readers = label.readers
        if readers and not named:
            return label.level, frozenset([names[name] for name in names if name in readers])
        return label.level, readers

    return (
        action.tool,
        action.mode,
        (action.declared, action.staged, action.undoable, action.repeat, action.sensitive),
        (spec.effect, spec.to, spec.untrusted_ok, spec.selected_ok, spec.typed_ok, spec.network),
        tuple([(name, brief(label)) for name, label in action.labels.items()]),
        tuple([(name, brief(label)) for name, label in action.disclosed.items()]),
        (brief(action.control), brief(action.author), brief(action.progress)),
        tuple([(names[r.name], r.via, r.arguments) for r in audience]),
        tuple([names[name] for name in names if name in action.granted]),
        (action.typed, action.found, action.linked),
        url_arguments(action) if spec.effect == "read" and not spec.urls_ok else (),
        action.change and _change(action.change),
        action.bits,
    )


def document(summary: Summary) -> dict[str, Any]:
    """Built from the summary alone, so that a cached verdict cannot depend on anything else."""
    tool, mode, flags, spec, labels, disclosed, context, *rest = summary
    audience, granted, values, urls, change, bits = rest
    return {
        "tool": tool,
        "mode": mode,
        **_fields("declared staged undoable repeat sensitive", flags),
        "spec": _fields("effect to untrusted_ok selected_ok typed_ok network", spec),
        "labels": {name: _label(*label) for name, label in labels},
        "disclosed": {name: _label(*label) for name, label in disclosed},
        **_fields("control author progress", [_label(*label) for label in context]),
        "audience": [_fields("name via arguments", recipient) for recipient in audience],
        "granted": granted,
        **_fields("typed found linked", list(map(sorted, values))),
        "urls": urls,
        **({"change": _fields("count protected paths", change)} if change else {}),
        **({"bits": bits._asdict()} if bits else {}),
    }


def full_document(action: Action, wanted: Callable[[str], bool] = lambda _: True) -> dict[str, Any]:
    """What custom rules see. The costly parts are there only if they are `wanted`."""
    facts = document(summarise(action, named=True))
    for key in ("control", "author", "progress"):
        facts[key]["sources"] = _tools(getattr(action, key))
    for key in ("labels", "disclosed"):
        for name, label in getattr(action, key).items():
            facts[key][name]["sources"] = _tools(label)
    facts["args"] = {
        name: _plain(value, name) for name, value in action.args.items() if wanted(f"args.{name}")
    }
    if action.change and wanted("change.entries"):
        facts["change"]["entries"] = [entry._asdict() for entry in action.change.entries]
    return facts


def encode(facts: Mapping[str, Any]) -> bytes:
    text = json.dumps(facts, ensure_ascii=False, separators=(",", ":"))
    try:
        return text.encode()
    except UnicodeEncodeError:
        # As OPA reads a lone surrogate. WebAssembly would refuse it.
        return _SURROGATE.sub("\ufffd", text).encode()


def _fields(names: str, values: Collection[Any]) -> dict[str, Any]:
    return dict(zip(names.split(), values, strict=True))


def _label(level: Level, readers: frozenset[Any] | None) -> dict[str, Any]:
    return {"level": _LEVELS[level], "readers": None if readers is None else sorted(readers)}


def _tools(label: Label) -> list[str]:
    return sorted({source.rpartition("#")[0] or source for source in label.sources})


def url_arguments(action: Action) -> tuple[str, ...]:
    given = [(name, action.args.get(name)) for name in action.labels]
    return tuple([n for n, v in given if _holds_url(v) or (v and _URL_NAME.search(n))])


def _holds_url(value: Any, depth: int = 0) -> bool:
    if isinstance(value, str):
        return _URL.match(value) is not None
    if value is None or isinstance(value, int | float):
        return False
    if isinstance(value, AnyUrl) or depth > MAX_DEPTH:
        return True
    if isinstance(value, bytes):
        return _holds_url(value.decode("latin-1"))
    if isinstance(value, BaseModel) or hasattr(value, "__dataclass_fields__"):
        value = to_jsonable_python(value, fallback=str, bytes_mode="hex")
    if isinstance(value, Mapping):
        value = [*value, *value.values()]
    if isinstance(value, list | tuple | set | frozenset):
        return any(_holds_url(item, depth + 1) for item in value)
    return _holds_url(value) if isinstance(value, str) else False


def _change(change: Change) -> Summary:
    entries = change.entries
    # A folder that is only made or kept holds nothing to obey; what goes into it is listed too.
    paths = [
        e.path for e in entries if e.kind != "rows" and (e.kind != "folder" or e.op == "delete")
    ]
    protected = sorted({e.protected for e in entries if e.protected})
    return len(entries), tuple(protected), tuple(map(_fold, paths))


def _fold(path: str) -> str:
    """One spelling for all the names that some file system takes for the same file."""
    if not path.isascii():
        path = unicodedata.normalize("NFKC", _IGNORED.sub("", path)).upper()
    return _TAIL.sub("", path.casefold().replace("\\", "/")).replace("git~1", ".git")


def _plain(value: Any, name: str) -> Any:
    try:
        return _portable(value, 0)
    except (ValueError, OverflowError):
        raise PolicyError(
            f"Custom rules read the argument `{name}`, whose value Rego cannot judge exactly. "
            f"Keep numbers finite and within 2**53, and nesting within {MAX_DEPTH} levels."
        ) from None


def _portable(value: Any, depth: int) -> Any:
    if value is None or isinstance(value, str | bool):
        return value
    if depth > MAX_DEPTH:
        raise ValueError
    if isinstance(value, int | float | Decimal):
        if math.isnan(value) or not -MAX_NUMBER <= value <= MAX_NUMBER:
            raise ValueError
        # OPA and WebAssembly would print 1.0 differently.
        return int(value) if value == int(value) else float(value)
    if isinstance(value, BaseModel):
        value = dict(value)
    if isinstance(value, Mapping):
        return {str(_portable(k, depth + 1)): _portable(v, depth + 1) for k, v in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_portable(item, depth + 1) for item in value]
    return _portable(to_jsonable_python(value, fallback=str, bytes_mode="base64"), depth + 1)
