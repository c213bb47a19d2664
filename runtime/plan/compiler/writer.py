"""The lines of one compiled function, and what they refer to."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from kraal.runtime.plan import rules
from kraal.runtime.plan.compiler.effects import Regions, Summary
from kraal.runtime.plan.compiler.names import Body, Names, Variable
from kraal.runtime.plan.failures import Origin
from kraal.runtime.plan.rules import Effects


class Operand(NamedTuple):
    """How compiled code spells a value and its label. Reading either has no effect."""

    value: str
    label: str

    def __str__(self) -> str:
        return f"{self.value}, {self.label}"


NONE = Operand("None", "T")


class Program:
    """Nothing that the plan spelt is in the compiled text, but for the names of keywords."""

    def __init__(self, names: Names, regions: Regions) -> None:
        self.names, self.regions = names, regions
        self.lines: list[str] = []
        self.origins: list[Origin] = []
        self.constants: dict[str, Any] = {}

    def constant(self, value: Any) -> str:
        if value is None or type(value) is bool:
            return repr(value)
        name = f"k{len(self.constants)}"
        self.constants[name] = value
        return name


class Writer:
    def __init__(self, program: Program, body: Body) -> None:
        self.program, self.body = program, body
        self.names, self.regions, self.constant = program.names, program.regions, program.constant
        self.index = {variable: i for i, variable in enumerate((*body.own, *body.free))}
        self.line = 0
        self.bound = set(body.own[: body.parameters])
        """The variables that are sure to have a value here."""
        self.may_be_tried = body.parent is not None
        """Whether a `try` may be watching for what could throw here."""
        self._lines: list[str] = []
        self._origins: list[Origin] = []
        self._indent = " "
        self._count = 0

    def finish(self, name: str, parameters: str) -> None:
        cells = "".join(f"v{i}, " for i in range(len(self.index)))
        head = [f"def {name}({parameters}):", f" [{cells}] = cells"]
        self.program.lines += head + self._lines
        self.program.origins += [Origin(self.line, ())] * 2 + self._origins

    def emit(self, text: str, *operands: Operand) -> None:
        """If the line throws, the exception gets the labels of `operands`."""
        self._lines.append(self._indent + text)
        self._origins.append(Origin(self.line, operands))

    @contextmanager
    def under(self, header: str, *operands: Operand) -> Iterator[None]:
        self.emit(header + ":", *operands)
        self._indent += " "
        count, bound = len(self._lines), set(self.bound)
        yield
        if len(self._lines) == count:
            self.emit("pass")
        self._indent, self.bound = self._indent[:-1], bound

    def name(self) -> str:
        self._count += 1
        return f"t{self._count}"

    def operand(self) -> Operand:
        name = self.name()
        return Operand(name, f"l{name}")

    def compute(self, expression: str, *operands: Operand) -> Operand:
        """An expression that gives a pair, and may throw."""
        result = self.operand()
        self.emit(f"{result} = {expression}", *operands)
        if self.may_be_tried:
            self.emit(f"if m.trying: m.risked({result})")
        return result

    def apply(self, helper: str, *operands: Operand, extra: str = "") -> Operand:
        return self.compute(f"{helper}(m, {', '.join(map(str, operands))}{extra})", *operands)

    def made(self, expression: str) -> Operand:
        """A new container."""
        name = self.name()
        self.emit(f"{name} = {expression}")
        return Operand(name, "T")

    def cell(self, variable: Variable) -> str:
        return f"v{self.index[variable]}"

    def effects(self, summary: Summary, target: ast.AST | None = None) -> Effects:
        """`target` is what a loop assigns at the start of each turn."""
        roles = summary.uses.items()
        uses = tuple((self.index[each], role) for each, role in roles if not each.scalar)
        assigned = tuple(self.index[each] for each, role in roles if role & rules.ASSIGN)
        parts = target.elts if isinstance(target, ast.Tuple) else [target]
        fresh = [self.index[self.names.variables[p]] for p in parts if isinstance(p, ast.Name)]
        carried = tuple(index for index in assigned if index not in fresh)
        return Effects(uses, summary.flags, assigned, carried, 1 + summary.size // 8)
