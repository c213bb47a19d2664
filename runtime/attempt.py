"""A call on its way through the gate."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from kraal.runtime.actions import Action, Verdict
from kraal.runtime.approvals import Approval
from kraal.runtime.arguments import Given
from kraal.runtime.labels import TRUSTED, Label
from kraal.runtime.ledger import Call
from kraal.runtime.plan.host import Site
from kraal.runtime.protocols import Staged
from kraal.runtime.tools import Tool

NO_PLAN = Site(0, TRUSTED, TRUSTED)


@dataclass(slots=True)
class Attempt:
    tool: Tool
    given: Given
    author: Label
    key: str
    run: int = 0
    site: Site = NO_PLAN
    done_before: Collection[str] = ()
    """Digests of the side effects of plans that did not finish."""
    floor: Verdict | None = None
    """Joined to the policy's verdict."""
    execute: Callable[..., Any] | None = None
    """Stands in for `tool.run`, where a framework runs the tool itself."""
    payload: Callable[[Any], Any] | None = None
    """Finds the tool's own result in the message that `execute` wrapped it in."""
    rehearsal: bool = False
    """Raise `Pause` where the call would start, having recorded and used up nothing."""

    absorbed: Label = TRUSTED
    """What a sub-agent inside the tool has seen, which the result then carries."""

    # The gate fills in the rest.
    call: Call = field(init=False)
    action: Action = field(init=False)
    turn: str = ""
    """Names the turns that it and the calls around it hold, for tools that must not overlap."""
    in_turn: bool = False
    """A guard follows this tool's calls, and will want the result itself."""
    approval: Approval | None = None
    """The latest request about this call."""
    staged: Staged | None = None
    """Set while there is a staged change that nobody has committed, held or discarded."""


running: ContextVar[Attempt | None] = ContextVar("running", default=None)
"""The call whose tool is running in this context."""

watcher: ContextVar[Callable[[str, int], None]] = ContextVar("watcher", default=lambda *_: None)
"""Is told the tool and the plan's line as each call begins, for a display of progress."""
