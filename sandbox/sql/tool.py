from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from kraal.runtime.errors import UsageError
from kraal.runtime.manifest import ToolSpec
from kraal.runtime.tools import Tool
from kraal.sandbox.sql.rows import Transaction
from kraal.sandbox.sql.staging import SqlStager


def sql_tool(
    database: str | os.PathLike[str],
    name: str = "sql",
    *,
    description: str = "",
    read_only: bool = False,
    seconds: float = 30,
    functions: Collection[str] = (),
) -> Tool:
    """A tool that runs one statement on a SQLite file or at a `postgresql://` URL.

    `description` is added to what the model reads, say to list the tables. `functions` names the
    volatile PostgreSQL functions that a statement may call.
    """
    database = os.fspath(database)
    begin: Callable[[], Transaction]
    if re.match(r"postgres(ql)?(\+\w+)?://", database):
        dialect, marks = "PostgreSQL", "$1, $2"
        url = re.sub(r"^(\w+)\+\w+", r"\1", database)
        place = _server(url)
        from kraal.sandbox.sql.postgres import Postgres

        begin = partial(Postgres, url, read_only, seconds, functions)
    else:
        dialect, marks = "SQLite", "?"
        path = _file(database)
        place = str(path)
        from kraal.sandbox.sql.sqlite import Sqlite

        begin = partial(Sqlite, path, read_only, seconds)
    stager = SqlStager(f"sql:{place}", begin)

    def run(statement: str, parameters: list[str | bool | int | float | None] | None = None) -> Any:
        staged = stager.stage({"statement": statement, "parameters": parameters})
        staged.discard()
        return staged.value

    kinds = "SELECT" if read_only else "SELECT, INSERT, UPDATE or DELETE"
    text = f"Run one {dialect} {kinds}. Pass values in `parameters`, as {marks} in the statement. "
    text += "Gives a list of rows" + ("." if read_only else ', or else [{"rows_changed": n}].')
    return replace(
        Tool.from_function(run, name),
        description=f"{text} {description}".strip(),
        run=run if read_only else None,
        returns=list[dict[str, Any]],
        stager=None if read_only else stager,
        spec=ToolSpec(effect="read" if read_only else "write", store=stager.scope),
    )


def _server(url: str) -> str:
    """Names the database without its password."""
    try:
        import psycopg
    except ImportError:
        raise UsageError("PostgreSQL needs a driver: pip install 'kraal[postgres]'.") from None
    try:
        parts = psycopg.conninfo.conninfo_to_dict(url)
    except psycopg.Error:
        raise UsageError("The database's URL is not like postgresql://user@host/name.") from None
    name = parts.get("dbname") or parts.get("user", "")
    return f"postgresql://{parts.get('host', '')}:{parts.get('port', 5432)}/{name}"


def _file(database: str) -> Path:
    import sqlite3

    if "://" in (database := database.removeprefix("sqlite:///")):
        raise UsageError("The SQL tool takes the path of a SQLite file, or a postgresql:// URL.")
    if not (path := Path(database).expanduser().resolve()).is_file():
        raise UsageError(f"There is no database at {path}. Create it and its tables first.")
    if sqlite3.sqlite_version_info < (3, 37):
        raise UsageError(f"The SQL tool needs SQLite 3.37, not {sqlite3.sqlite_version}.")
    return path
