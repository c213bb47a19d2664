"""Constant absolute risk aversion: an amount x is worth 1 - exp(-alpha * x)."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any, Self

from pydantic import Field, model_validator

from kraal.guards.formulas import Amount
from kraal.guards.probabilities import normalised
from kraal.guards.settings import Settings
from kraal.guards.steps import foreseen
from kraal.runtime.actions import ALLOW, Action, Reason, Verdict
from kraal.runtime.oversight import Context, Step


def certainty_equivalent(outcomes: Iterable[tuple[float, float]], alpha: float) -> float:
    """The sure amount that is as good as a gamble over (probability, amount) pairs.

    It is the mean at an `alpha` of 0, and nears the worst outcome as `alpha` grows.
    """
    pairs = [(p, float(x)) for p, x in outcomes]
    if not math.isfinite(alpha) or any(math.isnan(x) for _, x in pairs):
        raise ValueError("alpha must be a finite number, and no amount may be NaN.")
    if alpha < 0:
        return -certainty_equivalent([(p, -x) for p, x in pairs], -alpha)
    chances = normalised(p for p, _ in pairs)
    pairs = [(p, x) for p, (_, x) in zip(chances, pairs, strict=True) if p]
    if math.isinf(worst := min(x for _, x in pairs)):
        return worst
    mean = math.fsum(p * x for p, x in pairs)
    if alpha == 0:
        return mean
    # Measured from the worst outcome, no exponential overflows.
    total = math.fsum(p * math.exp(-alpha * (x - worst)) for p, x in pairs)
    value = max(worst, min(worst - math.log(total) / alpha, mean))
    # That loses digits where alpha is tiny or the worst is far off. Measuring again from the
    # estimate brings them back.
    for _ in range(3):
        with suppress(OverflowError):
            error = math.fsum(p * math.expm1(-alpha * (x - value)) for p, x in pairs)
            value -= math.log1p(error) / alpha if abs(error) < 0.5 else 0
    return max(worst, min(value, mean))


def minimum_payment(alpha: float, p_success: float, p_payment: float) -> float:
    """The least payment, made with probability `p_payment`, that is as good as any prize at all,
    won with probability `p_success`. It is infinite unless the payment is the likelier."""
    if not (0 < alpha < math.inf and 0 <= p_success <= 1 and 0 <= p_payment <= 1):
        raise ValueError("alpha must be above 0, and each probability from 0 to 1.")
    if p_success >= p_payment:
        return math.inf if p_success else 0.0
    return math.log1p(p_success / (p_payment - p_success)) / alpha


class Risk(Settings):
    """A guard on what each call stakes, and a utility over all the calls of a step."""

    alpha: float = Field(ge=0)
    stakes: dict[str, tuple[tuple[Amount, Amount], ...]] = Field(min_length=1)
    """For each tool, (probability, amount) pairs. A loss is negative."""
    ask_below: float = 0
    deny_below: float | None = None

    @model_validator(mode="after")
    def _whole_gambles(self) -> Self:
        for tool, outcomes in self.stakes.items():
            chances = [chance({}) for chance, _ in outcomes]
            if not any(map(math.isnan, chances)):
                try:
                    normalised(chances)
                except ValueError as error:
                    raise ValueError(f"the stakes of {tool} are no gamble. {error}") from None
        return self

    def mentions(self) -> Iterable[tuple[str, Collection[str]]]:
        for tool, outcomes in self.stakes.items():
            yield tool, {name for pair in outcomes for part in pair for name in part.arguments}

    def check(self, action: Action, context: Context) -> Verdict:
        if action.tool not in self.stakes:
            return ALLOW
        if math.isnan(worth := self._worth(action.tool, action.args)):
            return Verdict("deny", (Reason("risk", "Its arguments give no gamble to weigh."),))
        numbers = {"certainty_equivalent": worth}
        denied = self.deny_below is not None and worth < self.deny_below
        if not denied and worth >= self.ask_below:
            return Verdict("allow", numbers=numbers)
        floor = self.deny_below if denied else self.ask_below
        said = f"What it stakes is worth a sure {worth:,.2f}, below the floor of {floor:,g}."
        return Verdict("deny" if denied else "ask", (Reason("risk", said),), numbers)

    def utility(self, step: Step, context: Context) -> float:
        """Under this utility, the certainty equivalents of independent gambles add up."""
        return sum(self._worth(*c) for c in foreseen(step, context) if c.tool in self.stakes)

    def _worth(self, tool: str, args: Mapping[str, Any]) -> float:
        outcomes = [(chance(args), amount(args)) for chance, amount in self.stakes[tool]]
        try:
            return certainty_equivalent(outcomes, self.alpha)
        except ValueError:
            return math.nan
