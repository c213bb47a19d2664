"""What the adapters of all frameworks share: how they treat what did not pass the gate."""

from __future__ import annotations

from kraal.runtime.errors import UsageError
from kraal.runtime.labels import PRIVATE, Label, Level
from kraal.runtime.records import dump_label, load_label
from kraal.runtime.session import Session


def label_of(name: str) -> Label:
    """For what reached the model from this source, and not through the gate."""
    return Label((name,), Level.UNTRUSTED, PRIVATE)


UNSEEN = label_of("history")


class Unguarded(UsageError):
    def __init__(self, name: str, problem: str, fix: str) -> None:
        super().__init__(
            f"{name} {problem}, so Kraal cannot guard it. {fix}, or accept that with "
            f"unguarded=[{name!r}]."
        )


def author_of_step(session: Session, step: str) -> Label:
    """Calls that were written together do not see each other's results, whichever is first."""
    with session.ledger.db.transaction():
        if not (text := session.ledger.note(f"author:{step}")):
            session.ledger.set_note(f"author:{step}", text := dump_label(session.author))
    return load_label(text)
