"""The store: sessions, their ledgers, approvals and the audit log, in one database."""

from __future__ import annotations

import hashlib
import json
import os
import secrets
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from kraal.runtime.actions import Mode
from kraal.runtime.approvals import Approvals
from kraal.runtime.audit import AuditLog
from kraal.runtime.codec import to_json
from kraal.runtime.database import Database, PostgreSQL, SQLite
from kraal.runtime.errors import StoreError, UsageError
from kraal.runtime.labels import TRUSTED
from kraal.runtime.ledger import Call, Ledger

FORMAT = 1

_SCHEMA = """
CREATE TABLE policies (digest TEXT PRIMARY KEY, files TEXT NOT NULL);
CREATE TABLE sessions (
    id TEXT PRIMARY KEY, created DOUBLE PRECISION NOT NULL, mode TEXT NOT NULL, workspace TEXT,
    policy TEXT NOT NULL, salt TEXT NOT NULL, author TEXT NOT NULL, stopped TEXT);
CREATE TABLE messages (
    session TEXT, id TEXT, time DOUBLE PRECISION NOT NULL, text TEXT NOT NULL,
    PRIMARY KEY (session, id));
CREATE INDEX messages_time ON messages (session, time);
CREATE TABLE runs (
    session TEXT, number BIGINT, key TEXT NOT NULL, source TEXT NOT NULL, author TEXT NOT NULL,
    clock DOUBLE PRECISION NOT NULL, status TEXT NOT NULL, position BIGINT, outcome TEXT,
    PRIMARY KEY (session, number), UNIQUE (session, key));
CREATE INDEX runs_kept ON runs (session, position);
CREATE INDEX runs_unfinished ON runs (session, number) WHERE status <> 'done';
CREATE TABLE calls (
    session TEXT, number BIGINT, run BIGINT NOT NULL, key TEXT NOT NULL, tool TEXT NOT NULL,
    digest TEXT NOT NULL, state TEXT NOT NULL, effect INTEGER NOT NULL, scope TEXT, receipt TEXT,
    facts TEXT, result TEXT,
    PRIMARY KEY (session, number), UNIQUE (session, run, key));
CREATE INDEX calls_unknown ON calls (session, digest) WHERE state = 'unknown';
CREATE TABLE approvals (
    id TEXT PRIMARY KEY, session TEXT NOT NULL, call BIGINT NOT NULL, turn BIGINT NOT NULL,
    time DOUBLE PRECISION NOT NULL, binding TEXT NOT NULL, state TEXT NOT NULL,
    request TEXT NOT NULL, answer TEXT, held TEXT,
    UNIQUE (session, call, turn));
CREATE INDEX approvals_waiting ON approvals (time) WHERE state = 'waiting';
CREATE TABLE reviews (
    id TEXT PRIMARY KEY, session TEXT NOT NULL, time DOUBLE PRECISION NOT NULL,
    state TEXT NOT NULL, score DOUBLE PRECISION NOT NULL, step TEXT NOT NULL);
CREATE INDEX reviews_waiting ON reviews (session) WHERE state = 'waiting';
CREATE TABLE notes (scope TEXT, key TEXT, value TEXT NOT NULL, PRIMARY KEY (scope, key));
CREATE TABLE charges (
    account TEXT, scope TEXT, time DOUBLE PRECISION NOT NULL, number BIGINT,
    total DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (account, scope, time, number));
CREATE TABLE audit (
    seq {serial} PRIMARY KEY, time BIGINT NOT NULL, session TEXT NOT NULL, kind TEXT NOT NULL,
    body TEXT NOT NULL, hash TEXT NOT NULL);
CREATE INDEX audit_session ON audit (session, seq)
"""


class SessionInfo(NamedTuple):
    id: str
    created: float
    mode: Mode
    workspace: str | None
    policy: str
    """The digest of the policy that it started with."""
    salt: str
    stopped: str | None


def default_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "kraal"


def policy_digest(files: Mapping[str, str]) -> str:
    return hashlib.sha256(to_json(sorted(files.items())).encode()).hexdigest()


class Store:
    """`state` is a folder or a PostgreSQL URL. It defaults to `$KRAAL_STATE`, if set."""

    def __init__(self, state: str | os.PathLike[str] | None = None) -> None:
        place = os.fspath(state or os.environ.get("KRAAL_STATE") or default_folder())
        scheme, is_url, _ = place.partition("://")
        if is_url and scheme not in ("postgres", "postgresql"):
            raise UsageError(f"`state` is a folder or a postgresql:// URL, not a {scheme}:// URL.")
        self.folder = (default_folder() if is_url else Path(place).expanduser()).resolve()
        """For what must stay on this machine, such as undo journals."""
        self.db: Database = PostgreSQL(place) if is_url else SQLite(self.folder)
        self.audit = AuditLog(self.db)
        self.approvals = Approvals(self.db, self.audit)
        self._prepare()

    def _prepare(self) -> None:
        with self.db.transaction():
            self.db.run("CREATE TABLE IF NOT EXISTS kraal (format INTEGER NOT NULL)")
            row = self.db.one("SELECT format FROM kraal")
            if row is None:
                # Only this spelling makes SQLite use the number as the row's address.
                serial = "INTEGER" if isinstance(self.db, SQLite) else "BIGINT"
                for statement in _SCHEMA.format(serial=serial).split(";"):
                    self.db.run(statement)
                self.db.run("INSERT INTO kraal VALUES (?)", FORMAT)
            elif row[0] != FORMAT:
                raise StoreError(
                    f"The store at {self.db.where} has format {row[0]}, and this Kraal reads "
                    f"format {FORMAT}. Upgrade Kraal."
                )

    def open(
        self,
        id: str,
        policy: Mapping[str, str],
        digest: str,
        *,
        mode: Mode,
        workspace: str | None,
        enforce: bool,
    ) -> SessionInfo:
        """The session of that id, which is started with these settings if it is new."""
        if not (0 < len(id) <= 512 and id.isprintable()):
            raise UsageError(f"A session id is 1 to 512 printable characters, not {id[:40]!r}.")
        with self.db.transaction():
            if not (found := self._sessions("WHERE id = ?", id)):
                if not self.db.one("SELECT 1 FROM policies WHERE digest = ?", digest):
                    self.db.run("INSERT INTO policies VALUES (?,?)", digest, to_json(dict(policy)))
                info = SessionInfo(
                    id, time.time(), mode, workspace, digest, secrets.token_hex(16), None
                )
                author = to_json(TRUSTED.to_json())
                self.db.run("INSERT INTO sessions VALUES (?,?,?,?,?,?,?,NULL)", *info[:6], author)
                body = {"mode": mode, "policy": digest, "enforce": enforce}
                self.audit.append(id, "session", body)
                return info
            if found[0].policy != digest:
                self.audit.append(id, "policy", {"kept": found[0].policy, "offered": digest})
            return found[0]

    def sessions(self, limit: int = 100) -> list[SessionInfo]:
        """Newest first."""
        return self._sessions("ORDER BY created DESC LIMIT ?", limit)

    def session(self, id: str) -> SessionInfo:
        if found := self._sessions("WHERE id = ?", id):
            return found[0]
        raise UsageError(f"The store at {self.db.where} has no session {id!r}. Check the id.")

    def ledger(self, session: str) -> Ledger:
        return Ledger(self.db, self.audit, session, self.session(session).salt)

    def completed(self, tool: str) -> list[Call]:
        """One tool's calls that are done, in all sessions, oldest session first."""
        sql = (
            "SELECT calls.* FROM calls JOIN sessions ON id = session"
            " WHERE tool = ? AND state = 'done' ORDER BY created, number"
        )
        return list(map(Call._make, self.db.run(sql, tool)))

    def policy_files(self, digest: str) -> dict[str, str]:
        row = self.db.one("SELECT files FROM policies WHERE digest = ?", digest)
        if row is None or policy_digest(files := json.loads(row[0])) != digest:
            raise StoreError(f"Stored policy {digest[:12]} is damaged. Start a new session.")
        return files  # type: ignore[no-any-return]

    def close(self) -> None:
        self.db.close()

    def _sessions(self, clause: str, *values: object) -> list[SessionInfo]:
        columns = ", ".join(SessionInfo._fields)
        rows = self.db.run(f"SELECT {columns} FROM sessions {clause}", *values)
        return list(map(SessionInfo._make, rows))
