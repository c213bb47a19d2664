"""Text, bytes and numbers."""

from __future__ import annotations

import builtins
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from kraal.runtime.labels import TRUSTED, join, join_all
from kraal.runtime.plan.formatting import Template, show, text
from kraal.runtime.plan.iteration import drain
from kraal.runtime.plan.library.pure import pure, pure_functions, pure_methods
from kraal.runtime.plan.machine import Machine
from kraal.runtime.plan.measure import deep
from kraal.runtime.plan.operators import BINARY, check_bits
from kraal.runtime.plan.registry import ATTRIBUTES, NAMES, STATICS, constructor, function, method
from kraal.runtime.plan.values import Dict, Pair, outer

_ENCODINGS = frozenset(
    {"utf8", "utf16", "utf32", "utf8sig", "ascii", "latin1", "iso88591", "cp1252"}
)


def _padding(m: Machine, value: Any, width: Any = 0, *rest: Any) -> None:
    if isinstance(width, int):
        m.room(width)


def _tabs(m: Machine, value: Any, tabsize: Any = 8) -> None:
    if isinstance(tabsize, int):
        m.room(value.count("\t" if isinstance(value, str) else b"\t") * tabsize)


def _replacement(m: Machine, value: Any, old: Any, new: Any, count: Any = -1) -> None:
    if len(value) * len(new) > 4096:
        found = value.count(old)
        m.room((found if count < 0 else min(found, count)) * len(new))


def _naive_search(m: Machine, value: Any, part: Any = None, *rest: Any, **named: Any) -> None:
    part = named.get("sep", part)
    if isinstance(part, (str, bytes)):
        m.work(len(value) * len(part) >> 2)


def _pieces(m: Machine, value: Any, sep: Any = None, *rest: Any, **named: Any) -> None:
    if len(value) > 4096:
        count = value.count(sep) if isinstance(sep, (str, bytes)) else len(value) // 4
        m.allocate(len(value) + 72 * count)


def _pieces_from_right(m: Machine, /, *args: Any, **named: Any) -> None:
    _naive_search(m, *args, **named)
    _pieces(m, *args, **named)


def _encoding(m: Machine, value: Any = "", encoding: Any = "utf8", errors: Any = "strict") -> None:
    # Looking up another codec would import a module of the host.
    if str(encoding).lower().replace("-", "").replace("_", "") not in _ENCODINGS:
        raise LookupError(f"unknown encoding: {encoding}")
    if isinstance(value, int):
        m.room(value)
    elif isinstance(value, range):
        m.room(len(value))
    elif isinstance(value, (str, bytes)) and errors != "strict":
        m.room(100 * len(value))


def _translation(m: Machine, value: Any, table: Any) -> None:
    if isinstance(table, dict):
        m.room(len(value) * max((len(v) for v in table.values() if type(v) is str), default=1))
    elif isinstance(value, str):
        raise TypeError("translate takes a table from str.maketrans")


for _cls in (str, bytes):
    pure_methods(
        _cls,
        "capitalize casefold count endswith find hex index isalnum isalpha isascii isdecimal "
        "isdigit isidentifier islower isnumeric isprintable isspace istitle isupper lower "
        "partition removeprefix removesuffix startswith swapcase title upper",
    )
    pure_methods(_cls, "center ljust rjust zfill", _padding)
    pure_methods(_cls, "lstrip rfind rindex rpartition rstrip strip", _naive_search)
    pure_methods(_cls, "split splitlines", _pieces)
    pure_methods(_cls, "rsplit", _pieces_from_right)
    pure_methods(_cls, "expandtabs", _tabs)
    pure_methods(_cls, "replace", _replacement)
    pure_methods(_cls, "translate", _translation)
    pure_methods(_cls, "decode encode", _encoding)
STATICS[str] |= pure_functions(str, "maketrans")
pure_methods(int, "bit_count bit_length is_integer")
pure_methods(float, "as_integer_ratio is_integer")
pure_methods(range, "index count", lambda m, numbers, _: m.work(10 * len(numbers)))
ATTRIBUTES[range] = frozenset({"start", "stop", "step"})
ATTRIBUTES[Enum] = frozenset({"name", "value"})
ATTRIBUTES[UUID] = frozenset({"hex", "int"})
ATTRIBUTES[PurePath] = frozenset({"name", "parent", "parts", "stem", "suffix", "suffixes"})
pure_methods(PurePath, "as_posix is_absolute joinpath with_name with_suffix")


@method("join", str, bytes)
def _join(m: Machine, separator: Pair, items: Pair, /) -> Pair:
    values, labels, shape = drain(m, *items)
    between = separator[0]
    if all(issubclass(cls, (str, bytes)) for cls in set(map(type, values))):
        m.room(sum(map(len, values)) + len(between) * len(values))
    return text(m, between.join(values), join_all([shape, separator[1], *labels]))


@method("format", str)
def _format_method(m: Machine, template: Pair, /, *args: Pair, **kwargs: Pair) -> Pair:
    label = join_all(deep(m, *pair) for pair in (template, *args, *kwargs.values()))
    return text(m, Template(m, args, kwargs).fill(template[0]), label)


@method("format_map", str)
def _format_map(m: Machine, template: Pair, mapping: Pair, /) -> Pair:
    label = join(template[1], deep(m, *mapping))
    if type(mapping[0]) is not Dict:
        raise TypeError("format_map takes a dict in a plan")
    named = {key: (value, label) for key, value in mapping[0].items()}
    return text(m, Template(m, (), named).fill(template[0]), label)


@function("format")
def _format(m: Machine, value: Pair, spec: Pair = ("", TRUSTED), /) -> Pair:
    return show(m, *value, *spec)


_to_text = pure(str, _encoding)


@constructor(str)
def _str(m: Machine, value: Pair = ("", TRUSTED), /, *args: Pair, **kwargs: Pair) -> Pair:
    if args or kwargs:
        return _to_text(m, value, *args, **kwargs)
    # Text that was picked, and is not changed, stays selected.
    return value if type(value[0]) is str else show(m, *value, conversion="s")


@constructor(bool)
def _bool(m: Machine, value: Pair = (False, TRUSTED), /) -> Pair:
    return bool(value[0]), outer(*value)


def _digits(m: Machine, number: Any = 0, ndigits: Any = None) -> None:
    if isinstance(number, int) and isinstance(ndigits, int):
        check_bits(-4 * ndigits)


def _modular(m: Machine, base: Any, exponent: Any, modulus: Any) -> None:
    if all(isinstance(each, int) for each in (base, exponent, modulus)):
        m.work(exponent.bit_length() * (modulus.bit_length() // 30 + 1) ** 2)


_modular_power = pure(pow, _modular)


@function("pow")
def _pow(m: Machine, base: Pair, exp: Pair, mod: Pair | None = None) -> Pair:
    return _modular_power(m, base, exp, mod) if mod else BINARY["**"](m, *base, *exp)


@function("divmod")
def _divmod(m: Machine, a: Pair, b: Pair, /) -> Pair:
    value, _ = pure(divmod)(m, a, b)
    label = join(deep(m, *a), deep(m, *b))
    value.labels, value.shape = (label, label), label
    return value, label


constructor(int)(pure(int))
constructor(float)(pure(float))
constructor(range)(pure(range))
constructor(bytes)(pure(bytes, _encoding))
NAMES |= pure_functions(builtins, "abs ascii bin chr hex oct ord repr")
NAMES |= pure_functions(builtins, "round", _digits)
