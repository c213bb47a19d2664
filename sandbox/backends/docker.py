"""Docker. Containers are started by its command line, and all else goes through its SDK.

`docker run -i --rm` goes on after its caller is killed, finds its input closed and has the
container removed. Calls to the engine would leave one behind between create and start.
"""

from __future__ import annotations

import csv
import io
import json
import os
import secrets
import shutil
import subprocess
import sys
from collections.abc import Sequence
from functools import partial

from kraal.runtime.errors import NoSandboxError, SandboxError
from kraal.sandbox.backends import (
    ENVIRONMENT,
    TO_LEAVE_ROOT,
    USER,
    Launch,
    Showing,
    host,
    in_memory,
)
from kraal.sandbox.inside.syscalls import FORBIDDEN
from kraal.sandbox.inside.views import LOWER, STAGE, WORKSPACE
from kraal.sandbox.limits import Limits

_GUEST = "/.kraal-python"
_ALWAYS = (
    *("--interactive", "--rm", "--sig-proxy=false", "--pull=never"),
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
        from kraal.sandbox.backends.engine import LABEL, Engine  # The SDK is slow to import.

        self._engine = Engine()
        self._engine.sweep()
        self._start = [program, "run", *_ALWAYS, f"--label={LABEL}={os.getpid()}"]
        self.local = self._engine.local
        if mounts and not self.local:
            raise NoSandboxError("`mounts` needs a Docker engine on this machine. Use an `image`.")
        self.site: Sequence[str] = ()
        self._options = [_bind(path, path) for path in mounts]
        self._named = image is not None or not self.local
        if not self._named:
            self._image, self._python, self.site = (
                self._engine.empty_image(),
                [sys.executable],
                host.site(),
            )
            self._options = [_bind(path, path) for path in host.mounts(mounts)]
            self._options.append(f"--env=PATH={host.PATH}")
        else:
            self._image = image or "python:{}.{}".format(*sys.version_info)
            self._python = ["python3"]
            self._adopt()

    def launch(self, python: Sequence[str], limits: Limits, showing: Showing | None) -> Launch:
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
        if showing and showing.mounting:
            # The stock profiles forbid the worker to mount. Each action is put under a filter
            # that forbids it again.
            refused = {"names": list(FORBIDDEN), "action": "SCMP_ACT_ERRNO"}
            profile = {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [refused]}
            descriptors.append(in_memory(json.dumps(profile)))
            options += [
                f"--security-opt=seccomp=/proc/self/fd/{descriptors[0]}",
                "--security-opt=apparmor=unconfined",
            ]
            if showing.own_path:
                options.append(_empty(showing.own_path))
        if showing and showing.staging == "overlay":
            options += [_bind(showing.root, LOWER), _empty(STAGE), _empty(WORKSPACE)]
        elif showing:
            # A volume takes its owner from the image. In any but our own, that is root.
            options.append(f"--mount=type=volume,dst={WORKSPACE},volume-nocopy={self._named}")
            if self._named:
                options += ["--user=0:0", *(f"--cap-add={name}" for name in TO_LEAVE_ROOT)]

        return Launch(
            self._command(options, python),
            process=partial(self._engine.process, name),
            kill=partial(self._engine.remove, name),
            descriptors=descriptors,
            config={"door": f"/tmp/{name}"} if self.local else {},
        )

    def _command(self, options: Sequence[str], python: Sequence[str]) -> list[str]:
        program, *words = *self._python, *python
        options = [*self._options, *options, f"--entrypoint={program}"]
        return [*self._start, *options, "--", self._image, *words]

    def _adopt(self) -> None:
        """Make up for what a named image has and lacks."""
        # Its volumes would be writable, and would carry files from one action to the next.
        volumes = self._engine.volumes(self._image) - {"/tmp", WORKSPACE}
        self._options += map(_empty, sorted(volumes))
        probe = self._command((), ("-c", "import ctypes, sys; sys.exit(sys.version_info < (3, 9))"))
        if subprocess.run(probe, input=b"", capture_output=True, start_new_session=True).returncode:
            if not self.local:
                raise NoSandboxError(
                    f"The image {self._image} needs python3, 3.9 or later. Add it, or name another."
                )
            paths, self._python = host.guest_python(_GUEST)
            self._options += [_bind(path, _GUEST + path) for path in paths]


def _bind(source: str, target: str) -> str:
    """The option is read as CSV, and a path may hold commas and quotes."""
    line = io.StringIO()
    csv.writer(line).writerow(["type=bind", f"src={source}", f"dst={target}", "readonly"])
    return f"--mount={line.getvalue().rstrip()}"


def _empty(target: str) -> str:
    """A folder that only root can write to."""
    return f"--tmpfs={target}:mode=755,size=4k"
