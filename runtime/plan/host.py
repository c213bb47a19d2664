"""The boundary of the plan language: what a plan can reach, and what a run leaves behind."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from kraal.runtime.labels import Label, Labelled
from kraal.runtime.results import Result


class Site(NamedTuple):
    """Where in a run a call is made. Neither label is part of the labels of its arguments."""

    line: int
    control: Label
    progress: Label


class Stop(BaseException):
    """Raised by the host to end a run. No plan can catch it, and no `finally` of a plan runs."""


class CallError(Exception):
    """Raised by the host when a call failed. A plan can catch `error`, which carries `label`."""

    def __init__(self, error: Exception, label: Label) -> None:
        self.error, self.label = error, label


class NotFoundInData(LookupError):
    """The data given to `extract` lack what was asked for."""


class Host(Protocol):
    """Values that leave a plan are plain copies. Time spent here is not charged to the plan."""

    def call(
        self, tool: str, args: Sequence[Labelled], kwargs: Mapping[str, Labelled], site: Site
    ) -> Result: ...

    def extract(
        self, instruction: Labelled, data: Labelled, schema: Labelled, site: Site
    ) -> Result:
        """The value of `schema` is a type that pydantic can validate, and the result is one."""

    def now(self) -> float:
        """Seconds since the epoch. It is the same throughout one run, and in its replays."""


@dataclass(frozen=True, slots=True)
class Limits:
    source_bytes: int = 100_000
    steps: int = 5_000_000
    memory_bytes: int = 256_000_000
    depth: int = 100
    recursion: int = 250
    calls: int = 20_000
    extractions: int = 1_000
    seconds: float = 10.0


@dataclass(frozen=True, slots=True)
class Failure:
    line: int | None
    code: str
    """`refused` (nothing ran), `limit` or `error`."""
    error: str
    """The name of the exception's type, as CPython gives it."""
    message: str
    label: Label
    """Covers `code`, `error`, `message` and the fact of failing here."""


@dataclass(frozen=True, slots=True)
class Run:
    """How a run ended, unless the host stopped it."""

    value: Any
    """A plain copy of the last expression's value."""
    label: Label
    printed: Labelled
    """All that it printed, as text. The label covers what it could have printed and did not."""
    failure: Failure | None = None
    declared: str | None = None
    """The type of the result, if the source and the tools' declared types tell it."""
