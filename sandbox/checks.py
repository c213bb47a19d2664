"""What `kraal doctor` says of sandboxes. Each check really runs an action."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Literal, NamedTuple

from kraal.runtime.errors import KraalError
from kraal.runtime.manifest import Output
from kraal.sandbox.pool import FIXES, Sandbox
from kraal.sandbox.tools import code_tools
from kraal.sandbox.workspace import Workspace


class Check(NamedTuple):
    name: str
    ok: bool
    detail: str
    fix: str = ""


def doctor() -> list[Check]:
    """One check for each back end, and one for the overlays of each that works."""
    return [*_try("docker"), *_try("bubblewrap")]


def _try(name: Literal["docker", "bubblewrap"]) -> list[Check]:
    with tempfile.TemporaryDirectory() as folder, Sandbox(name) as sandbox:
        root = Path(folder, "workspace")
        root.mkdir()
        shell = code_tools(sandbox, Workspace(root, Path(folder, "state")), Output(), {})[0]
        assert shell.stager
        try:
            shell.stager.stage({"command": "id -u > user"}).commit()
            user = (root / "user").read_text().strip()
        except (KraalError, OSError) as error:
            return [Check(name, False, sandbox.faults.get(name, str(error)), FIXES[name])]
    works = Check(name, True, f"ran a command as user {user}, and committed its change")
    for why in sandbox.no_overlay.values():
        detail = f"workspaces are copied, which is slower for large ones: {why}"
        fix = "use an engine on this machine, with Linux 6.6 or later and user namespaces allowed"
        return [works, Check(f"{name} overlays", False, detail, fix)]
    return [works, Check(f"{name} overlays", True, "staging costs the same for any workspace")]
