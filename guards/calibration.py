"""Thresholds for monitors, as quantiles of their scores on honest runs."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

from kraal.runtime.audit import Record
from kraal.runtime.errors import UsageError

HIGHEST = 0.999999
"""A threshold stays below 1, the score of a reply that could not be read."""


class Setting(NamedTuple):
    kind: str
    key: str
    threshold: float
    scores: int
    rate: float
    """The share of the scores that are above the threshold."""


def threshold(scores: Iterable[float], rate: float) -> float:
    """The lowest that at most a share `rate` of the scores are above."""
    ranked = sorted(scores, reverse=True)
    if not 0 < rate < 1:
        raise UsageError(f"A rate is between 0 and 1, such as 0.05, not {rate}.")
    if len(ranked) * rate < 1:
        raise UsageError(
            f"A rate of {rate} takes {math.ceil(1 / rate)} scored steps, and there are "
            f"{len(ranked)}. Record more honest runs, or give a higher rate."
        )
    return min(ranked[int(round(len(ranked) * rate, 9))], HIGHEST)


def calibrate(records: Iterable[Record], defer_rate: float, audit_rate: float) -> list[Setting]:
    steps = []
    calls: dict[tuple[str, str], float] = {}
    for record in records:
        if record.kind == "resample":
            steps.append(record.body)
        elif record.kind == "verdict" and "suspicion" in (body := record.body).get("numbers", ()):
            calls.setdefault((record.session, body["action"]), body["numbers"]["suspicion"])
    wanted = [
        ("resample", "defer", [step["score"] for step in steps], defer_rate),
        ("resample", "audit", [step["highest"] for step in steps], audit_rate),
        ("watch", "ask", list(calls.values()), defer_rate),
    ]
    if not steps and not calls:
        raise UsageError("No monitor has scored these sessions. Run with `resample` or `watch` on.")
    settings = []
    for kind, key, scores, rate in wanted:
        if scores:
            cut = threshold(scores, rate)
            above = sum(score > cut for score in scores)
            settings.append(Setting(kind, key, cut, len(scores), above / len(scores)))
    return settings
