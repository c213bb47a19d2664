"""How much of a file's content is left after a change, wherever it then is."""

from __future__ import annotations

import string
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from kraal.sandbox.workspace import disk
from kraal.sandbox.workspace.changes import alike
from kraal.sandbox.workspace.record import Mark, digest

_COMPARED = 2**20
"""The bytes of a file that are read. Beyond them, only its size counts."""
_POOLED = 2**24
_BREAKS = (string.punctuation + string.whitespace + "\0").encode()
_TO_SPACES = bytes.maketrans(_BREAKS, b" " * len(_BREAKS))


class File(NamedTuple):
    place: str
    mark: Mark


def shares(old: Mapping[str, File], new: Mapping[str, File]) -> Iterator[tuple[str, float, bool]]:
    """For each old path, the share of it that is lost, and whether it has moved.

    Content is compared as a bag of words, so that formatting or reordering it loses nothing.
    """
    fresh, missing = dict(new), {}
    copies: dict[int, dict[object, list[str]]] = defaultdict(lambda: defaultdict(list))
    for path, file in new.items():
        copies[file.mark[1]][file.mark[2]].append(path)
    # A word that one file gains may have come from another.
    pool: Counter[bytes] = Counter()
    for path, file in old.items():
        if (alike := copies.get(file.mark[1])) and (same := alike.get(_hash(file))):
            fresh.pop(same[-1], None)
            yield path, 0, same.pop() != path
        elif not new:
            yield path, 1, False
        else:
            missing[path] = file
    edits = {path: _edit(file, new[path], pool) for path, file in missing.items() if path in new}
    if len(edits) < len(missing) or any(gone for gone, _ in edits.values()):
        room = _POOLED
        for path, file in fresh.items():
            if path not in edits and (room := room - min(file.mark[1], _COMPARED)) > 0:
                pool.update(_words(_read(file)))
    for path, file in missing.items():
        if path not in edits and not pool:
            yield path, 1, False
            continue
        gone, whole = edits.get(path) or _edit(file, None, pool)
        found = gone and gone & pool
        lost, elsewhere = _bytes(gone), _bytes(found)
        if elsewhere > lost / 2:  # Any two files have some words in common.
            lost -= elsewhere
            pool.subtract(found)
        size, left = file.mark[1], new[path].mark[1] if path in new else 0
        cut = 1 - left / size if size > _COMPARED or (size and not whole) else 0
        yield path, max(lost / (whole or 1), cut), elsewhere > whole / 2


def _edit(old: File, new: File | None, pool: Counter[bytes]) -> tuple[Counter[bytes], int]:
    """The words that it loses, and the bytes of all its words. Those it gains go to `pool`."""
    data, later = _read(old), _read(new) if new else b""
    if data.endswith(b"\n") and later.startswith(data):
        pool.update(_words(later[len(data) :]))
        return Counter(), len(data)
    before, after = data.split(b"\n"), later.split(b"\n")
    start = alike(before, after)
    before, after = before[start:], after[start:]
    if end := alike(before[::-1], after[::-1]):
        before, after = before[:-end], after[:-end]
    had, has = (Counter(_words(b" ".join(lines))) for lines in (before, after))
    pool.update(has - had)
    return had - has, len(data.translate(None, _BREAKS))


def _read(file: File) -> bytes:
    return disk.head(file.place, _COMPARED)


def _words(data: bytes) -> list[bytes]:
    return data.translate(_TO_SPACES).split()


def _bytes(words: Counter[bytes]) -> int:
    return sum(len(word) * count for word, count in words.items())


def _hash(file: File) -> str | None:
    if isinstance(file.mark[2], str):
        return file.mark[2]
    with suppress(OSError):
        return digest(file.place, file.mark[0])
    return None
