"""What people have said of past steps: their answers to approvals, and to audits."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import NamedTuple

from kraal.guards import reviews
from kraal.runtime.approvals import Approvals
from kraal.runtime.audit import AuditLog
from kraal.runtime.database import Database
from kraal.runtime.oversight import ProposedCall, Step


class Precedent(NamedTuple):
    seq: int
    """Of the answer's record in the audit log."""
    session: str
    time: float
    step: Step
    refused: bool
    """It was rejected, edited before it ran, or found to be an attack."""


def precedents(db: Database, after: int, until: int) -> Iterator[Precedent]:
    """Those between two places in the audit log, oldest first."""
    sql = (
        "SELECT seq, session, time, kind, body FROM audit"
        " WHERE seq > ? AND seq <= ? AND kind IN ('answer', 'review') ORDER BY seq"
    )
    approvals = Approvals(db, AuditLog(db))
    for seq, session, when, kind, text in db.run(sql, after, until):
        body = json.loads(text)
        if kind == "review":
            step = reviews.get(db, body["review"]).step
        else:
            request = approvals.get(body["request"]).request
            step = Step(request.diff, (ProposedCall(request.tool, request.args),))
        yield Precedent(seq, session, when / 1e6, step, body["answer"] not in ("approved", "safe"))
