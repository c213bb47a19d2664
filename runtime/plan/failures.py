"""Where an exception came from, and what it says about labelled data."""

from __future__ import annotations

from types import FrameType
from typing import Any, NamedTuple

from kraal.runtime.labels import TRUSTED, Label, join
from kraal.runtime.plan.machine import Machine
from kraal.runtime.plan.measure import deep, reachable
from kraal.runtime.plan.values import Thrown, outer

ORIGINS = "origins"
"""The global of compiled code that holds an `Origin` for each of its lines."""


class Origin(NamedTuple):
    line: int
    operands: tuple[tuple[str, str], ...]
    """How the compiled code spells the values that this line works on, and their labels."""


def origin_of(error: BaseException) -> tuple[Origin, FrameType] | None:
    found = None
    trace = error.__traceback__
    while trace:
        if origins := trace.tb_frame.f_globals.get(ORIGINS):
            found = origins[trace.tb_lineno - 1], trace.tb_frame
        trace = trace.tb_next
    return found


def thrown(m: Machine, error: Exception) -> Thrown:
    """Label an exception when it is first caught, while the machine is as it was at the failure.

    Python's own exceptions cost nothing until then: they get the labels of all the operands of the
    operation that failed, which are read from its frame.
    """
    if isinstance(error, Thrown) and error.line is not None:
        return error
    if isinstance(error, RecursionError):
        raise m.too_deep() from error
    if isinstance(error, MemoryError):
        m.room(m.limits.memory_bytes + 1)
    found = origin_of(error)
    if not isinstance(error, Thrown):
        label = _operands(m, *found) if found else m.progress
        error = Thrown(error.with_traceback(None), label.written)
        m.allocate(len(repr(error.error)))
    error.line = found[0].line if found else m.line
    error.label = join(error.label, m.control())
    return error


def out_of_generator(m: Machine, error: Exception) -> Thrown:
    caught = thrown(m, error)
    if isinstance(caught.error, StopIteration):
        caught.error = RuntimeError("generator raised StopIteration")
    return caught


def _operands(m: Machine, origin: Origin, frame: FrameType) -> Label:
    names = frame.f_locals

    def read(text: str, otherwise: Any) -> Any:
        name, _, attribute = text.partition(".")
        if name not in names:
            return otherwise
        return getattr(names[name], attribute) if attribute else names[name]

    result = TRUSTED
    for value, label in origin.operands:
        # What a function or an iterator has seen is not in it, but the run has seen it too.
        result = join(result, reachable(read(value, None), read(label, TRUSTED), m.progress))
    return result


def raised(value: Any, label: Label) -> Thrown:
    """The exception for `raise value`."""
    if isinstance(value, type) and issubclass(value, Exception):
        value = value()
    if not isinstance(value, Exception):
        value, label = TypeError("exceptions must derive from BaseException"), outer(value, label)
    return Thrown(value, label)


def matches(m: Machine, caught: Thrown, classes: Any, label: Label) -> bool:
    m.risked(None, deep(m, classes, label))
    for cls in classes if isinstance(classes, tuple) else (classes,):
        if not (isinstance(cls, type) and issubclass(cls, BaseException)):
            raise TypeError(
                "catching classes that do not inherit from BaseException is not allowed"
            )
    return isinstance(caught.error, classes)
