"""A statement on PostgreSQL.

The locks that the transaction holds name every table that it wrote. A second connection shares
its first snapshot, and so sees those tables as they were. Nothing is installed in the database.
"""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

import psycopg

from kraal.runtime.errors import ConflictError, SandboxError
from kraal.sandbox.sql import rows
from kraal.sandbox.sql.rows import Table, quoted

# These fix how a row is written as text, so that it reads back the same.
_EXACT = """
    SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL extra_float_digits = 3;
    SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = postgres; SET LOCAL TimeZone = UTC;
    SET LOCAL bytea_output = hex; SET LOCAL lc_monetary = 'C'
"""
# A function that acts outside the transaction is volatile, or else native code of an extension.
_UNSAFE_FUNCTIONS = """
    SELECT DISTINCT lower(proname) FROM pg_proc
    WHERE strpos(lower($1), lower(proname)) > 0
      AND (provolatile = 'v' OR provolatile = 's' AND probin IS NOT NULL)
      AND prorettype <> 'trigger'::regtype AND NOT 'internal'::regtype = ANY(proargtypes::oid[])
"""
_HARMLESS = {
    *("random", "random_normal", "clock_timestamp", "timeofday", "gen_random_uuid", "uuidv4"),
    *("uuidv7", "uuid_generate_v4", "pg_relation_size", "pg_total_relation_size", "pg_table_size"),
}
_WRITTEN = """
    SELECT l.relation::regclass::text, c.relkind,
        l.mode <> 'RowExclusiveLock' OR c.relnamespace = 'pg_catalog'::regnamespace
    FROM pg_locks l LEFT JOIN pg_class c ON c.oid = l.relation
    WHERE l.pid = pg_backend_pid() AND l.locktype = 'relation'
      AND l.mode NOT IN ('AccessShareLock', 'RowShareLock')
    UNION SELECT relid::regclass::text, 'r', true FROM pg_stat_xact_sys_tables
    WHERE schemaname = 'pg_catalog' AND n_tup_ins + n_tup_upd + n_tup_del > 0
    ORDER BY 1
"""
_SHAPE = """
    WITH columns AS (
        SELECT * FROM pg_attribute
        WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum
    )
    SELECT array(SELECT attname::text FROM columns),
        array(SELECT attname::text FROM columns WHERE attgenerated = ''),
        array(SELECT attname::text FROM columns WHERE attgenerated = '' AND attidentity <> 'a'),
        array(SELECT attname::text FROM columns, pg_index
              WHERE indrelid = c.oid AND indisprimary AND attnum = ANY(indkey)),
        array(SELECT ARRAY[tgname::text, tgenabled::text] FROM pg_trigger
              WHERE tgrelid = c.oid AND tgenabled IN ('O', 'A') AND NOT tgisinternal),
        has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(relnamespace, 'USAGE')
            AND NOT row_security_active(c.oid),
        has_table_privilege(c.oid, 'INSERT') AND has_table_privilege(c.oid, 'UPDATE')
            AND has_table_privilege(c.oid, 'DELETE') AND NOT relhasrules,
        pg_has_role(relowner, 'USAGE')
    FROM pg_class c WHERE c.oid = $1::regclass
"""


class _Shape(NamedTuple):
    columns: list[str]
    inserted: list[str]
    updated: list[str]
    key: list[str]
    triggers: list[list[str]]
    visible: bool
    writable: bool
    owned: bool


class Postgres:
    def __init__(
        self, url: str, read_only: bool, seconds: float, functions: Collection[str]
    ) -> None:
        self._url, self._seconds = url, seconds
        self._functions = _HARMLESS | {name.lower() for name in functions}
        with self.errors():
            self._db = self._connect("READ ONLY" if read_only else "READ WRITE")
            [(self._snapshot,)] = self._db.execute("SELECT pg_export_snapshot()")
        self._places: dict[str, dict[str, list[str]]] = {}

    def _connect(self, access: str) -> psycopg.Connection[Any]:
        db = psycopg.connect(
            self._url,
            autocommit=True,
            cursor_factory=psycopg.RawCursor,
            prepare_threshold=None,
            client_encoding="utf8",
            connect_timeout=10,
        )
        db.execute(
            f"BEGIN ISOLATION LEVEL REPEATABLE READ {access};"
            f"SET LOCAL statement_timeout = {max(int(self._seconds * 1000), 1)};"
            f"SET LOCAL lock_timeout = {rows.LOCK_SECONDS * 1000}; SET LOCAL jit = off"
        )
        return db

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except psycopg.errors.QueryCanceled:
            raise ValueError(f"The statement took over {self._seconds:g} s.") from None
        except (psycopg.errors.SerializationFailure, psycopg.errors.DeadlockDetected):
            raise ConflictError(
                "Someone else changed the same rows meanwhile. Try again."
            ) from None
        except psycopg.OperationalError as error:
            raise SandboxError(f"Cannot use the database: {error}") from None
        except psycopg.Error as error:
            raise ValueError(f"PostgreSQL refused the statement: {error}") from None

    def run(
        self, statement: str, parameters: Sequence[Any]
    ) -> tuple[list[dict[str, Any]] | None, list[Table]]:
        self._check_functions(statement)
        with self._db.cursor() as cursor, closing(cursor.stream(statement, parameters)) as stream:  # type: ignore[type-var]
            # A stream takes one statement alone, and ends in this error if it returns nothing.
            try:
                first = list(itertools.islice(stream, 1))
            except psycopg.ProgrammingError as error:
                if "didn't produce a result" not in str(error) or error.sqlstate:
                    raise
                result = None
            else:
                names = [column.name for column in cursor.description or ()]
                result = rows.records(names, itertools.chain(first, stream))
        tables = self._changes()
        for table in tables:
            if table.rows and not table.rows[0].key:
                # Its twins that were not touched count too, or undo could not tell later work.
                table.rows[:] = [
                    row._replace(before=now - row.after + row.before, after=now)
                    for row, now in zip(table.rows, self.count(table), strict=True)
                ]
        return result, tables

    def _check_functions(self, statement: str) -> None:
        """Refuse the name anywhere, since there are many ways to write a call."""
        if re.search('(?i)u&"', statement):
            raise ValueError('Write names plainly, not as U&"...".')
        for (name,) in self._db.execute(_UNSAFE_FUNCTIONS, [statement]):
            word = rf"(?<![a-z_]){re.escape(name)}(?![a-z0-9_])"
            if name not in self._functions and re.search(word, statement.lower()):
                raise ValueError(
                    f"The function {name} may act outside the transaction. If that word is data, "
                    "pass it as a parameter. The operator can allow it with `functions=`."
                )

    def _changes(self) -> list[Table]:
        # Deferred triggers would otherwise write at commit, where nobody looks.
        self._db.execute(f"SET CONSTRAINTS ALL IMMEDIATE; {_EXACT}")
        written = self._db.execute(_WRITTEN).fetchall()
        for name, kind, beyond_rows in written:
            if beyond_rows or kind == "f":
                raise ValueError(
                    f"A statement may only change rows of this database. This alters {name}."
                )
        if not (names := [name for name, kind, _ in written if kind == "r"]):
            return []
        with self._as_it_was() as before:
            return [table for name in names if (table := self._compare(before, name))]

    @contextmanager
    def _as_it_was(self) -> Iterator[psycopg.Connection[Any]]:
        with closing(self._connect("READ ONLY")) as before:
            before.execute(f"SET TRANSACTION SNAPSHOT '{self._snapshot}'; {_EXACT}")
            yield before

    def _compare(self, before: psycopg.Connection[Any], name: str) -> Table | None:
        shape = self._shape(name)
        if not shape.visible:
            return Table(name, [], [], reversible=False)
        key = f"ROW({_list('t', shape.key)})::text" if shape.key else "''"
        select = f"SELECT (t.*)::text, {key} FROM ONLY {name} t WHERE"
        # An update or a delete marks the old version, but so does a lock: ask who still sees it.
        [(marked,)] = before.execute(
            f"SELECT array(SELECT ctid FROM ONLY {name} WHERE xmax <> '0')::text"
        )
        # What we see that is not older than our own transaction, we wrote.
        [(gone, come)] = self._db.execute(
            "WITH seen AS (SELECT ctid AS id, age(xmin) <= 0 AS ours "
            f"FROM ONLY {name} WHERE ctid = ANY($1::tid[]) OR age(xmin) <= 0)"
            "SELECT array(SELECT unnest($1::tid[]) EXCEPT SELECT id FROM seen)::text,"
            "array(SELECT id FROM seen WHERE ours)::text",
            [marked],
        )
        # A very old row can look new once the transaction counter has wrapped, so both look.
        places = [gone, come]
        query = f"{select} ctid = ANY($1::tid[] || $2::tid[])"
        with (
            closing(before.cursor().stream(query, places)) as old,  # type: ignore[type-var]
            closing(self._db.cursor().stream(query, places)) as new,  # type: ignore[type-var]
        ):
            changed = rows.compare(old, new)
        reversible = shape.writable and (shape.owned or not shape.triggers)
        return Table(name, shape.columns, changed, reversible) if changed else None

    def _shape(self, name: str) -> _Shape:
        return _Shape(*self._db.execute(_SHAPE, [name]).fetchall()[0])

    def count(self, table: Table) -> list[int]:
        self._db.execute(_EXACT)
        name = table.name
        [(exists,)] = self._db.execute("SELECT to_regclass($1) IS NOT NULL", [name])
        if not exists or (shape := self._shape(name)).columns != table.columns:
            raise ConflictError(f"The columns of {name} have changed since.")
        by_key = "".join(f" AND t.{c} = (u.text::{name}).{c}" for c in map(quoted, shape.key))
        places = self._places[name] = defaultdict(list)
        for text, place in self._db.execute(
            f"SELECT u.text, t.ctid::text FROM unnest($1::text[]) u(text) "
            f"JOIN ONLY {name} t ON (t.*)::text = u.text{by_key}",
            [[row.text for row in table.rows]],
        ):
            places[text].append(place)
        return [len(places[row.text]) for row in table.rows]

    def size(self, table: Table, limit: int) -> int:
        query = f"SELECT count(*) FROM (SELECT FROM ONLY {table.name} LIMIT {limit}) t"
        return int(self._db.execute(query).fetchall()[0][0])

    def apply(self, tables: list[Table]) -> None:
        shapes = {table.name: self._shape(table.name) for table in tables}
        triggers = [(name, *each) for name, shape in shapes.items() for each in shape.triggers]
        for name, trigger, _ in triggers:
            self._db.execute(f"ALTER TABLE ONLY {name} DISABLE TRIGGER {quoted(trigger)}")
        # A check or an index may call a function that counts on the usual path.
        self._db.execute("SET LOCAL search_path TO DEFAULT")
        try:
            self._db.execute(*self._rewrite(tables, shapes))
            self._db.execute(f"SET CONSTRAINTS ALL IMMEDIATE; {_EXACT}")
        except psycopg.IntegrityError as error:
            raise ConflictError(f"Later rows are in the way: {error}") from None
        # Foreign keys stayed on, and a cascade must not have reached rows that came later.
        expected = {table.name: _moves(table) for table in tables}
        written = self._db.execute(_WRITTEN).fetchall()
        with self._as_it_was() as before:
            for name, kind, _ in written:
                if kind != "r" or name == "pg_trigger":
                    continue
                if _moves(self._compare(before, name)) != expected.get(name, {}):
                    raise ConflictError(f"That would reach later rows of {name}.")
        for name, trigger, state in triggers:
            always = "ALWAYS" * (state == "A")
            self._db.execute(f"ALTER TABLE ONLY {name} ENABLE {always} TRIGGER {quoted(trigger)}")

    def _rewrite(self, tables: list[Table], shapes: dict[str, _Shape]) -> tuple[str, list[Any]]:
        """One statement, since foreign keys are checked at its end, whatever the order."""
        parts: list[str] = []
        values: list[Any] = []

        def bind(items: list[str], kind: str) -> str:
            values.append(items)
            return f"${len(values)}::text[]::{kind}[]"

        def add(sql: str) -> None:
            # Each waits for the last, so that a unique value is free before it is taken.
            wait = f" AND (SELECT count(*) FROM p{len(parts) - 1}) >= 0" if parts else ""
            parts.append(f"p{len(parts)} AS ({sql}{wait} RETURNING 1)")

        for table in tables:
            name, shape, places = table.name, shapes[table.name], self._places[table.name]
            deleted, updated, added = table.split()
            if deleted:
                ids = bind([places[row.text].pop() for row in deleted], "tid")
                add(f"DELETE FROM ONLY {name} WHERE ctid = ANY({ids})")
            if updated:
                ids = bind([places[old.text].pop() for old, _ in updated], "tid")
                texts = bind([new.text for _, new in updated], "text")
                sets = ", ".join(f"{c} = (u.text::{name}).{c}" for c in map(quoted, shape.updated))
                source = f"unnest({ids}, {texts}) u(id, text)"
                add(f"UPDATE ONLY {name} t SET {sets} FROM {source} WHERE t.ctid = u.id")
            if added:
                add(
                    f"INSERT INTO {name} ({', '.join(map(quoted, shape.inserted))}) "
                    f"OVERRIDING SYSTEM VALUE SELECT {_list(f'(u.text::{name})', shape.inserted)} "
                    f"FROM unnest({bind([row.text for row in added], 'text')}) u(text) WHERE true"
                )
        return f"WITH {', '.join(parts)} SELECT", values

    def commit(self) -> None:
        try:
            self._db.execute("COMMIT")
        except psycopg.OperationalError as error:
            if error.sqlstate:
                raise
            raise ConnectionAbortedError(f"The commit may have arrived: {error}") from None

    def close(self) -> None:
        self._db.close()


def _moves(table: Table | None) -> dict[str, int] | None:
    if table and not table.rows:
        return None
    return {row.text: row.after - row.before for row in table.rows} if table else {}


def _list(row: str, columns: list[str]) -> str:
    return ", ".join(f"{row}.{quoted(column)}" for column in columns)
