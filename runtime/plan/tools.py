"""Calls that leave the plan: tools and `extract`."""

from __future__ import annotations

import copy
from collections.abc import Callable
from time import perf_counter
from typing import Any

from kraal.runtime.labels import TRUSTED, Label, Labelled, join
from kraal.runtime.plan.annotations import as_type
from kraal.runtime.plan.boxing import ATOMS, plain, received
from kraal.runtime.plan.budget import BOX, SMALL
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
    if type(value) is List and len(value) < 8:
        whole = value.shape if label is TRUSTED else join(label, value.shape)
        for item, each in zip(value, value.labels):  # noqa: B905
            if type(item) not in ATOMS:
                break
            whole = each if whole is TRUSTED else join(whole, each)
        else:
            return _new(Labelled, (value[:], whole))
    value, label = finished(m, value, label)
    label, _ = measure(m, value, label)
    return Labelled(plain(value), label)


class Tool(Builtin):
    def __init__(self, name: str) -> None:
        super().__init__(name, self._call)

    def _call(self, m: Machine, /, *args: Pair, **kwargs: Pair) -> Pair:
        line = m.line
        given = [exported(m, *pair) for pair in args]
        named = {str(key): exported(m, *pair) for key, pair in kwargs.items()}
        return received(ask(m, line, m.host.call, self.name, given, named))


def _extract(m: Machine, /, instruction: Pair, data: Pair, schema: Pair) -> Pair:
    line = m.line
    if not isinstance(instruction[0], str):
        raise Thrown(TypeError("use extract(instruction, data, Schema)"), instruction[1])
    try:
        wanted = Labelled(as_type(schema[0]), schema[1])
    except TypeError as error:
        raise Thrown(error, schema[1]) from None
    given = Labelled(*instruction), exported(m, *data), wanted
    return received(ask(m, line, m.host.extract, *given))


EXTRACT = Builtin("extract", _extract)


def ask(m: Machine, line: int, host: Callable[..., Result], a: Any, b: Any, c: Any) -> Result:
    """Gives the host three arguments and the site. The result has no box yet."""
    m.spend(_STEPS_PER_CALL)
    if m.depth or m.stepping:
        m.spare_frames()
    site = _new(Site, (line, m.control(), m.progress))
    started = perf_counter()
    try:
        result = host(a, b, c, site)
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
    if result.size > SMALL:
        records = len(result.value) if isinstance(result.value, (list, tuple)) else 0
        m.charge(4 * result.size + BOX * records)
    return result
