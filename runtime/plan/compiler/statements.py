"""Compiles statements, and whole plans."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any, NamedTuple

from kraal.runtime.labels import TRUSTED, join
from kraal.runtime.plan import (
    access,
    boxing,
    calls,
    control,
    displays,
    failures,
    formatting,
    functions,
    iteration,
    operators,
    tools,
    values,
)
from kraal.runtime.plan.compiler.calls import Calls
from kraal.runtime.plan.compiler.effects import Regions, in_place
from kraal.runtime.plan.compiler.expressions import SYMBOLS, pairs
from kraal.runtime.plan.compiler.names import Body, Names
from kraal.runtime.plan.compiler.syntax import Refused, dataclass_options, too_nested
from kraal.runtime.plan.compiler.writer import NONE, Operand, Program
from kraal.runtime.plan.library.schemas import define_class
from kraal.runtime.plan.rules import Effects

_HELPERS = {
    access: "assign_remote attribute delete_item item load set_attribute set_item sliced",
    boxing: "received",
    calls: "Arguments call call_method",
    control: "Attempt Comprehension Loop branch settle",
    displays: "constant_set merge new_dict new_set put tupled",
    failures: "matches out_of_generator raised",
    formatting: "concatenate show",
    functions: "define",
    iteration: "extend iterate unpack",
    operators: "compare contains identical in_place negation pure_method unary",
    tools: "ask exported finished",
    values: "Cell Dict Function List Tuple UNBOUND",
}
_GLOBALS = {name: vars(owner)[name] for owner, names in _HELPERS.items() for name in names.split()}
_GLOBALS |= {"T": TRUSTED, "join": join, "define_class": define_class, "__package__": __package__}
_UNBOUND = Operand("UNBOUND", "T")


class Statement(NamedTuple):
    """One of the plan's outermost statements."""

    effects: Effects
    inherited: list[str]
    """The variables that it may read with what an earlier plan left in them."""


class Compiled(NamedTuple):
    run: Callable[..., values.Pair]
    """Takes the machine, the cells of `variables`, and what to call as each statement begins."""
    variables: list[str | None]
    """None for one that is not the session's."""
    statements: list[Statement]


def compile_plan(names: Names, regions: Regions) -> Compiled:
    program = Program(names, regions)
    writer = Statements(program, names.main)
    statements = []
    result = NONE
    for place, node in enumerate(names.main.statements):
        inherited = [each.name for each in names.reads[node] if each not in writer.bound]
        statements.append(Statement(writer.effects(regions.statements[place]), inherited))
        writer.line = node.lineno
        writer.emit(f"begin({place})")
        if node is names.main.statements[-1] and isinstance(node, ast.Expr):
            result = writer.apply("finished", writer.value(node.value))
        else:
            writer.block([node])
    writer.emit(f"return {result}")
    writer.finish("plan", "m, cells, begin")
    namespace: dict[str, Any] = _GLOBALS | program.constants | {failures.ORIGINS: program.origins}
    try:
        code = compile("\n".join(program.lines), "<compiled plan>", "exec")
    except (SyntaxError, MemoryError):
        raise too_nested(None) from None
    exec(code, namespace)
    variables = [each.name if each.is_global else None for each in names.main.own]
    return Compiled(namespace["plan"], variables, statements)


class Statements(Calls):
    def __init__(self, program: Program, body: Body) -> None:
        super().__init__(program, body)
        self._loop: str | None = None
        self._caught = ""

    def function(self, body: Body) -> str:
        writer = Statements(self.program, body)
        writer.line = self.line
        writer.block(body.statements)
        writer.emit(f"return {NONE}")
        name = f"f{len(self.program.lines)}"
        writer.finish(name, "m, cells, frame")
        return name

    def block(self, statements: list[ast.stmt]) -> None:
        for node in statements:
            self.line = node.lineno
            if visit := getattr(self, f"_{type(node).__name__}", None):
                visit(node)
            elif not isinstance(node, (ast.Pass, ast.Global, ast.Nonlocal)):
                raise Refused(node, "this kind of statement is not supported; use an assignment")

    def _Expr(self, node: ast.Expr) -> None:
        if isinstance(node.value, ast.Yield):
            self.emit(f"yield {self.value(node.value.value) if node.value.value else NONE}")
        elif isinstance(node.value, ast.Call):
            self.line = node.value.lineno
            self._Call(node.value, used=False)
        else:
            self.value(node.value)

    def _Assign(self, node: ast.Assign) -> None:
        new = self.value(node.value)
        if len(node.targets) > 1:
            # An earlier target may assign the very variable that this reads.
            new, read = self.operand(), new
            self.emit(f"{new} = {read}")
        for target in node.targets:
            self.assign(target, new)

    _Import = _Assign

    def _AugAssign(self, node: ast.AugAssign) -> None:
        target = node.target
        if isinstance(target, ast.Name):
            self._update_variable(node, target)
        elif isinstance(target, ast.Attribute):
            owner, name = self.value(target.value), f", {self.constant(target.attr)}"
            old = self.apply("attribute", owner, extra=name)
            new = self._updated(node, old, self.value(node.value))
            self.apply("set_attribute", owner, new, extra=name)
        else:
            owner, key = self.value(target.value), self.value(target.slice)
            old = self.apply("item", owner, key)
            self.apply("set_item", owner, key, self._updated(node, old, self.value(node.value)))

    def _updated(self, node: ast.AugAssign, old: Operand, change: Operand) -> Operand:
        if in_place(node, self.names):
            return self.apply("in_place", old, change, extra=f", {SYMBOLS[type(node.op)]!r}")
        return self.binary(node.op, old, change)

    def _update_variable(self, node: ast.AugAssign, target: ast.Name) -> None:
        variable = self.names.variables[target]
        cell = self.cell(variable)
        if variable.owner is self.body and not variable.remote and not variable.volatile:
            if variable not in self.bound:
                self.emit(f"{self.load(variable).value} = None")
            old = self.load(variable)
            change = self.value(node.value)
            if isinstance(node.op, ast.Add) and not isinstance(
                getattr(node.value, "value", ""), int
            ):
                self._append_text(node, cell, old, change)
                return
        else:
            old, change = self.load(variable), self.value(node.value)
        self.store(target, self._updated(node, old, change))

    def _append_text(self, node: ast.AugAssign, cell: str, old: Operand, change: Operand) -> None:
        """CPython extends text in place if a local holds the only reference, and else copies it."""
        new, more = self.operand(), self.name()
        with self.under(f"if type({old.value}) is str is type({more} := {change.value})"):
            self.emit(f"{new.label} = join({old.label}, {change.label}).written")
            self.emit(f"{new.value} = {old.value}; {cell}.value = None")
            self.emit(f"m.extend({new.value}, {more}); {new.value} += {more}")
            if in_place(node, self.names):
                self.emit(f"if {old.label} is not T: m.flush()")
            if self.may_be_tried:
                self.emit(f"m.risked({new})")
        with self.under("else"):
            self.emit(f"{new} = {self._updated(node, old, change)}")
        self.store(node.target, new)

    def _Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if isinstance(target, ast.Name):
                self.load(self.names.variables[target])
                self.store(target, _UNBOUND)
            elif isinstance(target, ast.Subscript):
                self.apply("delete_item", self.value(target.value), self.value(target.slice))
            else:
                raise Refused(node, "del takes a variable or an item, such as del d[key]")

    def _jump(self, jumps: frozenset[str]) -> str | None:
        """Whom to tell of a condition that decides these jumps. A loop tells what encloses it."""
        if not jumps:
            return None
        if not self._loop:
            return "frame.leave"
        return f"{self._loop}.{'skip' if jumps == {'continue'} else 'leave'}"

    def _If(self, node: ast.If) -> None:
        test, effects, pc, condition = self.branch(node)
        if jump := self._jump(self.regions.of[node].jumps):
            self.emit(f"{jump}({condition})")
        with self.under(f"if {test.value}"):
            self.block(node.body)
            bound = self.bound
        if node.orelse:
            with self.under("else"):
                self.block(node.orelse)
                bound = bound & self.bound
            self.bound = bound
        self.settle(effects, condition)
        if not jump:
            self.emit(f"m.pc = {pc}")

    def _For(self, node: ast.For | ast.While) -> None:
        summary, loop = self.regions.of[node], self.name()
        target = node.target if isinstance(node, ast.For) else None
        effects = self.constant(self.effects(summary, target))
        early, onward = bool(summary.jumps - {"continue"}), self._jump(self.regions.onward[node])
        if isinstance(node, ast.For) and (holder := self.regions.holders.get(node)):
            items = self.iterable(node.iter)
            turns = f"over({items}, {self.cell(holder)})"
        elif isinstance(node, ast.For):
            turns, items = self.turns(node.iter)
        self.emit(f"{loop} = Loop(m, {effects}, cells, {early}, {onward})")
        outer, self._loop = self._loop, loop
        if isinstance(node, ast.For):
            item = self.operand()
            with self.under(f"for {item} in {loop}.{turns}", items):
                self.assign(node.target, item)
                self.block(node.body)
        else:
            with self.under("while True"):
                self.emit(f"{loop}.turn()")
                self.emit(f"if not {loop}.holds({self.value(node.test)}): break")
                self.block(node.body)
        self._loop = outer
        if node.orelse:
            with self.under(f"if {loop}.otherwise()"):
                self.block(node.orelse)
        self.emit(f"{loop}.close()")

    _While = _For

    def _Break(self, node: ast.Break) -> None:
        self.emit("break")

    def _Continue(self, node: ast.Continue) -> None:
        self.emit("continue")

    def _Return(self, node: ast.Return) -> None:
        self.emit(f"return {self.value(node.value) if node.value else NONE}")

    def _Raise(self, node: ast.Raise) -> None:
        if node.exc is None:
            self.emit(f"raise {self._caught}")
            return
        error = self.value(node.exc)
        if node.cause:
            self.value(node.cause)
        self.emit(f"raise raised({error})", error)

    def _Try(self, node: ast.Try) -> None:
        summary, attempt = self.regions.of[node], self.name()
        effects = self.constant(self.effects(summary))
        self.emit(f"{attempt} = Attempt(m, {effects}, cells, {self._jump(summary.jumps)})")
        if not node.finalbody:
            self._attempt(node, attempt)
            return
        with self.under("try"):
            self._attempt(node, attempt)
        with self.under("finally"), self.under(f"if not {attempt}.halted"):
            self.block(node.finalbody)

    def _attempt(self, node: ast.Try, attempt: str) -> None:
        tried, self.may_be_tried = self.may_be_tried, True
        with self.under(f"with {attempt}"):
            with self.under("try"):
                self.block(node.body)
            caught = self.name()
            with self.under(f"except Exception as {caught}"):
                self.emit(f"{caught} = {attempt}.catch({caught})")
                outer, self._caught = self._caught, caught
                self._handlers(node.handlers)
                self._caught = outer
            with self.under("else"):
                self.block(node.orelse)
        self.may_be_tried = tried

    def _handlers(self, handlers: list[ast.ExceptHandler]) -> None:
        caught = self._caught
        if not handlers:
            self.emit(f"raise {caught}")
            return
        handler = handlers[0]
        self.line = handler.lineno
        classes = self.value(handler.type) if handler.type else Operand("Exception", "T")
        with self.under(f"if matches(m, {caught}, {classes})", classes):
            self.store(handler, Operand(f"{caught}.error", f"{caught}.label"))
            self.block(handler.body)
            self.store(handler, _UNBOUND)
        with self.under("else"):
            self._handlers(handlers[1:])

    def _FunctionDef(self, node: ast.FunctionDef) -> None:
        self.store(node, self._Lambda(node))

    def _ClassDef(self, node: ast.ClassDef) -> None:
        operands = [self.value(base) for base in node.bases]
        bases, members = pairs(operands), ""
        line: Any
        for line in node.body:
            if isinstance(line, (ast.Assign, ast.AnnAssign)):
                target: Any = line.target if isinstance(line, ast.AnnAssign) else line.targets[0]
                parts = getattr(line, "annotation", None), line.value
                operands += [self.value(part) if part else _UNBOUND for part in parts]
                members += f"({self.constant(target.id)}, {pairs(operands[-2:])}), "
        name, doc = self.constant(node.name), self.constant(ast.get_docstring(node))
        options = self.constant(dataclass_options(node))
        made = f"define_class(m, {name}, {doc}, {options}, [{bases}], [{members}])"
        self.store(node, self.compute(made, *operands))
