"""Takes the real folder from one side of a record to the other, by renames alone.

A commit, an undo and a redo are all this one move. A step renames the tree that goes out to its
slot, then renames the tree that comes in from its own. Nothing is deleted or overwritten, and the
slots that are full show how far a step got, so it can be rolled back after a crash at any point.

A slot is in the journal if a rename can reach that. If not, it is a hidden name beside the path,
and the journal has a copy.
"""

from __future__ import annotations

import os
import stat
from contextlib import ExitStack, suppress
from functools import cache
from typing import NamedTuple

from kraal.runtime.errors import ConflictError
from kraal.sandbox.workspace import disk
from kraal.sandbox.workspace.names import parents, shown
from kraal.sandbox.workspace.record import OTHER, Record, Side, Tree, differences


class _Half(NamedTuple):
    tree: Tree
    stored: str
    """Its name in the journal."""
    beside: str | None


class _Move(NamedTuple):
    path: str
    real: str
    out: _Half
    into: _Half


class Swap:
    def __init__(self, root: str, journal: str, record: Record, to: Side, name: str) -> None:
        self.journal = journal
        """It is renamed as the swap goes on."""
        self._root, self._record, self._to, self._from = root, record, to, OTHER[to]
        self._name = name[-8:]
        self._moves: list[_Move] = []
        self.near = True
        """Whether every slot is in the journal."""
        self._locate()

    def _locate(self) -> None:
        @cache
        def is_near(folder: str) -> bool:
            while not os.path.isdir(folder):
                folder = os.path.dirname(folder)
            return disk.same_mount(folder, self.journal)

        with self._unlocked():
            for number, step in enumerate(self._record.steps):
                real = f"{self._root}/{step.path}"
                folder = real.rpartition("/")[0]
                beside = None if is_near(folder) else f"{folder}/.kraal-{self._name}-{number}"
                out, into = (
                    _Half(step.tree(side), f"{number}.{side}", beside and f"{beside}.{side}")
                    for side in (self._from, self._to)
                )
                self._moves.append(_Move(step.path, real, out, into))
                self.near &= beside is None

    def conflicts(self) -> list[str]:
        """The paths that are not as the record says."""
        found = [
            folder.path
            for folder in self._record.folders
            if self._mode(folder.path) != folder.mode(self._from)
        ]
        above = {parent for move in self._moves for parent in parents(move.path)}
        with self._unlocked():
            found += [path for path in sorted(above) if not disk.is_folder(f"{self._root}/{path}")]
            return found or self.changed()

    def changed(self) -> list[str]:
        return [m.path + key for m in self._moves for key in differences(m.real, m.out.tree)]

    def prepare(self) -> None:
        """Copy between the journal and the slots that are not in it."""
        self._unlock()
        copied: dict[int, dict[tuple[int, int], str]] = {}
        written = set()
        for _, real, out, into in self._moves:
            if into.beside:
                for tree, source, target in (
                    (into.tree, self._stored(into), into.beside),
                    (out.tree, real, self._stored(out)),
                ):
                    if tree:
                        device = os.stat(os.path.dirname(target)).st_dev
                        disk.copy(source, target, copied.setdefault(device, {}))
                        written |= {os.path.dirname(target), *(target + key for key in tree)}
        disk.flush(written)

    def run(self) -> None:
        self._unlock()
        for path, real, out, into in self._moves:
            if out.tree:
                disk.move(real, self._slot(out))
            # An editor may have saved since the check. Once the file is out, none can.
            rewritten = len(out.tree) == 1 and into.tree and differences(self._slot(out), out.tree)
            if rewritten or (into.tree and disk.look(real)):
                raise ConflictError(f"Nothing was changed, because {shown(path)} was just saved.")
            if into.tree:
                disk.move(self._slot(into), real)
        self._flush()

    def roll_back(self) -> None:
        """Reverse any part of `run`. What somebody has written since then stays."""
        self._unlock()
        for path, real, out, into in reversed(self._moves):
            # If its folder is gone, the old tree comes back in the nearest one that is left.
            for parent in reversed(list(parents(path))):
                if not disk.is_folder(f"{self._root}/{parent}"):
                    real = disk.recovered(f"{self._root}/{parent}")
                    break
            if into.tree and not disk.look(self._slot(into)):
                _relock(real, into.tree)
                if not differences(real, into.tree):
                    disk.move(real, self._slot(into))
            if disk.look(self._slot(out)):
                disk.move(self._slot(out), real)
            _relock(self._slot(into), into.tree)
            _relock(real, out.tree)
        self._flush()

    def settle(self, side: Side) -> None:
        """The real folder has the trees of `side`: give it their modes, and drop the copies."""
        self._unlock()
        done = side == self._to
        for _, _, out, into in self._moves:
            if out.beside and into.beside:
                for spare in (out.beside, into.beside, self._stored(into if done else out)):
                    # Another user's files in it must not keep the workspace locked for ever.
                    with suppress(PermissionError):
                        disk.remove(spare)
        for folder in reversed(self._record.folders):
            known = (folder.old | stat.S_IRWXU, folder.new | stat.S_IRWXU)
            if self._mode(folder.path) in known:
                os.chmod(f"{self._root}/{folder.path}", folder.mode(side))

    def _unlock(self) -> None:
        for folder in self._record.folders:
            if (mode := self._mode(folder.path)) in (folder.old, folder.new):
                os.chmod(f"{self._root}/{folder.path}", mode | stat.S_IRWXU)

    def _unlocked(self) -> ExitStack:
        with ExitStack() as stack:
            for folder in self._record.folders:
                if mode := self._mode(folder.path):
                    stack.enter_context(disk.opened(f"{self._root}/{folder.path}", mode))
            return stack.pop_all()

    def _mode(self, path: str) -> int:
        """The mode of a folder that is reached through folders alone, or 0."""
        mode = 0
        with ExitStack() as stack:
            for part in reversed([path, *parents(path)]):
                found = disk.look(f"{self._root}/{part}")
                if not found or not stat.S_ISDIR(mode := found.st_mode):
                    return 0
                if part != path:
                    stack.enter_context(disk.opened(f"{self._root}/{part}", mode))
        return mode

    def _stored(self, half: _Half) -> str:
        return f"{self.journal}/{half.stored}"

    def _slot(self, half: _Half) -> str:
        return half.beside or self._stored(half)

    def _flush(self) -> None:
        disk.flush({self.journal, *(move.real.rpartition("/")[0] for move in self._moves)})


def _relock(path: str, tree: Tree) -> None:
    """A crash can leave a read-only folder as it was unlocked for its rename."""
    if tree and stat.S_ISDIR(mode := tree[""][0]):
        found = disk.look(path)
        if found and found.st_mode == mode | stat.S_IRWXU != mode:
            os.chmod(path, mode)
