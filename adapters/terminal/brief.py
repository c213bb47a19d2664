"""The short form of the audit log, for the user's own session as it runs. It may show values."""

from __future__ import annotations

from rich.console import Group, RenderableType

from kraal.adapters.terminal import log
from kraal.adapters.terminal.diffs import kept_diff
from kraal.adapters.terminal.entries import Entry, forecasts, label_words
from kraal.adapters.terminal.screen import count, diff, indented, words
from kraal.runtime.audit import Record
from kraal.runtime.ledger import Ledger
from kraal.runtime.outcomes import load_outcome
from kraal.runtime.runs import read_runs

MAX_DIFF_LINES = 12
MAX_ERROR = 300


def draw(record: Record, said: Entry, ledger: Ledger, *, follows: bool) -> RenderableType | None:
    """`follows` says that the record before this one was about the same action."""
    body = record.body
    if record.kind == "staging":
        return None  # The running line says so, and the verdict follows.
    if record.kind == "verdict":
        rules = [reason["rule"] for reason in body.get("reasons", ())]
        if "rejected" in rules or body.get("ran") == "approved":
            return None  # The answer has just said so.
        return log.entry(said._replace(notes=()) if "request" in body else said, cut=True)
    if record.kind != "result" or said.word != "done":
        return log.entry(said)
    call = ledger.get(said.subject)
    if changed := kept_diff(ledger, call):
        return under(Group(words("→ staged, judged and committed", "dim"), *_short(changed)))
    if not follows:
        return log.entry(said)
    return None if call and call.effect else under(words(f"→ {label_words(body['label'])}", "dim"))


def ahead(plan: Record) -> list[RenderableType]:
    """What the verifier foresaw, to stand between a plan and its first call."""
    if plan.body.get("certified"):
        return [log.entry(Entry("ahead", "", "certified: nothing here will ask", tone="good"))]
    return [log.entry(each, cut=True) for each in forecasts(plan.body)]


def failure(ledger: Ledger, number: int) -> RenderableType:
    (run,) = read_runs(ledger, "number = ?", number)
    message = load_outcome(run.outcome or "").message
    return log.entry(Entry("failed", f"plan {number}", "", (message[:MAX_ERROR],), "bad"))


def under(item: RenderableType) -> RenderableType:
    return indented(item, log.WORD_WIDTH + 3)


def _short(changed: str) -> list[RenderableType]:
    lines = [line[:200] for line in changed.split("\n") if not line.startswith((" ", "@@"))]
    rest = len(lines) - MAX_DIFF_LINES
    more = [words(f"and {count(rest, 'more line')}", "dim")] if rest > 0 else []
    return [diff("\n".join(lines[:MAX_DIFF_LINES])), *more]
