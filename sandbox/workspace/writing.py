"""The file tools that change a draft. Their docstrings are what the model reads."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from kraal.sandbox.workspace import disk
from kraal.sandbox.workspace.names import parents, shown
from kraal.sandbox.workspace.paths import check_file, locate, locate_visible, naming
from kraal.sandbox.workspace.reading import load
from kraal.sandbox.workspace.record import walk
from kraal.sandbox.workspace.workspace import Workspace


class Writers:
    """One call of one tool. It writes under `upper`, and notes what it deletes."""

    def __init__(self, workspace: Workspace, upper: str) -> None:
        self._workspace, self._upper = workspace, upper
        self.deleted: list[str] = []

    def write_file(self, path: str, content: str) -> str:
        """Create or replace a text file in the workspace. Missing folders are created."""
        if path.endswith("/"):
            raise IsADirectoryError(f"{shown(path)} names a folder. Add the name of the file.")
        data = content.encode()
        with naming(path):
            self._write(locate(self._workspace, path), data)
        return f"Wrote {len(data):,} bytes to {shown(path)}."

    def edit_file(self, path: str, old: str, new: str, replace_all: bool = False) -> str:
        """Replace the exact text `old` with `new` in a file.

        `old` must occur once, unless replace_all is set.
        """
        if not old:
            raise ValueError("`old` is empty. Give the text to replace, or use write_file.")
        with naming(path):
            place = locate(self._workspace, path)
            # An edit of the policy is staged, for the gate to deny and record.
            if self._workspace.protection.of(place) != "policy":
                locate_visible(self._workspace, path)
            # Bytes, so that the rest of the file stays exactly as it was saved.
            data, before, after = load(place), old.encode(), new.encode()
            breaks = data.count(b"\r\n")
            if breaks and (breaks == data.count(b"\n") or before not in data):
                before, after = _crlf(before), _crlf(after)
            if not (count := data.count(before)):
                raise ValueError(
                    f"`old` is not in {shown(path)}. Read it, and copy the text exactly."
                )
            if count > 1 and not replace_all:
                raise ValueError(
                    f"`old` occurs {count:,} times in {shown(path)}. "
                    "Include more of the text around it, or set replace_all."
                )
            self._check_size(len(data) + count * (len(after) - len(before)))
            self._write(place, data.replace(before, after))
        return f"Replaced {count:,} occurrence{'s' * (count > 1)} in {shown(path)}."

    def delete_file(self, path: str) -> str:
        """Delete a file, a link, or a folder with all that is in it."""
        with naming(path):
            self._delete(locate(self._workspace, path, follow=False))
        return f"Deleted {shown(path)}."

    def move_file(self, source: str, destination: str) -> str:
        """Move or rename a file or folder. The destination is its new path, and must not exist."""
        with naming(source):
            start = locate(self._workspace, source, follow=False)
            self._delete(start)
            if self._workspace.protection.through(start) == "state":
                raise PermissionError(f"{shown(source)} holds Kraal's state, which is off limits.")
            sizes: list[int] = []
            walk(start, lambda _key, _place, found: sizes.append(found.st_size))
            self._check_size(sum(sizes))
        with naming(destination):
            end = locate(self._workspace, destination, follow=False)
            if disk.look(end) or destination.endswith("/"):
                raise FileExistsError(
                    f"{shown(destination)} exists or names a folder. Give the whole new path, "
                    "and delete what is there first."
                )
            if end.startswith(f"{start}/"):
                raise ValueError(f"{shown(source)} cannot be moved into itself.")
            with self._drafted(end) as target:
                disk.copy(start, target, {})
        return f"Moved {shown(source)} to {shown(destination)}."

    def _write(self, place: str, data: bytes) -> None:
        self._check_size(len(data))
        old = check_file(place) if disk.look(place) else None
        if old:
            _check_writable(place)
        with self._drafted(place) as target, open(target, "xb") as file:
            file.write(data)
            if old:
                file.flush()
                os.chmod(target, old.st_mode)

    def _delete(self, place: str) -> None:
        if place == str(self._workspace.root):
            raise PermissionError("The workspace itself cannot be deleted or moved.")
        os.lstat(place)
        _check_writable(os.path.dirname(place))
        self.deleted.append(self._relative(place))

    @contextmanager
    def _drafted(self, place: str) -> Iterator[str]:
        """Where `place` is in the draft, below folders that are like the real ones."""
        root, path = self._workspace.root, self._relative(place)
        nearest = str(root)
        with ExitStack() as modes:
            for folder in reversed(list(parents(path))):
                os.mkdir(f"{self._upper}/{folder}")
                if real := disk.look(f"{root}/{folder}"):
                    if not stat.S_ISDIR(real.st_mode):
                        raise NotADirectoryError(f"{shown(folder)} is a file, not a folder.")
                    modes.callback(os.chmod, f"{self._upper}/{folder}", real.st_mode)
                    nearest = f"{root}/{folder}"
            if not disk.look(place):
                _check_writable(nearest)
            yield f"{self._upper}/{path}"

    def _relative(self, place: str) -> str:
        return place[len(str(self._workspace.root)) + 1 :]

    def _check_size(self, size: int) -> None:
        if size > (limit := self._workspace.max_change):
            raise ValueError(f"That is {size:,} bytes, over the limit `max_change` of {limit:,}.")


def _check_writable(place: str) -> None:
    if not os.access(place, os.W_OK):
        raise PermissionError(errno.EACCES, "It or its folder is read-only")


def _crlf(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
