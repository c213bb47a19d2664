"""A budget in expectation: the Lagrange multiplier of a constrained objective (Altman, 1999)."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable

from pydantic import Field

from kraal.guards.formulas import Amount
from kraal.guards.settings import Settings
from kraal.guards.steps import foreseen
from kraal.runtime.oversight import Context, Step


class Price(Settings):
    """A utility of minus price times cost. The price rises while chosen steps overspend."""

    cost: dict[str, Amount] = Field(min_length=1)
    budget: float = Field(ge=0)
    """The mean cost of a step."""
    rate: float = Field(default=0.01, gt=0)
    """How far one unit of overspending moves the price."""
    name: str = ""

    @property
    def account(self) -> str:
        return f"the price of {self.name or ', '.join(sorted(self.cost))}"

    def mentions(self) -> Iterable[tuple[str, Collection[str]]]:
        return [(tool, formula.arguments) for tool, formula in self.cost.items()]

    def price(self, context: Context) -> float:
        """All sessions share it, since the mean is taken over all of them."""
        return context.ledger.note(self.account, shared=True) or 0.0

    def utility(self, step: Step, context: Context) -> float:
        return -self.price(context) * self._cost(step, context)

    def chosen(self, step: Step, context: Context) -> None:
        if math.isnan(cost := self._cost(step, context)):
            return
        with context.ledger.db.transaction():
            price = max(0.0, self.price(context) + self.rate * (cost - self.budget))
            context.ledger.set_note(self.account, price, shared=True)
            context.ledger.record("price", {"of": self.account, "cost": cost, "price": price})

    def _cost(self, step: Step, context: Context) -> float:
        calls = (call for call in foreseen(step, context) if call.tool in self.cost)
        costs = (self.cost[call.tool](call.args) for call in calls)
        return sum(cost if cost >= 0 else math.nan for cost in costs)
