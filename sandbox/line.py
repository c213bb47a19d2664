"""Starts a worker, and holds the line to it. All that comes down the line is untrusted."""

from __future__ import annotations

import importlib.util
import os
import socket
import subprocess
import tempfile
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from kraal.runtime.errors import SandboxError
from kraal.runtime.text import one_line
from kraal.sandbox import inside
from kraal.sandbox.backends import Launch
from kraal.sandbox.inside import wire

# The worker's source comes down the line, so an image needs nothing installed. cloudpickle comes
# with it, because it must be the version that made the pickles.
PYTHON = (
    "-s",
    "-c",
    """
import importlib.util, json, os, sys
def boot():
    data, size = b"", int(os.read(0, 10) or sys.exit())
    while len(data) < size:
        data += os.read(0, size - len(data)) or sys.exit()
    sources, config = json.loads(data)
    class Loader:
        def find_spec(self, name, *_):
            if name in sources:
                return importlib.util.spec_from_loader(name, self, is_package="." not in name)
        def create_module(self, spec):
            pass
        def exec_module(self, module):
            exec(compile(sources[module.__name__], module.__name__, "exec"), vars(module))
    sys.meta_path.insert(0, Loader())
    importlib.import_module("_kraal.worker").main(config)
boot()
""",
)
T = TypeVar("T")
_START_TIMEOUT = 120
_open: weakref.WeakSet[socket.socket] = weakref.WeakSet()


@cache
def _sources() -> dict[str, str]:
    pickler = importlib.util.find_spec("cloudpickle")
    packages = {"_kraal": inside.__file__, "cloudpickle": pickler and pickler.origin}
    return {
        f"{name}.{file.stem}".removesuffix(".__init__"): file.read_text()
        for name, origin in packages.items()
        if origin
        for file in Path(origin).parent.glob("*.py")
    }


def _let_go() -> None:
    """A fork must not keep its parent's sandboxes alive, nor use them."""
    for end in list(_open):
        end.close()


os.register_at_fork(after_in_child=_let_go)


class Line:
    """Its methods raise `ConnectionError` if it fails, and `TimeoutError` past the deadline."""

    def __init__(self, launch: Launch) -> None:
        self._socket, far_end = socket.socketpair()
        _open.add(self._socket)
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - it lasts as long as the line
        self._sending = threading.Lock()
        self._buffer, self._process = bytearray(), launch.process
        try:
            process = subprocess.Popen(
                launch.command,
                stdin=far_end.fileno(),
                stdout=far_end.fileno(),
                stderr=self._errors,
                pass_fds=launch.descriptors,
                start_new_session=True,
            )
        finally:
            far_end.close()
            for fd in launch.descriptors:
                os.close(fd)
        self._closing = threading.Lock()
        self._finish = weakref.finalize(self, _end, self._socket, process, launch, os.getpid())
        self.allow(_START_TIMEOUT)

    def boot(self, config: dict[str, Any]) -> bytes:
        """Send the worker its code, and give its greeting."""
        code = wire.encode([_sources(), config])
        with suppress(OSError):
            self._socket.sendall(b"%10d" % len(code) + code)
            if "door" in config:
                self._go_direct(config["door"])
            kind, greeting = self.receive()
            if kind == wire.READY:
                return greeting
        self.close()
        self._errors.seek(0)
        said = self._errors.read(10_000).decode(errors="replace").strip()
        said = said or f"it was killed, or gave no answer in {_START_TIMEOUT} seconds"
        raise SandboxError(f"it did not start: {one_line(said[-500:])}")

    def _go_direct(self, door: str) -> None:
        """Docker passes a container's input and output through three processes. Skip them."""
        self.receive()
        with socket.socket(socket.AF_UNIX) as direct:
            try:
                direct.connect(f"/proc/{self._process()}/root{door}")
            except (OSError, SandboxError):  # The worker is another user's, or out of sight.
                return self.send(wire.END)
            self.send(wire.END)
            os.dup2(direct.fileno(), self._socket.fileno(), inheritable=False)
        return None

    def allow(self, seconds: float) -> None:
        self._deadline = time.monotonic() + seconds

    def is_idle(self) -> bool:
        """A waiting worker says nothing, so anything to read means that it has ended."""
        with suppress(OSError):
            self._socket.settimeout(0)
            try:
                self._socket.recv(1)
            except BlockingIOError:
                return True
        return False

    def send(self, kind: int, body: bytes = b"") -> None:
        self.write(wire.frame(kind, body))

    def write(self, frames: bytes) -> None:
        with self._sending:
            self._within_deadline(self._socket.sendall, frames)

    def receive(self) -> tuple[int, bytes]:
        kind, size = wire.HEADER.unpack(self._read(wire.HEADER.size))
        if size > wire.CHUNK:
            raise ConnectionError("a frame is too long")
        return kind, self._read(size)

    def hang_up(self) -> None:
        """Tell the worker to end, without waiting for it."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        """Return when the sandbox is gone, even if another thread is ending it."""
        with self._closing:
            self._finish()

    def _read(self, size: int) -> bytes:
        while len(self._buffer) < size:
            if not (more := self._within_deadline(self._socket.recv, 65536)):
                raise ConnectionError("the line has closed")
            self._buffer += more
        data = bytes(self._buffer[:size])
        del self._buffer[:size]
        return data

    def _within_deadline(self, use: Callable[[Any], T], argument: Any) -> T:
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise TimeoutError
        try:
            self._socket.settimeout(min(left, 10**8))
            return use(argument)
        except TimeoutError:
            raise
        except OSError as error:  # Callers tell a broken line from a full disk by its type.
            raise ConnectionError from error


def _end(end: socket.socket, process: subprocess.Popen[bytes], launch: Launch, owner: int) -> None:
    """End the worker's input, and return when the sandbox is gone."""
    if os.getpid() != owner:
        return
    deadline = time.monotonic() + 10
    with end, suppress(OSError):
        end.shutdown(socket.SHUT_WR)
        end.settimeout(10)
        while end.recv(65536) and time.monotonic() < deadline:
            pass
    try:
        process.wait(max(deadline - time.monotonic(), 0))
    except subprocess.TimeoutExpired:
        launch.kill()
        with suppress(subprocess.TimeoutExpired):
            process.wait(60)
