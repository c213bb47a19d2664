"""The audit log: one hash chain over all sessions of a store.

It says what happened and why, and holds no argument, result, path or reader's name. Those are in
the ledger, so the log can be shown to people who may not see them.
"""

from __future__ import annotations

import hashlib
import json
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple

from kraal.runtime.actions import Action, Verdict
from kraal.runtime.codec import to_stored
from kraal.runtime.database import Database
from kraal.runtime.labels import TRUSTED, Label

START = "kraal-audit-1"
"""Stands before the first record, and names the format of the chain."""

_PAGE = 2000


class Record(NamedTuple):
    seq: int
    time: int
    """Microseconds since the epoch."""
    session: str
    kind: str
    text: str
    """The body as JSON, exactly as it was hashed."""
    hash: str

    @property
    def body(self) -> dict[str, Any]:
        return json.loads(self.text)  # type: ignore[no-any-return]


class Verification(NamedTuple):
    records: int
    head: str
    problem: str | None = None


def _link(previous: str, seq: int, when: int, session: str, kind: str, text: str) -> str:
    line = f"{previous}\n{seq}\n{when}\n{session}\n{kind}\n{text}"
    return hashlib.sha256(line.encode()).hexdigest()


class AuditLog:
    def __init__(self, db: Database) -> None:
        self._db = db
        self.listeners: list[Callable[[Record], None]] = []
        """Each is given this process's records as they commit, and must not raise."""

    def append(self, session: str, kind: str, body: Mapping[str, Any]) -> None:
        """Joins the caller's transaction, so that a fact and its record commit together."""
        text = to_stored(body)
        with self._db.transaction():
            last, previous = self.head()
            row = (last + 1, time.time_ns() // 1000, session, kind, text)
            link = _link(previous, *row)
            self._db.run("INSERT INTO audit VALUES (?,?,?,?,?,?)", *row, link)
            for listener in self.listeners:
                self._db.after_commit(partial(listener, Record(*row, link)))

    def head(self) -> tuple[int, str]:
        """The number and hash of the latest record."""
        return self._db.one("SELECT seq, hash FROM audit ORDER BY seq DESC LIMIT 1") or (0, START)

    def read(self, *, after: int = 0, session: str | None = None) -> Iterator[Record]:
        """Oldest first, a page at a time."""
        return self._pages("seq > ? ORDER BY seq", after, session)

    def backwards(self, *, session: str | None = None) -> Iterator[Record]:
        return self._pages("seq < ? ORDER BY seq DESC", 2**62, session)

    def verify(self, head: str | None = None) -> Verification:
        """Only a `head` hash that was kept elsewhere can show a cut-off end or a rewritten log."""
        count, previous, found = 0, START, head in (None, START)
        for record in self.read(after=-(2**62)):
            if record.seq != count + 1:
                return Verification(count, previous, f"record {count + 1} is missing")
            if record.hash != _link(previous, *record[:5]):
                return Verification(count, previous, f"record {record.seq} was edited or moved")
            count, previous = record.seq, record.hash
            found = found or previous == head
        problem = "no record has the given head hash: the end was cut off or the log rewritten"
        return Verification(count, previous, None if found else problem)

    def _pages(self, order: str, cursor: int, session: str | None) -> Iterator[Record]:
        where, values = ("", ()) if session is None else ("session = ? AND", (session,))
        size = 50  # A reader often wants only the first few.
        while rows := self._db.run(
            f"SELECT * FROM audit WHERE {where} {order} LIMIT ?", *values, cursor, size
        ):
            yield from map(Record._make, rows)
            cursor, size = rows[-1][0], _PAGE


@lru_cache(maxsize=1024)
def label_body(label: Label) -> dict[str, Any]:
    readers = "public" if label.readers is None else len(label.readers) or "private"
    return {"sources": sorted(label.sources), "level": str(label.level), "readers": readers}


def verdict_body(action: Action, verdict: Verdict) -> dict[str, Any]:
    body: dict[str, Any] = {
        "action": action.id,
        "effect": action.spec.effect,
        "decision": verdict.decision,
        "labels": {name: label_body(label) for name, label in action.labels.items()},
        "sandbox": action.staged,
        "undoable": action.undoable,
    }
    for name in ("control", "author", "progress"):
        if (label := getattr(action, name)) is not TRUSTED:
            body[name] = label_body(label)
    if action.line:
        body["line"] = action.line
    if action.change:
        body["change"] = Counter(entry.op for entry in action.change.entries)
    if verdict.reasons:
        # A rejection's message holds the user's own words, which the ledger keeps.
        told = (
            r._replace(message="The user rejected it.") if r.rule == "rejected" else r
            for r in verdict.reasons
        )
        body["reasons"] = [reason._asdict() for reason in told]
    if verdict.numbers:
        body["numbers"] = dict(verdict.numbers)
    return body
