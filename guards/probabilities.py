"""Arithmetic on probabilities."""

from __future__ import annotations

import math
from collections.abc import Iterable


def normalised(probabilities: Iterable[float]) -> list[float]:
    """With rounding taken out. Raises `ValueError` if more than rounding is wrong."""
    values = list(map(float, probabilities))
    if not all(0 <= value <= 1 + 1e-6 for value in values):
        raise ValueError("Each probability must be from 0 to 1.")
    if abs((total := math.fsum(values)) - 1) > 1e-6:
        raise ValueError(f"The probabilities must add up to 1, not {total:g}.")
    return [value / total for value in values]


def logistic(log_odds: float) -> float:
    """Never quite 0, so that it has a logarithm."""
    return 1 / (1 + math.exp(min(-log_odds, 700)))
