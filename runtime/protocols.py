"""What the other layers implement. All of it is synchronous and safe to call from any thread."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, Protocol

from kraal.runtime.actions import Action, Change, Verdict
from kraal.runtime.manifest import Manifest


class Policy(Protocol):
    @property
    def manifest(self) -> Manifest: ...

    @property
    def files(self) -> Mapping[str, str]:
        """The text of the policy by relative path. A session stores it, and is judged by it."""

    def decide(self, action: Action) -> Verdict:
        """Raises `PolicyError` on anything but a clear decision."""

    def foresee(self, action: Action, unknown: Collection[str]) -> Verdict | str:
        """As `decide`, for a call that is not being made and so is logged nowhere.

        `unknown` has the parts of `input` that are stand-ins, such as `args.amount`. If the
        operator's rules read one, there is no verdict, and that part is returned.
        """


class Staged(Protocol):
    """An action that has run, and whose effect is not yet real. One of its methods ends it."""

    @property
    def value(self) -> Any:
        """The tool's result."""

    @property
    def change(self) -> Change: ...

    @property
    def events(self) -> tuple[Mapping[str, Any], ...]:
        """Facts for the audit log, such as the connections that it made."""

    @property
    def receipt(self) -> str | None:
        """What `Stager.undo` will need once this is committed, or `None` if it cannot be undone."""

    def commit(self) -> None:
        """All or nothing. Raises `ConflictError` if the user changed the same thing meanwhile."""

    def discard(self) -> None: ...

    def hold(self) -> str | None:
        """Keep it for an approval that may come after a restart, and return a token for `reopen`.

        What cannot be kept is discarded, and gives `None`: it is staged again on resume.
        """


class Stager(Protocol):
    """Runs a tool so that the gate can see its effect first, and takes the effect back later."""

    @property
    def scope(self) -> str:
        """Names what it changes, such as one workspace. Stagers of one scope share receipts."""

    def stage(self, args: Mapping[str, Any]) -> Staged:
        """Raises `SandboxError` if the tool could not be run, and else what the tool raised."""

    def reopen(self, token: str) -> Staged | None:
        """What `Staged.hold` kept, or `None` if it is gone."""

    def preview(self, receipt: str) -> Change:
        """What `undo` would change."""

    def undo(self, receipt: str) -> None:
        """All or nothing. Raises `ConflictError` over later work, or if the journal is gone."""

    def redo(self, receipt: str) -> None: ...
