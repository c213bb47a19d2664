"""What git knows of a path, read from its files.

Git itself would obey a configuration and hooks that the agent can write, so it is never run.
"""

from __future__ import annotations

import fnmatch
import os
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import TypeVar

from kraal.sandbox.workspace import disk, git_index
from kraal.sandbox.workspace.git_index import Indexed

T = TypeVar("T")

_MAX_IGNORE = 2**15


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
def _index_of(place: str, _version: object) -> Mapping[str, Indexed]:
    """An index that cannot be read tracks nothing."""
    index = git_index.read(place)
    return index.entries if index else {}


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
