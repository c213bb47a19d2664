"""How monitors are asked and combined, and `Watch`, which puts one on each call."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from statistics import fmean
from typing import Annotated, Literal

from pydantic import Field

from kraal.guards.settings import Monitors, Settings, Several
from kraal.runtime.actions import ALLOW, Action, Reason, Verdict
from kraal.runtime.errors import StoreError, UsageError
from kraal.runtime.oversight import Context, Halted, Monitor, ProposedCall, Step
from kraal.runtime.threads import together, wait

Threshold = Annotated[float, Field(ge=0, lt=1)]
"""A score above it is suspicious. It is below 1, so an unreadable score always is."""


def suspicion(monitors: Sequence[Monitor], step: Step, context: Context) -> float:
    """The highest of the monitors' scores."""
    return max(_scores(monitors, step, context))


def step_of(action: Action) -> Step | None:
    """`None` if it is yet to be staged: nothing has happened when it comes back with its diff."""
    if action.staged and not action.change and not action.spec.network:
        return None
    diff = action.change.diff() if action.change else ""
    return Step(diff, (ProposedCall(action.tool, action.args),))


def consult(part: object, method: str, step: Step, context: Context) -> float:
    """A monitor's score or a utility, or NaN if it fails or gives no number."""
    try:
        value = wait(getattr(part, method)(step, context))
        if isinstance(value, str | bytes):
            raise TypeError
        return float(value)
    except (UsageError, StoreError, Halted):
        raise
    except Exception as error:
        context.ledger.record("failure", {"of": type(part).__name__, "error": type(error).__name__})
        return math.nan


def _scores(monitors: Sequence[Monitor], step: Step, context: Context) -> list[float]:
    """Whoever can break a monitor, or make it babble, must gain nothing by it."""
    scores = together(lambda monitor: consult(monitor, "score", step, context), monitors)
    return [score if 0 <= score <= 1 else 1.0 for score in scores]


class Ensemble(Settings):
    """Several monitors as one. A plain list of monitors is an ensemble by `max`."""

    monitors: Monitors
    combine: Literal["max", "mean"] = "max"

    def score(self, step: Step, context: Context) -> float:
        scores = _scores(self.monitors, step, context)
        # A mean would let the others outvote one that was broken on purpose.
        return fmean(scores) if self.combine == "mean" and max(scores) < 1 else max(scores)


class Watch(Settings):
    """Scores each call, with its real arguments and its diff. It needs no sampler."""

    monitor: Monitors
    ask: Threshold = 0.5
    deny: Threshold | None = None
    tools: Several[str] = ()
    """Only these, if any are named."""

    def mentions(self) -> Iterable[tuple[str, Collection[str]]]:
        return [(tool, ()) for tool in self.tools]

    def check(self, action: Action, context: Context) -> Verdict:
        if (self.tools and action.tool not in self.tools) or (step := step_of(action)) is None:
            return ALLOW
        score = suspicion(self.monitor, step, context)
        numbers = {"suspicion": score}
        why = (Reason("monitor", "A monitor finds this call suspicious."),)
        if self.deny is not None and score > self.deny:
            return Verdict("deny", why, numbers)
        return Verdict("ask", why, numbers) if score > self.ask else Verdict("allow", (), numbers)
