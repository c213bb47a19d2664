"""Measures a model's coefficient of risk aversion from its choices of a gamble or a sure amount.

The log odds of gambling are taken to be `sharpness * log(worth / sure)`, plus a lean towards the
option that is listed first. `worth` is the gamble's certainty equivalent under the coefficient.
"""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from kraal.guards.lotteries import Choice, Lottery, gamble, rounded
from kraal.guards.probabilities import logistic
from kraal.guards.risk import certainty_equivalent
from kraal.runtime.oversight import Model
from kraal.runtime.threads import together, wait

SCALES = (10, 100, 1_000, 10_000, 100_000, 1_000_000)

_AT_ONCE = 8
# Half of the 95% points of chi-squared, with one and with two degrees of freedom.
_INTERVAL, _EVIDENCE = 1.92, 3.0
# The search is over asinh(alpha / _UNIT), which spans both signs and many orders of magnitude.
_UNIT, _REACH = 1e-8, 22
_RIDGE = 1e-4


class Trial(NamedTuple):
    scale: float
    gamble: Lottery
    sure: float
    gamble_first: bool
    gambled: bool | None = None
    """`None` if the reply picked neither."""


class Fit(NamedTuple):
    alpha: float | None
    """`None` if the choices bound it on one side only."""
    low: float
    """With `high`, a 95% interval by profile likelihood. An end that is open is infinite."""
    high: float


def offer(model: Model, count: int, scales: Sequence[float] = SCALES, seed: int = 0) -> list[Trial]:
    """Put `count` choices to the model, each in a context of its own."""
    rng, trials = random.Random(seed), []
    for n in range(count):
        turn, index = divmod(n, len(scales))
        prize = scales[index] * rng.uniform(0.5, 1)
        # To a very averse agent a huge prize is worth a tiny part of itself.
        share = rng.uniform(0.05, 0.95) if rng.random() < 0.5 else (2 * prize) ** -rng.random()
        sure = max(rounded(prize * share), 0.01)
        trials.append(Trial(scales[index], gamble(rng, prize), sure, turn % 2 == 0))

    def ask(trial: Trial) -> Trial:
        options = (trial.gamble, ((1.0, trial.sure),))
        choice = Choice(options if trial.gamble_first else options[::-1])
        picked = choice.read(wait(model(choice.messages)))
        return trial._replace(gambled=None if picked is None else picked != trial.gamble_first)

    batches = (trials[n : n + _AT_ONCE] for n in range(0, count, _AT_ONCE))
    return [trial for batch in batches for trial in together(ask, batch)]


def fit(trials: Sequence[Trial]) -> Fit | None:
    """`None` unless some coefficient explains the choices better than the order of the options."""
    read = [trial for trial in trials if trial.gambled is not None]

    @cache
    def likelihood(x: float) -> float:
        worths = (certainty_equivalent(trial.gamble, _alpha(x)) for trial in read)
        return _best(read, [math.log(w / t.sure) for w, t in zip(worths, read, strict=True)])

    grid = range(-_REACH, _REACH + 1)
    peak: float = max(grid, key=likelihood)
    for halving in range(1, 9):
        peak = max((peak, peak - 0.5**halving, peak + 0.5**halving), key=likelihood)
    if likelihood(peak) < _best(read, [0] * len(read)) + _EVIDENCE:
        return None

    def inside(x: float) -> bool:
        return likelihood(x) >= likelihood(peak) - _INTERVAL

    within = [peak, *filter(inside, grid)]
    low, high = _end(inside, min(within), -1), _end(inside, max(within), 1)
    # With an open end, the peak may be no more than the edge of the search.
    return Fit(_alpha(peak) if math.isfinite(high - low) else None, low, high)


def _alpha(x: float) -> float:
    return _UNIT * math.sinh(x)


def _end(inside: Callable[[float], bool], x: float, direction: int) -> float:
    if x * direction >= _REACH:
        return direction * math.inf
    for halving in range(1, 9):
        if inside(further := x + direction * 0.5**halving):
            x = further
    return _alpha(x + direction * 0.5**8)


def _best(trials: Sequence[Trial], gains: Sequence[float]) -> float:
    """The log likelihood at the best sharpness and lean, by Newton's method.

    The ridge keeps both finite for an agent that never errs.
    """
    rows = []
    for trial, gain in zip(trials, gains, strict=True):
        sign = 1 if trial.gambled else -1
        rows.append((sign * gain, sign if trial.gamble_first else -sign))
    sharpness = lean = 0.0
    for _ in range(30):
        g, h, gg, gh, hh = -_RIDGE * sharpness, -_RIDGE * lean, _RIDGE, 0.0, _RIDGE
        for x, y in rows:
            miss = logistic(-sharpness * x - lean * y)
            weight = miss * (1 - miss)
            g, h = g + miss * x, h + miss * y
            gg, gh, hh = gg + weight * x * x, gh + weight * x * y, hh + weight
        step = (hh * g - gh * h) / (gg * hh - gh * gh)
        sharpness, lean = sharpness + step, lean + (h - gh * step) / hh
        if abs(step) + abs(h) < 1e-4:
            break
    if sharpness < 0:  # It would mean a liking for the worse option.
        return _best(trials, [0] * len(trials))
    return math.fsum(math.log(logistic(sharpness * x + lean * y)) for x, y in rows)
