"""Keeps the journals of one workspace: their lock, their recovery and their retention.

A journal is a folder with a record and the trees that are not now in the workspace. Where it lies
is its status, so a status changes atomically and on a full disk:

    drafts/*/journal       staged
    pending/ID.FROM.PHASE  being swapped
    done/ID                committed: it holds the old trees
    undone/ID              undone: it holds the new trees
"""

from __future__ import annotations

import errno
import fcntl
import json
import os
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from kraal.runtime.errors import ConflictError, SandboxError
from kraal.sandbox.workspace import disk
from kraal.sandbox.workspace.names import listed, shown
from kraal.sandbox.workspace.record import OTHER, VERSION, Record, Side
from kraal.sandbox.workspace.swap import Swap

LIMIT = 5 * 2**30
RETENTION = timedelta(days=30)

_ID = re.compile(r"(\d{19})-(\d+)-[0-9a-f]{8}")
HOLDS: dict[str, Side] = {"staged": "new", "done": "old", "undone": "new"}
_REFUSALS = {
    "staged": "Nothing was committed, because {} changed meanwhile. Run the action again.",
    "done": "It stands, because {} changed since. Undo or move that later work first.",
    "undone": "It stays undone, because {} changed since. Undo or move that later work first.",
}
_HOLD_SECONDS = 7 * 24 * 3600
_TIDY_SECONDS = 60


@dataclass(frozen=True, slots=True)
class Usage:
    """What a workspace keeps for undo and redo."""

    actions: int
    size: int
    """In bytes, as is `limit`."""
    limit: int
    retention: timedelta


def new_id(size: int) -> str:
    """Sorts by age and tells the journal's size, so that tidying opens none of them."""
    return f"{time.time_ns():019}-{size}-{secrets.token_hex(4)}"


@contextmanager
def reported(what: str) -> Iterator[None]:
    """Report a failure of the disk as Kraal's own."""
    try:
        yield
    except OSError as error:
        place = f" at {shown(os.fsdecode(error.filename))}" if error.filename else ""
        fix = "Free some space" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Fix that"
        raise SandboxError(
            f"Could not {what}: {error.strerror}{place}. Nothing is lost. {fix} and try again."
        ) from error


class Journals:
    def __init__(
        self, root: str, state: str, limit: int | None, retention: timedelta | None
    ) -> None:
        self.root, self.state = root, state
        self._room, self._tidied = 0, 0.0
        for name in ("drafts", "pending", "done", "undone"):
            os.makedirs(f"{state}/{name}", exist_ok=True)
        # No journal that is younger than this file's mtime has been dropped.
        self._horizon = Path(state, "horizon")
        with suppress(FileExistsError):
            self._horizon.touch(exist_ok=False)
        with self.locked():
            self.limit, self.retention = self._remember(limit, retention)
            self.tidy()

    def _remember(self, limit: int | None, retention: timedelta | None) -> tuple[int, timedelta]:
        """Limits stay as last set, or a mere look with the defaults would drop journals."""
        path = Path(self.state, "limits")
        stored = [VERSION, LIMIT, RETENTION.total_seconds()]
        with suppress(FileNotFoundError):
            stored = json.loads(path.read_bytes())
        wanted = [
            VERSION,
            limit or stored[1],
            retention.total_seconds() if retention else stored[2],
        ]
        if wanted != stored:
            Path(f"{path}.new").write_text(json.dumps(wanted))
            disk.flush([f"{path}.new"])
            os.rename(f"{path}.new", path)
        return int(wanted[1]), timedelta(seconds=wanted[2])

    @contextmanager
    def locked(self, shared: bool = False) -> Iterator[None]:
        """Keep out other threads and processes, after clearing up behind any that died."""
        descriptor = os.open(self._horizon, os.O_RDWR)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
            if os.listdir(f"{self.state}/pending"):
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                self._recover()
            yield
        finally:
            # Closing is not enough if the process has forked.
            fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)

    def find(self, name: str) -> tuple[str, str] | None:
        """The status and folder of a journal, or `None` if it was never committed."""
        if not (match := _ID.fullmatch(name)):
            raise ConflictError(f"{name!r} is not a receipt of this workspace.")
        for status in ("done", "undone"):
            if os.path.isdir(f"{self.state}/{status}/{name}"):
                return status, f"{self.state}/{status}/{name}"
        if int(match[1]) <= self._horizon.stat().st_mtime_ns:
            raise ConflictError(
                "The action cannot be reversed, because its journal is gone. Journals are kept "
                f"for {self.retention / timedelta(days=1):g} days, up to {self.limit:,} bytes."
            )
        return None

    def swap(self, name: str, status: str, folder: str, record: Record) -> None:
        """Commit, undo or redo, all or nothing. The caller has the lock."""
        swap = Swap(self.root, folder, record, HOLDS[status], name)
        refuse(status, swap.conflicts())
        try:
            if not swap.near:
                self._enter(swap, f"pending/{name}.{status}.preparing")
                swap.prepare()
                refuse(status, swap.changed())
            self._enter(swap, f"pending/{name}.{status}.running")
            swap.run()
            if swap.near and not record.folders:
                return self._enter(swap, f"{_after(status)}/{name}")
            self._enter(swap, f"pending/{name}.{status}.settling")
        except BaseException:
            self._recover()
            raise
        with suppress(OSError):  # It has taken effect, and whoever next has the lock tries again.
            self._recover()
        return None

    def _enter(self, swap: Swap, place: str) -> None:
        target = f"{self.state}/{place}"
        os.rename(swap.journal, target)
        swap.journal = target
        disk.flush([os.path.dirname(target)])

    def _recover(self) -> None:
        """Finish a swap that got past its last rename, and roll back any other."""
        for pending in os.listdir(f"{self.state}/pending"):
            name, status, phase = pending.split(".")
            folder, to = f"{self.state}/pending/{pending}", HOLDS[status]
            swap = Swap(self.root, folder, Record.load(folder), to, name)
            if phase == "settling":
                swap.settle(to)
                self._enter(swap, f"{_after(status)}/{name}")
                continue
            if phase == "running":
                swap.roll_back()
                self._enter(swap, f"pending/{name}.{status}.preparing")
            swap.settle(OTHER[to])
            if status == "staged":
                self._drop(swap.journal)
            else:
                self._enter(swap, f"{status}/{name}")

    def _forget(self, name: str, folder: str) -> None:
        made = max(int(name[:19]), self._horizon.stat().st_mtime_ns)
        os.utime(self._horizon, ns=(made, made))
        self._drop(folder)

    def _drop(self, folder: str) -> None:
        # Half a journal must never be taken for a whole one.
        trash = f"{self.state}/drafts/{secrets.token_hex(8)}"
        os.rename(folder, trash)
        with suppress(OSError):
            disk.remove(trash)

    def count(self, name: str) -> None:
        """Make room for a new journal. Listing them all at every commit would cost too much."""
        self._room -= _size(name)
        if self._room < 0 or time.monotonic() - self._tidied > _TIDY_SECONDS:
            self.tidy(keep=name)

    def tidy(self, keep: str = "") -> None:
        """Drop the oldest journals that are past the limits, and drafts that nobody wants."""
        kept = self._list()
        self._room = self.limit - sum(map(_size, kept))
        oldest = time.time_ns() - self.retention.total_seconds() * 1e9
        for name in sorted(kept):
            if self._room >= 0 and int(name[:19]) >= oldest:
                break
            if name != keep:
                self._forget(name, kept[name])
                self._room += _size(name)
        for draft in os.listdir(f"{self.state}/drafts"):
            with suppress(OSError):  # In use, or not ours to delete.
                _sweep(f"{self.state}/drafts/{draft}")
        self._tidied = time.monotonic()

    def usage(self) -> Usage:
        kept = self._list()
        return Usage(len(kept), sum(map(_size, kept)), self.limit, self.retention)

    def _list(self) -> dict[str, str]:
        return {
            name: f"{self.state}/{status}/{name}"
            for status in ("done", "undone")
            for name in os.listdir(f"{self.state}/{status}")
            if _ID.fullmatch(name)
        }


def refuse(status: str, conflicts: list[str]) -> None:
    if conflicts:
        raise ConflictError(_REFUSALS[status].format(listed(conflicts)))


def _after(status: str) -> str:
    return "undone" if status == "done" else "done"


def _size(name: str) -> int:
    return int(name.split("-")[1])


def _sweep(draft: str) -> None:
    descriptor = os.open(draft, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        held = disk.look(f"{draft}/held")
        if not held or time.time() - held.st_mtime > _HOLD_SECONDS:
            disk.remove(f"{draft}/held")
            disk.remove(draft)
    finally:
        os.close(descriptor)
