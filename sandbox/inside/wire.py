"""The frames that the host and a worker exchange: a kind, a length and that many bytes."""

from __future__ import annotations

import json
import os
import struct
from collections.abc import Callable
from typing import Any

HEADER = struct.Struct("!BI")
CHUNK = 256 * 1024
"""No frame is longer."""

(
    READY,  # The worker has started.
    REFUSED,  # It could not prepare an action, which therefore has not run.
    REQUEST,  # Ends the DATA frames that describe an action.
    STDOUT,
    STDERR,
    RESULT,
    TUNNEL,
    EXITED,  # Every process of the action is dead.
    STOPPED,  # The action passed a limit, or its changes cannot be read.
    ENTRY,  # One path of a tree. A file's content follows as DATA.
    DATA,
    END,  # Ends a file, a tree or a tunnel.
) = range(12)

Send = Callable[[int, bytes], None]
Receive = Callable[[], tuple[int, bytes]]


def frame(kind: int, body: bytes) -> bytes:
    return HEADER.pack(kind, len(body)) + body


def encode(value: Any) -> bytes:
    return json.dumps(value).encode()


def send(kind: int, body: bytes = b"") -> None:
    write(1, frame(kind, body))


def receive() -> tuple[int, bytes]:
    """Takes no more than one frame, because the worker and its children share the input."""
    kind, size = HEADER.unpack(read(0, HEADER.size))
    return kind, read(0, size)


def read(fd: int, size: int) -> bytes:
    data = b""
    while len(data) < size:
        more = os.read(fd, size - len(data))
        if not more:
            raise EOFError
        data += more
    return data


def write(fd: int, data: bytes | memoryview) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(fd, rest) :]
