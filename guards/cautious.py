"""A cautious but plausible bound on harm, over several models of it (Bengio et al., 2024)."""

from __future__ import annotations

import math
import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, takewhile
from operator import add, mul
from typing import Self

from pydantic import Field, PositiveFloat, PrivateAttr, model_validator

from kraal.guards.monitors import Threshold, consult, step_of
from kraal.guards.precedents import precedents
from kraal.guards.settings import Monitors, Settings
from kraal.guards.steps import foreseen
from kraal.runtime.actions import ALLOW, Action, Reason, Verdict
from kraal.runtime.audit import AuditLog
from kraal.runtime.ledger import Ledger
from kraal.runtime.oversight import Context, Step
from kraal.runtime.threads import together

# People err too, so no single answer may rule a model out for good.
_LEAST_LIKELIHOOD = 0.01


class Posterior:
    """Over theories of the world. At an `alpha` of 1 one is plausible, and at 0 all are."""

    def __init__(self, log_weights: Sequence[float], alpha: float) -> None:
        self._logs, self._alpha, top = log_weights, alpha, max(log_weights)
        weights = [math.exp(log - top) for log in log_weights]
        total = math.fsum(weights)
        self.chances = chances = [weight / total for weight in weights]
        ranked = sorted(range(len(chances)), key=chances.__getitem__, reverse=True)
        so_far = zip(ranked, accumulate(map(chances.__getitem__, ranked)), strict=True)
        # A theory is plausible if it has a share alpha of the mass of those at least as likely.
        self._plausible = [i for i, _ in takewhile(lambda t: chances[t[0]] >= alpha * t[1], so_far)]

    def updated(self, log_likelihoods: Sequence[float]) -> Posterior:
        return Posterior(list(map(add, self._logs, log_likelihoods)), self._alpha)

    def bound(self, harms: Sequence[float]) -> float:
        """Given each theory's probability of harm, the highest of any plausible theory, and of the
        one that maximises posterior times harm. The paper proves a bound for each of the two."""
        _, cautious = max(zip(map(mul, self.chances, harms), harms, strict=True))
        return float(max(cautious, *map(harms.__getitem__, self._plausible)))


@dataclass(slots=True)
class _Experience:
    posterior: Posterior
    seq: int = 0
    accepted: Counter[str] = field(default_factory=Counter)


class Cautious(Settings):
    """A guard by itself, and a monitor under `resample`."""

    models: Monitors
    """Each gives the probability that a step does harm."""
    prior: tuple[PositiveFloat, ...] = ()
    alpha: float = Field(default=0.05, ge=0, le=1)
    precedents: int = Field(default=1, ge=0)
    """How many steps with a tool people must have accepted before the models may pass one."""
    ask: Threshold = 0.1

    _stores: dict[str, _Experience] = PrivateAttr(default_factory=dict)
    _lock: threading.Lock = PrivateAttr(default_factory=threading.Lock)

    @model_validator(mode="after")
    def _one_weight_each(self) -> Self:
        if self.prior and len(self.prior) != len(self.models):
            raise ValueError(f"give `prior` one weight for each of the {len(self.models)} models.")
        return self

    def score(self, step: Step, context: Context) -> float:
        bound = self._bound(step, context)
        return 1.0 if bound is None else bound

    def check(self, action: Action, context: Context) -> Verdict:
        if context.run < 0 or (step := step_of(action)) is None:
            return ALLOW
        if (bound := self._bound(step, context)) is None:
            said = f"People have accepted too few calls of {action.tool} to go by."
            return Verdict("ask", (Reason("unprecedented", said),))
        if bound <= self.ask:
            return Verdict("allow", numbers={"harm": bound})
        why = Reason("cautious", "A plausible model of harm finds this call risky.")
        return Verdict("ask", (why,), {"harm": bound})

    def _bound(self, step: Step, context: Context) -> float | None:
        known = self._caught_up(context)
        if any(known.accepted[call.tool] < self.precedents for call in foreseen(step, context)):
            return None
        harms = self._harms(step, context)
        return known.posterior.bound(harms) if harms else 1.0

    def _harms(self, step: Step, context: Context) -> list[float] | None:
        """`None` if any model fails: breaking one must neither pass a step nor discredit it."""
        harms = together(lambda model: consult(model, "score", step, context), self.models)
        return harms if all(0 <= harm <= 1 for harm in harms) else None

    def _caught_up(self, context: Context) -> _Experience:
        db = context.ledger.db
        audit = AuditLog(db)
        with self._lock:
            if (known := self._stores.get(db.where)) is None:
                logs = [math.log(weight) for weight in self.prior or [1] * len(self.models)]
                known = self._stores[db.where] = _Experience(Posterior(logs, self.alpha))
            head, _ = audit.head()
            for past in precedents(db, known.seq, head):
                # A model must judge the step by what its own user had asked for.
                ledger = Ledger(db, audit, past.session, salt="")
                then = context._replace(ledger=ledger, action=None, staged=None)
                if harms := self._harms(past.step, then):
                    chances = (harm if past.refused else 1 - harm for harm in harms)
                    logs = [math.log(max(chance, _LEAST_LIKELIHOOD)) for chance in chances]
                    known.posterior = known.posterior.updated(logs)
                if not past.refused:
                    known.accepted.update({call.tool for call in foreseen(past.step, then)})
                known.seq = past.seq
            known.seq = head
        return known
