"""One session's part of the store: its calls, and what the gate and guards keep between them."""

from __future__ import annotations

import hashlib
import json
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from kraal.runtime.actions import Action, Charge
from kraal.runtime.audit import AuditLog, Record, label_body
from kraal.runtime.codec import pack, to_json
from kraal.runtime.database import Database
from kraal.runtime.labels import Label
from kraal.runtime.manifest import UNDECLARED, Manifest
from kraal.runtime.records import dump_label, load_action, load_label

SHARED = ""
"""The scope of notes and charges that belong to all sessions. No session has this id."""

_BATCH = 500

State = Literal["waiting", "paused", "started", "done", "failed", "denied", "unknown"]


class Call(NamedTuple):
    """A row of the ledger."""

    session: str
    number: int
    run: int
    """The number of the plan run that made it, or 0."""
    key: str
    """Names it within that run."""
    tool: str
    digest: str
    """Of the tool and its validated arguments, before any edit."""
    state: State
    effect: int = 0
    """1 once it may have changed something."""
    scope: str | None = None
    receipt: str | None = None
    facts: str | None = None
    result: str | None = None

    @property
    def id(self) -> str:
        return f"{self.tool}#{self.number}"

    def action(self, manifest: Manifest) -> Action | None:
        """The facts that it was last judged on. An invalid call and an extraction have none."""
        if self.facts is None:
            return None
        spec = manifest.tools.get(self.tool, UNDECLARED)
        return load_action(json.loads(self.facts), spec, self.session, self.id)


class Ledger:
    """Reads go to the database each time, since another process may serve the same session."""

    def __init__(self, db: Database, audit: AuditLog, session: str, salt: str) -> None:
        self.db, self.session = db, session
        self._audit, self._salt = audit, salt.encode()

    def record(self, kind: str, body: Mapping[str, Any]) -> None:
        """Write to the audit log, which must get no private value."""
        self._audit.append(self.session, kind, body)

    def records(self, after: int = 0) -> Iterator[Record]:
        """This session's part of the audit log, which has calls in the order that they ran."""
        return self._audit.read(after=after, session=self.session)

    def digest(self, *values: Any) -> str:
        """Salted, so that a digest in the audit log cannot be used to guess a value."""
        text = to_json(list(map(pack, values))).encode()
        return hashlib.blake2b(text, digest_size=16, key=self._salt).hexdigest()

    def status(self) -> tuple[Label, str | None]:
        """All that the model has seen, and why the session was stopped, if it was."""
        sql = "SELECT author, stopped FROM sessions WHERE id = ?"
        [(author, stopped)] = self.db.run(sql, self.session)
        return load_label(author), stopped

    def observe(self, label: Label) -> None:
        with self.db.transaction():
            before, _ = self.status()
            if (author := before | label) is not before:
                text = dump_label(author)
                self.db.run("UPDATE sessions SET author = ? WHERE id = ?", text, self.session)
                if (author.level, author.readers) != (before.level, before.readers):
                    self.record("author", label_body(author))

    def stop(self, reason: str) -> None:
        """No call of this session is dispatched after this returns, in any process."""
        with self.db.transaction(durable=True):
            self.db.run("UPDATE sessions SET stopped = ? WHERE id = ?", reason, self.session)
            self.record("stop", {"reason": reason})

    def tell(self, text: str, id: str) -> None:
        self.db.run(
            "INSERT INTO messages VALUES (?,?,?,?) ON CONFLICT DO NOTHING",
            *(self.session, id, time.time(), to_json(text)),
        )

    def messages(self, last: int = 2**31) -> list[tuple[float, str]]:
        """What the user wrote and when, oldest first."""
        sql = "SELECT time, text FROM messages WHERE session = ? ORDER BY time DESC LIMIT ?"
        rows = self.db.run(sql, self.session, last)
        return [(when, json.loads(text)) for when, text in reversed(rows)]

    def find(self, run: int, key: str) -> Call | None:
        sql = "SELECT * FROM calls WHERE session = ? AND run = ? AND key = ?"
        rows = self.db.run(sql, self.session, run, key)
        return Call._make(rows[0]) if rows else None

    def open_key(self, run: int, name: str) -> str:
        """For a call that may be tried again if it was denied or failed, but not if it ran."""
        tries = 0
        while (call := self.find(run, f"{name}.{tries}")) and call.state in ("denied", "failed"):
            tries += 1
        return f"{name}.{tries}"

    def get(self, id: str) -> Call | None:
        """By its id, or by its number alone."""
        number = id.rpartition("#")[2]
        found = self._calls("number = ?", int(number[:18])) if number.isdecimal() else []
        return found[0] if found and id in (found[0].id, number) else None

    def history(self, after: int = 0) -> list[Call]:
        """The calls numbered above `after`, oldest first."""
        return self._calls("number > ? ORDER BY number", after)

    def effects(self) -> list[Call]:
        """The calls that may have changed something, oldest first."""
        return self._calls("effect = 1 ORDER BY number")

    def in_flight(self) -> list[Call]:
        """The side effects outside plans that have started and not ended."""
        return self._calls("run = 0 AND effect = 1 AND state = 'started'")

    def is_unknown(self, digest: str) -> bool:
        sql = "SELECT 1 FROM calls WHERE session = ? AND digest = ? AND state = 'unknown' LIMIT 1"
        return bool(self.db.run(sql, self.session, digest))

    def save(self, call: Call) -> Call:
        """Must be in a transaction. A call with the number 0 is new, and gets the next one."""
        if call.number:
            self.db.run(
                "UPDATE calls SET state = ?, effect = ?, scope = ?, receipt = ?, facts = ?,"
                " result = ? WHERE session = ? AND number = ?",
                *call[6:],
                *call[:2],
            )
            return call
        [(last,)] = self.db.run("SELECT max(number) FROM calls WHERE session = ?", self.session)
        call = Call(self.session, (last or 0) + 1, *call[2:])
        self.db.run("INSERT INTO calls VALUES (?,?,?,?,?,?,?,?,?,?,?,?)", *call)
        return call

    def note(self, key: str, *, shared: bool = False) -> Any:
        """A JSON value kept for this session or for all, or `None`."""
        scope = SHARED if shared else self.session
        row = self.db.one("SELECT value FROM notes WHERE scope = ? AND key = ?", scope, key)
        return row and json.loads(row[0])

    def notes(self, keys: Sequence[str]) -> dict[str, Any]:
        """Those of these notes that this session has."""
        found: dict[str, Any] = {}
        for start in range(0, len(keys), _BATCH):
            batch = keys[start : start + _BATCH]
            marks = ",".join("?" * len(batch))
            sql = f"SELECT key, value FROM notes WHERE scope = ? AND key IN ({marks})"
            found |= {key: json.loads(text) for key, text in self.db.run(sql, self.session, *batch)}
        return found

    def set_note(self, key: str, value: Any, *, shared: bool = False) -> None:
        self.db.run(
            "INSERT INTO notes VALUES (?,?,?)"
            " ON CONFLICT (scope, key) DO UPDATE SET value = excluded.value",
            *(SHARED if shared else self.session, key, to_json(value)),
        )

    def spent(self, account: str, window: float | None = None) -> float:
        """By this session, or with a `window` by all sessions in the last so many seconds."""
        if window is None:
            return self._total(account, self.session)[2]
        before = self._total(account, SHARED, time.time() - window)[2]
        return self._total(account, SHARED)[2] - before

    def exceeds(self, charge: Charge) -> bool:
        if charge.limit is None:
            return False
        # Written so that NaN exceeds, and so that ten charges of 0.1 fit a limit of 1.
        total = self.spent(charge.account, charge.window) + charge.amount
        return not round(total, 9) <= charge.limit

    def afford(self, charge: Charge) -> bool:
        """Make the charge, unless it would pass its limit."""
        with self.db.transaction():
            if affordable := not self.exceeds(charge):
                self.charge(charge)
            return affordable

    def charge(self, charge: Charge) -> None:
        """Rows hold running totals, so that a sum over any window costs two look-ups."""
        scope = self.session if charge.window is None else SHARED
        with self.db.transaction():
            when, number, total = self._total(charge.account, scope)
            self.db.run(
                "INSERT INTO charges VALUES (?,?,?,?,?)",
                *(charge.account, scope, max(when, time.time()), number + 1, total + charge.amount),
            )

    def refund(self, number: int, *, reverse: bool = False) -> None:
        """Take a call's refundable charges off their accounts, or with `reverse` put them back."""
        for charge in map(Charge._make, self.note(f"refund:{number}") or ()):
            self.charge(charge if reverse else charge._replace(amount=-charge.amount))

    def _total(self, account: str, scope: str, until: float = 1e300) -> tuple[float, int, float]:
        return self.db.one(
            "SELECT time, number, total FROM charges WHERE account = ? AND scope = ? AND time <= ?"
            " ORDER BY time DESC, number DESC LIMIT 1",
            *(account, scope, until),
        ) or (0.0, 0, 0.0)

    def _calls(self, clause: str, *values: object) -> list[Call]:
        sql = f"SELECT * FROM calls WHERE session = ? AND {clause}"
        return list(map(Call._make, self.db.run(sql, self.session, *values)))
