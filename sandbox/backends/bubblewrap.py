"""bubblewrap, for Linux without Docker. It shows this machine's programs."""

from __future__ import annotations

import json
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress

from kraal.runtime.errors import SandboxError
from kraal.sandbox.backends import ENVIRONMENT, TO_LEAVE_ROOT, Launch, Showing, host, in_memory
from kraal.sandbox.inside.views import LOWER, STAGE, WORKSPACE
from kraal.sandbox.limits import Limits

_HARDENING = (
    *("--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"),
    *("--as-pid-1", "--new-session", "--clearenv", "--hostname", "sandbox", "--cap-drop", "ALL"),
    *("--proc", "/proc", "--dev", "/dev", "--mqueue", "/dev/mqueue", "--chdir", "/"),
)

# The shell outlives a killed owner, and deletes the copy. That is on a disk, and not on a tmpfs,
# where a write through mmap can leave a file's times as they were.
_WITH_COPY = f"""
top=$(mktemp -d /var/tmp/kraal-XXXXXXXX) && mkdir "$top/copy" || exit
"$0" --bind "$top/copy" {WORKSPACE} "$@"
chmod -R u+rwx "$top"
rm -rf "$top"
"""


class Bubblewrap:
    local = True

    def __init__(self, image: str | None, mounts: Sequence[str]) -> None:
        if image is not None:
            raise SandboxError("it cannot run an image")
        if not (program := shutil.which("bwrap")):
            raise SandboxError("the `bwrap` command is not installed")
        self._program, self._mounts, self.site = program, host.mounts(mounts), host.site()

    def launch(self, python: Sequence[str], limits: Limits, showing: Showing | None) -> Launch:
        command = [self._program, *_HARDENING]
        # In a user namespace, root's actions would still be root to the files.
        for capability in TO_LEAVE_ROOT if os.getuid() == 0 else ():
            command += ["--cap-add", capability]
        for name, value in (ENVIRONMENT | {"PATH": host.PATH}).items():
            command += ["--setenv", name, value]
        for path, size in (("/tmp", limits.tmp), ("/dev/shm", 64 * 2**20)):
            command += ["--perms", "1777", "--size", str(size), "--tmpfs", path]
        # The way to a mount in /tmp must be fixed too, or an action could put its own in place.
        own = [showing.own_path] if showing and showing.own_path else []
        in_tmp = [path for path in (*self._mounts, *own) if path.startswith("/tmp/")]
        fixed = {"/".join(path.split("/")[:3]) for path in in_tmp}
        for path in fixed - set(self._mounts):
            command += ["--tmpfs", path]
        for path in own:
            command += ["--dir", path]
        for path in self._mounts:
            command += ["--dir", os.path.dirname(path), "--ro-bind", path, path]
        for path, target in host.links().items():
            command += ["--symlink", target, path]
        files = {path: in_memory(text) for path, text in host.FILES.items()}
        for path, fd in files.items():
            command += ["--perms", "644", "--file", str(fd), path]
        if showing and showing.staging == "overlay":
            command += ["--dir", STAGE, "--ro-bind", showing.root, LOWER, "--dir", WORKSPACE]
        elif showing:
            command = ["/bin/sh", "-c", _WITH_COPY, *command]
        for path in (*fixed, "/dev", "/"):
            command += ["--remount-ro", path]
        info = tempfile.TemporaryFile()  # noqa: SIM115 - it lasts as long as the launch
        told = os.dup(info.fileno())

        def process() -> int:
            return int(json.loads(os.pread(info.fileno(), 4096, 0))["child-pid"])

        def kill() -> None:
            with suppress(ValueError, ProcessLookupError):
                os.kill(process(), signal.SIGKILL)

        return Launch(
            [*command, "--info-fd", str(told), sys.executable, *python],
            process=process,
            kill=kill,
            descriptors=[told, *files.values()],
            config={"memory": limits.memory, "processes": limits.processes},
        )
