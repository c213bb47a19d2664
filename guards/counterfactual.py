"""A counterfactual oracle (Armstrong and O'Rorke, 2017): only answers that nobody reads are scored.

So an answer can earn nothing by what it makes its readers do.
"""

from __future__ import annotations

import random
import secrets
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from kraal.runtime.errors import UsageError
from kraal.runtime.extraction import Extraction, Extractor, value_in
from kraal.runtime.plan.host import NotFoundInData
from kraal.runtime.threads import wait


class Scored(NamedTuple):
    question: Extraction
    answer: Any
    """As JSON-like data, or `None` if the oracle gave none."""
    score: float


class Counterfactual:
    """An extractor that withholds a `share` of another's answers to the `scorable` questions."""

    def __init__(
        self,
        oracle: Extractor,
        share: float = 0.1,
        scorable: Callable[[Extraction], bool] = lambda question: True,
    ) -> None:
        if not 0 < share < 1:
            raise UsageError(f"`share` is between 0 and 1, such as 0.1, not {share}.")
        self._oracle, self._share, self._scorable = oracle, share, scorable
        self._lock, self._secret = threading.Lock(), secrets.token_hex()
        self._withheld: list[tuple[Extraction, Any]] = []

    def __call__(self, question: Extraction) -> Any:
        reply = wait(self._oracle(question))
        if not self._scorable(question):
            return reply
        with self._lock:
            # Until the next scoring a question keeps its fate, or asking again would read it.
            coin = random.Random(ascii((self._secret, question.instruction, question.data)))
            if coin.random() >= self._share:
                return reply
            self._withheld.append((question, _answer(reply)))
        raise NotFoundInData("The answer was withheld, to be scored.")

    def settle(self, scorer: Callable[[Extraction, Any], float]) -> list[Scored]:
        """Score the withheld answers, once their truth is known. Train on these alone."""
        with self._lock:
            scored = [Scored(*pair, scorer(*pair)) for pair in self._withheld]
            self._withheld, self._secret = [], secrets.token_hex()
        return scored


def _answer(reply: Any) -> Any:
    try:
        return value_in(reply)
    except (ValueError, RecursionError, NotFoundInData):
        return None
