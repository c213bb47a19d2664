"""The three ways to add oversight beside the policy. None of them can loosen a verdict."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol, runtime_checkable

from kraal.runtime.actions import Action, Verdict
from kraal.runtime.errors import KraalError
from kraal.runtime.ledger import Ledger
from kraal.runtime.protocols import Policy, Staged
from kraal.runtime.threads import together
from kraal.runtime.tools import Tool

Model = Callable[[list[dict[str, str]]], str | Awaitable[str]]
"""A model with no tools. It takes messages, each with a `role` and `content`, and gives text."""

usage: ContextVar[list[int]] = ContextVar("usage")
"""Collects what providers report while a `Meter` waits for a model."""


def report_usage(tokens: int | None) -> None:
    """For a `Model` or an extractor to say how many tokens its reply read and wrote."""
    if tokens:
        usage.get([]).append(tokens)


class Context(NamedTuple):
    """The session that is being overseen."""

    ledger: Ledger
    policy: Policy
    staged: Staged | None = None
    """The effect under judgement, once the action has a `change`."""
    action: Action | None = None
    """The action under judgement. There is none while a step is being chosen."""
    run: int = 0
    """The number of the plan run that the action belongs to, or 0, or below 0 in an undo."""
    tools: Mapping[str, Tool] = MappingProxyType({})
    model: Callable[[Any], Model] = lambda function: function
    """Makes a `Model` of a model's name, a framework's model or a function."""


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
    tokens: int | None = field(default=None, compare=False)
    """Read and written for this reply, if the provider said."""


class Halted(KraalError):
    """The session may take no further step."""


class Sampler(Protocol):
    """It may be called from several threads, and again after its step has passed."""

    def sample(self, n: int) -> Sequence[Step]:
        """Draw `n` replies to the identical context: concurrently, uncached, with no effects."""


@runtime_checkable
class Redirectable(Protocol):
    def using(self, model: Any) -> Sampler:
        """A sampler that puts the same context to another model, given by name or as an object."""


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


@runtime_checkable
class Orderer(Protocol):
    """A guard that judges a sequence needs there to be one."""

    def in_turn(self, context: Context) -> Collection[str]:
        """The tools whose calls must not overlap within a session."""


@runtime_checkable
class Narrow(Protocol):
    """A guard may say which tools it leaves alone, so that plans of those can be certified."""

    def concerns(self, tool: Tool) -> bool:
        """False only if it allows every call of the tool, with no charge."""


@runtime_checkable
class Meter(Protocol):
    """A selector that counts the agent's replies counts those of `extract` and monitors too."""

    def metered(self, ask: Callable[[], Any], prompt: object, ledger: Ledger, enforce: bool) -> Any:
        """What `ask` gives, which puts the prompt to a model. Raises `Halted`."""


class Oversight(NamedTuple):
    guards: tuple[Guard, ...] = ()
    selectors: tuple[Selector, ...] = ()
    """The first draws from the model, and each later one draws from the one before."""
    model: Callable[[Any], Model] = lambda function: function


@dataclass(frozen=True, slots=True)
class Selected:
    """A sampler whose every sample is a selector's choice."""

    selector: Selector
    sampler: Sampler
    context: Context

    def sample(self, n: int) -> Sequence[Step]:
        return together(lambda _: self.selector.select(self.sampler, self.context), range(n))


def redirect(sampler: Sampler, model: Any) -> Sampler | None:
    """The adapter's own sampler for another model, if it can give one. Only meters still apply."""
    if not isinstance(sampler, Selected):
        return sampler.using(model) if isinstance(sampler, Redirectable) else None
    other = redirect(sampler.sampler, model)
    return (
        replace(sampler, sampler=other) if other and isinstance(sampler.selector, Meter) else other
    )
