"""Authority for a finite horizon, and what a guarantee over that horizon is worth."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable
from typing import ClassVar, NamedTuple, Self

from pydantic import Field, model_validator

from kraal.guards.budget import Window
from kraal.guards.settings import Settings
from kraal.runtime.actions import ALLOW, Action, Charge, Reason, Verdict
from kraal.runtime.audit import Record
from kraal.runtime.errors import UsageError
from kraal.runtime.ledger import Ledger
from kraal.runtime.oversight import Context

_RENEWAL = "renewal"


class Lease(Settings):
    """A term ends after so many `actions` or so much `time`, whichever comes first."""

    account: ClassVar[str] = "the lease"

    actions: int | None = Field(default=None, gt=0)
    time: Window = None

    @model_validator(mode="after")
    def _ends(self) -> Self:
        if self.actions is None and self.time is None:
            raise ValueError("give `actions`, or a `time` such as `8h`, or both.")
        return self

    def check(self, action: Action, context: Context) -> Verdict:
        if context.run < 0:
            return ALLOW  # It is a person's undo.
        ledger = context.ledger
        term, since = _term(ledger)
        charge = Charge(f"term {term} of {self.account}", 1, self.actions)
        # A call that comes back with its diff may already have been charged.
        spent = action.change is None and ledger.exceeds(charge)
        if spent or (self.time and time.time() >= since + self.time):
            said = f"The lease has ended. `kraal approvals renew {ledger.session}` renews it."
            return Verdict("deny", (Reason("lease", said),), charges=(charge,))
        return Verdict("allow", charges=(charge,))


def renew(ledger: Ledger) -> int:
    """Start a new term now, and return its number. What was left of the old one lapses."""
    with ledger.db.transaction(durable=True):
        if ledger.status()[1] is not None:
            raise UsageError(f"Session {ledger.session} was stopped for good. Start a new one.")
        term = _term(ledger)[0] + 1
        ledger.set_note(_RENEWAL, (term, time.time()))
        ledger.record(_RENEWAL, {"term": term})
    return term


def _term(ledger: Ledger) -> tuple[int, float]:
    first = "SELECT 1, created FROM sessions WHERE id = ?"
    term, since = ledger.note(_RENEWAL) or ledger.db.one(first, ledger.session)
    return term, since


class Guarantee(NamedTuple):
    """Lower bounds on the chance that the world model was right at every step."""

    steps: int
    product: float
    """If the error rate holds at each step, given no error before it (Dalrymple et al., 2024)."""
    union: float
    """However the errors depend on each other."""


def guarantee(steps: int, error_rate: float) -> Guarantee:
    if not 0 <= error_rate < 1:
        raise UsageError(f"An error rate is from 0 to below 1, such as 1e-5, not {error_rate}.")
    product = math.exp(steps * math.log1p(-error_rate))
    return Guarantee(steps, product, max(0.0, 1 - steps * error_rate))


def steps_by_term(records: Iterable[Record]) -> list[int]:
    """How many calls ran in each term, by one session's audit log."""
    terms, ran = [0], set()
    for record in records:
        if record.kind == _RENEWAL:
            terms.append(0)
        elif record.kind == "verdict":
            body = record.body
            if (body["decision"] == "allow" or "ran" in body) and body["action"] not in ran:
                ran.add(body["action"])
                terms[-1] += 1
    return terms
