"""What an action sees at /workspace, and how its changes are read once it is dead."""

from __future__ import annotations

import contextlib
import marshal
import os
import stat
import sys
import time
from typing import Any

from . import linux, tree, wire

WORKSPACE = "/workspace"
PRIVATE = "/.kraal"
LOWER, STAGE = f"{PRIVATE}/lower", f"{PRIVATE}/stage"
# An overlay's worker works in PRIVATE: on a root that FUSE serves, each absolute path is slow.
_LOWER, _STAGE = os.path.relpath(LOWER, PRIVATE), os.path.relpath(STAGE, PRIVATE)
_UPPER, _MASK = f"{_STAGE}/upper", f"{_STAGE}/mask"
_OPAQUE, _ORIGIN = "user.overlay.opaque", "user.overlay.origin"
_COARSE_CLOCK = 5


class View:
    """No workspace. The comments say which process calls each method."""

    def prepare(self) -> None:
        """The worker, before it forks an action."""

    def open(self) -> None:
        """The action's process, when the host asks for it and before it is confined.

        If the worker may mount, this leaves the process with mounts of its own.
        """

    def watch(self, action: int) -> None:
        """The worker, when the action has started."""

    def overflowing(self) -> bool:
        """The worker, while the action runs and once after."""
        return False

    def untouched(self) -> bool:
        """The worker, when the action is dead. If so, no report is needed."""
        return False

    def report(self, out: wire.Send) -> None:
        """A new process, when the action is dead."""

    def clear(self) -> None:
        """The worker, last."""


class Overlay(View):
    """A new overlay on the real folder for each action. Writes land in a tmpfs of limited size."""

    def __init__(self, config: dict[str, Any]) -> None:
        # A little over the limit, so that to be full is to have passed it.
        self._size = f"size={config['staged'] + 8192},nr_inodes={config['entries'] + 64}"
        self._hidden: list[str] = config["hidden"]
        self._inode: int = config["inode"]
        self._held: list[int] = []
        self._proc = os.open("/proc", os.O_PATH)
        os.chdir(PRIVATE)

    def prepare(self) -> None:
        linux.mount("tmpfs", _STAGE, self._size)
        for name in ("upper", "work", "mask"):
            os.mkdir(f"{_STAGE}/{name}")

    def open(self) -> None:
        wire.receive()  # The host sends an empty tree: there is nothing to copy.
        lower = os.stat(_LOWER)
        if (lower.st_ino, lower.st_uid) != (self._inode, os.getuid()):
            raise OSError("the engine does not show the workspace as the user's own folder")
        # Without these attributes an overlay would mount, and then miss deletions.
        os.setxattr(_STAGE, "user.probe", b"")
        os.chmod(_UPPER, stat.S_IMODE(lower.st_mode))
        for path in self._hidden:
            _mask(path)
        linux.call("unshare", linux.NEW_MOUNTS)
        layers = f"lowerdir={_MASK}:{_LOWER},upperdir={_UPPER},workdir={_STAGE}/work"
        linux.mount("overlay", WORKSPACE, f"{layers},userxattr,xino=off")
        linux.mount("tmpfs", ".", "size=4k", linux.READ_ONLY)

    def watch(self, action: int) -> None:
        # Its mounts are slow to take down. Held like this, they go after the host has its answer.
        with contextlib.suppress(OSError):
            self._held.append(os.open(f"{action}/ns/mnt", os.O_RDONLY, dir_fd=self._proc))

    def overflowing(self) -> bool:
        room = os.statvfs(_STAGE)
        return not (room.f_bavail and room.f_favail)

    def untouched(self) -> bool:
        with contextlib.suppress(OSError):
            os.rmdir(_UPPER)
            return True
        return False

    def report(self, out: wire.Send) -> None:
        for path, status in tree.walk(_UPPER, lambda *_: True):
            if stat.S_ISCHR(status.st_mode):
                tree.send_deleted(out, path)
                continue
            marks = os.listxattr(f"{_UPPER}/{path}", follow_symlinks=False)
            if _OPAQUE in marks:
                tree.send_deleted(out, path)
            tree.send(out, _UPPER, path, status, _ORIGIN in marks)

    def clear(self) -> None:
        while self._held:
            os.close(self._held.pop())
        linux.call("umount2", _STAGE.encode(), 2)


def _mask(hidden: str) -> None:
    """Make a path look empty. It can still be written, so that the attempt reaches the diff."""
    if not os.path.lexists(f"{_LOWER}/{hidden}"):
        return
    path = ""
    for name in hidden.split("/"):
        path += f"/{name}"
        mode = os.lstat(_LOWER + path).st_mode
        if stat.S_ISDIR(mode):
            os.makedirs(_MASK + path, exist_ok=True)
        else:
            os.mknod(_MASK + path)
        os.chmod(_MASK + path, stat.S_IMODE(mode))
    os.setxattr(_MASK + path, _OPAQUE, b"y")


class Copy(View):
    """A copy that the host brings up to date before each action. It needs nothing of the kernel."""

    def __init__(self, config: dict[str, Any]) -> None:
        with open("/proc/self/mounts", "rb") as mounts:
            if f" {WORKSPACE}/".encode() in mounts.read():
                sys.exit(f"Python or a mount is within {WORKSPACE}, where the copy goes. Move it")
        self._limit: int = config["staged"]
        self._mounting: bool = config["mounting"]
        self._index = linux.memory_file()
        self._save({})

    def prepare(self) -> None:
        self._free: int | None = None

    def open(self) -> None:
        index, modes = self._load(), tree.Modes(WORKSPACE)
        if (frame := wire.receive())[0] != wire.END:
            for item in tree.items(frame, wire.receive):
                self._apply(item, index, modes)
            index.update(modes.restore())
            self._save(index)
            await_tick()
        if self._mounting:
            linux.call("unshare", linux.NEW_MOUNTS)

    def _apply(self, item: tree.Item, index: dict[str, tree.Stamp], modes: tree.Modes) -> None:
        names, full = item.path.split("/"), f"{WORKSPACE}/{item.path}"
        for depth in range(len(names)):
            parent = "/".join(names[:depth])
            if parent not in modes.true:
                modes.unlock(parent, os.lstat(f"{WORKSPACE}/{parent}").st_mode)
        if stat.S_ISDIR(item.mode):
            if os.path.islink(full) or not os.path.isdir(full):
                tree.remove(full)
                os.mkdir(full)
            modes.unlock(item.path, os.stat(full).st_mode)
            modes.true[item.path] = item.mode
            return
        # The host deletes a folder's contents before the folder.
        index.pop(item.path, None)
        modes.true.pop(item.path, None)
        tree.remove(full)
        tree.create(full, item, tree.content(wire.receive))
        if os.path.lexists(full):
            index[item.path] = tree.stamp(os.lstat(full))

    def overflowing(self) -> bool:
        """A volume has no quota. Free space is cheap to watch, but others use it too."""
        room = os.statvfs(WORKSPACE)
        free = room.f_bavail * room.f_frsize
        if self._free is None:
            self._free = free
        elif self._free - free > self._limit:
            since = os.fstat(self._index).st_mtime_ns
            found = tree.walk(WORKSPACE, lambda folder, _: _readable(folder))
            used = sum(s.st_blocks * 512 for _, s in found if s.st_ctime_ns > since)
            self._free = free + used
            return used > self._limit
        return False

    def report(self, out: wire.Send) -> None:
        index, modes = self._load(), tree.Modes(WORKSPACE)
        unsent: dict[str, os.stat_result] = {}

        def enter(folder: str, status: os.stat_result) -> bool:
            unsent[folder] = status
            if ~status.st_mode & 0o500:
                modes.unlock(folder, status.st_mode)
            return True

        def send(path: str, status: os.stat_result) -> None:
            unsent.pop(path, None)
            if (parent := path.rpartition("/")[0]) in unsent:
                send(parent, unsent[parent])
            if stat.S_ISREG(status.st_mode) and not status.st_mode & 0o400:
                os.chmod(f"{WORKSPACE}/{path}", 0o400)
            tree.send(out, WORKSPACE, path, status, path in index)

        changed, unseen = tree.compare(WORKSPACE, index, enter)
        for path, status in changed.items():
            send(path, status)
        modes.restore()
        for path in unseen:
            tree.send_deleted(out, path)
            del index[path]
        if unseen:
            self._save(index)

    def _load(self) -> dict[str, tree.Stamp]:
        with open(self._index, "rb", closefd=False) as file:
            file.seek(0)
            index: dict[str, tree.Stamp] = marshal.loads(file.read())
        return index

    def _save(self, index: dict[str, tree.Stamp]) -> None:
        os.lseek(self._index, 0, os.SEEK_SET)
        wire.write(self._index, marshal.dumps(index))


def await_tick() -> None:
    """File times move in ticks. Wait for the next, so that any later write changes a ctime."""
    now = time.time_ns()
    while time.clock_gettime_ns(_COARSE_CLOCK) <= now:
        time.sleep(0.001)


def _readable(folder: str) -> bool:
    return os.access(f"{WORKSPACE}/{folder}", os.R_OK | os.X_OK)
