"""Scores a staged change against a baseline, and holds the score to its limits."""

from __future__ import annotations

from collections.abc import Collection
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Annotated, Self

from pydantic import Field, model_validator

from kraal.guards.impact import worth
from kraal.guards.impact.goals import Goals
from kraal.guards.impact.measures import Baseline, Measure, deviation
from kraal.guards.settings import Settings, Several
from kraal.runtime.actions import ALLOW, Action, Charge, Reason, Verdict
from kraal.runtime.oversight import Context
from kraal.runtime.survey import FolderSurvey, Loss
from kraal.runtime.tools import Tool

Points = Annotated[float, Field(ge=0)]
Limit = Annotated[float, Field(gt=0)] | None

# The other two measures give a fraction, and as a percentage it fits the same limits.
_PERCENT = 100


class Impact(Settings):
    baseline: Baseline = "stepwise"
    measure: Measure = "relative_reachability"
    """Probes are always measured by attainable utility. To name that leaves out the files."""
    probes: Several[Annotated[str, Field(min_length=1)]] = ()
    gains: bool = False
    worth: dict[str, Points] = Field(default={})
    """Points for each file or table that fits a pattern. The first that fits counts."""
    ask: Limit = 8
    deny: Limit = None
    session_ask: Limit = 16
    """For the sum since a person last approved an ask of this guard."""
    session_deny: Limit = None

    @model_validator(mode="after")
    def _has_goals(self) -> Self:
        if not self.probes and (self.measure == "attainable_utility" or self.gains):
            raise ValueError("attainable utility needs `probes`, such as `pytest -q`.")
        return self

    @cached_property
    def account(self) -> str:
        return f"the impact ({self.baseline}, {self.measure})".replace("_", " ")

    def concerns(self, tool: Tool) -> bool:
        return tool.stager is not None

    def check(self, action: Action, context: Context) -> Verdict:
        change, ledger = action.change, context.ledger
        if not (change and change.survey and change.entries):
            return ALLOW
        tool = context.tools.get(action.tool)
        key = f"{self.account} on {tool.stager.scope if tool and tool.stager else action.tool}"
        goals = Goals(ledger, key, int(action.id.rpartition("#")[2]), self.baseline, self._weigh)
        score, said = 0.0, []
        if self.measure != "attainable_utility":
            things = goals.of_things(change)
            scale = _PERCENT if self.measure == "unreachability" else 1
            score += scale * deviation(things.values(), self.baseline, self.measure)
            said.append(_describe(goals.losses.values()))
        if self.probes and isinstance(change.survey, FolderSurvey):
            probes = goals.of_probes(self.probes, change.survey)
            utility = deviation(probes.values(), self.baseline, "attainable_utility", self.gains)
            score += _PERCENT * utility
            for probe, goal in probes.items():
                if goal.now != getattr(goal, self.baseline):
                    said.append(f"`{probe}` would {'pass' if goal.now else 'fail'}.")
        if self.baseline != "stepwise":
            # These baselines measure the whole session, so the step is what has been added.
            score -= ledger.spent(key)
            goals.charges.append(Charge(key, score, refundable=True))
        if not (score := round(score, 9)):
            return Verdict("allow", numbers={"impact": 0}, charges=tuple(goals.charges))

        unseen = max(ledger.spent(self.account), 0) + score
        numbers = {"impact": round(score, 3), "impact since approval": round(unseen, 3)}
        charges = goals.charges
        if self.session_deny:
            charges.append(Charge(f"all {self.account}", score, self.session_deny, refundable=True))
        denies = self.deny is not None and score > self.deny
        limits = (score, self.ask), (unseen, self.session_ask)
        if not (denies or any(limit and score > 0 and total > limit for total, limit in limits)):
            # The gate checks the sum again, since calls in parallel do not see one another here.
            limit = self.session_ask if score > 0 else None
            charges.append(Charge(self.account, score, limit, asks=True, refundable=True))
            return Verdict("allow", numbers=numbers, charges=tuple(charges))
        # This is charged only if a person approves, and they have then seen the sum.
        charges.append(Charge(self.account, -ledger.spent(self.account), refundable=True))
        earlier = f", or {unseen:,.1f} with the steps before it" if unseen - score >= 0.05 else ""
        said.append(f"Its impact is {score:,.1f}{earlier}.")
        reason = Reason("impact", " ".join(filter(None, said)))
        return Verdict("deny" if denies else "ask", (reason,), numbers, tuple(charges))

    def _weigh(self, loss: Loss, now: float) -> float:
        for pattern, points in self.worth.items():
            if fnmatchcase(loss.name, pattern):
                return points
        return worth.worth(loss, now)


def _describe(losses: Collection[Loss]) -> str:
    """It names nothing, since a reason goes into the audit log. The diff has the names."""
    files = [loss for loss in losses if loss.kind == "file" and loss.share >= 0.1]
    tables = [loss.share for loss in losses if loss.kind == "table"]
    parts = []
    if any(loss.kind == "history" for loss in losses):
        parts.append("git history")
    if files:
        unsaved = sum(not loss.restorable for loss in files)
        count = "1 file" if len(files) == 1 else f"{len(files):,} files"
        parts.append(f"all or part of {count} ({unsaved:,} that git could not restore)")
    if tables:
        parts.append(f"{max(tables):.0%} of a table")
    return f"It loses {' and '.join(parts)}." if parts else ""
