"""Where a path really leads, and whether that is somewhere the agent must not change."""

from __future__ import annotations

import os
import sys
import unicodedata
from collections.abc import Callable, Mapping
from importlib.machinery import EXTENSION_SUFFIXES, all_suffixes
from pathlib import Path

from kraal.runtime.actions import Protected
from kraal.sandbox.workspace.names import parents

_MAX_LINKS = 64
_STRICTEST_FIRST: tuple[Protected, ...] = ("state", "policy", "tools")


def read_link(path: str) -> str | None:
    try:
        return os.readlink(path)
    except OSError:
        return None


def trail(path: str, read: Callable[[str], str | None] = read_link) -> list[str]:
    """Each link on the way to an absolute path, and last the place that it names."""
    passed: list[str] = []
    here, ahead = "", path.split("/")[::-1]
    while ahead:
        if len(passed) > _MAX_LINKS:
            return [*passed, passed[-1]]  # A loop, which leads nowhere.
        name = ahead.pop()
        if name == "..":
            here = here.rpartition("/")[0]
        elif name not in ("", "."):
            if (target := read(f"{here}/{name}")) is None:
                here = f"{here}/{name}"
            else:
                passed.append(f"{here}/{name}")
                ahead += target.split("/")[::-1]
                here = "" if target.startswith("/") else here
    return [*passed, here]


def within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


class Protection:
    """The protected paths, by every name that reaches them."""

    def __init__(self, protected: Mapping[Path, Protected]) -> None:
        self._below: list[tuple[str, Protected]] = []
        self._above: dict[str, Protected] = {}
        for path, kind in sorted(protected.items(), key=lambda p: _STRICTEST_FIRST.index(p[1])):
            for start in (path, *_stand_ins(path, kind)):
                *links, place = map(_fold, trail(str(start.absolute())))
                self._below.append((place + "/", kind))
                for name in (*links, place):
                    for above in (name, *parents(name)):
                        self._above.setdefault(above, kind)
        self._prefixes = tuple(prefix for prefix, _ in self._below)

    def of(self, path: str) -> Protected | None:
        """What protects an absolute path that has no link in it."""
        path = _fold(path) + "/"
        if not path.startswith(self._prefixes):
            return None
        return next(kind for prefix, kind in self._below if path.startswith(prefix))

    def through(self, path: str) -> Protected | None:
        """The same, counting the folders and links that a protected path is reached through."""
        above, below = self._above.get(_fold(path)), self.of(path)
        return min(above, below, key=_STRICTEST_FIRST.index) if above and below else above or below


def _stand_ins(path: Path, kind: Protected) -> list[Path]:
    """What else would be loaded in a path's name."""
    if kind == "policy":
        return [inner for inner in path.rglob("*") if inner.is_symlink()]
    if kind == "tools" and path.suffix == ".py":
        # Python prefers each of these to the source file.
        compiled = path.parent / "__pycache__" / f"{path.stem}.{sys.implementation.cache_tag}.pyc"
        package = [path.with_suffix("") / f"__init__{suffix}" for suffix in all_suffixes()]
        return [compiled, *package, *map(path.with_suffix, EXTENSION_SUFFIXES)]
    return []


def _fold(path: str) -> str:
    """Off Linux, file systems take many spellings for one name."""
    return path if sys.platform == "linux" else unicodedata.normalize("NFD", path).casefold()
