"""Calls that leave the plan: tools and `extract`."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import reduce
from time import perf_counter
from typing import Any

from kraal.runtime.labels import TRUSTED, Label, Labelled, join
from kraal.runtime.plan.annotations import as_type
from kraal.runtime.plan.boxing import ATOMS, plain, received
from kraal.runtime.plan.host import CallError, Site
from kraal.runtime.plan.iteration import listed
from kraal.runtime.plan.machine import Machine
from kraal.runtime.plan.measure import measure
from kraal.runtime.plan.values import Builtin, Iterator, List, Pair, Thrown
from kraal.runtime.results import Result

_STEPS_PER_CALL = 10
_new = tuple.__new__


class HostFault(BaseException):
    """Carries an error of the host itself past the plan, which must not catch it."""


def finished(m: Machine, value: Any, label: Label) -> Pair:
    """An iterator is no use outside the plan, so it leaves as a list."""
    if isinstance(value, Iterator):
        return listed(m, value, label)[0], label
    return value, label


def exported(m: Machine, value: Any, label: Label) -> Labelled:
    if type(value) in ATOMS:
        return _new(Labelled, (value, label))
    if type(value) is List and len(value) < 8 and ATOMS.issuperset(map(type, value)):
        return _new(Labelled, (list(value), reduce(join, value.labels, join(label, value.shape))))
    value, label = finished(m, value, label)
    label, _ = measure(m, value, label)
    return Labelled(plain(value), label)


def tool(name: str) -> Builtin:
    def call(m: Machine, /, *args: Pair, **kwargs: Pair) -> Pair:
        line = m.line
        given = [exported(m, value, label) for value, label in args] if args else ()
        named = {}
        for key, (value, label) in kwargs.items():
            named[str(key)] = exported(m, value, label)
        return _ask(m, line, m.host.call, name, given, named)

    return Builtin(name, call)


def _extract(m: Machine, /, instruction: Pair, data: Pair, schema: Pair) -> Pair:
    line = m.line
    if not isinstance(instruction[0], str):
        raise Thrown(TypeError("use extract(instruction, data, Schema)"), instruction[1])
    try:
        wanted = Labelled(as_type(schema[0]), schema[1])
    except TypeError as error:
        raise Thrown(error, schema[1]) from None
    return _ask(m, line, m.host.extract, Labelled(*instruction), exported(m, *data), wanted)


EXTRACT = Builtin("extract", _extract)


def _ask(m: Machine, line: int, ask: Callable[..., Result], *args: Any) -> Pair:
    m.spend(_STEPS_PER_CALL)
    m.spare_frames()
    site = _new(Site, (line, m.control(), m.progress))
    started = perf_counter()
    try:
        result = ask(*args, site)
    except CallError as failure:
        m.progress = join(m.progress, failure.label.choice)
        raise Thrown(copy.copy(failure.error), failure.label) from None
    except Exception as error:
        raise HostFault(error) from None
    finally:
        m.excuse(perf_counter() - started)
    # It could have failed, and all that the plan goes on to compute from it could too.
    if result.label is not TRUSTED:
        m.progress = join(m.progress, result.label.choice)
        if m.trying:
            m.risked(None, result.label)
    return received(result)
