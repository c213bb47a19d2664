"""Values as text, within the limits, and without the attribute walks of format strings."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from datetime import date, time
from string import Formatter
from typing import Any

from kraal.runtime.labels import TRUSTED, Label, join
from kraal.runtime.plan.access import attribute, item
from kraal.runtime.plan.budget import SMALL
from kraal.runtime.plan.machine import Machine
from kraal.runtime.plan.measure import measure
from kraal.runtime.plan.values import Pair

_NUMBER = re.compile(r"\d+")
_PERCENT = re.compile(r"%(?:\([^()]*\))?[-#0 +]*(\*|\d*)(?:\.(\*|\d*))?(\()?")
_PATH = re.compile(r"\.([^.\[]+)|\[([^\]]+)\]|(.)", re.DOTALL)
_CONVERSIONS = {"s": str, "r": repr, "a": ascii}


def text(m: Machine, made: Any, label: Label) -> Pair:
    """Text that was built from values with this label."""
    if len(made) > SMALL:
        m.allocate(len(made) if made.isascii() else 4 * len(made))
    return made, label.written


def show(
    m: Machine,
    value: Any,
    label: Label,
    spec: Any = "",
    spec_label: Label = TRUSTED,
    conversion: str | None = None,
) -> Pair:
    """One field of an f-string."""
    if spec_label is TRUSTED and not spec and not conversion:
        if type(value) is str:
            return value, label.written
        if type(value) is int and value.bit_length() < SMALL:
            return str(value), label.written
    label, _ = measure(m, value, join(label, spec_label))
    if conversion:
        if conversion not in _CONVERSIONS:
            raise ValueError(f"Unknown conversion specifier {conversion}")
        value = _CONVERSIONS[conversion](value)
    if spec and isinstance(value, (date, time)):
        m.room(256 * len(spec))
    elif spec:
        _check_widths(m, _NUMBER.findall(spec))
    return text(m, format(value, spec), label)


def _check_widths(m: Machine, widths: Sequence[str]) -> None:
    m.room(sum(int(width.lstrip("0")[:20] or 0) for width in widths))


def concatenate(m: Machine, parts: Sequence[str], labels: Sequence[Label]) -> Pair:
    label = TRUSTED
    for each in labels:
        if each is not label and each is not TRUSTED:
            label = each if label is TRUSTED else join(label, each)
    m.room(sum(map(len, parts)))
    return text(m, "".join(parts), label)


def percent(m: Machine, template: Any, values: Any, label: Label) -> Pair:
    label, size = measure(m, values, label)
    source = template.decode("latin-1") if isinstance(template, bytes) else template
    m.work(len(source) * 100)
    fields = _PERCENT.findall(source)
    if any(nested for _, _, nested in fields):
        raise ValueError("unsupported format key")
    widths = [width for field in fields for width in field[:2]]
    if "*" in widths and isinstance(values, tuple):
        widths += [str(abs(value)) for value in values if isinstance(value, int)]
    _check_widths(m, [width for width in widths if width != "*"])
    m.room(size * len(fields) if isinstance(values, dict) else size)
    return text(m, template % values, label)


class Template:
    """`str.format`. A field reaches only what the plan could reach by writing it out."""

    def __init__(self, m: Machine, args: Sequence[Pair], kwargs: Mapping[str, Pair]) -> None:
        self.m, self.args, self.kwargs = m, args, kwargs
        self.automatic: list[bool] = []

    def fill(self, template: str, depth: int = 2) -> str:
        if not depth:
            raise ValueError("Max string recursion exceeded")
        parts: list[str] = []
        size = 0
        for literal, field, spec, conversion in Formatter().parse(template):
            parts.append(literal)
            if field is not None:
                self.m.spend(1)
                value = self._field(field)
                spec = self.fill(spec, depth - 1) if spec and "{" in spec else spec
                parts.append(show(self.m, *value, spec, TRUSTED, conversion)[0])
                self.m.room(size := size + len(parts[-1]))
        return "".join(parts)

    def _field(self, field: str) -> Pair:
        name = re.split(r"[.\[]", field, maxsplit=1)[0]
        if name and not name.isdecimal():
            pair = self.kwargs[name]
        else:
            if self.automatic and self.automatic[0] == bool(name):
                raise ValueError("cannot mix automatic and manual field numbering")
            index = int(name) if name else len(self.automatic)
            self.automatic.append(not name)
            if index >= len(self.args):
                raise IndexError(
                    f"Replacement index {index} out of range for positional args tuple"
                )
            pair = self.args[index]
        for name, key, stray in _PATH.findall(field[len(name) :]):  # noqa: B020
            if stray or name.startswith("_") or (key and getattr(pair[0], "active", False)):
                raise ValueError(f"the field {field!r} is not supported")
            if name:
                pair = attribute(self.m, *pair, name)
            else:
                pair = item(self.m, *pair, int(key) if key.isdecimal() else key, TRUSTED)
        return pair
