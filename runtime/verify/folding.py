"""Operations on constants, which the language itself works out, so that their results are too."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from kraal.runtime.labels import TRUSTED, join_all
from kraal.runtime.plan import access, calls, formatting, rules
from kraal.runtime.plan.boxing import ATOMS
from kraal.runtime.plan.budget import LimitExceeded
from kraal.runtime.plan.host import Limits
from kraal.runtime.plan.machine import Machine
from kraal.runtime.plan.operators import BINARY
from kraal.runtime.plan.values import Builtin, Module, Pair
from kraal.runtime.verify.bounds import Atom, Bound, constant, known

_LIMITS = Limits(steps=500, memory_bytes=20_000, seconds=0.005)


def _fold(operands: Sequence[Bound], compute: Callable[..., Pair]) -> Atom | None:
    """`compute` takes a machine with no host, and then a pair for each operand."""
    pairs = []
    for operand in operands:
        if not (found := known(operand)):
            return None
        pairs.append((found.value, TRUSTED))
    try:
        value, _ = compute(Machine(_LIMITS), *pairs)
    except (Exception, LimitExceeded):
        return None
    if type(value) not in ATOMS and not isinstance(value, Builtin | Module | type | slice):
        return None
    label = join_all(operand.label for operand in operands)
    return constant(
        value, label if isinstance(value, slice) else rules.computed(type(value), label)
    )


def binary(symbol: str, left: Bound, right: Bound) -> Atom | None:
    return _fold([left, right], lambda m, a, b: BINARY[symbol](m, *a, *b))


def attribute(owner: Bound, name: str) -> Atom | None:
    return _fold([owner], lambda m, pair: access.attribute(m, pair[0], TRUSTED, name))


def item(owner: Bound, key: Bound) -> Atom | None:
    return _fold([owner, key], lambda m, a, b: access.item(m, *a, *b))


def sliced(ends: Sequence[Bound]) -> Atom | None:
    return _fold(ends, lambda m, a, b, c: access.sliced(m, *a, *b, *c))


def shown(value: Bound, spec: Bound, conversion: str | None) -> Atom | None:
    return _fold(
        [value, spec], lambda m, a, b: formatting.show(m, a[0], a[1], b[0], b[1], conversion)
    )


def joined(parts: Sequence[Bound]) -> Atom | None:
    return _fold(parts, lambda m, *pairs: formatting.concatenate(m, [v for v, _ in pairs], ()))


def call(
    callee: Bound, method: str | None, args: Sequence[Bound], named: Mapping[str, Bound]
) -> Atom | None:
    def compute(m: Machine, first: Pair, *pairs: Any) -> Pair:
        given, keywords = pairs[: len(args)], dict(zip(named, pairs[len(args) :], strict=True))
        if method:
            return calls.call_method(m, *first, method, given, keywords)
        return calls.call(m, *first, given, keywords)

    return _fold([callee, *args, *named.values()], compute)
