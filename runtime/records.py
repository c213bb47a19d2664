"""How actions, results and errors are written in the store."""

from __future__ import annotations

import builtins
import json
from functools import lru_cache
from itertools import count
from typing import Any

from kraal.runtime.actions import Action, Bits, Change, Entry, Recipient
from kraal.runtime.codec import Column, pack, to_json, to_stored, unpack
from kraal.runtime.labels import Label
from kraal.runtime.manifest import ToolSpec
from kraal.runtime.plan.host import CallError, NotFoundInData
from kraal.runtime.results import Result

_label = lru_cache(maxsize=1024)(Label.to_json)


@lru_cache(maxsize=1024)
def dump_label(label: Label) -> str:
    return to_json(_label(label))


@lru_cache(maxsize=1024)
def load_label(text: str) -> Label:
    return Label.from_json(json.loads(text))


def dump_action(action: Action) -> dict[str, Any]:
    """All but its session, id and `spec`, which the ledger and the stored policy hold."""
    return {
        "tool": action.tool,
        "args": pack(action.args),
        "labels": {name: _label(label) for name, label in action.labels.items()},
        "disclosed": {name: _label(label) for name, label in action.disclosed.items()},
        "context": [_label(action.control), _label(action.author), _label(action.progress)],
        "typed": sorted(action.typed),
        "found": sorted(action.found),
        "linked": sorted(action.linked),
        "sensitive": action.sensitive,
        "granted": sorted(action.granted),
        "audience": action.audience,
        "change": action.change and [action.change.entries, action.change.digest],
        "flags": [action.declared, action.staged, action.undoable, action.repeat],
        "mode": action.mode,
        "line": action.line,
        "bits": action.bits,
    }


def load_action(data: dict[str, Any], spec: ToolSpec, session: str, id: str) -> Action:
    control, author, progress = map(Label.from_json, data["context"])
    declared, staged, undoable, repeat = data["flags"]
    audience, change, bits = data["audience"], data["change"], data.get("bits")
    return Action(
        tool=data["tool"],
        spec=spec,
        args=unpack(data["args"]),
        labels={name: Label.from_json(label) for name, label in data["labels"].items()},
        session=session,
        id=id,
        mode=data["mode"],
        declared=declared,
        control=control,
        author=author,
        progress=progress,
        typed=frozenset(data["typed"]),
        found=frozenset(data["found"]),
        linked=frozenset(data["linked"]),
        sensitive=data["sensitive"],
        audience=None
        if audience is None
        else tuple(Recipient(name, via, tuple(by)) for name, via, by in audience),
        disclosed={name: Label.from_json(label) for name, label in data["disclosed"].items()},
        granted=frozenset(data["granted"]),
        staged=staged,
        undoable=undoable,
        repeat=repeat,
        change=change and Change(tuple(map(Entry._make, change[0])), change[1]),
        line=data["line"],
        bits=bits and Bits(tuple(bits[0]), *bits[1:]),
    )


def dump_result(result: Result, packed: Column, *, wrapped: bool = False) -> str:
    """If `packed` is `wrapped` in a framework's message, the result's own value is kept too."""
    data: dict[str, Any] = {"value": packed, "label": result.label.to_json()}
    if wrapped:
        data["own"] = pack(result.value)
    if result.records is not None:
        # Records differ from the whole in their readers alone.
        distinct = dict(zip(dict.fromkeys(result.records), count()))
        data["readers"] = [None if r.readers is None else list(r.readers) for r in distinct]
        data["records"] = list(map(distinct.__getitem__, result.records))
    if result.trusted_fields:
        data["trusted_fields"] = list(result.trusted_fields)
    return to_stored(data)


def load_result(text: str) -> Result:
    data = json.loads(text)
    label, records = Label.from_json(data["label"]), None
    if "records" in data:
        distinct = [Label(label.sources, label.level, readers) for readers in data["readers"]]
        records = [distinct[n] for n in data["records"]]
    trusted = frozenset(data.get("trusted_fields", ()))
    return Result(unpack(data["value"]), label, records, trusted, len(text))


def load_own_value(text: str) -> Any:
    data = json.loads(text)
    return unpack(data.get("own", data["value"]))


def dump_error(error: BaseException, label: Label) -> str:
    """A plan sees the nearest class that it can name, and the message."""
    known = next(c for c in type(error).__mro__ if _exception(c.__name__) is c or c is object)
    name = "RuntimeError" if known is object else known.__name__
    plain = len(error.args) == 1 and isinstance(error.args[0], str) and known is KeyError
    message = error.args[0] if plain else str(error)
    return to_json({"error": name, "message": message, "label": _label(label)})


def load_error(text: str) -> CallError:
    data = json.loads(text)
    cls = _exception(data["error"]) or RuntimeError
    return CallError(cls(data["message"]), Label.from_json(data["label"]))


def _exception(name: str) -> type[Exception] | None:
    """The exceptions that can be made again from a message alone."""
    found = NotFoundInData if name == "NotFoundInData" else getattr(builtins, name, None)
    needs_more = (UnicodeDecodeError, UnicodeEncodeError, UnicodeTranslateError, ExceptionGroup)
    if isinstance(found, type) and issubclass(found, Exception) and found not in needs_more:
        return found
    return None
