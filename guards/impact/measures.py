"""Baselines and deviation measures, for any world that can say how near its goals are."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, NamedTuple

Baseline = Literal["stepwise", "inaction", "starting_state"]
Measure = Literal["relative_reachability", "unreachability", "attainable_utility"]


class Goal(NamedTuple):
    """How well one goal can be attained, from 0 to 1, in each state that may be compared.

    For reachability a goal is a state, or a part of one, and its value is gamma ** steps.
    """

    now: float
    """After the step."""
    stepwise: float = 1
    """Had the agent skipped this step."""
    inaction: float = 1
    """Had the agent never done anything."""
    starting_state: float = 1
    weight: float = 1


def deviation(
    goals: Iterable[Goal],
    baseline: Baseline,
    measure: Measure,
    gains: bool = False,
) -> float:
    """With `gains`, attainable utility also counts what the step makes easier."""
    compared = [(getattr(goal, baseline), goal.now, goal.weight) for goal in goals]
    if measure == "unreachability":
        # The baseline is made of the goals that take no steps from it.
        return 1.0 - min((now for was, now, weight in compared if was == 1 and weight), default=1)
    if measure == "relative_reachability":
        return sum(weight * max(was - now, 0) for was, now, weight in compared)
    moved = sum(abs(was - now) if gains else max(was - now, 0) for was, now, _ in compared)
    return float(moved / (sum(was for was, _, _ in compared) or 1))
