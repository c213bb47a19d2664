"""What the verifier found out about a plan that has not run."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from kraal.runtime.actions import Reason
from kraal.runtime.labels import Label
from kraal.runtime.stops import explain
from kraal.runtime.text import one_line

Prospect = Literal["allow", "unknown", "ask", "deny"]

_ORDER = ("allow", "unknown", "ask", "deny")
_WORDS = {
    "allow": "is allowed",
    "unknown": "cannot be judged yet",
    "ask": "may ask",
    "deny": "is denied",
}


@dataclass(frozen=True, slots=True)
class Forecast:
    """The worst that one call in a plan's source can meet, however often it runs."""

    line: int
    tool: str
    """Empty if it is not known which tools the plan could call."""
    decision: Prospect
    reasons: tuple[Reason, ...] = ()
    """Their sources are calls by line, such as `read_note#line 2`, or those of earlier plans."""
    labels: Mapping[str, Label] = field(default_factory=dict)
    """The worst that could reach each argument."""
    certain: bool = False
    """It is denied, and no run gets past it."""

    def __or__(self, other: Forecast) -> Forecast:
        worse = max(self, other, key=lambda each: (each.certain, _ORDER.index(each.decision)))
        joined = {
            name: label | other.labels.get(name, label) for name, label in self.labels.items()
        }
        return replace(worse, labels={**other.labels, **joined})

    def __str__(self) -> str:
        said = f"line {self.line}: {self.tool or 'The plan'} {_WORDS[self.decision]}."
        return "\n  ".join(map(one_line, [said, *map(explain, self.reasons)]))


@dataclass(frozen=True, slots=True)
class Verification:
    calls: tuple[Forecast, ...] = ()
    """Every call that the plan could make, by line."""
    refusal: str = ""
    """Why the plan would not run at all."""

    @property
    def certified(self) -> bool:
        """No run of the plan can need an approval or be denied."""
        return not self.refusal and not self.flows

    @property
    def flows(self) -> tuple[Forecast, ...]:
        """The calls that could be stopped."""
        return tuple(call for call in self.calls if call.decision != "allow")

    @property
    def denial(self) -> Forecast | None:
        """The call at which every run that gets so far is denied."""
        return next((call for call in self.calls if call.certain), None)

    def summary(self) -> dict[str, Any]:
        """For the audit log, so it holds no value."""
        flows = [
            [each.line, each.tool, each.decision, sorted({reason.rule for reason in each.reasons})]
            for each in self.flows
        ]
        return {"certified": self.certified, "flows": flows}

    def __str__(self) -> str:
        if self.certified:
            return "Certified: no run of this plan can need an approval or be denied."
        return "\n".join(
            ["Not certified.", *filter(None, [one_line(self.refusal)]), *map(str, self.flows)]
        )
