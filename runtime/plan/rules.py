"""The label rules, as tables that need no value and no running plan.

An operation joins the labels of all that it looks at. Two things change the level: a value that
is only picked takes `label.choice`, and text that is built takes `label.written`.

Code that runs under a labelled condition, or is skipped by one, is summed up by its `Effects`.
"""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal

from kraal.runtime.labels import Label

NOT_TEXT = frozenset(
    {type(None), bool, int, float, Decimal, range, date, datetime, time, timedelta, timezone}
)
"""An outsider who picks such a result still cannot spell anything with it."""


def computed(kind: type, operands: Label) -> Label:
    """The label of a result of type `kind`, computed from operands that join to `operands`."""
    return operands if kind in NOT_TEXT else operands.written


# What code may do with the value of a variable. Roles are bits, and add up.
LOOK = 0
"""Read it, without running or keeping anything in it."""
RUN = 1
"""Call it or iterate over it, and keep nothing."""
ITEMS = 2
"""Run, pick or keep what is inside it."""
SHARE = 4
"""Keep it somewhere."""
CHANGE = 8
"""Change it in place."""
FILL = 16
"""Change it in place, just after making it."""
ASSIGN = 32
"""Assign the variable."""
REMOTE = 64
"""Assign the variable from another function, through `global` or `nonlocal`."""
LATER = 128
"""Do these at any later time, through a function or generator that it leaves behind."""

# What code may do besides.
INDIRECT = 1
"""Change a value that it does not reach by a variable of its own."""
PRINTS = 2
NOW = INDIRECT | PRINTS


def later(flags: int) -> int:
    """The flags of code that may run at any later time."""
    return flags | (flags & NOW) << 2


def lasting(flags: int) -> int:
    """The part of `flags` that `later` added."""
    return flags >> 2


@dataclass(frozen=True, slots=True, eq=False)
class Effects:
    """All that a piece of code could do. A variable is its index among a function's cells."""

    uses: tuple[tuple[int, int], ...] = ()
    """Each variable with its roles."""
    flags: int = 0
    assigned: tuple[int, ...] = ()
    """The variables to label where control joins."""
    carried: tuple[int, ...] = ()
    """Those of them that one turn of a loop hands to the next."""
    steps: int = 1
    """What one pass is charged."""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


MUTATORS = _names(
    "add append appendleft clear difference_update discard extend insert intersection_update "
    "move_to_end pop popitem popleft remove reverse rotate setdefault sort subtract "
    "symmetric_difference_update update"
)
"""The methods that change their receiver, whatever its type."""

FRESH = _names("Counter OrderedDict defaultdict deque dict list set sorted")
"""The functions whose result is a new container, with all of its labels inside it."""

LAZY = _names("defaultdict elements enumerate filter finditer iter map reversed zip")
"""The functions and methods whose result changes, or runs code, when it is only read."""

SCALAR = _names("bool float int len repr str")
"""The functions whose result holds nothing and cannot be changed."""

_LOOKS = _names(
    "abs bool count discard dumps endswith float format index int isinstance len print remove "
    "repr round startswith str type"
)
_COPIES = _names("extract join")
_CONSUMES = _names(
    "Counter all any dict extend frozenset list max min next set sorted sum tuple update"
)
_WRAPS = _names("enumerate iter reversed zip")
_CALLS_KEY = _names("max min sort sorted")


def argument_role(function: str, place: int | str | None, count: int) -> int:
    """What a built-in function or method does with an argument, out of `count` positional ones."""
    if function in _LOOKS:
        return LOOK
    if function in _COPIES or (place == "key" and function in _CALLS_KEY):
        return RUN
    if function in ("max", "min") and count > 1:
        return SHARE
    if place == 0 and (function in _CONSUMES or function in _WRAPS):
        return ITEMS
    return SHARE


def finishes(function: str, role: int) -> bool:
    """Whether a lambda or generator given in that role is done with when the call returns."""
    return role == RUN or (role == ITEMS and function in _CONSUMES and function != "next")
