"""Files on their way out of a sandbox and, where there is no overlay, on their way in."""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Callable, Iterator

from kraal.sandbox.inside import tree, wire
from kraal.sandbox.limits import ENTRIES, Limits
from kraal.sandbox.line import Line

_LONGEST_PATH = 4096


class Delta:
    """Writes what a sandbox reports into an empty folder, and nowhere else, whatever it says."""

    def __init__(self, upper: Callable[[], object]) -> None:
        """`upper` gives the folder, and is called only if there is a change."""
        self._upper = upper
        self._bytes = 0
        self.written: dict[str, int] = {}
        """Each path's mode."""
        self.deleted: list[str] = []
        self.existed: list[str] = []

    def read(self, receive: wire.Receive, limits: Limits) -> None:
        if (frame := receive())[0] == wire.END:
            return
        modes = tree.Modes(upper := str(self._upper()))
        for item in tree.items(frame, receive):
            if not isinstance(item.path, str) or not isinstance(item.target, str):
                raise ValueError("an entry is malformed")
            if len(item.path) > _LONGEST_PATH:
                raise limits.passed("unreadable")
            if len(self.written) + len(self.deleted) > ENTRIES:
                raise limits.passed("entries")
            if item.path and not {"", ".", ".."}.isdisjoint(item.path.split("/")):
                raise ValueError("a path is not in the workspace")
            if item.mode == tree.DELETED:
                self.deleted.append(item.path)
                continue
            self.written[item.path] = item.mode
            if not item.path:
                continue
            parent, full = item.path.rpartition("/")[0], f"{upper}/{item.path}"
            if parent and parent not in modes.true:
                raise ValueError("a path is not in a folder that we made")
            if stat.S_ISDIR(item.mode):
                os.mkdir(full, 0o700)
                modes.true[item.path] = item.mode
            elif stat.S_IFMT(item.mode) in (stat.S_IFREG, stat.S_IFLNK, stat.S_IFIFO):
                tree.create(full, item, self._content(receive, limits))
            else:  # A socket died with its process, and a sandbox can make no real device.
                self.deleted.append(item.path)
            if item.existed:
                self.existed.append(item.path)
        modes.restore()

    def _content(self, receive: wire.Receive, limits: Limits) -> Iterator[bytes]:
        for chunk in tree.content(receive):
            self._bytes += len(chunk)
            if self._bytes > limits.staged:
                raise limits.passed("staged")
            yield chunk


class Mirror:
    """Keeps a worker's copy of the workspace the same as the real folder."""

    def __init__(self, root: str, hidden: tuple[str, ...]) -> None:
        self._root, self._hidden = root, hidden
        self._sent: dict[str, tree.Stamp | None] = {}
        """Every path in the copy. One with no stamp has to be sent again."""

    def update(self, line: Line) -> None:
        started = time.time_ns()
        sent = self._sent
        changed, gone = tree.compare(self._root, sent, self._enter)
        batch = bytearray()

        def out(kind: int, body: bytes) -> None:
            batch.extend(wire.frame(kind, body))
            if len(batch) > wire.CHUNK:
                line.write(bytes(batch))
                batch.clear()

        for path in sorted(gone, reverse=True):
            tree.send_deleted(out, path)
            del sent[path]
        for path, status in changed.items():
            sent[path] = tree.stamp(status) if _is_settled(status, started) else None
            if path in self._hidden and not stat.S_ISDIR(status.st_mode):
                tree.send_deleted(out, path)
                continue
            try:
                tree.send(out, self._root, path, status, existed=False)
            except (FileNotFoundError, PermissionError):
                tree.send_deleted(out, path)
                del sent[path]
        line.write(bytes(batch))

    def note(self, delta: Delta) -> None:
        """Whether or not the change is committed, the next update sets these paths right."""
        for path in delta.deleted:
            self._sent.pop(path, None)
        self._sent.update(dict.fromkeys(delta.written))

    def _enter(self, folder: str, _: os.stat_result) -> bool:
        return folder not in self._hidden and os.access(f"{self._root}/{folder}", os.R_OK | os.X_OK)


def _is_settled(status: os.stat_result, now: int) -> bool:
    """A file written within this tick of its file system's clock could change unseen."""
    tick = 20_000_000 if status.st_ctime_ns % 10**9 else 2 * 10**9
    return status.st_ctime_ns < now - tick
