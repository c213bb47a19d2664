"""The quantilizer (Taylor, 2016): a draw from the best fraction of what the model would do."""

from __future__ import annotations

import math
import random
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import ClassVar

from pydantic import Field

from kraal.guards import pressure
from kraal.guards.monitors import consult
from kraal.guards.probabilities import normalised
from kraal.guards.settings import Settings, Utilities
from kraal.runtime.oversight import Context, Sampler, Step
from kraal.runtime.threads import together

# Not the module's own generator, which any library may seed.
_random: random.Random = random.SystemRandom()


def quantilize(probabilities: Iterable[float], utilities: Iterable[float], q: float) -> list[float]:
    """The distribution that keeps the top `q` of the probability mass, ranked by utility.

    An action on the boundary keeps part of its mass. Tied ones keep the same part of theirs.
    """
    base, values = normalised(probabilities), list(utilities)
    if not 0 < q <= 1:
        raise ValueError(f"q must be above 0 and at most 1, not {q}.")
    if len(values) != len(base) or any(value != value for value in values):
        raise ValueError("Give one utility for each probability, and no NaN.")
    kept, left = [0.0] * len(base), float(q)
    ranked = sorted((i for i, p in enumerate(base) if p), key=values.__getitem__, reverse=True)
    for _, group in groupby(ranked, key=values.__getitem__):
        tied = list(group)
        mass = math.fsum(base[i] for i in tied)
        for i in tied:
            kept[i] = base[i] / mass * (min(mass, left) / q)
        left -= mass
        if left <= q * 1e-12:  # What rounding leaves must not let the next action in.
            return kept if q < 1 else base
    return kept


class Quantilizer(Settings):
    order: ClassVar[int] = -1

    utility: Utilities
    q: float = Field(default=0.5, gt=0, le=1)
    samples: int = Field(default=8, ge=2, le=256)
    max_bound: pressure.MaxBound

    def select(self, sampler: Sampler, context: Context) -> Step:
        ledger = context.ledger
        # With n samples, no q can do more than take the best of n.
        factor = pressure.spend(ledger, min(1 / self.q, self.samples), self.max_bound)
        steps = sampler.sample(self.samples if factor > 1 else 1)
        utilities = self._rate(steps, context) if factor > 1 else [0.0]
        chances = quantilize([1 / len(steps)] * len(steps), utilities, 1 / factor)
        (step,) = _random.choices(steps, chances)
        for term in self.utility:
            if chosen := getattr(term, "chosen", None):
                chosen(step, context)
        numbers = {"q": 1 / factor, "samples": len(steps), "bound": pressure.bound(ledger)}
        if factor > 1 and math.isfinite(utility := utilities[steps.index(step)]):
            numbers["utility"] = utility
        ledger.record("quantilizer", numbers)
        return step

    def _rate(self, steps: Sequence[Step], context: Context) -> list[float]:
        """Copies of a step are rated once, so that a noisy overseer cannot tell them apart."""

        def total(index: int) -> float:
            value = sum(consult(term, "utility", steps[index], context) for term in self.utility)
            return -math.inf if math.isnan(value) else value

        firsts = [steps.index(step) for step in steps]
        distinct = sorted(set(firsts))
        rated = dict(zip(distinct, together(total, distinct), strict=True))
        return [rated[first] for first in firsts]
