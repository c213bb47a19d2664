"""`Sandbox`: the user's settings, and the workers that have been started with them."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Literal, Self

from kraal.runtime.errors import NoSandboxError, SandboxError, UsageError
from kraal.sandbox.limits import Limits

if TYPE_CHECKING:
    from kraal.sandbox.backends import Backend, Staging
    from kraal.sandbox.worker import Folder, Worker

FIXES = {
    "docker": "install and start Docker (https://docs.docker.com/get-docker/), and check that "
    "`docker info` works as this user",
    "bubblewrap": "on Linux, install the package `bubblewrap` (0.7 or later) and allow it user "
    "namespaces",
}


class Sandbox:
    """Where code runs. It starts nothing until it is first used, and any thread may use it.

    `backend` is by default Docker, or else bubblewrap. `image` is by default this machine's own
    programs, or `python` of this version where the engine is elsewhere. `mounts` are more host
    paths to show, read-only. `staging` is by default an overlay where a probe finds that one
    works, or else a copy. The limits are for each action, in seconds and bytes, and at most
    `workers` actions run at once.
    """

    def __init__(
        self,
        backend: Literal["docker", "bubblewrap"] | None = None,
        image: str | None = None,
        *,
        mounts: Iterable[str | os.PathLike[str]] = (),
        staging: Staging | None = None,
        timeout: float = 300,
        memory: int = 4 * 2**30,
        processes: int = 512,
        output: int = 2**20,
        staged: int = 2**30,
        tmp: int = 2**30,
        workers: int = 8,
    ) -> None:
        if backend not in (None, *FIXES):
            raise UsageError(f'The back end is "docker" or "bubblewrap", not {backend!r}.')
        if staging not in (None, "overlay", "copy"):
            raise UsageError(f'`staging` is "overlay" or "copy", not {staging!r}.')
        if image is not None and (backend == "bubblewrap" or not image):
            raise UsageError(
                "`image` needs Docker and a name. Without it, the host's programs run."
            )
        if isinstance(mounts, str | os.PathLike):
            raise UsageError("`mounts` is a list of paths.")
        if workers < 1:
            raise UsageError("`workers` must be at least 1.")
        self.mounts = [os.path.abspath(os.path.expanduser(path)) for path in mounts]
        if missing := [path for path in self.mounts if not os.path.exists(path)]:
            raise UsageError(f"{missing[0]} cannot be mounted in the sandbox: it does not exist.")
        self.limits = Limits(timeout, memory, processes, output, staged, tmp)
        self.faults: dict[str, str] = {}
        """Why each back end that was tried could not be used."""
        self.no_overlay: dict[Folder, str] = {}
        """Why the probe chose a copy, for each workspace where it did."""
        self._choice, self._image, self._staging = backend, image, staging
        self._backend: Backend | None = None
        self._choosing, self._lock = threading.Lock(), threading.Lock()
        self._most, self._turns = workers, threading.Semaphore(workers)
        self._idle: list[tuple[object, Worker]] = []
        self._live: set[Worker] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End every worker, and so every running action. A later action starts a new one."""
        with self._lock:
            workers, self._live, self._idle = self._live, set(), []
        for worker in workers:
            worker.line.hang_up()
        for worker in workers:
            worker.line.close()

    @contextmanager
    def worker(
        self, folder: Folder | None, preload: tuple[str, ...] | None, copy: bool = False
    ) -> Iterator[Worker]:
        """Lend out a worker. One whose action did not end cleanly is never used again."""
        key = (folder, preload, copy)
        with self._turns:
            worker = self._reuse(key) or self._start(folder, preload, copy)
            with self._lock:
                self._live.add(worker)
            try:
                yield worker
            finally:
                with self._lock:
                    spare: Worker | None = worker
                    if worker.reusable and worker in self._live:
                        self._idle.append((key, worker))
                        spare = self._idle.pop(0)[1] if len(self._idle) > self._most else None
                if spare:
                    self._retire(spare)

    def _reuse(self, key: object) -> Worker | None:
        with self._lock:
            found = next((entry for entry in reversed(self._idle) if entry[0] == key), None)
            if not found:
                return None
            self._idle.remove(found)
        if found[1].line.is_idle():
            return found[1]
        self._retire(found[1])
        return self._reuse(key)

    def _retire(self, worker: Worker) -> None:
        with self._lock:
            self._live.discard(worker)
        worker.line.close()

    def _start(self, folder: Folder | None, preload: tuple[str, ...] | None, copy: bool) -> Worker:
        from kraal.sandbox.backends import Showing
        from kraal.sandbox.worker import Worker, check_overlay

        backend = self._chosen()

        def start(staging: Staging, mounting: bool) -> Worker:
            showing = Showing(folder.root, staging, mounting) if folder else None
            return Worker(backend, self.limits, folder, showing, preload)

        if folder and not (copy or self._staging == "copy" or folder in self.no_overlay):
            try:
                check_overlay(backend, folder)
                return start("overlay", mounting=True)
            except SandboxError as error:
                if self._staging == "overlay":
                    fix = "Leave `staging` unset, and a copy is used."
                    raise NoSandboxError(f"Overlays do not work here: {error}. {fix}") from None
                self.no_overlay[folder] = str(error)
        if folder and backend.local and self._staging != "copy":
            with suppress(SandboxError):  # Without user namespaces, it is not at its own path.
                return start("copy", mounting=True)
        try:
            return start("copy", mounting=False)
        except SandboxError as error:
            raise NoSandboxError(f"The sandbox failed: {error}. Run `kraal doctor`.") from None

    def _chosen(self) -> Backend:
        from kraal.sandbox.backends.bubblewrap import Bubblewrap
        from kraal.sandbox.backends.docker import Docker

        with self._choosing:
            for name, kind in (("docker", Docker), ("bubblewrap", Bubblewrap)):
                if not self._backend and self._choice in (None, name):
                    try:
                        self._backend = kind(self._image, self.mounts)
                    except NoSandboxError:
                        raise  # The back end works, and the settings do not.
                    except SandboxError as error:
                        self.faults[name] = str(error)
            if not self._backend:
                said = (f"{n}: {why}. To use it, {FIXES[n]}." for n, why in self.faults.items())
                raise NoSandboxError(
                    f"Code runs only in a sandbox, and none works. {' '.join(said)}"
                )
            return self._backend
