"""An audit record in words, for the terminal and the page alike. None of it is safe to show yet."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import Any, Literal, NamedTuple

from kraal.runtime.actions import Action
from kraal.runtime.approvals import Approvals
from kraal.runtime.audit import AuditLog, Record
from kraal.runtime.ledger import Call, Ledger
from kraal.runtime.manifest import Manifest
from kraal.runtime.showing import as_json

Tone = Literal["good", "ask", "bad", "undo", "plain"]
Body = Mapping[str, Any]

MAX_VALUE = 60
CONTEXTS = {"control": "runs under", "author": "model saw"}
"""The labels of a call besides its arguments'. `progress` is left to the rule that it trips."""

_TONES: dict[str, Tone] = {
    **dict.fromkeys(("allow", "approved", "edited"), "good"),
    **dict.fromkeys(("ask", "waiting"), "ask"),
    **dict.fromkeys(("deny", "denied", "rejected", "failed", "unknown", "irreversible"), "bad"),
    **dict.fromkeys(("undone", "redone"), "undo"),
}
_FORECASTS: dict[str, tuple[str, Tone]] = {
    "ask": ("may ask you", "ask"),
    "deny": ("would be denied", "bad"),
    "unknown": ("is judged as it runs", "plain"),
}


class Entry(NamedTuple):
    word: str
    subject: str = ""
    detail: str = ""
    notes: tuple[str, ...] = ()
    tone: Tone = "plain"


def describe(record: Record, values: Ledger | None = None) -> Entry:
    """With `values`, a verdict also shows the call's arguments, which the log does not hold."""
    try:
        body = record.body
        entry = _KINDS[record.kind](body) if record.kind in _KINDS else _other(record.kind, body)
        if values and record.kind == "verdict":
            entry = entry._replace(detail=_arguments(judged(values, body)) or entry.detail)
        if not all(isinstance(text, str) for text in (*entry[:3], *entry.notes)):
            raise TypeError
    except (ValueError, LookupError, TypeError, AttributeError):
        return Entry("damaged", f"record {record.seq}", str(record.text)[:200], tone="bad")
    return entry._replace(tone=_TONES.get(entry.word, entry.tone))


def when(record: Record) -> datetime:
    return datetime.fromtimestamp(record.time / 1e6).astimezone()


def label_words(label: Body) -> str:
    readers = label["readers"]
    if isinstance(readers, int):
        readers = f"{readers} reader{'s' * (readers != 1)}"
    return f"{label['level']}, {readers}"


def origin(label: Body) -> str:
    return f"{', '.join(in_order(label['sources'])) or 'outside'} ({label_words(label)})"


def in_order(sources: Iterable[str]) -> list[str]:
    return sorted(sources, key=lambda source: (source.rpartition("#")[2].zfill(20), source))


def inputs(verdict: Body) -> dict[str, Body]:
    """The labels that say something, by the argument or context that carries each."""
    found = {
        name: label
        for name, label in verdict["labels"].items()
        if (label["sources"] or label["level"] != "trusted") and label != verdict.get("author")
    }
    return found | {said: verdict[key] for key, said in CONTEXTS.items() if key in verdict}


def facts(call: Call | None) -> Action | None:
    """A call's arguments and change. Its `spec` is not filled in, so no policy need be loaded."""
    return call.action(Manifest.model_construct()) if call else None


def judged(ledger: Ledger, verdict: Body) -> Action | None:
    """The call as this verdict saw it, which an edit may have changed since."""
    if "request" in verdict:
        return Approvals(ledger.db, AuditLog(ledger.db)).get(verdict["request"]).request.action
    return facts(ledger.get(verdict["action"]))


def _arguments(action: Action | None) -> str:
    if not action:
        return ""
    given = {name: as_json(action.args[name]) for name in action.labels if name in action.args}
    return " ".join(
        f"{name}={text[:MAX_VALUE]}{'…' * (len(text) > MAX_VALUE)}" for name, text in given.items()
    )


def _verdict(body: Body) -> Entry:
    word, effect = body["decision"], body["effect"]
    traits = ["staged"] if body["sandbox"] else ["on the host"]
    if effect in ("write", "send") and word != "deny":
        traits.append("can be undone" if body["undoable"] else "cannot be undone")
    traits += (f"{op} {number:,}" for op, number in sorted(body.get("change", {}).items()))
    detail = ", ".join([effect, *traits])
    if body.get("ran") == "approved":
        return Entry("allow", body["action"], detail, ("by approval",))
    notes = [f"{name} ← {origin(label)}" for name, label in inputs(body).items()]
    notes += (f"{reason['rule']}: {reason['message']}" for reason in body.get("reasons", ()))
    notes += (f"{name} = {number:g}" for name, number in body.get("numbers", {}).items())
    if "ran" in body:
        notes.append("NOT ENFORCED: it ran all the same.")
    if "request" in body:
        notes.append(f"request {body['request']}")
    return Entry(word, body["action"], detail, tuple(notes))


def _result(body: Body) -> Entry:
    if body["state"] == "unknown":
        return Entry("unknown", body["action"], "it was cut off, and may have taken effect")
    label = body.get("label")
    others = label and [source for source in label["sources"] if source != body["action"]]
    source = f", from {', '.join(in_order(others))}" if others else ""
    return Entry(body["state"], body["action"], label_words(label) + source if label else "")


def forecasts(plan: Body) -> list[Entry]:
    """Where the verifier said that a plan could be stopped, before any of it ran."""
    found = []
    for line, tool, decision, rules in plan.get("flows", ()):
        said, tone = _FORECASTS[decision]
        subject = f"line {line}, {tool}" if tool else "any line"
        found.append(Entry("ahead", subject, f"{said} ({', '.join(rules)})", tone=tone))
    return found


def _session(body: Body) -> Entry:
    detail = f"{body['mode']} mode, policy {body['policy'][:12]}"
    if not body["enforce"]:
        return Entry("session", "", f"{detail}, NOT ENFORCING", tone="bad")
    return Entry("session", "", detail)


def _other(kind: str, body: Body) -> Entry:
    detail = ", ".join(f"{key} {value}" for key, value in body.items() if key != "action")
    return Entry(kind, body.get("action", ""), detail)


_KINDS: dict[str, Callable[[Body], Entry]] = {
    "session": _session,
    "verdict": _verdict,
    "result": _result,
    "plan": lambda body: Entry(
        "start",
        f"plan {body['run']}",
        "certified" if body.get("certified") else "",
        tuple(f"{each.subject}: {each.detail}" for each in forecasts(body)),
    ),
    "contradiction": lambda body: Entry("broken", body["action"], body["breach"], tone="bad"),
    "outcome": lambda body: Entry(
        body["status"], f"plan {body['run']}", label_words(body["label"])
    ),
    "answer": lambda body: Entry(
        body["answer"], body["action"], "and its destination" if body["remember"] else ""
    ),
    "undo": lambda body: Entry(body["state"], body["action"]),
    "author": lambda body: Entry("seen", "", f"the model has now seen {origin(body)}"),
    "stop": lambda body: Entry("stopped", "", body["reason"], tone="bad"),
    "policy": lambda body: Entry(
        "policy", "", f"kept {body['kept'][:12]}, though {body['offered'][:12]} was offered"
    ),
}
