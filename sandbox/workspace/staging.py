"""The life of one change: drafted, staged, and then committed, discarded or held."""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import re
import secrets
import weakref
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kraal.runtime.actions import Change
from kraal.runtime.codec import pack, unpack
from kraal.runtime.errors import ConflictError, SandboxError
from kraal.sandbox.workspace import changes, disk
from kraal.sandbox.workspace.comparison import Comparison
from kraal.sandbox.workspace.journals import HOLDS, new_id, refuse, reported
from kraal.sandbox.workspace.names import listed
from kraal.sandbox.workspace.record import VERSION, Record
from kraal.sandbox.workspace.survey import FileSurvey
from kraal.sandbox.workspace.vetting import discarded, vet_links

if TYPE_CHECKING:
    from kraal.sandbox.workspace.workspace import Workspace

NOTHING = "nothing"
"""The receipt of an action that changed nothing."""


class Draft:
    """A private folder that an action's changes are written to, at their paths under `upper`."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._folder = f"{workspace.state}/drafts/{secrets.token_hex(8)}"
        self._unlock: Callable[[], None] | None = None
        # The action starts now. What others change from here on is a conflict.
        with reported("stage the action"), workspace.journals.locked(shared=True):
            self._since = disk.timestamp(f"{workspace.state}/drafts")

    @property
    def upper(self) -> Path:
        """It is made when first asked for. Most commands change nothing, and need no disk."""
        if not self._unlock:
            with reported("stage the action"), self._workspace.journals.locked(shared=True):
                os.mkdir(self._folder, 0o700)
                # The kernel drops this lock if we die, and then the draft is swept up.
                descriptor = os.open(self._folder, os.O_RDONLY)
                self._unlock = weakref.finalize(self, os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                os.mkdir(f"{self._folder}/upper")
        return Path(self._folder, "upper")

    def __enter__(self) -> Draft:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if error:
            self.discard()

    def finish(
        self,
        value: Any,
        *,
        events: Iterable[Mapping[str, Any]] = (),
        deleted: Collection[str] = (),
        existed: Iterable[str] = (),
    ) -> StagedFiles:
        """Vet the change, once nothing writes to `upper` any more.

        A path that is both in `deleted` and in `upper` is replaced whole. `existed` names the
        changed paths that the action started with, so that their deletion by others is noticed.
        """
        workspace, journal = self._workspace, f"{self._folder}/journal"
        with self, reported("stage the action"):
            root, links = str(workspace.root), {}
            compared = Comparison(root, self._folder, self._since, workspace.max_change)
            if self._unlock or deleted:
                self.make_journal()
                with workspace.journals.locked(shared=True):
                    compared.read(deleted, existed)
                    links = vet_links(root, compared.record)
            record, encoded = compared.record, compared.record.encode()
            size = max(record.size("old"), record.size("new")) + len(encoded)
            if size > workspace.journals.limit:
                discarded(
                    f"undoing them would take {size:,} bytes and journals are limited to "
                    f"{workspace.journals.limit:,}. "
                    "Raise `max_journal`, or make this change yourself"
                )
            name = NOTHING
            if record.steps or any(folder.old != folder.new for folder in record.folders):
                name = new_id(size)
                Path(journal, "record").write_bytes(encoded)
        digest = hashlib.sha256(encoded).hexdigest()
        facts = _Facts(name, digest, compared.conflicts, links)
        return StagedFiles(workspace, self._folder, record, facts, value, tuple(events), self)

    def make_journal(self) -> None:
        self.upper.with_name("journal").mkdir(exist_ok=True)

    def release(self) -> None:
        if self._unlock:
            self._unlock()

    def discard(self) -> None:
        _discard(self._folder)
        self.release()


@dataclass(frozen=True, slots=True)
class _Facts:
    name: str
    digest: str
    conflicts: list[str]
    links: dict[str, str]


@dataclass
class StagedFiles:
    _workspace: Workspace
    _folder: str
    _record: Record
    _facts: _Facts
    value: Any
    events: tuple[Mapping[str, Any], ...]
    _draft: Draft | None = None

    @cached_property
    def change(self) -> Change:
        workspace, facts, record = self._workspace, self._facts, self._record
        root, staged = str(workspace.root), f"{self._folder}/journal"

        def diff() -> str:
            with workspace.journals.locked(shared=True):
                status, journal = "staged", staged
                if facts.name != NOTHING and not os.path.isdir(staged):
                    with suppress(ConflictError):
                        status, journal = workspace.journals.find(facts.name) or (status, journal)
                return changes.diff(record, "new", root, journal, HOLDS[status])

        entries = changes.entries(record, "new", root, workspace.protection, facts.links)
        return Change(entries, facts.digest, diff, FileSurvey(workspace, record, staged))

    @property
    def receipt(self) -> str:
        return self._facts.name

    def commit(self) -> None:
        try:
            if self._facts.name != NOTHING:
                with reported("commit the action"):
                    self._commit()
        finally:
            self.discard()

    def _commit(self) -> None:
        name, journals = self._facts.name, self._workspace.journals
        if barred := [e.path for e in self.change.entries if e.protected in ("policy", "state")]:
            raise SandboxError(
                f"Nothing was committed: no action may change Kraal's policy or state, and this "
                f"one changes {listed(barred)}. Make that change yourself."
            )
        refuse("staged", self._facts.conflicts)
        journal = f"{self._folder}/journal"
        self._flush()
        with journals.locked():
            if not os.path.isdir(journal):
                raise ConflictError("This change has already been committed or discarded.")
            journals.swap(name, "staged", journal, self._record)
            with suppress(OSError):  # It has taken effect, so nothing may report a failure.
                journals.count(name)

    def discard(self) -> None:
        _discard(self._folder)
        if self._draft:
            self._draft.release()

    def hold(self) -> str | None:
        try:
            if self._draft:
                self._draft.make_journal()
            held = json.dumps([VERSION, asdict(self._facts), pack(self.value), self.events])
            Path(self._folder, "journal", "record").write_bytes(self._record.encode())
            self._flush()
            Path(self._folder, "held").write_text(held)
            disk.flush([f"{self._folder}/held"])
        except (OSError, SandboxError):
            self.discard()
            return None
        if self._draft:
            self._draft.release()
        return os.path.basename(self._folder)

    @staticmethod
    def reopen(workspace: Workspace, token: str) -> StagedFiles | None:
        if not re.fullmatch("[0-9a-f]{16}", token):
            return None
        folder = f"{workspace.state}/drafts/{token}"
        try:
            with workspace.journals.locked(shared=True):
                os.utime(f"{folder}/held")  # So that it is not swept up from under us.
                version, facts, value, events = json.loads(Path(folder, "held").read_bytes())
                if version != VERSION:
                    return None
                record = Record.load(f"{folder}/journal")
        except (FileNotFoundError, ValueError):
            return None
        return StagedFiles(workspace, folder, record, _Facts(**facts), unpack(value), tuple(events))

    def _flush(self) -> None:
        journal = f"{self._folder}/journal"
        trees = enumerate(step.new for step in self._record.steps)
        written = [f"{journal}/{number}.new{key}" for number, tree in trees for key in tree]
        disk.flush([*written, f"{journal}/record", journal])


def _discard(folder: str) -> None:
    with suppress(OSError):  # What is left is swept up later.
        disk.remove(f"{folder}/held")
        disk.remove(folder)
