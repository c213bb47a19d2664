"""What may be committed: no devices, no setuid, no links that lead out, and not too much."""

from __future__ import annotations

import os
import re
import stat
from contextlib import ExitStack, suppress
from typing import NoReturn

from kraal.runtime.errors import SandboxError
from kraal.sandbox.workspace import disk
from kraal.sandbox.workspace.links import read_link, trail, within
from kraal.sandbox.workspace.names import parents, shown
from kraal.sandbox.workspace.record import Record, Tree, mark

MAX_DEPTH = 200
MAX_PATH = 3000
_VENV_PYTHON = re.compile(r"(^|/)bin/python[\d.]*$")
_VENV_FIX = "Make a virtual environment with `python -m venv --copies`"
_LINK_FIX = "Copy the file or, if it is in the workspace, link to it with `ln -sr`"


class Vetter:
    """Takes the new trees of one action, which may hold `limit` bytes in all."""

    def __init__(self, upper: str, limit: int) -> None:
        self._upper, self._limit = upper, limit
        self.written = 0

    def vet(
        self, tree: Tree, top: str, key: str, new: os.stat_result, owner: os.stat_result | None
    ) -> None:
        """Make a new tree safe to commit, and mark it."""
        path = top + key
        place, mode = f"{self._upper}/{path}", new.st_mode
        if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode) or stat.S_ISLNK(mode)):
            discarded(f"{shown(path)} is a device or a named pipe. Make such files in /tmp")
        if path.count("/") >= MAX_DEPTH or len(os.fsencode(path)) > MAX_PATH:
            discarded(f"{shown(path[:60])}... is over {MAX_DEPTH} deep or {MAX_PATH} bytes long")
        self.written += new.st_size
        if self.written > self._limit:
            discarded(f"it wrote over {self._limit:,} bytes. Write less, or raise `max_change`")
        if owner and (owner.st_uid, owner.st_gid) != (new.st_uid, new.st_gid):
            with suppress(PermissionError):
                os.lchown(place, owner.st_uid, owner.st_gid)
        if stat.S_ISREG(mode) and mode & (stat.S_ISUID | stat.S_ISGID):
            os.chmod(place, mode & ~(stat.S_ISUID | stat.S_ISGID))
            new = os.lstat(place)
        tree[key] = mark(place, new, hashed=True)
        if stat.S_ISDIR(mode):
            with disk.opened(place, mode, os.R_OK | os.W_OK):
                for name in sorted(os.listdir(place)):
                    inner = os.lstat(f"{place}/{name}")
                    if stat.S_ISSOCK(inner.st_mode):
                        os.unlink(f"{place}/{name}")
                    else:
                        self.vet(tree, top, f"{key}/{name}", inner, owner)


def vet_links(root: str, record: Record) -> dict[str, str]:
    """Gives where each new link will lead."""
    ends = {}
    swapped = {f"{root}/{step.path}" for step in record.steps}
    targets = {
        f"{root}/{step.path}{key}": str(target)
        for step in record.steps
        for key, (mode, _, target) in step.new.items()
        if stat.S_ISLNK(mode)
    }

    def read(place: str) -> str | None:
        if place in swapped or not swapped.isdisjoint(parents(place)):
            return targets.get(place)
        return read_link(place)

    with ExitStack() as unlocked:
        for folder in record.folders if targets else ():
            unlocked.enter_context(disk.opened(f"{root}/{folder.path}", folder.old))
        # Of a chain of links, the absolute one shows best where it leads.
        for place, target in sorted(targets.items(), key=lambda link: link[1][0] != "/"):
            path = place[len(root) + 1 :]
            ends[path] = trail(place, read)[-1]
            # After `name/..`, a later action could lead it out by making `name` a link.
            names = [name for name in target.split("/") if name not in ("", ".")]
            ups = names.count("..")
            if ".." in names[ups:] or ups > path.count("/") or not within(ends[path], root):
                fix = _VENV_FIX if _VENV_PYTHON.search(path) else _LINK_FIX
                link = f"{shown(path)} -> {shown(target)}"
                discarded(f"the link {link} may lead out of the workspace. {fix}")
    return ends


def discarded(cause: str) -> NoReturn:
    raise SandboxError(f"The action's changes were all discarded, because {cause}.") from None
