"""What git knows of a path, read from its files.

Git itself would obey a configuration and hooks that the agent can write, so it is never run.
"""

from __future__ import annotations

import fnmatch
import hashlib
import os
import re
import struct
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple, TypeVar

from kraal.sandbox.workspace import disk

T = TypeVar("T")

_MAX_INDEX = 2**27
_MAX_IGNORE = 2**15
_MAX_HASHED = 2**24
_STATUS = struct.Struct(">8xII20xI")
_NAME_BITS, _EXTENDED = 0xFFF, 0x4000


class Indexed(NamedTuple):
    modified: int
    size: int
    blob: bytes

    def is_at(self, place: str, modified: int, size: int) -> bool:
        """Whether the file there has this content."""
        return size == self.size and (modified == self.modified or self.id_of(place) == self.blob)

    def id_of(self, place: str) -> bytes:
        data = disk.head(place, _MAX_HASHED)
        kind = "sha1" if len(self.blob) == 20 else "sha256"
        return hashlib.new(kind, b"blob %d\0%b" % (len(data), data)).digest()


class Git:
    """Takes absolute paths, and remembers each folder for as long as it is itself kept."""

    def __init__(self) -> None:
        self._indexes: dict[str, tuple[str, Mapping[str, Indexed]] | None] = {"": None}
        self._rules: dict[str, list[tuple[str, re.Pattern[str]]]] = {"": []}
        self._ignored: dict[str, bool] = {"": False}

    def indexed(self, place: str) -> Indexed | None:
        found = self._index(place.rpartition("/")[0])
        return found and found[1].get(place[len(found[0]) + 1 :])

    def ignores(self, place: str, is_folder: bool = False) -> bool:
        folder = place.rpartition("/")[0]
        if folder not in self._ignored:
            self._ignored[folder] = not self._is_top(folder) and self.ignores(folder, True)
        if self._ignored[folder]:
            return True
        for base, rules in self._rules_in(folder):
            if found := rules.match(place[len(base) :] + "/" * is_folder):
                return (found.lastgroup or "").startswith("ignore")
        return False

    def _is_top(self, folder: str) -> bool:
        return (self._index(folder) or ("",))[0] == folder

    def _index(self, folder: str) -> tuple[str, Mapping[str, Indexed]] | None:
        if folder not in self._indexes:
            if os.path.lexists(git := f"{folder}/.git"):
                # In a worktree or a submodule, it is a file that names the real one.
                if pointer := re.match(rb"gitdir: ([^\r\n\0]+)", disk.head(git, 4096)):
                    git = os.path.join(folder, os.fsdecode(pointer[1]))
                self._indexes[folder] = folder, _load(_index_of, f"{git}/index") or {}
            else:
                self._indexes[folder] = self._index(folder.rpartition("/")[0])
        return self._indexes[folder]

    def _rules_in(self, folder: str) -> list[tuple[str, re.Pattern[str]]]:
        """Nearest first."""
        if folder not in self._rules:
            above = [] if self._is_top(folder) else self._rules_in(folder.rpartition("/")[0])
            own = _load(_rules_of, f"{folder}/.gitignore")
            self._rules[folder] = [(folder, own), *above] if own else above
        return self._rules[folder]


def _load(read: Callable[[str, object], T], place: str) -> T | None:
    try:
        found = os.lstat(place)
    except OSError:
        return None
    return read(place, (found.st_ino, found.st_ctime_ns, found.st_size))


@lru_cache(maxsize=8)
def _index_of(place: str, _version: object) -> dict[str, Indexed]:
    """An index that cannot be read tracks nothing. It does not say which hash it uses."""
    data = disk.head(place, _MAX_INDEX)
    for hash_size in (20, 32) if data.startswith(b"DIRC") else ():
        with suppress(ValueError, IndexError, struct.error):
            return _parse(data, hash_size)
    return {}


def _parse(data: bytes, hash_size: int) -> dict[str, Indexed]:
    version, count = struct.unpack_from(">II", data, 4)
    at, name, entries = 12, b"", {}
    for _ in range(count):
        seconds, nanoseconds, size = _STATUS.unpack_from(data, at)
        start = at + _STATUS.size + hash_size
        blob, flags = data[start - hash_size : start], data[start] << 8 | data[start + 1]
        start += 4 if flags & _EXTENDED else 2
        if version == 4:  # A name is the one before, less so many bytes, plus its own.
            dropped = data[start] & 127
            if data[start] & 128:
                start += 1
                dropped = (dropped + 1) << 7 | data[start]
            end = data.index(0, start + 1)
            name, at = name[: len(name) - dropped] + data[start + 1 : end], end + 1
        else:
            end = data.index(0, start)
            name, at = data[start:end], at + (end - at + 8 & ~7)
        if len(name) != flags & _NAME_BITS:
            raise ValueError("not an index with this hash")
        entries[os.fsdecode(name)] = Indexed(seconds * 10**9 + nanoseconds, size, blob)
    return entries


@lru_cache(maxsize=64)
def _rules_of(place: str, _version: object) -> re.Pattern[str] | None:
    """One pattern, last rule first, for `/path` or `/folder/`. Here `*` also crosses folders.

    It is made with `fnmatch`, whose patterns cannot be made to backtrack for ever.
    """
    rules: list[str] = []
    for line in os.fsdecode(disk.head(place, _MAX_IGNORE)).removeprefix("\ufeff").splitlines():
        if (glob := line.strip().removeprefix("!")) and not glob.startswith("#"):
            glob = glob.removeprefix("**/")
            anchor = "/" if "/" in glob.rstrip("/") and "**/" not in line[:4] else ".*/"
            glob = glob.lstrip("/").replace("/**/", "/*")
            # A rule for a name alone must not reach past the last part of the path.
            alone = "(?=[^/]*/?$)" if anchor == ".*/" and "/" not in glob.rstrip("/") else ""
            either = "|".join(map(fnmatch.translate, {glob, glob.rstrip("/") + "/"}))
            name = f"{'keep' if line.startswith('!') else 'ignore'}{len(rules)}"
            rules.append(f"(?P<{name}>{anchor}{alone}(?:{either}))")
    return re.compile("|".join(reversed(rules))) if rules else None
