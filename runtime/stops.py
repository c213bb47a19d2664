"""The ways in which the gate ends a run. `str()` of each is for people, and may name sources."""

from __future__ import annotations

from collections.abc import Collection

from kraal.runtime.actions import Reason
from kraal.runtime.approvals import Request
from kraal.runtime.plan.host import Stop
from kraal.runtime.text import inert, one_line

# The gate's own rules, whose messages are fixed or the user's words.
_SHOWN = ("rejected", "stopped", "no-sandbox")


class Denied(Stop):
    def __init__(self, tool: str, reasons: tuple[Reason, ...], parameters: Collection[str]) -> None:
        super().__init__(f"{tool} was denied. " + " ".join(map(explain, reasons)))
        self.reasons = reasons
        # A message may quote a value, and an argument that the tool lacks is a key from the data.
        rules = dict.fromkeys(
            f"{r.rule} (argument {r.argument})" if r.argument in parameters else r.rule
            for r in reasons
        )
        notes = "".join(f" {r.message}" for r in reasons if r.rule in _SHOWN)
        self.for_model = f"{tool} was denied and did not run. Rule: {', '.join(rules)}.{notes}"


class Waiting(Stop):
    def __init__(self, request: Request) -> None:
        reasons = " ".join(map(explain, request.reasons))
        super().__init__(f"{request.tool} waits for approval (request {request.id}). {reasons}")
        self.request = request


class Unknown(Stop):
    def __init__(self, tool: str) -> None:
        super().__init__(
            f"The outcome of {tool} is unknown: it was started, and then timed out or was cut off. "
            "It was not run again. Check whether it took effect."
        )


class Diverged(Stop):
    def __init__(self) -> None:
        super().__init__(
            "Resuming diverged from what was recorded, so nothing more was run. "
            "Resume with the same tools, or start a new session."
        )


class Contradicted(Stop):
    def __init__(self, tool: str, breach: str) -> None:
        super().__init__(
            f"The result of {tool} contradicts the manifest: {breach}. The session is stopped. "
            "Correct the tool's return type or its entry in tools.yaml."
        )


class Pause(Stop):
    """Raised by an adapter when a tool stops to wait, as a framework's interrupt does.

    The call may be made again without a new approval. It passes through to the session's caller.
    """


def explain(reason: Reason) -> str:
    sources = f" (from {', '.join(reason.sources)})" if reason.sources else ""
    return f"{reason.rule}: {reason.message.rstrip('.')}{sources}."


def question(request: Request) -> str:
    """Why a person is asked, and the diff, as plain text for a host to show by the arguments."""
    heading = f"{request.tool} needs approval (request {request.id})."
    lines = map(one_line, [heading, *map(explain, request.reasons)])
    return "\n".join([*lines, inert(request.diff)]).rstrip()
