"""What a session has done to each file and table, counting only the actions that stand."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping
from functools import cache, partial
from typing import Any, NamedTuple

from kraal.runtime.ledger import Ledger
from kraal.runtime.undo import stands

# So many actions on one thing can be undone before it counts as untouched.
_DEPTH = 3


class Memo(NamedTuple):
    time: float
    own: bool = False
    """The session made it, and all that is under it, out of nothing that was there before."""
    lost: float = 0
    """The share of the original that the session has taken so far."""
    worth: float = 0
    """Of the original, since what is left may look like less."""
    restorable: bool = False
    """Git held the original."""


class Memory:
    """A guard does not learn whether its action ran, so each memo has that action's number."""

    def __init__(self, ledger: Ledger, prefix: str, number: int, names: Iterable[str]) -> None:
        self._ledger, self._prefix, self._number = ledger, prefix, number
        self._stands = cache(partial(stands, ledger))
        keys = {self._key(name): name for name in names}
        self._rows: dict[str, list[Any]] = {
            keys[key]: rows for key, rows in ledger.notes(list(keys)).items()
        }

    def get(self, name: str) -> Memo | None:
        for number, *memo in self._rows.get(name, ()):
            if number != self._number and self._stands(number):
                return Memo(*memo)
        return None

    def save(self, memos: Mapping[str, Memo]) -> None:
        if not memos:
            return
        with self._ledger.db.transaction():
            for name, memo in memos.items():
                rows = self._rows.get(name, [])
                # Tries that came to nothing must not push out the memo that stands.
                while rows and not self._took_effect(rows[0][0]):
                    rows = rows[1:]
                self._ledger.set_note(self._key(name), [[self._number, *memo], *rows[:_DEPTH]])

    def _took_effect(self, number: int) -> bool:
        if self._stands(number):
            return True
        call = self._ledger.get(str(number))
        return call is not None and call.state not in ("denied", "failed")

    def _key(self, name: str) -> str:
        # A path may be longer than a key can be.
        short = name if len(name) < 200 else hashlib.sha256(name.encode()).hexdigest()
        return f"{self._prefix}:{short}"
