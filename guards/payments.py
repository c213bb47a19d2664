"""Payment-augmented reinforcement learning (PARL): pay for reward so as to teach risk aversion.

Each payment raises the utility `1 - exp(-alpha * wealth)` by `beta` times the discounted reward.
So utility is affine in return, and whatever maximises one in expectation maximises the other.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from typing import ClassVar

from pydantic import Field

from kraal.guards.budget import charged
from kraal.guards.formulas import Amount
from kraal.guards.settings import Settings
from kraal.runtime.actions import ALLOW, Action, Charge, Verdict
from kraal.runtime.errors import UsageError
from kraal.runtime.ledger import Ledger
from kraal.runtime.oversight import Context

_NOTE = "payments"


class Payments(Settings):
    """The payment rule, and the guard that lets a session spend only what it has been paid."""

    # One account takes payments as credits, so that the gate's own transaction sees every fine.
    account: ClassVar[str] = "spending beyond the session's payments"

    alpha: float = Field(gt=0)
    beta: float = Field(gt=0)
    gamma: float = Field(default=1, ge=0, le=1)
    """Discounts rewards."""
    eta: float = Field(default=1, gt=0, le=1)
    """Discounts payments."""
    wealth: float = 0
    """The agent's net worth at the start. It sizes payments, and cannot be spent here."""
    cost: dict[str, Amount] = Field(default={})

    def mentions(self) -> Iterable[tuple[str, Collection[str]]]:
        return [(tool, formula.arguments) for tool, formula in self.cost.items()]

    def payment(self, reward: float, step: int, wealth: float) -> float:
        """Steps count from 1, and `wealth` is that before the step. A fine is negative."""
        try:
            gain = self.beta * self.gamma ** (step - 1) * reward * math.exp(self.alpha * wealth)
            amount = -math.log1p(-gain) / (self.alpha * self.eta ** (step - 1))
        except (ValueError, ArithmeticError):
            amount = math.nan
        if not math.isfinite(amount):
            raise UsageError(
                f"No payment is worth a reward of {reward:g} at step {step}. Keep beta times the "
                "return below exp(-alpha * starting wealth), and `eta` near 1 in long episodes."
            )
        return amount

    def pay(self, ledger: Ledger, reward: float) -> float:
        """Pay a session for its next step. Show the amount to the agent, as an observation."""
        with ledger.db.transaction(durable=True):
            steps, wealth = ledger.note(_NOTE) or (0, self.wealth)
            amount = self.payment(reward, steps + 1, wealth)
            ledger.set_note(_NOTE, (steps + 1, wealth + self.eta**steps * amount))
            ledger.charge(Charge(self.account, -amount))
            ledger.record("payment", {"step": steps + 1, "reward": reward, "amount": amount})
        return amount

    def balance(self, ledger: Ledger) -> float:
        return 0 - ledger.spent(self.account)

    def check(self, action: Action, context: Context) -> Verdict:
        if action.tool not in self.cost:
            return ALLOW
        return charged(Charge(self.account, self.cost[action.tool](action.args), limit=0))
