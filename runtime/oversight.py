"""The three ways to add oversight beside the policy. None of them can loosen a verdict."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, runtime_checkable

from kraal.runtime.actions import Action, Verdict
from kraal.runtime.ledger import Ledger
from kraal.runtime.protocols import Policy, Staged


class Context(NamedTuple):
    """The session that is being overseen."""

    ledger: Ledger
    policy: Policy
    staged: Staged | None = None
    """The effect under judgement, once the action has a `change`."""


class ProposedCall(NamedTuple):
    tool: str
    args: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Step:
    """One reply of a model, before anything in it has run. A plan is a call of `run_plan`."""

    text: str = ""
    calls: tuple[ProposedCall, ...] = ()
    raw: Any = field(default=None, compare=False)
    """The framework's own message, which the adapter hands on if this step is chosen."""


class Sampler(Protocol):
    def sample(self, n: int) -> Sequence[Step]:
        """Draw `n` replies to the identical context: concurrently, uncached, with no effects."""


@runtime_checkable
class Guard(Protocol):
    def check(self, action: Action, context: Context) -> Verdict:
        """May be called more than once for a call: before and after staging, and on resume.

        So it counts through `Verdict.charges`, which the gate applies once.
        """


@runtime_checkable
class Monitor(Protocol):
    def score(self, step: Step, context: Context) -> float:
        """How suspicious the step is, from 0 to 1."""


@runtime_checkable
class Selector(Protocol):
    def select(self, sampler: Sampler, context: Context) -> Step: ...


@runtime_checkable
class Hider(Protocol):
    """A guard may also say which tools it would deny now, so that the model is not offered them."""

    def hidden(self, context: Context) -> frozenset[str]: ...


class Oversight(NamedTuple):
    guards: tuple[Guard, ...] = ()
    selectors: tuple[Selector, ...] = ()
    """The first draws from the model, and each later one draws from the one before."""
