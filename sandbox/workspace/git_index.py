"""Reads git's index, the file that lists what is tracked and staged."""

from __future__ import annotations

import hashlib
import os
import struct
from contextlib import suppress
from typing import NamedTuple

from kraal.sandbox.workspace import disk

MAGIC = b"DIRC"
_MAX_INDEX = 2**27
_MAX_HASHED = 2**24
_STATUS = struct.Struct(">8xII8x4s8xI")
_EXTENSION = struct.Struct(">4sI")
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


class Index(NamedTuple):
    entries: dict[str, Indexed]
    meaning: str
    """A digest of what is staged. It leaves out the caches, which `git status` rewrites."""


def read(place: str) -> Index | None:
    data = disk.head(place, _MAX_INDEX)
    # It does not say which hash it uses.
    for hash_size in (20, 32) if data.startswith(MAGIC) else ():
        with suppress(ValueError, IndexError, struct.error):
            return _parse(data, hash_size)
    return None


def _parse(data: bytes, hash_size: int) -> Index:
    version, count = struct.unpack_from(">II", data, 4)
    at, name, entries, meaning = 12, b"", {}, hashlib.sha256()
    for _ in range(count):
        seconds, nanoseconds, mode, size = _STATUS.unpack_from(data, at)
        start = at + _STATUS.size + hash_size
        blob, flags = data[start - hash_size : start], data[start] << 8 | data[start + 1]
        start += 4 if flags & _EXTENDED else 2
        meaning.update(mode + data[at + _STATUS.size : start])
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
        meaning.update(name)
        entries[os.fsdecode(name)] = Indexed(seconds * 10**9 + nanoseconds, size, blob)
    while at < len(data) - hash_size:
        kind, size = _EXTENSION.unpack_from(data, at)
        start, at = at, at + _EXTENSION.size + size
        if not kind.isupper():  # Git itself may pass over the others.
            meaning.update(data[start:at])
    if at != len(data) - hash_size:
        raise ValueError("not an index with this hash")
    return Index(entries, meaning.hexdigest())
