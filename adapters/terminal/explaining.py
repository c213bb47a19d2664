"""What the ledger can add to the log, for those who may see values."""

from __future__ import annotations

import json
from typing import Any

from rich.console import RenderableType

from kraal.adapters.terminal import log
from kraal.adapters.terminal.entries import describe, facts, in_order, judged
from kraal.adapters.terminal.screen import barred, indented, outside, words
from kraal.runtime.audit import AuditLog, Record
from kraal.runtime.errors import UsageError
from kraal.runtime.ledger import Ledger
from kraal.runtime.runs import read_runs
from kraal.runtime.showing import as_json


def values_of(ledger: Ledger, record: Record) -> dict[str, Any]:
    if record.kind == "plan":
        return {"plan": read_runs(ledger, "number = ?", record.body["run"])[0].source}
    action = judged(ledger, record.body) if record.kind == "verdict" else None
    return {"args": json.loads(as_json(action.args))} if action else {}


def why(audit: AuditLog, ledger: Ledger, name: str = "") -> list[RenderableType]:
    """An action's verdicts, after the calls that fed it. By default, the latest not allowed."""
    records = [r for r in audit.read(session=ledger.session) if "action" in r.body]
    verdicts = [record.body for record in records if record.kind == "verdict"]
    if not (name or verdicts):
        raise UsageError("Nothing has been judged yet.")
    name = name or ([v for v in verdicts if v["decision"] != "allow"] or verdicts)[-1]["action"]
    if not (call := ledger.get(name)):
        raise UsageError(f"This session has no action {name}. /log lists them.")
    own = [record for record in records if record.body["action"] == call.id]
    sources = {
        source
        for body in (record.body for record in own)
        for label in (*body.get("labels", {}).values(), *map(body.get, _LABELS))
        for source in (label["sources"] if label else ())
    }
    latest = {record.body["action"]: record for record in records if record.kind == "result"}
    fed = [latest[id] for id in in_order(sources - {call.id}) if id in latest]
    lines: list[RenderableType] = [words(f"Why {call.id}", "bold")]
    if (action := facts(call)) and action.line:
        line = action.line
        lines.append(log.plan(log.plan_lines(ledger, call.run)[line - 1 : line], start=line))
    lines += (log.entry(describe(record, ledger)) for record in (*fed, *own))
    if call.state == "failed" and call.result:
        error = json.loads(call.result)
        lines.append(indented(barred(outside(f"{error['error']}: {error['message']}"))))
    return lines


_LABELS = ("control", "author", "label")
