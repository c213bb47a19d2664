"""The first process of a sandbox. It runs one action at a time, and clears up after each.

What keeps actions apart:
- As process 1 it gets no signal from an action, it cannot be traced, and the filter refuses to
  change its limits. Only it holds the line to the host while an action runs.
- Actions are forks of it, so it must never hold one's data. Each reads its own request, output
  passes through a buffer that forks do not inherit, and another fork reads the changes.
- It ends when its input does, and the kernel then ends all else in the sandbox.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import mmap
import os
import select
import signal
import site
import socket
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any

from . import action, linux, tree, views, wire

_TICK = 0.1
_WIPE_ON_FORK = 18
_SCRATCH = ("/tmp", "/dev/shm", "/dev/mqueue")
_SYSTEM_V = ("/proc/sysvipc/shm", "/proc/sysvipc/sem", "/proc/sysvipc/msg")
_TERMINALS = ("/dev/pts", "/dev/pts/ptmx")
_VIEWS = {"overlay": views.Overlay, "copy": views.Copy}


def main(config: dict[str, Any]) -> None:
    if os.getpid() != 1:
        sys.exit("the worker must be the sandbox's first process")
    if os.getuid() == 0:
        _leave_root(config)
    if "door" in config:
        _take_direct_line(config["door"])
    os.umask(0o022)
    worker = Worker(config)
    wire.send(wire.READY, wire.encode([sys.version_info[:2], os.stat("/proc/self/ns/mnt").st_ino]))
    while worker.serve():
        pass
    os._exit(0)


def _leave_root(config: dict[str, Any]) -> None:
    user, group = config["user"]
    if config["view"] == "copy":
        os.chown(views.WORKSPACE, user, group)
    linux.empty_bounding_set()
    os.setgroups([])
    os.setgid(group)
    os.setuid(user)
    linux.drop_capabilities()
    if "processes" in config and not config["mounting"]:
        linux.own_namespaces()  # Processes are counted against their limit by namespace.
        linux.empty_bounding_set()
        linux.drop_capabilities()


def _take_direct_line(door: str) -> None:
    """Let the host in by a socket, if it can reach one. That is gone before any action runs."""
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(door)
        listener.listen()
        wire.send(wire.READY)
        wire.receive()
        os.unlink(door)
        listener.setblocking(False)
        with contextlib.suppress(BlockingIOError), listener.accept()[0] as line:
            os.dup2(line.fileno(), 0)
            os.dup2(line.fileno(), 1)


class Worker:
    def __init__(self, config: dict[str, Any]) -> None:
        if config["mounting"]:
            linux.own_namespaces()
            linux.empty_bounding_set()
        self._staged = config["view"] is not None
        self._view = _VIEWS[config["view"]](config) if self._staged else views.View()
        self._memory: int | None = config.get("memory")
        self._runner = action.Runner(config, self._view)
        linux.set_traceable(False)
        self._fixtures = {top: set(os.listdir(top)) for top in _SCRATCH if os.access(top, os.W_OK)}
        # What each action is checked by stays open: on a root that FUSE serves, paths are slow.
        self._tops, self._tables = _open(self._fixtures, os.O_PATH), _open(_SYSTEM_V, os.O_RDONLY)
        self._terminals = _open(_TERMINALS, os.O_PATH)
        self._clean, self._modes = self._scratch(), self._terminal_modes()
        views.await_tick()
        _preload(config["site"], config["preload"] or [])
        self._mapping = mmap.mmap(-1, wire.HEADER.size + wire.CHUNK, mmap.MAP_PRIVATE)
        self._mapping.madvise(_WIPE_ON_FORK)
        self._buffer = memoryview(self._mapping)
        self._deaths, alarm = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)
        gc.freeze()

    def serve(self) -> bool:
        """Run one action, and say whether the sandbox is fit for another."""
        self._view.prepare()
        pipes = {kind: os.pipe() for kind in (wire.STDOUT, wire.STDERR, wire.RESULT)}
        tunnel, far_end = socket.socketpair()
        far = [writer for _, writer in pipes.values()] + [far_end.detach()]
        sources = {reader: kind for kind, (reader, _) in pipes.items()}
        # The fork comes before the request, so that it is done while the host is busy.
        child = os.fork()
        if not child:
            for fd in (*sources, tunnel.detach()):
                os.close(fd)
            self._runner.run(*far)
        for fd in far:
            os.close(fd)
        start = tunnel.recv(1)
        if not start:
            return False
        self._view.watch(child)
        if start == action.NETWORKED:
            tunnel.settimeout(5)
            sources[tunnel.fileno()] = wire.TUNNEL
        status = self._attend(child, sources, tunnel)
        _kill_all()
        for fd, kind in sources.items():
            os.set_blocking(fd, False)  # A descriptor in flight may keep the pipe open.
            while kind != wire.TUNNEL and self._forward(fd, kind):
                pass
        if self._view.overflowing():
            self._stop("staged")
        reusable = not self._shared_memory_is_left() and self._terminal_modes() == self._modes
        wire.send(wire.EXITED, wire.encode([status, reusable]))
        while start == action.NETWORKED and self._take()[0] != wire.END:
            pass
        if self._view.untouched():
            wire.send(wire.END)
        elif self._staged and not _apart(self._report):
            self._stop("unreadable")
        tunnel.close()
        for reader, _ in pipes.values():
            os.close(reader)
        self._view.clear()
        if self._scratch() != self._clean:
            reusable = reusable and _apart(self._wipe)
            self._clean = self._scratch()
            views.await_tick()
        return reusable

    def _attend(self, child: int, sources: dict[int, int], tunnel: socket.socket) -> int:
        """Pass data on until the action's first process ends, and give its exit code."""
        watched, check = [0, self._deaths, *sources], 0.0
        while True:
            if time.monotonic() >= check:
                if self._view.overflowing():
                    self._stop("staged")
                if check and self._memory and _uses_more_than(self._memory):
                    self._stop("memory")
                check = time.monotonic() + _TICK
            for fd in select.select(watched, [], [], _TICK)[0]:
                if fd == 0:
                    try:
                        tunnel.sendall(self._take()[1])
                    except OSError:
                        tunnel.setblocking(False)
                elif fd == self._deaths:
                    os.read(fd, 4096)
                    while (dead := os.waitpid(-1, os.WNOHANG))[0]:
                        if dead[0] == child:
                            code = os.waitstatus_to_exitcode(dead[1])
                            return code if code >= 0 else 128 - code
                elif not self._forward(fd, sources[fd]):
                    watched.remove(fd)

    def _forward(self, fd: int, kind: int) -> bool:
        try:
            size = os.readv(fd, [self._buffer[wire.HEADER.size :]])
        except OSError:
            return False
        if size:
            wire.HEADER.pack_into(self._buffer, 0, kind, size)
            wire.write(1, self._buffer[: wire.HEADER.size + size])
        return size > 0

    def _take(self) -> tuple[int, memoryview]:
        kind, size = wire.HEADER.unpack(self._fill(wire.HEADER.size))
        return kind, self._fill(size)

    def _fill(self, size: int) -> memoryview:
        filled = 0
        while filled < size:
            filled += os.readv(0, [self._buffer[filled:size]]) or os._exit(0)
        return self._buffer[:size]

    def _report(self) -> None:
        with open(1, "wb", wire.CHUNK, closefd=False) as out:

            def send(kind: int, body: bytes) -> None:
                out.write(wire.frame(kind, body))

            self._view.report(send)
            send(wire.END, b"")

    def _stop(self, reason: str) -> None:
        wire.send(wire.STOPPED, reason.encode())
        os._exit(0)

    def _wipe(self) -> None:
        for top, fixtures in self._fixtures.items():
            if os.stat(top).st_uid == os.getuid():
                os.chmod(top, 0o1777)
            for name in set(os.listdir(top)) - fixtures:
                tree.remove(f"{top}/{name}")

    def _scratch(self) -> list[tree.Stamp]:
        return [tree.stamp(os.fstat(top)) for top in self._tops]

    def _shared_memory_is_left(self) -> bool:
        """System V objects outlive their processes. They are rare, so the sandbox is replaced."""
        return any(os.pread(table, 4096, 0).count(b"\n") > 1 for table in self._tables)

    def _terminal_modes(self) -> list[int]:
        """Under bubblewrap these are the user's, and they do not work if mounted read-only."""
        return [os.fstat(terminal).st_mode for terminal in self._terminals]


def _open(paths: Iterable[str], flags: int) -> list[int]:
    return [os.open(path, flags) for path in paths if os.path.exists(path)]


def _preload(folders: list[str], modules: list[str]) -> None:
    line = os.dup(1)
    os.dup2(2, 1)  # A module may print.
    for folder in folders:
        site.addsitedir(folder)
    for name in modules:
        # This is only for speed: the action that needs a broken module will report it.
        with contextlib.suppress(Exception):
            importlib.import_module(name)
    os.dup2(line, 1)
    os.close(line)


def _apart(job: Callable[[], None]) -> bool:
    """Do in a fork what reads an action's files or their names, and say whether it worked."""
    if not (child := os.fork()):
        try:
            gc.disable()
            job()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


def _kill_all() -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(-1, signal.SIGKILL)
    with contextlib.suppress(ChildProcessError):
        while True:
            os.waitpid(-1, 0x40000000)  # __WALL: also those that were cloned with no exit signal.


def _uses_more_than(limit: int) -> bool:
    sizes = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{name}/statm") as file:
            _, resident, shared, *_ = file.read().split()
            sizes[name] = (int(resident) - int(shared)) * mmap.PAGESIZE
    # That counts a page again for each fork that shares it. The exact figure is slow to get.
    for name in sizes if sum(sizes.values()) > limit else ():
        with contextlib.suppress(OSError), open(f"/proc/{name}/smaps_rollup") as file:
            sizes[name] = sum(int(row.split()[1]) * 1024 for row in file if row[:4] == "Pss:")
    return sum(sizes.values()) > limit
