"""What a guard can learn about a staged change, beyond its entries."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol, runtime_checkable


class Loss(NamedTuple):
    """Something that was there, and that the change deletes, moves or writes over."""

    name: str
    kind: Literal["file", "history", "table"]
    size: float
    """In bytes. For a table, the rows that are lost, where an updated row is half of one."""
    share: float = 1
    """How much of it is nowhere to be found afterwards, from 0 to 1."""
    moved: bool = False
    """Most of it is now at another path."""
    modified: float = 0
    """When it was last written."""
    tracked: bool = False
    restorable: bool = False
    """Git holds this very content."""
    reverted: bool = False
    """It goes back to the content that git holds, and git has not been given this one."""
    ignored: bool = False
    built: bool = False
    """It is a cache or the output of a build."""


class Survey(Protocol):
    """It answers until its change is committed, discarded or held."""

    def losses(self) -> Sequence[Loss]: ...


@runtime_checkable
class FolderSurvey(Survey, Protocol):
    def inventory(self) -> Sequence[Loss]:
        """What deleting the whole folder would lose, apart from what is built."""

    def size(self, name: str) -> int | None:
        """Of a file or history once the change is made, or `None` if there is none."""

    def passes(self, command: str, *, changed: bool) -> bool:
        """Run a command in a sandbox with no network, and discard what it writes."""
