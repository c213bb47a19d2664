"""A session's optimisation pressure, which every selector draws from one account.

Choosing among samples makes an outcome at most some factor likelier than under the model alone.
Over several choices the factors multiply, so the account holds their logarithms.
"""

from __future__ import annotations

import math
from typing import Annotated

from pydantic import Field

from kraal.runtime.actions import Charge
from kraal.runtime.ledger import Ledger

ACCOUNT = "pressure"

MaxBound = Annotated[float, Field(default=1000, ge=1, le=1e300)]


def bound(ledger: Ledger) -> float:
    """The product of the session's factors so far."""
    return float(f"{math.exp(ledger.spent(ACCOUNT)):.12g}")


def spend(ledger: Ledger, most: float, max_bound: float, *, least: float = 1) -> float:
    """Take the largest factor up to `most` that is left, or 1 if that is under `least`."""
    with ledger.db.transaction():
        factor = min(most, max_bound / bound(ledger))
        if factor <= 1 or factor < least:
            return 1
        ledger.charge(Charge(ACCOUNT, math.log(factor)))
        return factor
