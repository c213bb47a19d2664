"""Turns what an action wrote and deleted into a record."""

from __future__ import annotations

import os
import stat
import sys
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from kraal.sandbox.workspace import disk
from kraal.sandbox.workspace.names import parents, shown
from kraal.sandbox.workspace.record import Folder, Record, Step, mark, walk
from kraal.sandbox.workspace.vetting import Vetter, discarded


class Comparison:
    """Compares a draft's `upper` with the real folder, and moves what differs to its `journal`."""

    def __init__(self, root: str, draft: str, since: int, limit: int) -> None:
        self.record = Record([], [])
        self.conflicts: list[str] = []
        """Paths that changed in the real folder too, while the action ran."""
        self._root, self._upper, self._journal = root, f"{draft}/upper", f"{draft}/journal"
        self._since, self._vetter = since, Vetter(self._upper, limit)
        self._deleted: set[str] = set()
        self._existed: set[str] = set()
        self._named: dict[str, set[str]] = defaultdict(set)

    def read(self, deleted: Iterable[str], existed: Iterable[str]) -> None:
        self._deleted.update(deleted)
        self._existed.update(inner for path in existed for inner in (path, *parents(path)))
        for path in self._deleted:
            if not {"", ".", ".."}.isdisjoint(path.split("/")):
                discarded(f"{shown(path)} is not a path in the workspace")
            for inner in (path, *parents(path)):
                folder, _, name = inner.rpartition("/")
                self._named[folder].add(name)
        os.chmod(self._upper, 0o700)
        self._merge("", os.stat(self._root), written=True, replaced=False)
        self.record.folders.sort()

    def _merge(self, folder: str, real: os.stat_result, written: bool, replaced: bool) -> None:
        names = set(self._named.get(folder, ()))
        if written:
            names.update(os.listdir(f"{self._upper}/{folder}"))
        if replaced:
            names.update(os.listdir(f"{self._root}/{folder}"))
        for name in sorted(names):
            path = f"{folder}/{name}" if folder else name
            old = disk.look(f"{self._root}/{path}")
            new = disk.look(f"{self._upper}/{path}") if written else None
            gone = replaced or path in self._deleted
            if new and stat.S_ISSOCK(new.st_mode):  # It died with its process.
                new, gone = None, True
            if old and stat.S_ISDIR(old.st_mode) and (_is_folder(new) or not (new or gone)):
                self._enter(path, old, new, gone)
            elif new or (old and gone):
                if not old and path in self._existed and self._is_recent(real):
                    self.conflicts.append(path)
                self._swap(path, old, new, real)

    def _enter(
        self, path: str, old: os.stat_result, new: os.stat_result | None, replaced: bool
    ) -> None:
        record = self.record
        before = len(record.steps) + len(record.folders)
        if new:
            os.chmod(f"{self._upper}/{path}", 0o700)
        with disk.opened(f"{self._root}/{path}", old.st_mode):
            self._merge(path, old, new is not None, replaced)
        mode = (new or old).st_mode
        if mode == old.st_mode and before == len(record.steps) + len(record.folders):
            return
        # New contents set both times alike. A later ctime means a chmod, or another folder
        # renamed to this name, which the times of the files in it would not show.
        if self._is_recent(old) and old.st_ctime_ns != old.st_mtime_ns:
            self.conflicts.append(path)
        if mode != old.st_mode or ~mode & stat.S_IRWXU:
            record.folders.append(Folder(path, old.st_mode, mode))

    def _swap(
        self,
        path: str,
        old: os.stat_result | None,
        new: os.stat_result | None,
        parent: os.stat_result,
    ) -> None:
        source, real = f"{self._upper}/{path}", f"{self._root}/{path}"
        step = Step(path, {}, {})
        recent = []

        def note(key: str, place: str, found: os.stat_result) -> None:
            step.old[key] = mark(place, found, hashed=not key and new is not None)
            if found.st_ctime_ns >= self._since and self._is_recent(found):
                recent.append(path + key)

        if old:
            walk(real, note)
        if new:
            owner = old or (parent if os.geteuid() == 0 else None)
            self._vetter.vet(step.new, path, "", new, owner)
            if old and stat.S_ISLNK(old.st_mode) and step.old == step.new:
                return
            if old and stat.S_ISREG(old.st_mode) and stat.S_ISREG(new.st_mode):
                # By the mode before vetting, so that a setuid file that was only opened stays.
                if step.old[""] == (new.st_mode, *step.new[""][1:]):
                    self._vetter.written -= new.st_size
                    return
                _keep_attributes(real, source, step.new[""][0])
            disk.move(source, f"{self._journal}/{len(self.record.steps)}.new")
        self.conflicts += recent
        self.record.steps.append(step)

    def _is_recent(self, found: os.stat_result) -> bool:
        # A ctime in the future only shows that the clock was once wrong.
        return self._since <= found.st_ctime_ns <= time.time_ns() + 10**9


def _is_folder(found: os.stat_result | None) -> bool:
    return found is not None and stat.S_ISDIR(found.st_mode)


def _keep_attributes(old: str, new: str, mode: int) -> None:
    """A file that is rewritten keeps its access list and tags, but not its capabilities."""
    if sys.platform == "linux":
        with suppress(OSError):  # Not every file system has them, nor lets us set them all.
            for name in set(os.listxattr(old)) - {"security.capability"}:
                with disk.opened(new, mode, os.W_OK):
                    os.setxattr(new, name, os.getxattr(old, name))
                os.chmod(new, mode)
