"""The host's side of one worker: it starts it, and takes one action at a time through it."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from kraal.runtime.errors import NoSandboxError, SandboxError
from kraal.runtime.text import one_line
from kraal.sandbox import line
from kraal.sandbox.backends import USER, Backend, Launch, Showing, idmap
from kraal.sandbox.inside import wire
from kraal.sandbox.inside.views import LOWER
from kraal.sandbox.limits import ENTRIES, FLOOD, Limits
from kraal.sandbox.network import Proxy
from kraal.sandbox.transfer import Delta, Mirror

_TRANSFER_TIMEOUT = 1800


@dataclass(frozen=True, slots=True)
class Folder:
    """A workspace, as a worker knows it."""

    root: str
    inode: int
    """A folder that was replaced needs new workers: the old ones have the old one mounted."""
    hidden: tuple[str, ...]
    limit: int


@dataclass(frozen=True, slots=True)
class Job:
    kind: Literal["shell", "python", "function"]
    body: bytes
    secrets: Mapping[str, str] = field(default_factory=dict)
    network: tuple[str, ...] = ()
    preload: tuple[str, ...] | None = None
    """For a function: modules to import once, in the worker, and not in each action."""


@dataclass(frozen=True, slots=True)
class Output:
    stdout: bytes
    stderr: bytes
    result: bytes
    exit_code: int


class Worker:
    def __init__(
        self,
        backend: Backend,
        limits: Limits,
        folder: Folder | None,
        showing: Showing | None,
        preload: tuple[str, ...] | None,
    ) -> None:
        staging = showing.staging if showing else None
        self._limits = limits = replace(limits, staged=folder.limit) if folder else limits
        self._mirror = Mirror(folder.root, folder.hidden) if folder and staging == "copy" else None
        self.staging, self.reusable = staging, False
        launch = backend.launch(line.PYTHON, limits, showing)
        self.line = line.Line(launch)
        config = {
            "view": staging,
            "mounting": showing and showing.mounting,
            "own_path": showing and showing.own_path,
            "user": USER,
            "site": list(backend.site),
            "preload": preload,
            "staged": limits.staged,
            "largest_file": max(limits.staged, limits.tmp) + 1,
            "entries": ENTRIES,
            "hidden": folder and folder.hidden,
            "inode": folder and folder.inode,
        }
        try:
            version, namespace = json.loads(self.line.boot(config | launch.config))
            self._version = tuple(version)
            if showing and showing.mounting:
                if staging == "overlay" and os.getuid() == 0:
                    _map_owner(showing.root, launch, namespace)
                # The probe: one empty action, through every step that a real one takes.
                self.run(Job("python", b""), Delta(lambda: os.devnull), [].append)
        except BaseException:
            self.line.close()
            raise

    def run(self, job: Job, delta: Delta | None, record: Callable[[Any], None]) -> Output:
        """`delta` takes the changes, and `record` is told of each connection."""
        if job.kind == "function" and self._version != sys.version_info[:2]:
            needed = "{}.{}".format(*sys.version_info)
            raise NoSandboxError(
                f"A function can run only in an image with Python {needed}, like this program. "
                f"Name another image, such as python:{needed}."
            )
        self.reusable = False
        try:
            self.line.allow(_TRANSFER_TIMEOUT)
            if self._mirror:
                self._mirror.update(self.line)
            self._request(job, staged=delta is not None)
            self.line.allow(self._limits.timeout)
            output, reusable = self._attend(job, record)
            if delta:
                self.line.allow(_TRANSFER_TIMEOUT)
                delta.read(self._receive, self._limits)
                if self._mirror:
                    self._mirror.note(delta)
        except TimeoutError:
            raise self._limits.passed("timeout") from None
        except (ConnectionError, ValueError, TypeError, OverflowError, RecursionError):
            raise self._limits.passed("broken") from None
        except OSError as error:
            raise SandboxError(f"The action's changes were discarded: {error.strerror}.") from None
        self.reusable = reusable
        return output

    def _request(self, job: Job, staged: bool) -> None:
        frames = [wire.frame(wire.END, b"")] if staged else []
        for start in range(0, len(job.body), wire.CHUNK):
            frames.append(wire.frame(wire.DATA, job.body[start : start + wire.CHUNK]))
        request = {"kind": job.kind, "secrets": job.secrets, "network": bool(job.network)}
        self.line.write(b"".join([*frames, wire.frame(wire.REQUEST, wire.encode(request))]))

    def _attend(self, job: Job, record: Callable[[Any], None]) -> tuple[Output, bool]:
        streams = {kind: bytearray() for kind in (wire.STDOUT, wire.STDERR, wire.RESULT)}
        proxy = Proxy(job.network, self.line, record) if job.network else None
        try:
            while (frame := self._receive())[0] != wire.EXITED:
                kind, body = frame
                if kind in streams:
                    streams[kind] += body
                    if sum(map(len, streams.values())) > FLOOD:
                        raise self._limits.passed("flood")
                elif kind == wire.TUNNEL and proxy:
                    proxy.feed(body)
                else:
                    raise ValueError("a frame is out of place")
        except BaseException:
            self.line.hang_up()
            raise
        finally:
            if proxy:
                proxy.close()
        if proxy:
            self.line.send(wire.END)
        code, reusable = json.loads(frame[1])
        stdout, stderr, result = map(bytes, streams.values())
        return Output(stdout, stderr, result, int(code)), reusable is True

    def _receive(self) -> tuple[int, bytes]:
        kind, body = self.line.receive()
        if kind == wire.STOPPED:
            raise self._limits.passed(body.decode())
        if kind == wire.REFUSED:
            cause = one_line(body[:300].decode(errors="replace"))
            raise SandboxError(f"The sandbox could not prepare the action: {cause}")
        return kind, body


def _map_owner(root: str, launch: Launch, namespace: int) -> None:
    words = (root, LOWER, launch.process(), namespace, *USER)
    command = [sys.executable, "-I", "-S", idmap.__file__, *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise SandboxError(one_line(done.stderr.strip().rpartition("\n")[2]))


def check_overlay(backend: Backend, folder: Folder) -> None:
    """Rule out what would pass the probe and still show the wrong files."""
    if not backend.local:
        raise SandboxError("the engine is not on this machine")
    status = os.stat(folder.root)
    if os.getuid() and (status.st_uid, status.st_gid) != USER:
        raise SandboxError("the workspace belongs to another user or group")
    below = re.sub(r"[ \t\n\\]", lambda found: f"\\{ord(found[0]):03o}", folder.root + "/")
    with open("/proc/self/mounts", errors="surrogateescape") as mounts:
        if any(entry.split(" ")[1].startswith(below) for entry in mounts):
            raise SandboxError("another file system is mounted within the workspace")
