"""One connection to SQLite or PostgreSQL, with the same small SQL on both."""

from __future__ import annotations

import fcntl
import hashlib
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import Any

from kraal.runtime.errors import StoreError, UsageError

BUSY_SECONDS = 30
_JOINED = nullcontext()

# Locks between processes do not tell one thread from another, so this process keeps its own.
_held: dict[tuple[str, int], object] = {}


class Database:
    """Safe to share between threads. Writes are serial across all processes that use it."""

    where: str
    _errors: tuple[type[Exception], ...]

    def __init__(self) -> None:
        self._mutex = threading.RLock()
        self._writer: int | None = None
        self._after: list[Callable[[], None]] = []

    def run(self, sql: str, *values: Any) -> list[Any]:
        with self._mutex:
            try:
                return self._execute(sql, values)
            except self._errors as error:
                raise StoreError(
                    f"The store at {self.where} failed: {error}. "
                    "Check that it is reachable, writable and has free space."
                ) from error

    def one(self, sql: str, *values: Any) -> Any:
        """The first row, or `None`."""
        rows = self.run(sql, *values)
        return rows[0] if rows else None

    def transaction(self, *, durable: bool = False) -> AbstractContextManager[None]:
        """A commit always survives the process. A `durable` one survives a power cut too.

        Within another transaction, this joins it.
        """
        return _JOINED if self._writer == threading.get_ident() else self._transaction(durable)

    @contextmanager
    def _transaction(self, durable: bool) -> Iterator[None]:
        with self._mutex:
            try:
                self._begin(durable)
                self._writer = threading.get_ident()
                yield
                self.run("COMMIT")
            except BaseException:
                with suppress(StoreError):  # Some failures have rolled back already.
                    self.run("ROLLBACK")
                raise
            finally:
                self._writer = None
                callbacks, self._after = self._after, []
        for callback in callbacks:
            callback()

    def after_commit(self, callback: Callable[[], None]) -> None:
        """Must be in a transaction. The callback is dropped if that rolls back."""
        self._after.append(callback)

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """Excludes every other thread and process, and is released if its holder dies."""
        key = int.from_bytes(hashlib.blake2b(name.encode(), digest_size=7).digest())
        mine = object()
        try:
            while _held.setdefault((self.where, key), mine) is not mine or not self._try_lock(key):
                time.sleep(0.005)
            yield
        finally:
            if _held.get((self.where, key)) is mine:
                self._unlock(key)
                del _held[self.where, key]

    def close(self) -> None:
        raise NotImplementedError

    def _execute(self, sql: str, values: Sequence[Any]) -> list[Any]:
        raise NotImplementedError

    def _begin(self, durable: bool) -> None:
        raise NotImplementedError

    def _try_lock(self, key: int) -> bool:
        raise NotImplementedError

    def _unlock(self, key: int) -> None:
        raise NotImplementedError


@cache
def _lock_file(path: Path) -> int:
    """Never closed, because closing any descriptor of a file drops all our locks on it."""
    return os.open(path, os.O_RDWR | os.O_CREAT, 0o600)


class SQLite(Database):
    _errors = (sqlite3.Error, OSError)

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.where = str(folder)
        path = folder / "kraal.db"
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._locks = _lock_file(folder / "kraal.lock")
            with self.lock("open"):
                if not path.exists():
                    path.touch(mode=0o600)
                self._connection = sqlite3.connect(
                    path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
                )
                self._cursor = self._connection.cursor()
                self._execute("PRAGMA journal_mode=WAL", ())
        except self._errors as error:
            raise StoreError(
                f"Cannot open the store at {folder}: {error}. Give `state` a folder you can write."
            ) from error
        self._durable: bool | None = None

    def close(self) -> None:
        with self._mutex:
            self._connection.close()

    def _execute(self, sql: str, values: Sequence[Any]) -> list[Any]:
        return self._cursor.execute(sql, values).fetchall()

    def _begin(self, durable: bool) -> None:
        if durable is not self._durable:
            self.run("PRAGMA synchronous=FULL" if durable else "PRAGMA synchronous=NORMAL")
            self._durable = durable
        self.run("BEGIN IMMEDIATE")

    def _try_lock(self, key: int) -> bool:
        try:
            fcntl.lockf(self._locks, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, key)
        except (BlockingIOError, PermissionError):
            return False
        return True

    def _unlock(self, key: int) -> None:
        fcntl.lockf(self._locks, fcntl.LOCK_UN, 1, key)


class _Locks(threading.local):
    def __init__(self) -> None:
        self.held: dict[int, object] = {}
        """This thread's locks, each with the connection that it was taken on."""


class PostgreSQL(Database):
    def __init__(self, url: str) -> None:
        super().__init__()
        try:
            import psycopg
        except ImportError:
            raise UsageError("A PostgreSQL store needs `pip install 'kraal[postgres]'`.") from None
        self._errors = (psycopg.Error,)
        self._url = url
        self.where = url.partition("?")[0].rpartition("@")[2]  # Without the password.
        self._connection: psycopg.Connection[Any] | None = None
        self._locks = _Locks()

    def close(self) -> None:
        with self._mutex:
            if self._connection:
                self._connection.close()

    def _execute(self, sql: str, values: Sequence[Any]) -> list[Any]:
        # Never within a transaction, whose remainder would then commit by itself.
        if self._connection is None or (self._connection.broken and not self._writer):
            import psycopg

            self._connection = psycopg.connect(
                self._url, autocommit=True, connect_timeout=BUSY_SECONDS
            )
        cursor = self._connection.execute(sql.replace("?", "%s"), values)
        return cursor.fetchall() if cursor.description else []

    def _begin(self, durable: bool) -> None:
        # The two-part key cannot collide with the one-part keys of `lock`.
        self.run(
            f"BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '{BUSY_SECONDS}s';"
            "SELECT pg_advisory_xact_lock(1802658145, 1)"
        )
        # Someone else may have taken over the work, so what this thread believes may be stale.
        if any(taken_on is not self._connection for taken_on in self._locks.held.values()):
            raise StoreError(f"The connection to {self.where} was lost. Resume the session.")

    def _try_lock(self, key: int) -> bool:
        with self._mutex:
            if taken := bool(self.one("SELECT pg_try_advisory_lock(?)", key)[0]):
                self._locks.held[key] = self._connection
        return taken

    def _unlock(self, key: int) -> None:
        with suppress(StoreError):  # A lost connection has released its locks.
            if self._locks.held.pop(key, None):
                self.run("SELECT pg_advisory_unlock(?)", key)
