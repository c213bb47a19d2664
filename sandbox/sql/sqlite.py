"""A statement on SQLite.

SQLite's authorizer names every table that a statement, its triggers and its cascades may write.
Temporary triggers on those note the keys of the rows that are touched, and a second connection,
which does not see the open transaction, gives those rows as they were.
"""

from __future__ import annotations

import json
import re
import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from kraal.runtime.errors import ConflictError, SandboxError
from kraal.sandbox.sql import rows
from kraal.sandbox.sql.rows import Table, quoted

_MAX_GROWTH = 2**30
_READS = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_RECURSIVE}
_WRITES = {sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE}
_UNSAFE_FUNCTIONS = {"load_extension", "fts3_tokenizer"}
_PRAGMAS = {
    *("table_info", "table_xinfo", "table_list", "index_list", "index_info", "index_xinfo"),
    *("foreign_key_list", "data_version"),
}
_UNAVAILABLE = {"SQLITE_CANTOPEN", "SQLITE_NOTADB", "SQLITE_CORRUPT", "SQLITE_FULL", "SQLITE_BUSY"}

Key = tuple[Any, ...]


class _Shape(NamedTuple):
    columns: list[str]
    """Those that can be written, after the row id if no column holds that."""
    key: list[str]

    def match(self) -> str:
        return " AND ".join(f"{quoted(column)} = ?" for column in self.key)


class Sqlite:
    def __init__(self, path: Path, read_only: bool, seconds: float) -> None:
        self._path, self._read_only, self._seconds = path, read_only, seconds
        self._written: set[str] = set()
        self._touched: dict[int, set[Key]] = defaultdict(set)
        self._touches = 0
        with self.errors():
            self._db = self._connect()

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(
            f"{self._path.as_uri()}?mode=rw",
            timeout=rows.LOCK_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            uri=True,
        )

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OverflowError) as error:
            if any(len(keys) > rows.MAX_CHANGED for keys in self._touched.values()):
                raise rows.too_many() from None
            code = getattr(error, "sqlite_errorname", None) or ""
            if code in _UNAVAILABLE or code.startswith("SQLITE_IOERR"):
                raise SandboxError(f"Cannot use {self._path}: {error}. Nothing changed.") from None
            if code == "SQLITE_INTERRUPT":
                raise ValueError(f"The statement took over {self._seconds:g} s.") from None
            if code == "SQLITE_AUTH":
                raise ValueError("A statement may only read and change rows.") from None
            raise ValueError(f"SQLite refused the statement: {error}") from None

    def run(
        self, statement: str, parameters: Sequence[Any]
    ) -> tuple[list[dict[str, Any]] | None, list[Table]]:
        db = self._db
        db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, rows.MAX_BYTES)
        db.execute("PRAGMA foreign_keys = ON")
        # The first try takes no write lock. It answers a query, or tells what else is written.
        db.execute("PRAGMA query_only = ON")
        try:
            return self._execute(statement, parameters), []
        except sqlite3.OperationalError as error:
            if self._read_only or error.sqlite_errorname != "SQLITE_READONLY":
                raise
        db.execute("PRAGMA query_only = OFF")
        # Spilling to the file would lock out the second connection, and every other reader.
        db.execute("PRAGMA cache_spill = OFF")
        db.execute("BEGIN IMMEDIATE")
        pages = self._one("PRAGMA page_count") + _MAX_GROWTH // self._one("PRAGMA page_size")
        db.execute(f"PRAGMA max_page_count = {pages}")
        shapes = {name: self._shape(name) for name in sorted(self._written)}
        self._watch(shapes)
        result = self._execute(statement, parameters)
        if all(shapes.values()) and db.total_changes > self._touches:
            raise SandboxError("The statement changed rows that were not seen. Run it again.")
        tables = []
        with closing(self._connect()) as before:
            before.execute("BEGIN")
            schema = (sql for (sql,) in db.execute("SELECT sql FROM main.sqlite_master") if sql)
            replaces = any(re.search(r"(?i)replace", sql) for sql in (statement, *schema))
            for number, (name, shape) in enumerate(shapes.items()):
                if shape is None:
                    if db.total_changes:
                        tables.append(Table(name, [], [], reversible=False))
                elif shape.key:
                    keys = self._touched[number]
                    if changed := self._compare(before, name, shape, keys, replaces):
                        tables.append(Table(name, shape.columns, changed, reversible=True))
        return result, tables

    def _execute(self, statement: str, parameters: Sequence[Any]) -> list[dict[str, Any]] | None:
        deadline = time.monotonic() + self._seconds
        self._db.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
        self._db.set_authorizer(self._authorize)
        try:
            with closing(self._db.execute(statement, parameters)) as cursor:
                names = [column[0] for column in cursor.description or ()]
                return rows.records(names, cursor) if names else None
        finally:
            self._db.set_authorizer(None)
            self._db.set_progress_handler(None, 0)

    def _authorize(self, action: int, first: str | None, second: str | None, *_: object) -> int:
        # SQLite itself refuses a write to the schema, and reports one to open a virtual table.
        if action in _WRITES and first and first != "sqlite_master":
            self._written.add(first)
        allowed = (
            action in _READS | _WRITES
            or (action == sqlite3.SQLITE_FUNCTION and second not in _UNSAFE_FUNCTIONS)
            or (action == sqlite3.SQLITE_PRAGMA and (first or "").lower() in _PRAGMAS)
            or (action == sqlite3.SQLITE_PRAGMA and (first, second) == ("page_size", None))
        )
        return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY

    def _shape(self, name: str) -> _Shape | None:
        """`None` if its rows cannot be watched. A view has no key, and no rows of its own."""
        query = "SELECT type, wr FROM pragma_table_list WHERE schema = 'main' AND name = ?"
        kind, without_rowid = self._db.execute(query, (name,)).fetchone() or ("virtual", 0)
        if kind == "view":
            return _Shape([], [])
        if kind != "table" or name.startswith("sqlite_"):
            return None
        query = "SELECT name, pk, hidden FROM pragma_table_xinfo(?)"
        described = self._db.execute(query, (name,)).fetchall()
        columns = [column for column, _, hidden in described if not hidden]
        key = [column for column, position, _ in described if position]
        # A primary key that has no index is the row id itself.
        indexed = "SELECT count(*) FROM pragma_index_list(?) WHERE origin = 'pk'"
        if without_rowid or (key and not self._one(indexed, name)):
            return _Shape(columns, key)
        taken = {column.lower() for column, _, _ in described}
        free = [alias for alias in ("rowid", "_rowid_", "oid") if alias not in taken]
        return _Shape([free[0], *columns], free[:1]) if free else None

    def _watch(self, shapes: dict[str, _Shape | None]) -> None:
        def touch(number: int, *key: Any) -> None:
            self._touches += 1
            self._touched[number].add(key)
            if len(self._touched[number]) > rows.MAX_CHANGED:
                raise rows.too_many()

        self._db.create_function("kraal_touch", -1, touch)
        for number, (name, shape) in enumerate(shapes.items()):
            if not shape or not shape.key:
                continue
            for event, sides in ("INSERT", "NEW"), ("UPDATE", "OLD NEW"), ("DELETE", "OLD"):
                calls = ", ".join(
                    f"kraal_touch({number}, {', '.join(f'{side}.{quoted(c)}' for c in shape.key)})"
                    for side in sides.split()
                )
                self._db.execute(
                    f"CREATE TEMP TRIGGER kraal_{number}_{event} AFTER {event} "
                    f"ON main.{quoted(name)} BEGIN SELECT {calls}; END"
                )

    def _compare(
        self, before: sqlite3.Connection, name: str, shape: _Shape, keys: set[Key], replaces: bool
    ) -> list[rows.Row]:
        def changed() -> list[rows.Row]:
            return rows.compare(*(_read(db, name, shape, keys) for db in (before, self._db)))

        found = changed()
        if replaces and keys:
            # REPLACE deletes the rows in its way without firing a trigger.
            count = f"SELECT count(*) FROM {quoted(name)}"
            growth = self._one(count) - before.execute(count).fetchone()[0]
            if growth != sum(row.after - row.before for row in found):
                every = f"SELECT {_list(shape.key)} FROM {quoted(name)}"
                keys |= set(before.execute(every)).difference(self._db.execute(every))
                return changed()
        return found

    def count(self, table: Table) -> list[int]:
        if not self._db.in_transaction:
            self._db.execute("PRAGMA foreign_keys = OFF")
            self._db.execute("BEGIN IMMEDIATE")
        shape = self._shape(table.name)
        if not shape or shape.columns != table.columns:
            raise ConflictError(f"The columns of {table.name} have changed since.")
        keys = [_values(row.key) for row in table.rows]
        present = {text for text, _ in _read(self._db, table.name, shape, keys)}
        return [row.text in present for row in table.rows]

    def size(self, table: Table, limit: int) -> int:
        return self._one(f"SELECT count(*) FROM (SELECT 1 FROM {quoted(table.name)} LIMIT {limit})")

    def apply(self, tables: list[Table]) -> None:
        db, names = self._db, {table.name.lower() for table in tables}
        orphans = self._orphans(names)
        # Python 3.11 cannot switch triggers off. No one else sees them gone.
        query = (
            "SELECT name, tbl_name, sql FROM sqlite_master WHERE type = 'trigger' ORDER BY rowid"
        )
        triggers = [(name, sql) for name, on, sql in db.execute(query) if on.lower() in names]
        for name, _ in triggers:
            db.execute(f"DROP TRIGGER {quoted(name)}")
        for table in tables:
            shape, name = self._shape(table.name), quoted(table.name)
            assert shape, "count() has checked it"
            gone = (_values(row.key) for row in table.rows if row.before)
            db.executemany(f"DELETE FROM {name} WHERE {shape.match()}", gone)
            marks = ", ".join("?" * len(shape.columns))
            insert = f"INSERT OR ABORT INTO {name} ({_list(shape.columns)}) VALUES ({marks})"
            try:
                db.executemany(insert, (_values(row.text) for row in table.rows if row.after))
            except sqlite3.IntegrityError as error:
                raise ConflictError(f"Later rows are in the way: {error}.") from None
        for _, sql in triggers:
            db.execute(sql)
        if broken := self._orphans(names) - orphans:
            raise ConflictError(f"Later work on {broken.pop()[0]} would break a foreign key.")

    def _orphans(self, names: set[str]) -> set[Key]:
        links = self._db.execute(
            'SELECT t.name, k."table" FROM sqlite_master t, pragma_foreign_key_list(t.name) k '
            "WHERE t.type = 'table'"
        )
        children = {child for child, parent in links if {child.lower(), parent.lower()} & names}
        check = "SELECT * FROM pragma_foreign_key_check(?)"
        return {row for child in children for row in self._db.execute(check, (child,))}

    def _one(self, query: str, *parameters: str) -> int:
        return int(self._db.execute(query, parameters).fetchone()[0])

    def commit(self) -> None:
        self._db.commit()

    def close(self) -> None:
        self._db.close()


def _read(
    db: sqlite3.Connection, name: str, shape: _Shape, keys: Iterable[Sequence[Any]]
) -> Iterator[tuple[str, str]]:
    query = f"SELECT {_list(shape.columns)} FROM {quoted(name)} WHERE {shape.match()}"
    positions = [shape.columns.index(column) for column in shape.key]
    seen = set()  # Under a collation, two keys may find one row.
    for key in keys:
        for row in db.execute(query, key):
            if (own := _text([row[position] for position in positions])) not in seen:
                seen.add(own)
                yield _text(row), own


_text = json.JSONEncoder(ensure_ascii=False, default=lambda blob: {"hex": blob.hex()}).encode
_values = json.JSONDecoder(object_hook=lambda blob: bytes.fromhex(blob["hex"])).decode


def _list(columns: list[str]) -> str:
    return ", ".join(map(quoted, columns))
