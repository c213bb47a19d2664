"""Takes the paths that a model gives to places in the workspace, and to nowhere else."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager

from kraal.sandbox.workspace.links import trail, within
from kraal.sandbox.workspace.names import shown
from kraal.sandbox.workspace.workspace import Workspace

MOUNT = "/workspace"
"""Where a sandbox sees the folder."""


def locate(workspace: Workspace, path: str, follow: bool = True) -> str:
    """The absolute path that `path` names, with no link in it but, without `follow`, the last."""
    root = str(workspace.root)
    if "\0" in path:
        raise ValueError("A path cannot hold a NUL character.")
    if path.startswith("~/"):
        raise PermissionError(f"{shown(path)} is outside the workspace. Give a relative path.")
    mounted = within(path, MOUNT) and not within(path, root)
    full = root + path.removeprefix(MOUNT) if mounted else os.path.join(root, path)
    folder, name = os.path.split(full.rstrip("/"))
    if follow or name in ("", ".", ".."):
        folder, name = full, ""
    *links, place = trail(folder)
    if place in links:
        raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
    place += f"/{name}" if name else ""
    if not within(place, root):
        raise PermissionError(
            f"{shown(path)} leads outside the workspace. Give a path inside it, such as src/app.py."
        )
    return place


def is_hidden(workspace: Workspace, place: str) -> bool:
    return workspace.protection.of(place) in ("policy", "state")


def locate_visible(workspace: Workspace, path: str) -> str:
    place = locate(workspace, path)
    if is_hidden(workspace, place):
        raise PermissionError(f"{shown(path)} holds Kraal's policy or state, which is off limits.")
    return place


def check_file(place: str) -> os.stat_result:
    """Opening a named pipe or a device could block for ever."""
    found = os.lstat(place)
    if stat.S_ISDIR(found.st_mode):
        raise IsADirectoryError(errno.EISDIR, "Is a folder, not a file")
    if not stat.S_ISREG(found.st_mode):
        raise OSError(errno.EINVAL, "Not a regular file")
    return found


@contextmanager
def naming(path: str) -> Iterator[None]:
    """Make the system's errors name the path as it was given, not as the host has it."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, path) from None
