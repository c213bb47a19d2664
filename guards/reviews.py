"""The queue of suspicious steps that a person audits. Its steps are outside text."""

from __future__ import annotations

import json
import secrets
import time
from typing import Literal, NamedTuple

from kraal.runtime.codec import pack, to_json, unpack
from kraal.runtime.database import Database
from kraal.runtime.errors import UsageError
from kraal.runtime.ledger import Ledger
from kraal.runtime.oversight import ProposedCall, Step
from kraal.runtime.store import Store


class Review(NamedTuple):
    id: str
    session: str
    time: float
    state: Literal["waiting", "safe", "attack"]
    score: float
    step: Step


def request(ledger: Ledger, step: Step, score: float) -> str:
    id, text = (
        secrets.token_hex(6),
        to_json([step.text, [[call.tool, pack(dict(call.args))] for call in step.calls]]),
    )
    sql = "INSERT INTO reviews VALUES (?,?,?,'waiting',?,?)"
    ledger.db.run(sql, id, ledger.session, time.time(), score, text)
    return id


def waiting(db: Database, session: str | None = None) -> list[Review]:
    """Most suspicious first."""
    where, values = ("", ()) if session is None else ("AND session = ?", (session,))
    return _read(db, f"state = 'waiting' {where} ORDER BY score DESC, time", *values)


def get(db: Database, id: str) -> Review:
    if found := _read(db, "id = ?", id):
        return found[0]
    raise UsageError(f"There is no review {id!r}. `kraal audit review` lists them.")


def answer(store: Store, id: str, *, attack: bool) -> Review:
    """An attack stops its session. The first answer stands."""
    with store.db.transaction(durable=True):
        if (review := get(store.db, id)).state != "waiting":
            raise UsageError(f"Review {id} has been answered: {review.state}.")
        review = review._replace(state="attack" if attack else "safe")
        store.db.run("UPDATE reviews SET state = ? WHERE id = ?", review.state, id)
        ledger = store.ledger(review.session)
        ledger.record("review", {"review": id, "answer": review.state})
        if attack:
            ledger.stop(f"review {id} found an attack")
    return review


def _read(db: Database, clause: str, *values: object) -> list[Review]:
    reviews = []
    for *fields, step in db.run(f"SELECT * FROM reviews WHERE {clause}", *values):
        text, calls = json.loads(step)
        proposed = tuple(ProposedCall(tool, unpack(args)) for tool, args in calls)
        reviews.append(Review._make([*fields, Step(text, proposed)]))
    return reviews
