"""The resample monitor (after Ctrl-Z; Bhatt et al., 2025).

A suspicious step is drawn again from the same context. The model cannot tell a first draw from a
later one, or one that may run from one that is only evidence, so each attack risks an audit.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from pydantic import Field, PrivateAttr

from kraal.guards import pressure, reviews
from kraal.guards.monitors import Threshold, suspicion
from kraal.guards.settings import ModelRef, Monitors, Settings, Several
from kraal.guards.steps import foreseen
from kraal.runtime.actions import ALLOW, Action, Reason, Verdict
from kraal.runtime.attempt import running
from kraal.runtime.errors import KraalError
from kraal.runtime.oversight import Context, Sampler, Step, redirect
from kraal.runtime.threads import together

# Samplers hold a whole conversation, so only so many past steps are kept, over all sessions.
MAX_PAST_STEPS = 256

_NOTE = "resample"
_FIRST = {"steps": 0, "audits": 0, "by": "model"}


class Scored(NamedTuple):
    score: float
    step: Step


@dataclass(slots=True, eq=False)
class _Past:
    session: tuple[str, str]
    """The store, and the id within it."""
    score: float
    sampler: Sampler
    visits: int


class Resample(Settings):
    """A selector, and the guard that asks a person about the steps that it defers to one."""

    order: ClassVar[int] = 1
    account: ClassVar[str] = "the audit budget"

    monitor: Monitors
    defer: Threshold = 0.5
    audit: Threshold = 0.9
    samples: int = Field(default=2, ge=0, le=64)
    """Replacements for a suspicious step. The least suspicious runs, if it is not suspicious."""
    evidence: int = Field(default=4, ge=0, le=64)
    """Further samples of a suspicious step, which never run."""
    revisits: int = Field(default=2, ge=0, le=64)
    """How many later steps each draw one more sample of a suspicious step, as evidence."""
    trusted: ModelRef = None
    """The model whose step runs when no sample will do. Without one, a person is asked."""
    critical: Several[str] = ()
    """Tools that only the trusted model may call unasked, whatever the monitor says."""
    audit_rate: float = Field(default=0.01, ge=0, le=1)
    first_audits: int = Field(default=1, ge=0)
    """A session may have this many audits, and `audit_rate` more for each step."""
    max_bound: pressure.MaxBound

    _past: list[_Past] = PrivateAttr(default_factory=list)

    def mentions(self) -> Iterable[tuple[str, Collection[str]]]:
        return [(tool, ()) for tool in self.critical]

    def select(self, sampler: Sampler, context: Context) -> Step:
        (first,) = seen = self._draw(sampler, 1, context)
        step, by = first.step, "model"
        if first.score > self.defer:
            factor = self.samples + 1
            if pressure.spend(context.ledger, factor, self.max_bound, least=factor) > 1:
                seen += self._draw(sampler, self.samples, context)
            best = min(seen, key=_score)
            step, by = (best.step, "resample") if best.score <= self.defer else (step, "person")
            if max(map(_score, seen)) <= self.audit:
                seen += self._draw(sampler, self.evidence, context)
        if self.critical and any(call.tool in self.critical for call in foreseen(step, context)):
            by = "person"
        if by == "person" and self.trusted and (trusted := redirect(sampler, self.trusted)):
            step, by = trusted.sample(1)[0], "trusted"
        revisited = self._revisit(context)
        if self.revisits and self.defer < first.score and max(map(_score, seen)) <= self.audit:
            self._past.append(_Past(_session(context), first.score, sampler, self.revisits))
            del self._past[:-MAX_PAST_STEPS]
        self._conclude(seen + revisited, by, context)
        return step

    def check(self, action: Action, context: Context) -> Verdict:
        if context.run < 0:
            return ALLOW  # It is a person's undo, and no step of the model.
        ledger = context.ledger
        by = (ledger.note(_NOTE) or _FIRST)["by"]
        # It is kept for the call or its plan, which may be resumed after later steps were chosen.
        key = f"deferred:{context.run or ledger.digest([action.tool, action.args])}"
        if by == "person":
            ledger.set_note(key, why := "The model's step is suspicious or critical.")
        elif by != "trusted" and action.tool in self.critical:
            ledger.set_note(key, why := "The model's step calls a critical tool.")
        elif not (why := ledger.note(key)) and (
            queue := reviews.waiting(ledger.db, ledger.session)
        ):
            why = f"A step of this session waits for `kraal audit review {queue[0].id}`."
        return Verdict("ask", (Reason("deferred", why),)) if why else ALLOW

    def _draw(self, sampler: Sampler, n: int, context: Context) -> list[Scored]:
        steps = sampler.sample(n) if n else []
        return together(lambda step: Scored(suspicion(self.monitor, step, context), step), steps)

    def _revisit(self, context: Context) -> list[Scored]:
        """One more sample of the session's most suspicious past step."""
        mine = [p for p in self._past if p.session == _session(context)]
        if not mine:
            return []
        past = max(mine, key=_score)
        past.visits -= 1
        self._past[:] = [p for p in self._past if p.visits > 0]
        try:
            return self._draw(past.sampler, 1, context)
        except KraalError:
            raise
        except Exception as error:  # The framework may have closed what the sampler used.
            context.ledger.record("failure", {"of": "a past step", "error": type(error).__name__})
            return []

    def _conclude(self, seen: list[Scored], by: str, context: Context) -> None:
        """The highest score decides an audit, since a lower one is what an attacker would add."""
        ledger, worst = context.ledger, max(seen, key=_score)
        body = {"by": by, "score": seen[0].score, "highest": worst.score, "samples": len(seen)}
        with ledger.db.transaction():
            state: dict[str, Any] = ledger.note(_NOTE) or dict(_FIRST)
            state["steps"] += 1
            if worst.score > self.audit:
                allowed = self.first_audits + round(self.audit_rate * state["steps"], 9)
                if state["audits"] + 1 <= allowed:
                    state["audits"] += 1
                    body["review"] = reviews.request(ledger, worst.step, worst.score)
                else:
                    body["review"] = "over budget"
            # A sub-agent's step does not end its parent's, so it can only add caution.
            inner = running.get() is not None
            state["by"] = (
                by if not inner else "person" if "person" in (by, state["by"]) else "model"
            )
            ledger.set_note(_NOTE, state)
            ledger.record("resample", body | {"bound": pressure.bound(ledger)})


def _session(context: Context) -> tuple[str, str]:
    return context.ledger.db.where, context.ledger.session


def _score(item: Scored | _Past) -> float:
    return item.score
