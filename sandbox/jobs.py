"""Takes one job through a worker, and hands what it changed to the workspace."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from kraal.runtime.actions import Change
from kraal.runtime.errors import NoSandboxError, SandboxError
from kraal.runtime.manifest import ToolSpec
from kraal.runtime.protocols import Staged
from kraal.sandbox.inside import tree
from kraal.sandbox.network import Grant
from kraal.sandbox.pool import Sandbox
from kraal.sandbox.secrets import Scrubbed, Secrets
from kraal.sandbox.transfer import Delta
from kraal.sandbox.worker import Folder, Job, Output

if TYPE_CHECKING:
    from kraal.sandbox.workspace import Workspace

Events = tuple[Mapping[str, Any], ...]
Interpret = Callable[[Output, Secrets], Any]


def stage(
    sandbox: Sandbox, workspace: Workspace | None, spec: ToolSpec, job: Job, interpret: Interpret
) -> Staged:
    """`interpret` makes the tool's result of the output, or raises the tool's error."""
    secrets = Secrets(spec.secrets)
    for grant in spec.network:
        Grant.parse(grant)
    job = replace(job, secrets=secrets.values, network=spec.network)
    connections: list[dict[str, Any]] = []

    def events() -> Events:
        return tuple(event | {"host": secrets.scrub_host(event["host"])} for event in connections)

    def attempt(workspace: Workspace, copy: bool) -> Staged | None:
        root = str(workspace.root)
        folder = _folder(sandbox, workspace)
        with sandbox.worker(folder, job.preload, copy) as worker, workspace.draft() as draft:
            delta = Delta(lambda: draft.upper)
            output = worker.run(job, delta, connections.append)
            # If it reached nobody, then nothing has happened yet, and it can start again.
            may_repeat = worker.staging == "overlay" and not connections
            if may_repeat and _met_overlay_fault(output, root):
                draft.discard()
                return None
            value = interpret(output, secrets)
            if secrets.values and delta.written:
                secrets.refuse_written(delta.written, str(draft.upper), root)
            staged = draft.finish(
                value, events=events(), deleted=delta.deleted, existed=delta.existed
            )
            return Scrubbed(staged, secrets) if secrets.values else staged

    try:
        if not workspace:
            with sandbox.worker(None, job.preload) as worker:
                output = worker.run(job, None, connections.append)
            return Unchanged(interpret(output, secrets), events())
        staged = attempt(workspace, copy=False) or attempt(workspace, copy=True)
        assert staged
        return staged
    except BaseException as error:
        error.events = events()  # type: ignore[attr-defined]
        raise


def _folder(sandbox: Sandbox, workspace: Workspace) -> Folder:
    root = f"{workspace.root}/"
    state = [f"{path}/" for path, kind in workspace.protected.items() if kind == "state"]
    for mount in sandbox.mounts:
        if any(path.startswith(os.path.join(os.path.realpath(mount), "")) for path in state):
            raise NoSandboxError(f"The mount {mount} would show Kraal's state. Mount less of it.")
    inside = [path for path in state if path.startswith(root)]
    hidden = [p[len(root) : -1] for p in inside if not any(p[:-1].startswith(q) for q in inside)]
    limit = min(sandbox.limits.staged, workspace.max_change)
    try:
        return Folder(root[:-1], os.stat(root).st_ino, tuple(hidden), limit)
    except OSError as error:
        raise SandboxError(f"The workspace {root} cannot be opened: {error.strerror}.") from None


def _met_overlay_fault(output: Output, root: str) -> bool:
    """An overlay cannot rename a folder that it did not make, nor write for a second owner."""

    def said(*faults: bytes) -> bool:
        texts = (output.stdout, output.stderr, output.result)
        return any(fault in text for text in texts for fault in faults)

    if said(b"cross-device link"):
        return True
    if not said(b"Permission denied", b"permission denied", b"not permitted", b"too large for def"):
        return False
    top, user = os.stat(root), os.getuid()
    return any(
        (found.st_uid, found.st_gid) != (top.st_uid, top.st_gid) and user in (0, found.st_uid)
        for _, found in tree.walk(
            root, lambda path, _: os.access(f"{root}/{path}", os.R_OK | os.X_OK)
        )
    )


@dataclass(frozen=True, slots=True)
class Unchanged:
    """An action that had no workspace to change."""

    value: Any
    events: Events
    change: Change = Change((), "")  # noqa: RUF009 - it is frozen
    receipt: None = None

    def commit(self) -> None:
        pass

    def discard(self) -> None:
        pass

    def hold(self) -> None:
        pass
