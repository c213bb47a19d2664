"""Shows a record to the gate as entries, and to a person as a diff."""

from __future__ import annotations

import difflib
import io
import operator
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import takewhile
from typing import Literal

from kraal.runtime.actions import Entry
from kraal.sandbox.workspace.links import Protection
from kraal.sandbox.workspace.names import readable, shown
from kraal.sandbox.workspace.record import OTHER, Mark, Record, Side

MAX_DIFF = 40_000
_MAX_FILE = 1_000_000
_MAX_LINES = 200
_MAX_COMPARED = 2000
_KINDS: dict[int, Literal["folder", "link"]] = {stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}
_TYPE = 0o170000

Pair = tuple[str, Mark | None, Mark | None, str]
"""A path, its marks before and after, and the number of its step."""


def _pairs(record: Record, to: Side) -> Iterator[Pair]:
    for folder in record.folders:
        if folder.old != folder.new:
            yield folder.path, (folder.mode(OTHER[to]), 0, ""), (folder.mode(to), 0, ""), ""
    for number, step in enumerate(record.steps):
        before, after = step.tree(OTHER[to]), step.tree(to)
        stored = str(number)
        if before and after and before[""][0] & _TYPE == after[""][0] & _TYPE:
            yield step.path, before[""], after[""], stored
            continue
        for key, mark in before.items():
            yield step.path + key, mark, None, stored
        for key, mark in after.items():
            yield step.path + key, None, mark, stored


def entries(
    record: Record, to: Side, root: str, protection: Protection, links: Mapping[str, str]
) -> tuple[Entry, ...]:
    found = []
    # Most changes are far from every protected path, and then no entry needs a look.
    near = bool(links) or any(
        protection.through(f"{root}/{path}") for path, _, _ in (*record.steps, *record.folders)
    )
    for path, before, after, _ in _pairs(record, to):
        kind = _KINDS.get((after or before or (0,))[0] & _TYPE) or "file"
        op: Literal["add", "modify", "delete"] = (
            "add" if not before else "modify" if after else "delete"
        )
        protected = None
        if near:
            harmless_above = op == "add" and kind == "folder"
            protected = (protection.of if harmless_above else protection.through)(f"{root}/{path}")
            if after and path in links:
                protected = protected or protection.of(links[path])
        sizes = before[1] if before else 0, after[1] if after else 0
        found.append(Entry(readable(path), op, kind, *sizes, protected))
    return tuple(found)


def diff(record: Record, to: Side, root: str, journal: str, stored: Side) -> str:
    """`journal` has the trees of the side `stored`, and the real folder has the others."""

    def reader(path: str, number: str) -> Callable[[Side], str]:
        def place(side: Side) -> str:
            if side != stored:
                return f"{root}/{path}"
            return f"{journal}/{number}.{side}{path[len(record.steps[int(number)].path) :]}"

        return place

    # What is written matters more than what is deleted, so it is the last to be cut.
    pairs = sorted(_pairs(record, to), key=lambda pair: pair[2] is None)
    parts, length = [], 0
    for count, (path, before, after, number) in enumerate(pairs):
        if length > MAX_DIFF:
            parts.append(f"... and {len(pairs) - count:,} more paths")
            break
        place = reader(path, number)
        lines = [_heading(path, before, after)]
        if stat.S_ISREG((after or before or (0,))[0]) and length < MAX_DIFF * 3 // 4:
            lines += _body(_lines(before, place(OTHER[to])), _lines(after, place(to)))
        parts.append("\n".join(lines))
        length += len(parts[-1])
    return "\n".join(parts)


def _heading(path: str, before: Mark | None, after: Mark | None) -> str:
    mode, size, target = after or before or (0, 0, "")
    text = f"{'added' if not before else 'modified' if after else 'deleted'} {shown(path)}"
    if stat.S_ISLNK(mode):
        return f"{text} -> {shown(str(target))}"
    text += "/" if stat.S_ISDIR(mode) else f" ({size:,} bytes)"
    if before and after and before[0] != mode:
        return f"{text}, mode {stat.S_IMODE(before[0]):o} -> {stat.S_IMODE(mode):o}"
    return f"{text}, mode {stat.S_IMODE(mode):o}" if not before else text


def _lines(mark: Mark | None, place: str) -> list[str] | None:
    if not mark:
        return []
    try:
        if mark[1] > _MAX_FILE or not stat.S_ISREG(os.lstat(place).st_mode):
            return None
        with open(place, "rb") as file:
            data = file.read(_MAX_FILE)
    except OSError:
        return None
    if b"\0" in data:
        return None
    return io.StringIO(data.decode(errors="backslashreplace"), newline="\n").readlines()


def _body(before: list[str] | None, after: list[str] | None) -> list[str]:
    if before is None or after is None:
        return ["(not shown: binary, too large or unreadable)"]
    lines = list(_hunks(before, after))
    cut = [_clip(line.removesuffix("\n")) for line in lines[:_MAX_LINES]]
    if len(lines) > _MAX_LINES:
        cut.append(f"... and {len(lines) - _MAX_LINES:,} more lines")
    return cut


def _hunks(before: list[str], after: list[str]) -> Iterable[str]:
    """Matching lines takes quadratic time, so it sees only the part that differs, if short."""
    start = max(alike(before, after) - 3, 0)
    before, after = before[start:], after[start:]
    if (end := alike(before[::-1], after[::-1]) - 3) > 0:
        before, after = before[:-end], after[:-end]
    if max(len(before), len(after)) > _MAX_COMPARED:
        old, new = set(before), set(after)
        yield f"@@ from line {start + 1}, only the lines that are new or gone @@"
        yield from (f"+{line}" for line in after if line not in old)
        yield from (f"-{line}" for line in before if line not in new)
        return
    for group in difflib.SequenceMatcher(None, before, after).get_grouped_opcodes():
        if before != after:
            yield f"@@ line {start + group[0][3] + 1} @@"
        for tag, i, j, k, m in group:
            yield from (f"{' ' if tag == 'equal' else '-'}{line}" for line in before[i:j])
            yield from (f"+{line}" for line in after[k:m] if tag != "equal")


def alike(before: Iterable[object], after: Iterable[object]) -> int:
    return sum(takewhile(bool, map(operator.eq, before, after)))


def _clip(line: str) -> str:
    return line if len(line) <= 300 else f"{line[:300]}... ({len(line) - 300:,} more characters)"
