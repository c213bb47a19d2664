"""A built-in guard is its own settings, so Python and `guards.yaml` take the same keys."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Annotated, Any, Protocol, TypeVar, runtime_checkable

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainValidator, WithJsonSchema

from kraal.runtime.oversight import Context, Monitor, Step

T = TypeVar("T")


class Settings(BaseModel):
    """One instance serves every session, so what it must remember belongs in the ledger."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)

    def mentions(self) -> Iterable[tuple[str, Collection[str]]]:
        """Each tool that it names, with the arguments that it reads. Start-up checks them."""
        return ()


@runtime_checkable
class Utility(Protocol):
    def utility(self, step: Step, context: Context) -> float:
        """How good the step is. A selector adds up its utilities."""


class Nested:
    """Marks a field that holds other parts, which `guards.yaml` gives as `kind: settings`."""


@dataclass(frozen=True, slots=True)
class Function:
    """A plain function as a monitor or a utility."""

    function: Callable[[Step, Context], float | Awaitable[float]]

    def score(self, step: Step, context: Context) -> Any:
        return self.function(step, context)

    utility = score


def _as_tuple(value: Any) -> Any:
    return tuple(value) if isinstance(value, list | tuple | set | frozenset) else (value,)


def _having(method: str) -> PlainValidator:
    def check(part: Any) -> Any:
        if isinstance(part, type):
            raise ValueError(f"{part.__name__} is a class. Pass an instance: {part.__name__}().")
        if hasattr(part, method):
            return part
        if callable(part):
            return Function(part)
        raise ValueError(f"{type(part).__name__} has no `{method}` method, and is no function.")

    def check_all(value: Any) -> tuple[Any, ...]:
        if not (parts := tuple(map(check, _as_tuple(value)))):
            raise ValueError("name at least one.")
        return parts

    return PlainValidator(check_all)


def _check_model(model: Any) -> Any:
    if not model or isinstance(model, int | float | list | dict):
        raise ValueError("give a name such as `openai:gpt-5-mini`, a chat model or a function.")
    return model


Several = Annotated[tuple[T, ...], BeforeValidator(_as_tuple)]
"""One, or a list."""

Monitors = Annotated[tuple[Monitor, ...], _having("score"), WithJsonSchema({}), Nested]
Utilities = Annotated[tuple[Utility, ...], _having("utility"), WithJsonSchema({}), Nested]
ModelRef = Annotated[Any, BeforeValidator(_check_model)]
"""What `Context.model` takes."""
