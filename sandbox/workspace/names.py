"""Paths as text: taking them apart, and showing them to people."""

from __future__ import annotations

import os
from collections.abc import Iterator

from kraal.runtime.text import one_line


def parents(path: str) -> Iterator[str]:
    """The folders above a path, nearest first, without the root."""
    while path := path.rpartition("/")[0]:
        yield path


def readable(path: str) -> str:
    """A name that is valid text, even if its bytes are not UTF-8."""
    return path if path.isascii() else os.fsencode(path).decode(errors="backslashreplace")


def shown(path: str) -> str:
    return one_line(readable(path))


def listed(paths: list[str]) -> str:
    more = f" and {len(paths) - 3} more" if len(paths) > 3 else ""
    return ", ".join(map(shown, paths[:3])) + more
