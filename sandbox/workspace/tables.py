"""Counts the rows of a SQLite file's tables, so that a command which empties one is seen.

The agent can write the file, so it is read here, page by page, and not by SQLite on the host.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import NamedTuple

from kraal.sandbox.workspace import disk

_MAGIC = b"SQLite format 3\0"
_MAX_FILE = 2**27
_INDEX_BRANCH, _TABLE_BRANCH = 2, 5


class _Table(NamedTuple):
    page: int
    rows: int


def lost_rows(old: str, new: str | None) -> Iterator[tuple[str, int, int]]:
    """Each table that has fewer rows in the file `new`, with the rows it lost and those it had."""
    if disk.head(old, len(_MAGIC)) != _MAGIC or not (before := _tables(old)):
        return
    if (after := _tables(new) if new else {}) is None:
        return
    renamed = {table.page: table for name, table in after.items() if name not in before}
    for name, table in before.items():
        now = after.get(name) or renamed.get(table.page) or _Table(0, 0)
        if now.rows < table.rows:
            yield name, table.rows - now.rows, table.rows


def _tables(place: str) -> dict[str, _Table] | None:
    """`None` if the file is too large to read. One that is damaged has no tables."""
    if (found := disk.look(place)) and found.st_size > _MAX_FILE:
        return None
    data = disk.head(place, _MAX_FILE)
    try:
        return _File(data).tables() if data.startswith(_MAGIC) else {}
    except (ValueError, IndexError, struct.error):
        return {}


class _File:
    def __init__(self, data: bytes) -> None:
        self._data, self._seen = data, set[int]()
        size = int.from_bytes(data[16:18])
        self._size = 65536 if size == 1 else size
        self._encoding = {2: "utf-16-le", 3: "utf-16-be"}.get(data[59], "utf-8")

    def tables(self) -> dict[str, _Table]:
        found = {}
        for start, header, count in self._pages(1):
            for cell in self._cells(start, header + 8, count):
                kind, name, _, root = self._columns(cell)
                if kind.decode(self._encoding) == "table" and (page := int.from_bytes(root)):
                    rows = sum(count for _, _, count in self._pages(page))
                    found[name.decode(self._encoding, "replace")] = _Table(page, rows)
        return {name: table for name, table in found.items() if not name.startswith("sqlite_")}

    def _pages(self, root: int) -> Iterator[tuple[int, int, int]]:
        """For each page of a tree that holds rows: its start, its header's, and how many."""
        data, ahead = self._data, [root]
        while ahead:
            page = ahead.pop()
            header = (start := (page - 1) * self._size) + 100 * (page == 1)
            kind, count, last = struct.unpack_from(">BxxHxxxI", data, header)
            if page in self._seen or start < 0 or self._size < max(512, 2 * count):
                raise ValueError("it is damaged")
            self._seen.add(page)
            if kind in (_INDEX_BRANCH, _TABLE_BRANCH):
                cells = self._cells(start, header + 12, count)
                ahead += [last, *(int.from_bytes(data[cell : cell + 4]) for cell in cells)]
            if kind != _TABLE_BRANCH:
                yield start, header, count

    def _cells(self, start: int, at: int, count: int) -> list[int]:
        return [start + offset for offset in struct.unpack_from(f">{count}H", self._data, at)]

    def _columns(self, cell: int) -> list[bytes]:
        """The first four of a row of the schema: three texts and a small number."""
        _, at = self._number(self._number(cell)[1])  # Past the row's size and its id.
        size, place = self._number(at)
        at, values = at + size, []
        for _ in range(4):
            kind, place = self._number(place)
            length = min((kind - 13) // 2, 1000) if kind > 12 else kind if kind <= 4 else 0
            values.append(self._data[at : (at := at + length)])
        return values

    def _number(self, at: int) -> tuple[int, int]:
        value = 0
        for end in range(at, at + 9):
            value = value << 7 | self._data[end] & 127
            if self._data[end] < 128:
                break
        return value, end + 1
