"""Docker, through its command line.

`docker run -i --rm` goes on after its caller is killed, finds its input closed and has the
container removed. Calls to the engine's API would leave one behind between create and start.
"""

from __future__ import annotations

import csv
import hashlib
import io
import json
import os
import secrets
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from kraal.runtime.errors import SandboxError
from kraal.runtime.text import one_line
from kraal.sandbox.backends import (
    ENVIRONMENT,
    TO_LEAVE_ROOT,
    USER,
    Launch,
    Staging,
    host,
    in_memory,
)
from kraal.sandbox.inside.syscalls import FORBIDDEN
from kraal.sandbox.inside.views import LOWER, STAGE, WORKSPACE
from kraal.sandbox.limits import Limits

LABEL = "kraal.owner"
_GUEST = "/.kraal-python"
_HARDENING = (
    "--network=none",
    "--read-only",
    "--cap-drop=ALL",
    "--security-opt=no-new-privileges",
    "--init=false",
    "--no-healthcheck",
    "--log-driver=none",
    "--hostname=sandbox",
    f"--user={USER[0]}:{USER[1]}",
    "--workdir=/",
)
# Unless they are set, the client fills these in from the user's settings, passwords included.
_PROXIES = [f"{kind}_proxy" for kind in ("http", "https", "ftp", "all", "no")]


class Docker:
    def __init__(self, image: str | None, mounts: Sequence[str]) -> None:
        if not (program := shutil.which("docker")):
            raise SandboxError("the `docker` command is not installed")
        self._program = program
        engine = json.loads(self._ask("info", "--format={{json .}}"))
        if errors := engine.get("ServerErrors"):
            raise SandboxError(one_line(errors[0]))
        here = os.uname()
        self.local = (engine["KernelVersion"], engine["Name"]) == (here.release, here.nodename)
        if mounts and not self.local:
            raise SandboxError("`mounts` needs an engine on this machine")
        self.site: Sequence[str] = ()
        self._options = [_bind(path, path) for path in mounts]
        self._named = image is not None or not self.local
        if not self._named:
            self._image, self._python, self.site = self._empty(), [sys.executable], host.site()
            self._options = [_bind(path, path) for path in host.mounts(mounts)]
            self._options.append(f"--env=PATH={host.PATH}")
        else:
            self._image = image or "python:{}.{}".format(*sys.version_info)
            self._python = ["python3"]
            self._adopt()

    def launch(
        self, python: Sequence[str], limits: Limits, staging: Staging | None, workspace: str
    ) -> Launch:
        name = f"kraal-{secrets.token_hex(8)}"
        environment = ENVIRONMENT | dict.fromkeys(_PROXIES + [p.upper() for p in _PROXIES], "")
        options = [
            f"--name={name}",
            f"--memory={limits.memory}",
            f"--memory-swap={limits.memory}",
            f"--pids-limit={limits.processes}",
            f"--tmpfs=/tmp:exec,mode=1777,size={limits.tmp}",
            *(f"--env={key}={value}" for key, value in environment.items()),
        ]
        descriptors = []
        if staging == "overlay":
            # The stock profiles forbid the worker to mount. Each action is put under a filter
            # that forbids it again.
            refused = {"names": list(FORBIDDEN), "action": "SCMP_ACT_ERRNO"}
            profile = {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [refused]}
            descriptors.append(in_memory(json.dumps(profile)))
            options += [
                f"--security-opt=seccomp=/proc/self/fd/{descriptors[0]}",
                "--security-opt=apparmor=unconfined",
                _bind(workspace, LOWER),
                f"--tmpfs={STAGE}:ro",
                f"--tmpfs={WORKSPACE}:ro",
            ]
        elif staging == "copy":
            # A volume takes its owner from the image. In any but our own, that is root.
            options.append(f"--mount=type=volume,dst={WORKSPACE},volume-nocopy={self._named}")
            if self._named:
                options += ["--user=0:0", *(f"--cap-add={name}" for name in TO_LEAVE_ROOT)]

        def kill() -> None:
            with suppress(SandboxError):
                self._ask("rm", "--force", "--volumes", name)

        return Launch(
            [self._program, *self._run(options, python)],
            process=lambda: int(self._ask("inspect", "--format={{.State.Pid}}", name)),
            kill=kill,
            descriptors=descriptors,
        )

    def _run(self, options: Sequence[str], python: Sequence[str]) -> list[str]:
        return [
            *("run", "--interactive", "--rm", "--sig-proxy=false", "--pull=never"),
            *(*_HARDENING, f"--label={LABEL}={os.getpid()}", *self._options, *options),
            *(f"--entrypoint={self._python[0]}", "--", self._image, *self._python[1:], *python),
        ]

    def _empty(self) -> str:
        """An image of a few links and files, for the host's programs to be mounted in."""
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for path, target in host.links().items():
                link = tarfile.TarInfo(path[1:])
                link.type, link.linkname = tarfile.SYMTYPE, target
                tar.addfile(link)
            for path, owner in (("/etc", (0, 0)), (WORKSPACE, USER)):
                folder = tarfile.TarInfo(path[1:])
                folder.type, folder.mode, (folder.uid, folder.gid) = tarfile.DIRTYPE, 0o755, owner
                tar.addfile(folder)
            for path, text in host.FILES.items():
                file = tarfile.TarInfo(path[1:])
                file.size = len(text)
                tar.addfile(file, io.BytesIO(text.encode()))
        image = f"kraal-host:{hashlib.sha256(archive.getvalue()).hexdigest()[:12]}"
        if not self._ask("images", "--quiet", image):
            self._ask("import", "-", image, send=archive.getvalue())
        return image

    def _adopt(self) -> None:
        """Fetch a named image if need be, and make up for what it has and lacks."""
        inspect = partial(self._ask, "image", "inspect", "--format={{json .Config}}", "--")
        try:
            config = inspect(self._image)
        except SandboxError:
            self._ask("pull", "--quiet", "--", self._image, timeout=1800)
            config = inspect(self._image)
        # Its volumes would be writable, and would carry files from one action to the next.
        volumes = {os.path.normpath(path) for path in json.loads(config).get("Volumes") or ()}
        self._options += [f"--tmpfs={path}:ro" for path in sorted(volumes - {"/tmp", WORKSPACE})]
        try:
            self._ask(
                *self._run((), ("-c", "import ctypes, sys; assert sys.hexversion >> 16 > 776"))
            )
        except SandboxError as error:
            if not self.local:
                cause = f"the image needs python3, 3.9 or later with ctypes ({error})"
                raise SandboxError(cause) from None
            paths, self._python = host.guest_python(_GUEST)
            self._options += [_bind(path, _GUEST + path) for path in paths]

    def _ask(self, *words: str, send: bytes = b"", timeout: float = 120) -> str:
        try:
            done = subprocess.run(
                [self._program, *words], input=send, capture_output=True, timeout=timeout
            )
        except subprocess.TimeoutExpired:
            raise SandboxError(f"`docker {words[0]}` gave no answer in {timeout} s") from None
        if done.returncode:
            said = one_line(done.stderr.decode(errors="replace").strip()[:500])
            raise SandboxError(f"`docker {words[0]}` failed: {said}")
        return done.stdout.decode()


def _bind(source: str, target: str) -> str:
    """The option is read as CSV, and a path may hold commas and quotes."""
    line = io.StringIO()
    csv.writer(line).writerow(["type=bind", f"src={source}", f"dst={target}", "readonly"])
    return f"--mount={line.getvalue().rstrip()}"
