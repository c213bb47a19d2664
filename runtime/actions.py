"""An action is one tool call as the gate sees it. A verdict is what the gate makes of it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from kraal.runtime.labels import TRUSTED, Label
from kraal.runtime.manifest import ToolSpec
from kraal.runtime.survey import Survey

Mode = Literal["plan", "track"]
Decision = Literal["allow", "ask", "deny"]
Protected = Literal["policy", "state", "tools"]


class Entry(NamedTuple):
    """One changed thing: a path relative to the workspace, or the rows of one table."""

    path: str
    op: Literal["add", "modify", "delete"]
    kind: Literal["file", "folder", "link", "rows"] = "file"
    before: int = 0
    """Its size before the change, in bytes or rows."""
    after: int = 0
    protected: Protected | None = None
    """Set if the path holds Kraal's policy, its state or the source of the tools."""


@dataclass(frozen=True, slots=True)
class Change:
    """The real effect of a staged action, before it is committed."""

    entries: tuple[Entry, ...]
    digest: str
    """Covers the new contents too, so that an approval holds for this change and no other."""
    diff: Callable[[], str] = str
    """Renders the change for a person, at a bounded length. It is outside text."""
    survey: Survey | None = field(default=None, compare=False)
    """There is one while the change is staged."""


class Recipient(NamedTuple):
    name: str
    via: str
    """The entry of the tool's `to` or `network` that gave the name."""
    arguments: tuple[str, ...] = ()
    """The arguments that picked it. There are none for a group or a granted host."""


class Bits(NamedTuple):
    """Outsiders' influence through extractions that have only a few possible answers."""

    arguments: tuple[str, ...]
    """Those that outsiders influenced in no other way."""
    drawn: int
    """The capacity of all such extractions of the session so far, rounded up."""
    accepted: int
    """The manifest's `untrusted_bits`."""


@dataclass(slots=True)
class Action:
    """The facts about a call. The gate gathers them, and only the policy and guards judge them."""

    tool: str
    spec: ToolSpec
    args: Mapping[str, Any]
    """Validated, with defaults filled in: what will really run."""
    labels: Mapping[str, Label]
    """One for each argument that the caller gave. Those left to their defaults have none."""
    session: str = ""
    id: str = ""
    """`tool#n`: the name of this call in labels, approvals, undo and the audit log."""
    mode: Mode = "plan"
    declared: bool = True
    control: Label = TRUSTED
    """The conditions that the call runs under."""
    author: Label = TRUSTED
    """All that the model had seen when it wrote the call. It is not part of `labels`."""
    progress: Label = TRUSTED
    """What could have stopped the plan before the call."""
    typed: frozenset[str] = frozenset()
    """Arguments made of whole values that the user typed. Filled in if the tool has `typed_ok`."""
    found: frozenset[str] = frozenset()
    """Arguments made of values that the tool's `found_ok` allows."""
    linked: frozenset[str] = frozenset()
    """Arguments in which outsiders may have put a link. Filled in if the tool has `no_links`."""
    sensitive: bool = False
    """An argument, a condition or what the model had seen comes from a `sensitive` output."""
    audience: tuple[Recipient, ...] | None = None
    """Who the tool's `to` and `network` name, without the user. `None` if it has neither."""
    disclosed: Mapping[str, Label] = field(default_factory=dict)
    """The labels of the objects that `discloses` arguments, or a sandbox's files, would show."""
    granted: frozenset[str] = frozenset()
    """Recipients that the user approved as this tool's destination for the whole session."""
    staged: bool = False
    """It runs on a staged copy, and is judged a second time with `change` set."""
    undoable: bool = False
    repeat: bool = False
    """A plan that then failed has already made this call, with these arguments."""
    change: Change | None = None
    line: int | None = None
    bits: Bits | None = None
    """Filled in if the manifest accepts any."""


class Reason(NamedTuple):
    rule: str
    message: str
    """Names tools and arguments. From the stock policy it never quotes a value."""
    argument: str | None = None
    sources: tuple[str, ...] = ()
    """The calls that the offending value or condition came from."""


class Charge(NamedTuple):
    """An amount that the gate adds to an account in the same transaction that lets a call run."""

    account: str
    amount: float
    limit: float | None = None
    """If the account would pass this, the call is denied, however many run at once."""
    window: float | None = None
    """Count all sessions over the last so many seconds, in place of this session's whole life."""
    asks: bool = False
    """Passing the limit asks, in place of denying."""
    refundable: bool = False
    """It is taken off the account again if the action is undone."""


@dataclass(frozen=True, slots=True)
class Verdict:
    decision: Decision
    reasons: tuple[Reason, ...] = ()
    numbers: Mapping[str, float] = field(default_factory=dict)
    """Scores for the audit log."""
    charges: tuple[Charge, ...] = ()

    def __or__(self, other: Verdict) -> Verdict:
        """The strictest decision wins, so nothing that is joined on can loosen a verdict."""
        return Verdict(
            max(self.decision, other.decision, key=("allow", "ask", "deny").index),
            self.reasons + other.reasons,
            {**self.numbers, **other.numbers},
            self.charges + other.charges,
        )


ALLOW = Verdict("allow")
