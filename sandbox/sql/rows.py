"""The rows that a statement changed, in one form for every database."""

from __future__ import annotations

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, NamedTuple, Protocol

from kraal.runtime.actions import Change, Entry
from kraal.runtime.text import one_line

MAX_CHANGED = 100_000
MAX_RESULT = 10_000
MAX_BYTES = 32 * 2**20
LOCK_SECONDS = 5
_SHOWN = 40


class Row(NamedTuple):
    text: str
    """All its values, exactly, as its database can read them back."""
    key: str
    """What names it across an update. It is empty if the table has no key."""
    before: int
    """How many such rows there were. Only a table without a key can have two."""
    after: int


class Table(NamedTuple):
    name: str
    columns: list[str]
    rows: list[Row]
    """Empty if the table was written, but its rows cannot be seen."""
    reversible: bool

    def reversed(self) -> Table:
        return self._replace(rows=[Row(r.text, r.key, r.after, r.before) for r in self.rows])

    def split(self) -> tuple[list[Row], list[tuple[Row, Row]], list[Row]]:
        """The rows that were deleted, the pairs of those updated, and the rows that were added."""
        gone = [row for row in self.rows for _ in range(row.before - row.after)]
        come = [row for row in self.rows for _ in range(row.after - row.before)]
        new = {row.key: row for row in come if row.key}
        pairs = [(row, new[row.key]) for row in gone if row.key in new]
        kept = {old.key for old, _ in pairs}
        return [r for r in gone if r.key not in kept], pairs, [r for r in come if r.key not in kept]


class Transaction(Protocol):
    """A connection of its own, on which nothing is real before `commit`."""

    def errors(self) -> AbstractContextManager[None]:
        """Raises `ValueError` for a bad statement, and Kraal's errors for the rest."""

    def run(
        self, statement: str, parameters: Sequence[Any]
    ) -> tuple[list[dict[str, Any]] | None, list[Table]]:
        """The rows that it returned, if it returns any, and all that it changed."""

    def count(self, table: Table) -> list[int]:
        """How often each of these rows is in the database now."""

    def size(self, table: Table, limit: int) -> int:
        """How many rows it has now, counted up to `limit`."""

    def apply(self, tables: list[Table]) -> None:
        """Make just this change, with no trigger firing, or raise `ConflictError`."""

    def commit(self) -> None: ...

    def close(self) -> None: ...


def compare(before: Iterable[tuple[str, str]], after: Iterable[tuple[str, str]]) -> list[Row]:
    """The rows, each a text and a key, that are not as often on one side as on the other."""
    old, new = Counter(_bounded(before)), Counter(_bounded(after))
    return [Row(*row, old[row], new[row]) for row in sorted(old | new) if old[row] != new[row]]


def _bounded(rows: Iterable[tuple[str, str]]) -> Iterable[tuple[str, str]]:
    size = 0
    for count, row in enumerate(rows, 1):
        size += len(row[0])
        if count > MAX_CHANGED or size > MAX_BYTES:
            raise too_many()
        yield row


def too_many() -> ValueError:
    return ValueError(
        f"The statement changes over {MAX_CHANGED:,} rows or {MAX_BYTES:,} bytes of one table, "
        "and was rolled back. Do it in batches."
    )


def records(names: Sequence[str], rows: Iterable[Sequence[Any]]) -> list[dict[str, Any]]:
    keys: dict[str, None] = {}
    for name in names:  # A join may give two columns one name.
        while name in keys:
            name += "_"
        keys[name] = None
    found, size = [], 0
    for row in rows:
        size += sum(len(value if isinstance(value, str | bytes) else str(value)) for value in row)
        found.append(dict(zip(keys, row, strict=True)))
        if len(found) > MAX_RESULT or size > MAX_BYTES:
            raise ValueError(
                f"The result is over {MAX_RESULT:,} rows or {MAX_BYTES:,} bytes. "
                "Add a LIMIT, select fewer columns, or aggregate."
            )
    return found


def change(tables: list[Table]) -> Change:
    entries = []
    for table in tables:
        deleted, updated, added = (len(part) for part in table.split())
        counts: list[tuple[Literal["add", "modify", "delete"], int, int]] = [
            ("delete", deleted, 0),
            ("modify", updated, updated),
            ("add", 0, added),
        ]
        counts = [count for count in counts if count[1] or count[2]] or [("modify", 0, 0)]
        entries += [Entry(table.name, op, "rows", before, after) for op, before, after in counts]
    digest = hashlib.sha256(json.dumps(tables).encode()).hexdigest()
    return Change(tuple(entries), digest, lambda: "\n".join(map(_diff, tables)))


def _diff(table: Table) -> str:
    if not table.rows:
        return f"{one_line(table.name)}: written, but its rows cannot be seen"
    deleted, updated, added = table.split()
    lines = [f"{table.name} ({', '.join(table.columns)})"]
    for verb, groups in (
        ("deleted", [[f"-{row.text}"] for row in deleted]),
        ("updated", [[f"-{old.text}", f"+{new.text}"] for old, new in updated]),
        ("added", [[f"+{row.text}"] for row in added]),
    ):
        if groups:
            cut = f", of which {_SHOWN} are shown" * (len(groups) > _SHOWN)
            lines.append(f"@@ {len(groups):,} {verb}{cut} @@")
            lines += [line for group in groups[:_SHOWN] for line in group]
    return "\n".join(one_line(line[:500]) + "..." * (len(line) > 500) for line in lines)


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
