"""Stages a statement, and takes it back. A receipt holds the rows, so there is no other journal."""

from __future__ import annotations

import base64
import json
import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from kraal.runtime.actions import Change
from kraal.runtime.codec import pack, unpack
from kraal.runtime.errors import ConflictError, StoreError
from kraal.runtime.survey import Loss
from kraal.sandbox.sql import rows
from kraal.sandbox.sql.rows import Row, Table, Transaction

VERSION = 1
MAX_RECEIPT = 4 * 2**20
_MANY_ROWS = 10

# PostgreSQL nests comments and SQLite does not, so one that opens another ends the search.
_FIRST_WORD = re.compile(r"(?:[\s(]|--[^\r\n]*|/\*(?:(?!/\*|\*/).)*\*/)*(\w*)", re.DOTALL)
_ALLOWED = {"select", "with", "values", "table", "insert", "update", "delete", "replace", "merge"}


@dataclass(frozen=True, slots=True)
class SqlStager:
    scope: str
    begin: Callable[[], Transaction]

    def stage(self, args: Mapping[str, Any]) -> StagedRows:
        statement = args["statement"].removeprefix("\ufeff")
        first = _FIRST_WORD.match(statement)
        if not first or first[1].lower() not in _ALLOWED or "\0" in statement:
            raise ValueError(
                "Give one SELECT, INSERT, UPDATE or DELETE. Each call is its own transaction, and "
                "cannot change the schema. Tables are listed in "
                "sqlite_schema (SQLite) or information_schema.columns (PostgreSQL)."
            )
        with self._opened() as transaction:
            value, tables = transaction.run(statement, args["parameters"] or ())
            if value is None:
                value = [{"rows_changed": sum(len(part) for t in tables for part in t.split())}]
            if not tables:
                transaction.close()
            return StagedRows(transaction, tables, value)

    def reopen(self, token: str) -> StagedRows | None:
        """Apply the very rows that were shown. A second run would give other ids and times."""
        tables, value = _unpack(token)
        try:
            with self._opened() as transaction:
                if _is_applied(transaction, tables):
                    raise ConflictError("Someone has made this change meanwhile.")
                transaction.apply(tables)
                return StagedRows(transaction, tables, value)
        except ConflictError:
            return None

    def preview(self, receipt: str) -> Change:
        tables = [table.reversed() for table in _unpack(receipt)[0]]
        with closing(transaction := self.begin()), transaction.errors():
            undone = all(transaction.count(t) == [row.after for row in t.rows] for t in tables)
        return rows.change([] if undone else tables)

    def undo(self, receipt: str) -> None:
        self._apply([table.reversed() for table in _unpack(receipt)[0]])

    def redo(self, receipt: str) -> None:
        self._apply(_unpack(receipt)[0])

    def _apply(self, tables: list[Table]) -> None:
        with closing(transaction := self.begin()), transaction.errors():
            if not _is_applied(transaction, tables):
                transaction.apply(tables)
                transaction.commit()

    @contextmanager
    def _opened(self) -> Iterator[Transaction]:
        """A transaction that stays open, unless this fails."""
        transaction = self.begin()
        try:
            with transaction.errors():
                yield transaction
        except BaseException:
            transaction.close()
            raise


@dataclass
class StagedRows:
    _transaction: Transaction
    _tables: list[Table]
    value: Any
    events: tuple[Mapping[str, Any], ...] = ()

    @cached_property
    def change(self) -> Change:
        return replace(
            rows.change(self._tables), survey=_RowSurvey(self._transaction, self._tables)
        )

    @cached_property
    def receipt(self) -> str | None:
        if not all(table.reversible for table in self._tables):
            return None
        receipt = _pack(self._tables, None)
        return receipt if len(receipt) <= MAX_RECEIPT else None

    def commit(self) -> None:
        with closing(self._transaction), self._transaction.errors():
            if self._tables:
                self._transaction.commit()

    def discard(self) -> None:
        self._transaction.close()

    def hold(self) -> str | None:
        """No lock is kept while a person decides."""
        self.discard()
        return _pack(self._tables, self.value) if self._tables and self.receipt else None


@dataclass(frozen=True, slots=True)
class _RowSurvey:
    transaction: Transaction
    tables: list[Table]

    def losses(self) -> list[Loss]:
        found = []
        for table in self.tables:
            deleted, updated, added = (len(part) for part in table.split())
            if not table.rows or not table.rows[0].key:
                # With no key, an update looks like a delete and an insert.
                updated = min(deleted, added)
                deleted, added = deleted - updated, added - updated
            if lost := deleted + updated / 2:
                # Counting stops where the share no longer matters, so its cost follows the change.
                with self.transaction.errors():
                    now = self.transaction.size(table, added + 1000 * (deleted + updated))
                had = now - added + deleted
                if updated == had >= _MANY_ROWS:  # As when the WHERE was forgotten.
                    lost = had
                found.append(Loss(table.name, "table", lost, lost / had))
        return found


def _is_applied(transaction: Transaction, tables: list[Table]) -> bool:
    """Whether the database is as after this change. If it is not as before it either, refuse."""
    counts = [(table, transaction.count(table)) for table in tables]
    if all(now == [row.after for row in table.rows] for table, now in counts):
        return True
    for table, now in counts:
        if now != [row.before for row in table.rows]:
            raise ConflictError(
                f"Nothing was changed, because rows of {table.name} changed since. "
                "Undo that later work first."
            )
    return False


def _pack(tables: list[Table], value: Any) -> str:
    packed = zlib.compress(json.dumps([tables, pack(value)]).encode(), 1)
    return f"{VERSION}:{base64.b64encode(packed).decode()}"


def _unpack(text: str) -> tuple[list[Table], Any]:
    version, _, packed = text.partition(":")
    if version != str(VERSION):
        raise StoreError(f"This SQL receipt has format {version[:9]}. Upgrade Kraal.")
    tables, value = json.loads(zlib.decompress(base64.b64decode(packed)))
    found = [Table(n, c, [Row(*row) for row in changed], r) for n, c, changed, r in tables]
    return found, unpack(value)
