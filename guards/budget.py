"""Hard limits on what calls and replies may cost, in one session or in a window of time."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection, Iterable
from datetime import timedelta
from functools import cached_property
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, PlainValidator, WithJsonSchema, model_validator

from kraal.guards.formulas import Amount
from kraal.guards.settings import Settings, Several
from kraal.runtime.actions import ALLOW, Action, Charge, Reason, Verdict
from kraal.runtime.ledger import Ledger
from kraal.runtime.oversight import Context, Halted, Sampler, Step, usage
from kraal.runtime.threads import using
from kraal.runtime.tools import Tool

CHARACTERS_PER_TOKEN = 4
"""For an extractor or a monitor's model that reports no usage."""

_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 604800}
_SPAN = re.compile(r"(\d+(?:\.\d+)?)? *([a-z]+)")


def _window(span: Any) -> float | None:
    if span == "session":
        return None
    seconds = span.total_seconds() if isinstance(span, timedelta) else 0
    if isinstance(span, str) and (found := _SPAN.fullmatch(span.strip().lower())):
        for unit, size in _SECONDS.items():
            if found[2] in (unit[0], unit[:3], unit, f"{unit}s"):
                seconds = float(found[1] or 1) * size
    if seconds <= 0:
        raise ValueError("give `session`, or a time such as `90s`, `15m`, `hour` or `30d`.")
    return seconds


Window = Annotated[float | None, PlainValidator(_window), WithJsonSchema({})]
"""In seconds. A window slides, and counts every session of the store."""


def _account(what: str, window: float | None) -> str:
    return what if window is None else f"{what} per {timedelta(seconds=window)}"


def charged(charge: Charge) -> Verdict:
    """Allows a call if the gate can make this charge."""
    if not charge.amount >= 0:  # A negative cost would earn room for more.
        said = f"Its cost to {charge.account} is negative, or is not a number."
        return Verdict("deny", (Reason("budget", said),))
    return Verdict("allow", numbers={charge.account: charge.amount}, charges=(charge,))


class Budget(Settings):
    """Counts the calls of `tools`, or adds up each tool's `cost`, or else counts every call."""

    limit: float = Field(ge=0)
    tools: Several[str] = ()
    cost: dict[str, Amount] = Field(default={})
    per: Window = None
    name: str = ""

    @model_validator(mode="after")
    def _one_measure(self) -> Self:
        if self.tools and self.cost:
            raise ValueError("give `tools` or `cost`. Under `cost`, `TOOL: 1` counts calls.")
        return self

    @cached_property
    def account(self) -> str:
        tools = ", ".join(sorted(self.tools or self.cost)) or "all tools"
        what = self.name or f"{'cost' if self.cost else 'calls'} of {tools}"
        return _account(f"the budget for {what}", self.per)

    def mentions(self) -> Iterable[tuple[str, Collection[str]]]:
        costed = [(tool, formula.arguments) for tool, formula in self.cost.items()]
        return costed or [(tool, ()) for tool in self.tools]

    def concerns(self, tool: Tool) -> bool:
        return tool.name in (self.tools or self.cost or [tool.name])

    def check(self, action: Action, context: Context) -> Verdict:
        # A limit on all calls is meant for the agent, and must not bar a person's undo.
        named = self.tools or self.cost
        if (named and action.tool not in named) or (not named and context.run < 0):
            return ALLOW
        amount = self.cost[action.tool](action.args) if self.cost else 1
        return charged(Charge(self.account, amount, self.limit, self.per))


class Tokens(Settings):
    """Counts the tokens of every sample, chosen or not, of `extract` and of monitors."""

    order: ClassVar[int] = -2

    limit: int = Field(gt=0)
    per: Window = None
    reserve: int = Field(default=1, gt=0)
    """Set aside for each reply until its size is known."""

    @cached_property
    def account(self) -> str:
        return _account("the budget for tokens", self.per)

    def select(self, sampler: Sampler, context: Context) -> Step:
        self._reserve(context.ledger, enforce=True)
        step = sampler.sample(1)[0]  # If this fails, the provider may still bill it.
        if step.tokens is None:
            raise Halted("The model reports no usage, so its tokens cannot be counted.")
        if not self._settle(context.ledger, step.tokens):
            raise self._spent()
        return step

    def metered(self, ask: Callable[[], Any], prompt: object, ledger: Ledger, enforce: bool) -> Any:
        self._reserve(ledger, enforce=enforce)
        reply, reported = "", list[int]()
        try:
            with using(usage, reported):
                reply = ask()
        finally:
            estimate = math.ceil(len(f"{prompt}{reply}") / CHARACTERS_PER_TOKEN)
            fits = self._settle(ledger, sum(reported) or estimate)
        if enforce and not fits:
            raise self._spent()
        return reply

    def _reserve(self, ledger: Ledger, *, enforce: bool) -> None:
        limit = self.limit if enforce else None
        if not ledger.afford(Charge(self.account, self.reserve, limit, self.per)):
            raise self._spent()

    def _settle(self, ledger: Ledger, tokens: int) -> bool:
        """False if the reply crossed the limit."""
        with ledger.db.transaction():
            ledger.charge(Charge(self.account, tokens - self.reserve, self.limit, self.per))
            total = ledger.spent(self.account, self.per)
            ledger.record("tokens", {"tokens": tokens, "spent": total, "limit": self.limit})
        return tokens <= self.reserve or total <= self.limit

    def _spent(self) -> Halted:
        return Halted(f"The session has reached {self.account}, {self.limit:,}. Raise `limit`.")
