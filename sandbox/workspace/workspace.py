from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kraal.runtime.actions import Change, Protected
from kraal.runtime.errors import ConflictError, UsageError
from kraal.runtime.protocols import Staged
from kraal.sandbox.workspace import changes
from kraal.sandbox.workspace.journals import Journals, Usage, reported
from kraal.sandbox.workspace.links import Protection
from kraal.sandbox.workspace.names import readable, shown
from kraal.sandbox.workspace.record import Record
from kraal.sandbox.workspace.staging import NOTHING, Draft, StagedFiles

if TYPE_CHECKING:
    from kraal.sandbox.pool import Sandbox


class Workspace:
    """The real folder. Any number of threads and processes may use it, with the same `state`.

    `max_change` limits the bytes that one action writes. The journals of all actions together
    are kept up to `max_journal` bytes and for `retention`, and the oldest go first. Those two stay
    as they were last set for this folder, and start at 5 GiB and 30 days. Probes run in `sandbox`.
    """

    def __init__(
        self,
        root: Path,
        state: Path,
        *,
        protected: Mapping[Path, Protected] = {},
        sandbox: Sandbox | None = None,
        max_change: int = 2**30,
        max_journal: int | None = None,
        retention: timedelta | None = None,
    ) -> None:
        self.root, state = Path(root).resolve(), Path(state).resolve()
        if not self.root.is_dir():
            raise UsageError(f"The workspace {shown(str(root))} is not a folder. Create it first.")
        if self.root.is_relative_to(state) or self.root == self.root.parent:
            raise UsageError(f"{self.root} cannot be a workspace. Name the folder of one project.")
        limits = max_change, max_journal, None if retention is None else retention.total_seconds()
        if any(limit is not None and limit <= 0 for limit in limits):
            raise UsageError("`max_change`, `max_journal` and `retention` must be above zero.")
        self.state = state / hashlib.sha256(bytes(self.root)).hexdigest()[:16]
        self.scope = f"workspace:{readable(str(self.root))}"
        self.max_change, self.sandbox = max_change, sandbox
        # A project may lie beside the state's files, in the folder that holds them.
        named = {
            path: kind
            for path, kind in protected.items()
            if kind != "state" or path.resolve() not in self.root.parents
        }
        named[self.state] = "state"
        self.protection = Protection(named)
        self.protected = {path.resolve(): kind for path, kind in named.items()}
        with reported("open the workspace"):
            os.makedirs(self.state, 0o700, exist_ok=True)
            self.journals = Journals(str(self.root), str(self.state), max_journal, retention)

    def draft(self) -> Draft:
        return Draft(self)

    def reopen(self, token: str) -> Staged | None:
        with reported("reopen the action"):
            return StagedFiles.reopen(self, token)

    def preview(self, receipt: str) -> Change:
        """What `undo` would change: nothing, if it is undone already or was never committed."""
        with reported("read the journal"), self.journals.locked(shared=True):
            found = None if receipt == NOTHING else self.journals.find(receipt)
            if not found or found[0] == "undone":
                return Change((), "")
            root, journal, record = str(self.root), found[1], Record.load(found[1])

        def diff() -> str:
            with self.journals.locked(shared=True):
                return changes.diff(record, "old", root, journal, "old")

        digest = hashlib.sha256(f"undo {receipt}".encode()).hexdigest()
        return Change(changes.entries(record, "old", root, self.protection, {}), digest, diff)

    def undo(self, receipt: str) -> None:
        self._reverse(receipt, "done", "undo")

    def redo(self, receipt: str) -> None:
        self._reverse(receipt, "undone", "redo")

    def _reverse(self, receipt: str, status: str, verb: str) -> None:
        if receipt == NOTHING:
            return
        with reported(f"{verb} the action"), self.journals.locked():
            if not (found := self.journals.find(receipt)):
                raise ConflictError(f"There is nothing to {verb}: the action never happened.")
            # Otherwise it is so already, as when the caller died before it could note that.
            if found[0] == status:
                self.journals.swap(receipt, *found, Record.load(found[1]))

    def usage(self) -> Usage:
        with reported("list the journals"), self.journals.locked(shared=True):
            return self.journals.usage()


@dataclass(frozen=True, slots=True)
class WorkspaceStager:
    """The `Stager` of a tool whose effect is a change to a workspace."""

    workspace: Workspace
    run: Callable[[Mapping[str, Any]], Staged]

    @property
    def scope(self) -> str:
        return self.workspace.scope

    def stage(self, args: Mapping[str, Any]) -> Staged:
        return self.run(args)

    def reopen(self, token: str) -> Staged | None:
        return self.workspace.reopen(token)

    def preview(self, receipt: str) -> Change:
        return self.workspace.preview(receipt)

    def undo(self, receipt: str) -> None:
        self.workspace.undo(receipt)

    def redo(self, receipt: str) -> None:
        self.workspace.redo(receipt)
