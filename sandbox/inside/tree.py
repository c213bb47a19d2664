"""Reads a tree of files into frames and writes it back, in either direction."""

from __future__ import annotations

import json
import os
import shutil
import stat
from collections.abc import Callable, Collection, Iterator, Mapping
from operator import attrgetter
from typing import NamedTuple

from . import wire

DELETED = 0
"""The mode of an entry that is gone."""

Stamp = tuple[int, int, int, int]
Enter = Callable[[str, os.stat_result], bool]


class Item(NamedTuple):
    path: str
    """Relative to the root, which is the empty path. A folder comes before what it holds."""
    mode: int = DELETED
    mtime: int = 0
    target: str = ""
    existed: bool = False


stamp: Callable[[os.stat_result], Stamp] = attrgetter("st_ctime_ns", "st_ino", "st_size", "st_mode")
"""Changes whenever the file does: no process can set a ctime."""


def compare(
    root: str, known: Mapping[str, Stamp | None], enter: Enter
) -> tuple[dict[str, os.stat_result], Collection[str]]:
    """The paths that are new or have changed, in the order of `walk`, and those that are gone."""
    unseen = dict(known)
    take = unseen.pop
    return {path: now for path, now in walk(root, enter) if take(path, None) != stamp(now)}, unseen


def walk(root: str, enter: Enter) -> Iterator[tuple[str, os.stat_result]]:
    """Every path with its status, going into the folders that `enter` accepts."""
    folders = [("", os.stat(root))]
    while folders:
        folder, status = folders.pop()
        yield folder, status
        if not enter(folder, status):
            continue
        prefix = folder and folder + "/"
        # On the host, the user may delete or replace things while we look.
        try:
            fd = os.open(f"{root}/{folder}", os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        except (FileNotFoundError, NotADirectoryError):
            continue
        try:
            for name in os.listdir(fd):
                try:
                    status = os.lstat(name, dir_fd=fd)
                except FileNotFoundError:
                    continue
                if stat.S_ISDIR(status.st_mode):
                    folders.append((prefix + name, status))
                else:
                    yield prefix + name, status
        finally:
            os.close(fd)


def send(out: wire.Send, root: str, path: str, status: os.stat_result, existed: bool) -> None:
    full, mode = f"{root}/{path}", status.st_mode
    target = os.readlink(full) if stat.S_ISLNK(mode) else ""
    item = wire.encode(Item(path, mode, status.st_mtime_ns, target, existed))
    if not stat.S_ISREG(mode):
        out(wire.ENTRY, item)
        return
    fd = os.open(full, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        out(wire.ENTRY, item)
        while chunk := os.read(fd, wire.CHUNK):
            out(wire.DATA, chunk)
        out(wire.END, b"")
    finally:
        os.close(fd)


def send_deleted(out: wire.Send, path: str) -> None:
    out(wire.ENTRY, wire.encode(Item(path)))


def items(frame: tuple[int, bytes], receive: wire.Receive) -> Iterator[Item]:
    """Those of the tree that starts with `frame`. The caller takes each file's `content`."""
    while frame[0] == wire.ENTRY:
        yield Item(*json.loads(frame[1]))
        frame = receive()
    if frame[0] != wire.END:
        raise ValueError("a frame is out of place")


def content(receive: wire.Receive) -> Iterator[bytes]:
    while (frame := receive())[0] == wire.DATA:
        yield frame[1]


def create(full: str, item: Item, chunks: Iterator[bytes]) -> None:
    """Make anything but a folder. It never writes through or over what is there."""
    if stat.S_ISLNK(item.mode):
        os.symlink(item.target, full)
    elif stat.S_ISREG(item.mode):
        fd = os.open(full, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            for chunk in chunks:
                wire.write(fd, chunk)
            os.fchmod(fd, item.mode & 0o1777)
            os.utime(fd, ns=(item.mtime, item.mtime))
        finally:
            os.close(fd)
    elif stat.S_ISFIFO(item.mode):
        os.mkfifo(full, item.mode & 0o777)


def remove(full: str) -> None:
    """Delete whatever is there, even folders that an action locked."""

    def unlock(folder: str, _: os.stat_result) -> bool:
        os.chmod(f"{full}/{folder}", 0o700)
        return True

    if os.path.isdir(full) and not os.path.islink(full):
        for _ in walk(full, unlock):
            pass
        shutil.rmtree(full)
    elif os.path.lexists(full):
        os.unlink(full)


class Modes:
    """Keeps folders open to their owner for a while, and then gives them their true modes."""

    def __init__(self, root: str) -> None:
        self._root = root
        self.true: dict[str, int] = {}

    def unlock(self, folder: str, mode: int) -> None:
        self.true[folder] = mode
        if ~mode & 0o700:
            os.chmod(f"{self._root}/{folder}", 0o700)

    def restore(self) -> dict[str, Stamp]:
        stamps = {}
        for folder in sorted(self.true, reverse=True):
            full, mode = f"{self._root}/{folder}", stat.S_IMODE(self.true[folder])
            if stat.S_IMODE(os.stat(full).st_mode) != mode:
                os.chmod(full, mode)
            stamps[folder] = stamp(os.stat(full))
        return stamps
