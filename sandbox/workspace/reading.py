"""The file tools that change nothing. Their docstrings are what the model reads."""

from __future__ import annotations

import io
import itertools
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase

from kraal.sandbox.workspace.names import readable, shown
from kraal.sandbox.workspace.paths import check_file, is_hidden, locate_visible, naming
from kraal.sandbox.workspace.workspace import Workspace

MAX_READ = 2_000_000
MAX_FILE = 100_000_000
MAX_LISTED = 10_000
MAX_MATCHES = 200
SEARCH_SECONDS = 20
_SKIPPED = frozenset({".git", ".hg", ".svn", ".venv", "node_modules", "__pycache__"})


def load(place: str) -> bytes:
    if (size := check_file(place).st_size) > MAX_FILE:
        name = shown(os.path.basename(place))
        raise ValueError(f"{name} has {size:,} bytes, over the limit of {MAX_FILE:,}. Use shell.")
    with open(place, "rb") as file:
        return file.read()


def _text(data: bytes) -> str:
    return data.decode("utf-8-sig", "backslashreplace")


class Readers:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def read_file(self, path: str, start_line: int = 1, end_line: int | None = None) -> str:
        """Read a text file in the workspace, or its lines from start_line to end_line."""
        if start_line < 1 or (end_line is not None and end_line < start_line):
            raise ValueError("Lines count from 1, and end_line cannot come before start_line.")
        with self._workspace.journals.locked(shared=True), naming(path):
            data = load(locate_visible(self._workspace, path))
        if b"\0" in data:
            raise ValueError(f"{shown(path)} is not UTF-8 text. Read it with shell or python.")
        if start_line > 1 or end_line:
            lines = io.BytesIO(data).readlines()
            if start_line > max(len(lines), 1):
                raise ValueError(f"{shown(path)} has only {len(lines):,} lines.")
            data = b"".join(lines[start_line - 1 : end_line])
        if len(data) > MAX_READ:
            raise ValueError(
                f"That is {len(data):,} bytes of {shown(path)}, over the limit of {MAX_READ:,}. "
                "Read fewer lines with start_line and end_line, or use search."
            )
        return _text(data)

    def list_files(self, path: str = ".", glob: str | None = None) -> list[str]:
        """List a folder of the workspace as paths; folders end in "/".

        With a glob such as "*.py" or "*", list the matching files at any depth.
        """
        with self._workspace.journals.locked(shared=True), naming(path):
            top = locate_visible(self._workspace, path)
            entries = self._visible(top) if glob is None else self._files(top, glob)
            found = [
                self._name(entry.path) + "/" * entry.is_dir(follow_symlinks=False)
                for entry in itertools.islice(entries, MAX_LISTED + 1)
            ]
        if len(found) > MAX_LISTED:
            raise ValueError(f"Over {MAX_LISTED:,} paths match. Give a narrower path or glob.")
        return found

    def search(self, pattern: str, path: str = ".", glob: str = "*") -> str:
        """Find a regular expression in the workspace's files. Gives lines of path:number:text."""
        import regex

        try:
            compiled = regex.compile(pattern, regex.MULTILINE)
        except regex.error as error:
            raise ValueError(f"The pattern is not a regular expression: {error}.") from None
        deadline = time.monotonic() + SEARCH_SECONDS

        def matches(place: str) -> Iterator[str]:
            if b"\0" in (data := load(place)):
                return
            text = _text(data).replace("\r\n", "\n")
            number, start = 1, 0
            while start < len(text):
                if (left := deadline - time.monotonic()) <= 0:
                    raise TimeoutError
                if not (match := compiled.search(text, start, timeout=left)):
                    return
                at = match.start()
                if (first := text.rfind("\n", 0, at) + 1) == len(text):
                    return
                number += text.count("\n", start, at)
                end = len(text) if (end := text.find("\n", at)) < 0 else end
                first = first if end - first <= 300 else max(first, at - 100)
                yield f"{self._name(place)}:{number}:{text[first : min(end, first + 300)]}"
                number, start = number + 1, end + 1

        def everywhere(top: str) -> Iterator[str]:
            for entry in self._files(top, glob):
                if entry.is_file(follow_symlinks=False):
                    with suppress(FileNotFoundError, PermissionError):
                        if entry.stat().st_size <= MAX_FILE:
                            yield from matches(entry.path)

        try:
            with self._workspace.journals.locked(shared=True), naming(path):
                top = locate_visible(self._workspace, path)
                found = everywhere(top) if os.path.isdir(top) else matches(top)
                lines = list(itertools.islice(found, MAX_MATCHES + 1))
        except TimeoutError:
            raise TimeoutError(
                f"The search took over {SEARCH_SECONDS} s. Simplify the pattern or narrow the path."
            ) from None
        if len(lines) > MAX_MATCHES:
            lines[-1] = f"(only the first {MAX_MATCHES} matches are shown: narrow the search)"
        return "\n".join(lines)

    def _visible(self, folder: str) -> list[os.DirEntry[str]]:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        return [entry for entry in entries if not is_hidden(self._workspace, entry.path)]

    def _files(self, top: str, glob: str) -> Iterator[os.DirEntry[str]]:
        # Here `*` crosses folders too, so `**/` adds nothing but the case of no folder at all.
        globs = {glob, glob.replace("**/", "")}
        skipped = _SKIPPED.difference(glob.split("/"))
        ahead = self._visible(top)[::-1]
        while ahead:
            entry = ahead.pop()
            if not entry.is_dir(follow_symlinks=False):
                names = entry.name, entry.path[len(top) + 1 :], self._name(entry.path)
                if any(fnmatchcase(name, one) for name in names for one in globs):
                    yield entry
            elif entry.name not in skipped:
                with suppress(FileNotFoundError, PermissionError):
                    ahead += self._visible(entry.path)[::-1]

    def _name(self, place: str) -> str:
        return readable(place[len(str(self._workspace.root)) + 1 :])
