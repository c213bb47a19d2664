"""A monitor that imitates a person's rejections (after Saunders et al., 2018).

It is a logistic regression on the words of a call's arguments, and on whether the user wrote them.
"""

from __future__ import annotations

import math
import random
import re
import secrets
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from pydantic import PrivateAttr

from kraal.guards.overseers import MESSAGES
from kraal.guards.precedents import precedents
from kraal.guards.probabilities import logistic
from kraal.guards.settings import Settings
from kraal.guards.steps import UNKNOWN, foreseen
from kraal.runtime.errors import UsageError
from kraal.runtime.oversight import Context, ProposedCall, Step
from kraal.runtime.showing import as_text
from kraal.runtime.store import Store

FORMAT = 1
FOLDS = 5
LEAST = 5
"""Of each answer. With fewer, a held-out error says nothing."""

_NOTE, _WEIGHTS = "blocker", "blocker:weights"
_WORD = re.compile(r"\w+(?:[.@-]\w+)*")
_MAX_WORDS = 200
_EPOCHS, _RATE = 10, 0.5

Features = dict[str, float]


class Example(NamedTuple):
    group: str
    """Examples of one group are alike, so they are held out together."""
    requests: Sequence[str]
    call: ProposedCall
    refused: bool


class Report(NamedTuple):
    """Of answers that the model which judged them had not been trained on."""

    accepted: int
    refused: int
    false_alarms: int
    missed: int

    @property
    def error(self) -> float:
        return (self.false_alarms + self.missed) / (self.accepted + self.refused)

    @property
    def baseline(self) -> float:
        """The error of always giving the commoner answer."""
        return min(self.accepted, self.refused) / (self.accepted + self.refused)

    @property
    def useful(self) -> bool:
        return self.error < self.baseline


def train(examples: Iterable[Example]) -> Features:
    """By AdaGrad, which lets a rare word such as one address count as soon as it is seen."""
    rows = [(_features(e.call, e.requests), e.refused) for e in examples]
    weights: Features = defaultdict(float)
    squares: Features = defaultdict(lambda: 0.1)
    rng = random.Random(0)
    for _ in range(_EPOCHS):
        rng.shuffle(rows)
        for features, refused in rows:
            miss = refused - _chance(weights, features)
            for name, value in features.items():
                squares[name] += (miss * value) ** 2
                weights[name] += _RATE * miss * value / math.sqrt(squares[name])
    return dict(weights)


def predict(weights: Features, call: ProposedCall, requests: Sequence[str]) -> float:
    """The chance of a rejection. It has no opinion of a tool that nobody was asked about."""
    return _chance(weights, _features(call, requests)) if f"tool {call.tool}" in weights else 0.0


def held_out(examples: Sequence[Example]) -> Report:
    """By cross-validation, at a threshold of 0.5."""
    groups = dict.fromkeys(example.group for example in examples)
    folds = {group: n % FOLDS for n, group in enumerate(groups)}
    refused = sum(example.refused for example in examples)
    if min(refused, len(examples) - refused) < LEAST or len(groups) < 2:
        raise UsageError(
            f"Learning takes {LEAST} approvals and {LEAST} rejections, from two sessions or more. "
            f"There are {len(examples) - refused} and {refused}, from {len(groups)}."
        )
    wrong: Counter[bool] = Counter()
    for fold in set(folds.values()):
        weights = train(e for e in examples if folds[e.group] != fold)
        for e in (e for e in examples if folds[e.group] == fold):
            wrong[e.refused] += (predict(weights, e.call, e.requests) > 0.5) != e.refused
    return Report(len(examples) - refused, refused, wrong[False], wrong[True])


def learn(store: Store) -> Report:
    """Train on all of the store's answers. It is put to use only if it beats the baseline."""
    examples = list(_examples(store))
    report = held_out(examples)
    if report.useful:
        weights, ledger = train(examples), store.ledger(examples[-1].group)
        with store.db.transaction(durable=True):
            ledger.set_note(_NOTE, (FORMAT, secrets.token_hex(8)), shared=True)
            ledger.set_note(_WEIGHTS, weights, shared=True)
            ledger.record("blocker", report._asdict())
    return report


class Blocker(Settings):
    """Its weights quote private arguments, so they stay in the store."""

    _loaded: tuple[Any, Features] = PrivateAttr(default=(None, {}))

    def score(self, step: Step, context: Context) -> float:
        ledger, (loaded, weights) = context.ledger, self._loaded
        version = ledger.note(_NOTE, shared=True)
        if not version or version[0] != FORMAT:
            raise UsageError("The blocker is not trained. Run `kraal approvals learn`.")
        if version != loaded:
            self._loaded = version, (weights := ledger.note(_WEIGHTS, shared=True))
        requests = [text for _, text in ledger.messages(last=MESSAGES)]
        return max((predict(weights, c, requests) for c in foreseen(step, context)), default=0)


def _examples(store: Store) -> Iterator[Example]:
    for past in precedents(store.db, 0, store.audit.head()[0]):
        # Of a step with several calls, nobody has said which was meant.
        if len(calls := past.step.calls) == 1 and calls[0].tool not in ("run_plan", "reveal"):
            messages = store.ledger(past.session).messages()
            requests = [text for when, text in messages if when <= past.time][-MESSAGES:]
            yield Example(past.session, requests, calls[0], past.refused)


def _features(call: ProposedCall, requests: Sequence[str]) -> Features:
    typed = set(_WORD.findall(" ".join(requests).casefold()))
    features = {"": 1.0, f"tool {call.tool}": 1.0}
    for name, value in call.args.items():
        if value is UNKNOWN or value is None:
            continue
        found = islice(_WORD.finditer(as_text(value).casefold()), _MAX_WORDS)
        words = dict.fromkeys(word[0] for word in found)
        for word in words:
            features[f"word {word}"] = max(features.get(f"word {word}", 0), len(words) ** -0.5)
            if "@" in word:
                features[f"domain {word.rpartition('@')[2]}"] = 1
        if words:
            features[f"untyped {call.tool} {name}"] = len(words.keys() - typed) / len(words)
    return features


def _chance(weights: Features, features: Features) -> float:
    return logistic(sum(weights.get(name, 0) * value for name, value in features.items()))
