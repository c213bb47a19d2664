"""A back end turns a description of a sandbox into a command line. The worker does the rest."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from kraal.sandbox.inside import linux
from kraal.sandbox.limits import Limits

Staging = Literal["overlay", "copy"]

# Root's actions run under an id that no distribution hands out, so no daemon shares it.
USER = (os.getuid(), os.getgid()) if os.getuid() else (60999, 60999)
TO_LEAVE_ROOT = ("CAP_CHOWN", "CAP_SETGID", "CAP_SETUID", "CAP_SETPCAP")
"""For a worker that has to start as root. It becomes `USER`, and drops them, before all else."""
ENVIRONMENT = {
    "EMAIL": "agent@sandbox.invalid",  # Git cannot commit without one. A repository's own wins.
    "GIT_OPTIONAL_LOCKS": "0",  # Or `git status` would rewrite the index, and so be a change.
    "HOME": "/tmp",
    "LC_CTYPE": "C.UTF-8",  # The rest of that locale is as in C, and is slow to load.
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONUNBUFFERED": "1",
}


@dataclass(frozen=True, slots=True)
class Launch:
    """A command whose input and output are the worker's."""

    command: Sequence[str]
    process: Callable[[], int]
    """Gives the worker's process id on this machine, once it has started."""
    kill: Callable[[], None]
    """For a worker that did not end when its input did."""
    descriptors: Sequence[int] = ()
    """For the command to inherit. The caller closes them."""
    config: dict[str, object] = field(default_factory=dict)
    """What the worker has to do because the back end cannot."""


@dataclass(frozen=True, slots=True)
class Showing:
    """How a sandbox shows a workspace."""

    root: str
    staging: Staging
    mounting: bool
    """Whether the worker may mount. It must for an overlay, and for `own_path`."""

    @property
    def own_path(self) -> str | None:
        """Virtual environments, builds and links name the folder by its path on the host."""
        taken = ("bin", "dev", "etc", "lib", "proc", "sbin", "sys", "usr", "workspace")
        unusable = self.root == "/tmp" or ":" in self.root or self.root.split("/")[1] in taken
        return self.root if self.mounting and not unusable else None


class Backend(Protocol):
    """Making one raises `SandboxError` if it does not work here."""

    @property
    def local(self) -> bool:
        """Whether a sandbox runs on this kernel and can mount this machine's folders."""

    @property
    def site(self) -> Sequence[str]:
        """Folders of packages that the sandbox's Python would not find by itself."""

    def launch(self, python: Sequence[str], limits: Limits, showing: Showing | None) -> Launch:
        """`python` holds the interpreter's arguments."""


def in_memory(data: str) -> int:
    """A descriptor to read `data` from, so that no file is left behind."""
    fd = linux.memory_file()
    os.pwrite(fd, data.encode(), 0)
    return fd
