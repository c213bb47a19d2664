"""Runs one of the user's commands on the workspace as a staged change would leave it."""

from __future__ import annotations

import base64
import io
import tarfile
from typing import TYPE_CHECKING

from kraal.runtime.errors import NoSandboxError, SandboxError
from kraal.runtime.manifest import ToolSpec
from kraal.sandbox.jobs import stage
from kraal.sandbox.worker import Job, Output
from kraal.sandbox.workspace.record import Record

if TYPE_CHECKING:
    from kraal.sandbox.workspace.workspace import Workspace

MAX_CARRIED = 2**27

# The change travels inside the job, and is made in the probe's own staged view. Everything is
# imported first, so that no file of the change can stand in for a module.
_SCRIPT = """
import sys
sys.path[:] = [p for p in sys.path if p and not (p + "/").startswith("/workspace/")]
import base64, io, os, shutil, tarfile
command, gone, modes, archive = {!a}
for path in gone:
    is_folder = os.path.isdir(path) and not os.path.islink(path)
    shutil.rmtree(path) if is_folder else os.remove(path)
with tarfile.open(fileobj=io.BytesIO(base64.b64decode(archive))) as tar:
    tar.extraction_filter = lambda member, path: member
    tar.extractall()
for path, mode in modes:
    os.chmod(path, mode)
os.execvp("bash" if shutil.which("bash") else "sh", ["sh", "-c", command])
"""


class _Exited(Exception):
    """Ends the staging before anything that the probe wrote is looked at."""


def passes(workspace: Workspace, command: str, record: Record, journal: str) -> bool:
    if workspace.sandbox is None:
        raise NoSandboxError("A probe runs only in a sandbox, and this workspace has none.")
    if record.size("new") > MAX_CARRIED:
        raise SandboxError(
            f"A change of over {MAX_CARRIED:,} bytes cannot be probed. Make it in smaller steps."
        )
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for number, step in enumerate(record.steps):
            if step.new:
                tar.add(f"{journal}/{number}.new", step.path)
    gone = [step.path for step in record.steps if step.old]
    modes = [(folder.path, folder.new) for folder in record.folders]
    script = _SCRIPT.format((command, gone, modes, base64.b64encode(archive.getvalue())))

    def interpret(output: Output, _: object) -> None:
        raise _Exited(output.exit_code)

    try:
        job = Job("python", script.encode())
        stage(workspace.sandbox, workspace, ToolSpec(effect="write"), job, interpret)
    except _Exited as exited:
        return exited.args == (0,)
    except NoSandboxError:
        raise
    except SandboxError:  # It passed one of the sandbox's limits.
        pass
    return False
