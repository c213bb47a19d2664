"""Which session a gateway works in.

MCP does not say where a conversation begins, and a client may restart its servers in the middle of
one. So what the model has seen belongs to the servers' file, until the operator resets it.
"""

from __future__ import annotations

import hashlib
from pathlib import Path

from kraal.policies import load_policy
from kraal.runtime.errors import UsageError
from kraal.runtime.ledger import SHARED, Ledger
from kraal.runtime.oversight import Oversight
from kraal.runtime.plan.host import Limits
from kraal.runtime.session import Session, Setup
from kraal.runtime.store import Store, policy_digest
from kraal.wiring import Kraal


class Sessions:
    def __init__(self, store: Store, file: Path) -> None:
        self.name = f"mcp-{short(str(file.resolve()))[:8]}"
        self.notes = Ledger(store.db, store.audit, SHARED, "")
        self._store, self._file = store, file

    def resets(self) -> int:
        return int(self.notes.note(f"{self.name}:resets") or 0)

    def reset(self) -> None:
        with self._store.db.transaction(durable=True):
            latest = self.latest()
            self._store.ledger(latest).record("event", {"event": "reset"})
            self.notes.set_note(f"{self.name}:resets", self.resets() + 1)

    def latest(self) -> str:
        if not (id := self.notes.note(f"{self.name}:latest")):
            raise UsageError(f"No gateway has served {self._file}. Check the path and --state.")
        return str(id)

    def for_pins(self) -> Session:
        """Holds the requests to accept a changed definition where there is no gateway."""
        store, policy = self._store, load_policy(None)
        rules = (policy.files, policy_digest(policy.files))
        info = store.open(f"{self.name}-pins", *rules, mode="track", workspace=None, enforce=True)
        return Session(
            store, info, Setup(policy, {}, Oversight(), None, {}, None, None, Limits(), True)
        )

    def open(self, kraal: Kraal, resets: int) -> Session:
        """A session keeps its policy and replays its plans, so another policy, mode or set of
        tools gets another session. That takes over the labels of the rest, and their stop."""
        rules = (
            policy_digest(kraal.policy.files),
            kraal.workspace and kraal.workspace.scope,
            sorted(kraal.tools) if kraal.mode == "plan" else None,
        )
        family = f"{self.name}-{resets}"
        session = kraal.session(f"{family}-{short(repr(rules))[:8]}")
        with self._store.db.transaction(durable=True):
            others = [id for id in self.notes.note(family) or () if id != session.id]
            for author, stopped in (self._store.ledger(id).status() for id in others):
                session.observe(author)
                if stopped is not None and session.ledger.status()[1] is None:
                    session.stop(stopped)
            self.notes.set_note(family, [*others, session.id])
            self.notes.set_note(f"{self.name}:latest", session.id)
        return session


def short(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=16).hexdigest()
