"""Tells a guard what a staged change would take out of the workspace."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from kraal.runtime.survey import Loss
from kraal.sandbox.workspace import disk
from kraal.sandbox.workspace.built import Built
from kraal.sandbox.workspace.git import Git
from kraal.sandbox.workspace.names import parents, readable
from kraal.sandbox.workspace.record import Record, Side, Tree, mark
from kraal.sandbox.workspace.survival import File, shares
from kraal.sandbox.workspace.tables import lost_rows

if TYPE_CHECKING:
    from kraal.sandbox.workspace.workspace import Workspace

_PAGE = 512
"""The size of a SQLite file is a multiple of this."""
_IN_GIT = re.compile(r"((?:.*?/)??\.git)/(.*)", re.DOTALL)
_OBJECT = re.compile(r"(modules/.*/)?objects/([0-9a-f]{2}/[0-9a-f]{38,}|pack/[^/]*\.pack)")


class FileSurvey:
    def __init__(self, workspace: Workspace, record: Record, journal: str) -> None:
        self._workspace, self._record, self._journal = workspace, record, journal
        self._root = str(workspace.root)

    @cached_property
    def _git(self) -> Git:
        return Git()

    @cached_property
    def _built(self) -> Built:
        return Built(self._root, self._git)

    def losses(self) -> list[Loss]:
        if not any(step.old for step in self._record.steps):
            return []
        found, old, new = [], {}, {}
        objects: dict[str, dict[str, File]] = {}
        for path, file in self._files("old"):
            if inside := ".git/" in path and _IN_GIT.match(path):
                if _OBJECT.fullmatch(inside[2]):
                    objects.setdefault(inside[1], {})[path] = file
            elif self._built.file(path):
                found.append(Loss(readable(path), "file", file.mark[1], built=True))
            else:
                old[path] = file
        packed, kept = set(), {}
        for path, file in self._files("new"):
            if inside := ".git/" in path and _IN_GIT.match(path):
                kept[inside[2]] = file.mark[1]
                if path.endswith(".pack") and path not in objects.get(inside[1], ()):
                    packed.add(inside[1])
            # What is moved into build output would next be cleared with it, unseen.
            elif path in old or not self._built.file(path):
                new[path] = file
        for git in objects.keys() - packed:
            # Git removes an object only when it packs or prunes, and never changes one.
            held = {(path[len(git) + 1 :], file.mark[1]) for path, file in objects[git].items()}
            if lost := held - kept.items():
                found.append(Loss(readable(git), "history", sum(size for _, size in lost)))
        for path, share, moved in shares(old, new):
            found.append(loss := self._loss(path, old[path], share, moved))
            after = new.get(path)
            if after and loss.tracked and not loss.restorable:
                found[-1] = loss._replace(reverted=self._reverts(old[path], after, kept))
            if old[path].mark[1] % _PAGE == 0 and not moved:
                found += (
                    Loss(f"{loss.name}/{table}", "table", rows, rows / had, modified=loss.modified)
                    for table, rows, had in lost_rows(old[path].place, after and after.place)
                )
        return found

    def inventory(self) -> list[Loss]:
        found, ahead = [], [""]
        while ahead:
            folder = ahead.pop()
            with suppress(OSError), os.scandir(f"{self._root}/{folder}") as entries:
                for entry in entries:
                    path = folder + entry.name
                    if entry.name == ".git" or self._workspace.protection.of(entry.path) == "state":
                        continue
                    if entry.is_dir(follow_symlinks=False) and not self._built.folder(path):
                        ahead.append(f"{path}/")
                    elif entry.is_file(follow_symlinks=False) and not self._built.file(path):
                        file = File(entry.path, mark(entry.path, entry.stat()))
                        found.append(self._loss(path, file, 1, False))
        return found

    def size(self, name: str) -> int | None:
        for path in (name, *parents(name)):
            if (tree := self._swapped.get(path)) is not None:
                after = tree.get(name[len(path) :])
                return after and after[1]
        found = disk.look(f"{self._root}/{name}")
        return found and found.st_size

    def passes(self, command: str, *, changed: bool) -> bool:
        from kraal.sandbox.workspace.probes import passes

        record = self._record if changed else Record([], [])
        return passes(self._workspace, command, record, self._journal)

    @cached_property
    def _swapped(self) -> dict[str, Tree]:
        return {step.path: step.new for step in self._record.steps}

    def _files(self, side: Side) -> Iterator[tuple[str, File]]:
        for number, step in enumerate(self._record.steps):
            top = f"{self._root}/{step.path}" if side == "old" else f"{self._journal}/{number}.new"
            for key, marked in step.tree(side).items():
                if stat.S_ISREG(marked[0]):
                    yield step.path + key, File(top + key, marked)

    def _reverts(self, old: File, new: File, stored: Mapping[str, int]) -> bool:
        indexed = self._git.indexed(old.place)
        if not (indexed and indexed.is_at(new.place, -1, new.mark[1])):
            return False
        id = indexed.id_of(old.place).hex()  # A stash writes this object first.
        return f"objects/{id[:2]}/{id[2:]}" not in stored

    def _loss(self, path: str, file: File, share: float, moved: bool) -> Loss:
        _, size, modified = file.mark
        if isinstance(modified, str):
            modified = found.st_mtime_ns if (found := disk.look(file.place)) else 0
        indexed = self._git.indexed(file.place)
        return Loss(
            *(readable(path), "file", size, share, moved, modified / 1e9),
            tracked=indexed is not None,
            restorable=indexed is not None and indexed.is_at(file.place, modified, size),
            ignored=indexed is None and self._git.ignores(file.place),
        )
