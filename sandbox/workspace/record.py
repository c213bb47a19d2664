"""The description of a change: what stands at each path before it and after it."""

from __future__ import annotations

import json
import os
import stat
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from kraal.runtime.errors import ConflictError, StoreError
from kraal.sandbox.workspace import disk, git_index
from kraal.sandbox.workspace.names import shown

VERSION = 1

Side = Literal["old", "new"]
OTHER: dict[Side, Side] = {"old": "new", "new": "old"}

Mark = tuple[int, int, str | int]
"""A mode, a size, and a link's target or a file's `digest`.

A file that is only deleted has its mtime in place of that, so that deleting reads nothing.
"""
Tree = dict[str, Mark]
"""The marks at a path (`""`) and below it (`"/name"`). It is empty if nothing is there."""


class Step(NamedTuple):
    """One path whose whole tree is swapped for another."""

    path: str
    old: Tree
    new: Tree

    def tree(self, side: Side) -> Tree:
        return self.old if side == "old" else self.new


class Folder(NamedTuple):
    """A folder that stays, and either changes its mode or must be unlocked for the steps in it."""

    path: str
    old: int
    new: int

    def mode(self, side: Side) -> int:
        return self.old if side == "old" else self.new


@dataclass(frozen=True, slots=True)
class Record:
    steps: list[Step]
    folders: list[Folder]
    """Parents come before their children."""

    def encode(self) -> bytes:
        return json.dumps([VERSION, self.steps, self.folders], separators=(",", ":")).encode()

    @staticmethod
    def load(journal: str) -> Record:
        try:
            with open(f"{journal}/record", "rb") as file:
                version, *rest = json.load(file)
        except ValueError as error:
            raise StoreError(f"The journal {journal} is damaged: {error}.") from None
        if version != VERSION:
            raise StoreError(f"The journal {journal} has format {version}. Upgrade Kraal.")
        return Record([Step(*step) for step in rest[0]], [Folder(*folder) for folder in rest[1]])

    def size(self, side: Side) -> int:
        return sum(mark[1] for step in self.steps for mark in step.tree(side).values())


def mark(path: str, found: os.stat_result, hashed: bool = False) -> Mark:
    mode = found.st_mode
    if stat.S_ISREG(mode):
        return mode, found.st_size, digest(path, mode) if hashed else found.st_mtime_ns
    if stat.S_ISLNK(mode):
        return stat.S_IFLNK, 0, os.readlink(path)
    return mode, 0, ""


def digest(path: str, mode: int) -> str:
    """A file's hash. For git's index, a space and the hash of its meaning follow."""
    whole, start = disk.sha256(path, mode)
    index = git_index.read(path) if start.startswith(git_index.MAGIC) else None
    return f"{whole} {index.meaning}" if index else whole


def _same(one: Mark, other: Mark) -> bool:
    """Editors run `git status` all the time, and that is not work for an undo to stop at."""
    if stat.S_ISREG(one[0]) and (meaning := str(one[2]).partition(" ")[2]):
        return (one[0], meaning) == (other[0], str(other[2]).partition(" ")[2])
    return one == tuple(other)


def walk(top: str, visit: Callable[[str, str, os.stat_result], None]) -> None:
    """Call `visit` with the key in a `Tree`, the path and the status of all that is at `top`."""

    def enter(key: str, folder: str, mode: int) -> None:
        with disk.opened(folder, mode):
            if not disk.same_mount(folder, os.path.dirname(folder)):
                raise ConflictError(f"{shown(folder)} is a mount point. Unmount it first.")
            for name in sorted(os.listdir(folder)):
                path = f"{folder}/{name}"
                found = os.lstat(path)
                visit(f"{key}/{name}", path, found)
                if stat.S_ISDIR(found.st_mode):
                    enter(f"{key}/{name}", path, found.st_mode)

    if found := disk.look(top):
        visit("", top, found)
        if stat.S_ISDIR(found.st_mode):
            enter("", top, found.st_mode)


def differences(top: str, tree: Tree) -> list[str]:
    """The keys at which what is at `top` is not `tree`."""
    missing = dict(tree)
    keys = []

    def compare(key: str, path: str, found: os.stat_result) -> None:
        expected = missing.pop(key, None)
        if not expected or not _same(mark(path, found, isinstance(expected[2], str)), expected):
            keys.append(key)

    walk(top, compare)
    return [*keys, *missing]
