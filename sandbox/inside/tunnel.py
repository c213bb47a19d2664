"""Many connections over one line. Each has a window, so a slow reader holds up no other."""

from __future__ import annotations

import contextlib
import queue
import socket
import struct
import threading
from collections.abc import Callable

_HEADER = struct.Struct("!BIH")
_OPEN, _DATA, _TAKEN, _CLOSE = range(4)
_PIECE, _WINDOW = 60_000, 8


def spawn(job: Callable[..., object], *args: object) -> threading.Thread:
    thread = threading.Thread(target=job, args=args, daemon=True)
    thread.start()
    return thread


class Tunnel:
    def __init__(
        self, send: Callable[[bytes], object], accept: Callable[[Stream], None] | None = None
    ) -> None:
        self._send, self._accept = send, accept
        self._lock = threading.Lock()
        self._closed = False
        self._pending = b""
        self._opened = 0
        self.streams: dict[int, Stream] = {}

    def open(self) -> Stream:
        self._opened += 1
        stream = self.streams[self._opened] = Stream(self, self._opened)
        self.post(_OPEN, stream.number)
        return stream

    def post(self, kind: int, number: int, data: bytes = b"") -> None:
        with self._lock:
            if self._closed:
                raise BrokenPipeError
            self._send(_HEADER.pack(kind, number, len(data)) + data)

    def feed(self, data: bytes) -> None:
        """Take bytes from the line. It never blocks, and raises `ValueError` on a flood."""
        data, at = self._pending + data, 0
        while len(data) - at >= _HEADER.size:
            kind, number, size = _HEADER.unpack_from(data, at)
            end = at + _HEADER.size + size
            if end > len(data):
                break
            if stream := self.streams.get(number):
                stream.deliver(kind, data[end - size : end])
            elif kind == _OPEN and self._accept:
                stream = self.streams[number] = Stream(self, number)
                self._accept(stream)
            at = end
        self._pending = data[at:]

    def close(self) -> None:
        """Nothing is sent once this returns."""
        self._closed = True
        for stream in list(self.streams.values()):
            stream.deliver(_CLOSE, b"")
        with self._lock:
            pass


class Stream:
    def __init__(self, tunnel: Tunnel, number: int) -> None:
        self._tunnel, self.number = tunnel, number
        self._inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._room = threading.Semaphore(_WINDOW)
        self._closed = False
        self.taken = self.given = 0

    def deliver(self, kind: int, data: bytes) -> None:
        if kind == _DATA:
            if self._inbox.qsize() > _WINDOW:
                raise ValueError("a connection overran its window")
            self._inbox.put(data)
        elif kind == _TAKEN:
            self._room.release()
        elif not self._closed:
            self._closed = True
            self._inbox.put(b"")
            self._room.release()

    def read(self) -> bytes:
        """The next piece, which is empty at the end."""
        data = self._inbox.get()
        self.taken += len(data)
        with contextlib.suppress(OSError):
            self._tunnel.post(_TAKEN, self.number)
        return data

    def write(self, data: bytes) -> None:
        """Send one piece. An empty one says that no more will come."""
        if self._closed or not self._room.acquire() or self._closed:
            raise BrokenPipeError
        self.given += len(data)
        self._tunnel.post(_DATA, self.number, data)

    def close(self) -> None:
        self.deliver(_CLOSE, b"")
        self._tunnel.streams.pop(self.number, None)
        with contextlib.suppress(OSError):
            self._tunnel.post(_CLOSE, self.number)

    def join(self, peer: socket.socket) -> None:
        """Copy both ways until both have ended."""

        def inward() -> None:
            try:
                while data := peer.recv(_PIECE):
                    self.write(data)
                self.write(b"")
            except OSError:
                self.close()

        other = spawn(inward)
        with contextlib.suppress(OSError):
            while data := self.read():
                peer.sendall(data)
            peer.shutdown(socket.SHUT_RDWR if self._closed else socket.SHUT_WR)
        other.join()
