"""What a tool prints may quote outside text, and must not reach a terminal or a pipe as it is."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout


class _Lines(io.StringIO):
    def __init__(self, sink: Callable[[str], None]) -> None:
        super().__init__()
        self._sink = sink
        self.rest = ""

    def write(self, text: str) -> int:
        *lines, self.rest = (self.rest + text).split("\n")
        for line in lines:
            self._sink(line)
        return len(text)

    def fileno(self) -> int:
        """For a tool that hands its output to a program."""
        return 2


@contextmanager
def captured(sink: Callable[[str], None]) -> Iterator[None]:
    """Hands `sink` each line that is written to `sys.stdout` or `sys.stderr`."""
    lines = _Lines(sink)
    try:
        with redirect_stdout(lines), redirect_stderr(lines):
            yield
    finally:
        if lines.rest:
            sink(lines.rest)
