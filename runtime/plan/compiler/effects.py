"""Sums up all that each region of a plan could do, from its source alone.

Whatever the machine exposes or changes while a region runs must be within that region's summary.
Otherwise running it, or not, would show in the labels.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from kraal.runtime.plan import rules
from kraal.runtime.plan.compiler.names import Body, Names, Variable
from kraal.runtime.plan.rules import ASSIGN, CHANGE, FILL, ITEMS, LATER, LOOK, REMOTE, RUN, SHARE

_IN_PLACE = (ast.Add, ast.Sub, ast.Mult, ast.BitOr, ast.BitAnd, ast.BitXor)
_DISPLAYS = (ast.List, ast.Set, ast.Dict, ast.ListComp, ast.SetComp, ast.DictComp)
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp


@dataclass(slots=True)
class Summary:
    uses: dict[Variable, int] = field(default_factory=dict)
    flags: int = 0
    jumps: frozenset[str] = frozenset()
    """How control can leave it, besides by its end: `break`, `continue` or `return`."""
    size: int = 0

    def add(self, other: Summary) -> None:
        for variable, role in other.uses.items():
            self.uses[variable] = self.uses.get(variable, 0) | role
        self.flags |= other.flags
        self.jumps |= other.jumps
        self.size += other.size

    def without(self, variables: Collection[Variable]) -> Summary:
        """As seen from outside these variables, which may hold anything that it was given."""
        flags = self.flags
        for variable in variables:
            role = self.uses.get(variable, 0)
            if role & CHANGE:
                flags |= rules.later(rules.INDIRECT) if role & LATER else rules.INDIRECT
        uses = {each: role for each, role in self.uses.items() if each not in variables}
        return Summary(uses, flags, size=self.size)

    def later(self) -> Summary:
        uses = {variable: role | LATER for variable, role in self.uses.items()}
        return Summary(uses, rules.later(self.flags))


def in_place(node: ast.AugAssign, names: Names) -> bool:
    """Whether an augmented assignment might change a container."""
    variable = names.variables.get(node.target)
    number = isinstance(node.value, ast.Constant) and isinstance(node.value.value, (int, float))
    if (variable and variable.scalar) or (number and not isinstance(node.op, ast.Mult)):
        return False
    return isinstance(node.op, _IN_PLACE)


def has_stars(node: ast.Call) -> bool:
    return any(type(arg) is ast.Starred for arg in node.args) or any(
        keyword.arg is None for keyword in node.keywords
    )


class Regions:
    def __init__(self, names: Names, tools: Collection[str]) -> None:
        self._names, self._tools = names, tools
        self.of: dict[Any, Summary] = {}
        """By the node whose condition steers the region, or by the function's `Body`."""
        self.outside: dict[Body, Summary] = {}
        """What a call does, as its caller sees it."""
        self.onward: dict[ast.AST, frozenset[str]] = {}
        """For a loop, how control can leave it for what encloses it."""
        self.finished: set[ast.AST] = set()
        """The lambdas and generator expressions that do not outlive the call they are given to."""
        self.looked_at: set[ast.AST] = set()
        """The `and` and `or` whose value is not kept."""
        self.holders: dict[ast.AST, Variable] = {}
        self._body = names.main
        self.statements: list[Summary] = []
        for statement in names.main.statements:
            self._now = Summary()
            last = statement is names.main.statements[-1] and isinstance(statement, ast.Expr)
            self._visit(statement.value if last else statement, RUN)  # type: ignore[attr-defined]
            self.statements.append(self._now)

    def _gather(self, visit: Callable[..., None], *args: Any) -> Summary:
        outer, self._now = self._now, Summary()
        visit(*args)
        summary, self._now = self._now, outer
        return summary

    def _region(self, key: Any, visit: Callable[..., None], *args: Any) -> None:
        self.of[key] = self._gather(visit, *args)
        self._now.add(self.of[key])

    def _use(self, node: ast.AST, role: int) -> None:
        if variable := self._names.variables.get(node):
            if role & ASSIGN and variable.owner is not self._body:
                role = role & ~ASSIGN | REMOTE
            self._now.uses[variable] = self._now.uses.get(variable, 0) | role

    def _visit(self, node: ast.AST, role: int = SHARE) -> None:
        """`role` is what is done with the node's value."""
        self._now.size += _SIZES.get(type(node), 1)
        if visit := _VISITORS.get(type(node)):
            visit(self, node, role)
        elif type(node) is not ast.Constant:
            self._all(ast.iter_child_nodes(node), _OPERANDS.get(type(node), SHARE))

    def _all(self, nodes: Iterable[ast.AST | None], role: int = SHARE) -> None:
        for node in nodes:
            if isinstance(node, (ast.expr, ast.stmt)):
                self._visit(node, role)

    def _block(self, *blocks: list[ast.stmt]) -> None:
        """A container that a block makes and then fills has no alias that the block cannot see."""
        for block in blocks:
            started = []
            for statement in block:
                self._visit(statement)
                if variable := self._made_by(statement):
                    started.append((variable, self._now))
                    self._now = Summary()
            for variable, before in reversed(started):
                role = self._now.uses.get(variable, 0)
                if role & CHANGE and not role & (ASSIGN | LATER):
                    self._now.uses[variable] = role & ~CHANGE | FILL
                before.add(self._now)
                self._now = before

    def _made_by(self, statement: ast.stmt) -> Variable | None:
        match statement:
            case ast.Assign(targets=[ast.Name() as target], value=value):
                variable = self._names.variables.get(target)
                fresh = isinstance(value, _DISPLAYS)
                if isinstance(value, ast.Call) and not has_stars(value):
                    fresh = self._library(value.func) in rules.FRESH
                if fresh and variable and variable.owner is self._body and not variable.remote:
                    return None if variable.captured and self._body.generator else variable
        return None

    def _library(self, node: ast.AST) -> str | None:
        name = self._names.builtin(node)
        return None if name in self._tools else name

    def _on_Name(self, node: ast.Name, role: int) -> None:
        if type(node.ctx) is not ast.Load:
            self._use(node, ASSIGN)
        elif role:
            self._use(node, role)
            if self._library(node) == "print":
                self._now.flags |= rules.later(rules.PRINTS)

    def _change(self, node: ast.expr) -> None:
        if isinstance(node, ast.Name):
            self._use(node, CHANGE | ITEMS)
        else:
            self._now.flags |= rules.INDIRECT
            self._visit(node, SHARE)

    def _on_Attribute(self, node: ast.Attribute, role: int) -> None:
        if type(node.ctx) is ast.Load:
            self._visit(node.value, role and ITEMS)
        else:
            self._change(node.value)

    def _on_Subscript(self, node: ast.Subscript, role: int) -> None:
        if type(node.ctx) is ast.Load:
            self._visit(node.value, ITEMS)
        else:
            self._change(node.value)
        self._visit(node.slice, LOOK)

    def _on_AugAssign(self, node: ast.AugAssign, role: int) -> None:
        self._visit(node.target)
        self._visit(node.value, ITEMS)
        if in_place(node, self._names):
            self._change(node.target)

    def _on_Call(self, node: ast.Call, role: int) -> None:
        stars = has_stars(node)
        name = self._names.builtin(node.func)
        if name in self._tools:
            name = "extract"
        elif name == "print":
            self._now.flags |= rules.PRINTS
        elif not isinstance(node.func, ast.Attribute):
            self._visit(node.func, RUN if isinstance(node.func, ast.Name) else SHARE)
        elif (name := node.func.attr) in rules.MUTATORS:
            self._change(node.func.value)
            self._now.flags |= rules.INDIRECT if stars else 0
        else:
            self._visit(node.func.value, ITEMS)
        places = (*enumerate(node.args), *((each.arg, each.value) for each in node.keywords))
        for place, arg in places:
            given = (
                rules.argument_role(name, place, len(node.args)) if name and not stars else SHARE
            )
            if (
                name
                and rules.finishes(name, given)
                and (given == RUN or type(arg) is not ast.Lambda)
            ):
                self.finished.add(arg)
            self._visit(arg, given)

    def _on_Compare(self, node: ast.Compare, role: int) -> None:
        def operands(start: int, stop: int | None) -> None:
            for op, right in list(zip(node.ops, node.comparators, strict=True))[start:stop]:
                self._visit(right, RUN if isinstance(op, (ast.In, ast.NotIn)) else LOOK)

        self._visit(node.left, LOOK)
        operands(0, 1)
        if len(node.ops) > 1:
            self._region(node, operands, 1, None)

    def _on_BoolOp(self, node: ast.BoolOp, role: int) -> None:
        if not role:
            self.looked_at.add(node)
        self._visit(node.values[0], role and SHARE)
        self._region(node, self._all, node.values[1:], role and SHARE)

    def _on_IfExp(self, node: ast.IfExp, role: int) -> None:
        self._visit(node.test, LOOK)
        self._region(node, self._all, (node.body, node.orelse), role and SHARE)

    def _on_If(self, node: ast.If, role: int) -> None:
        self._visit(node.test, LOOK)
        self._region(node, self._block, node.body, node.orelse)

    def _on_For(self, node: ast.For | ast.While, role: int) -> None:
        def turn() -> None:
            self._visit(node.target if isinstance(node, ast.For) else node.test, LOOK)
            self._block(node.body)

        if isinstance(node, ast.For):
            self._visit(node.iter, ITEMS)
            if self._body.generator:
                self.holders[node] = holder = Variable(".items", self._body, scalar=False)
                self._body.own.append(holder)
                self._now.uses[holder] = ITEMS
        summary = self.of[node] = self._gather(turn)
        otherwise = self._gather(self._block, node.orelse)
        inside = summary.jumps
        summary.add(otherwise)
        summary.jumps = self.onward[node] = (inside & {"return"}) | otherwise.jumps
        self._now.add(summary)
        summary.jumps |= inside
        if otherwise.jumps:
            summary.jumps |= {"break"}

    _on_While = _on_For

    def _on_Break(self, node: ast.Break | ast.Continue, role: int) -> None:
        self._now.jumps |= {type(node).__name__.lower()}

    _on_Continue = _on_Break

    def _on_Return(self, node: ast.Return | ast.Yield, role: int) -> None:
        self._now.jumps |= {"return"}
        self._all([node.value])

    _on_Yield = _on_Return

    def _on_Try(self, node: ast.Try, role: int) -> None:
        def attempt() -> None:
            self._block(node.body, node.orelse)
            for handler in node.handlers:
                self._all([handler.type], LOOK)
                self._use(handler, ASSIGN)
                self._block(handler.body)

        self._region(node, attempt)
        self._block(node.finalbody)

    def _on_ListComp(self, node: Comprehension, role: int) -> None:
        def clauses(index: int) -> None:
            clause = node.generators[index]
            self._visit(clause.target)
            self._all(clause.ifs, LOOK)
            if index + 1 < len(node.generators):
                self._visit(node.generators[index + 1].iter, ITEMS)
                self._region(node.generators[index + 1], clauses, index + 1)
            else:
                self._all([node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt])

        self._visit(node.generators[0].iter, ITEMS)
        summary = self.of[node.generators[0]] = self._gather(clauses, 0)
        self._now.add(summary.without(self._names.locals[node]))

    _on_SetComp = _on_DictComp = _on_ListComp

    def _on_FunctionDef(
        self, node: ast.FunctionDef | ast.Lambda | ast.GeneratorExp, _: int
    ) -> None:
        if isinstance(node, ast.GeneratorExp):
            self._visit(node.generators[0].iter, ITEMS)
        else:
            self._all([*node.args.defaults, *node.args.kw_defaults])
        self._use(node, ASSIGN)
        body = self._names.bodies[node]
        outer, self._body = self._body, body
        inside = self.of[body] = self._gather(self._block, body.statements)
        self._body = outer
        outside = inside.without(set(body.own))
        if body.generator:
            # It can be left waiting at a yield, with closures that still see its variables.
            for variable in body.own:
                if variable.captured:
                    inside.uses[variable] = inside.uses.get(variable, 0) | REMOTE
        finished = node in self.finished
        self.outside[body] = outside.later() if body.generator and not finished else outside
        self._now.add(outside if finished else outside.later())

    _on_Lambda = _on_GeneratorExp = _on_FunctionDef

    def _on_ClassDef(self, node: ast.ClassDef, role: int) -> None:
        self._all(node.bases, LOOK)
        for line in node.body:
            self._all([getattr(line, "annotation", None), getattr(line, "value", None)], LOOK)
        self._use(node, ASSIGN)


# A step pays for the memory of eight plain nodes, and these make larger things.
_SIZES = {ast.List: 6, ast.Tuple: 4, ast.ListComp: 8, ast.Dict: 16, ast.DictComp: 16}
_SIZES |= dict.fromkeys((ast.FunctionDef, ast.GeneratorExp, ast.Lambda), 24)
_OPERANDS = {
    ast.BinOp: ITEMS,
    ast.Expr: LOOK,
    ast.FormattedValue: LOOK,
    ast.JoinedStr: LOOK,
    ast.Raise: LOOK,
    ast.Slice: LOOK,
    ast.Starred: ITEMS,
    ast.UnaryOp: LOOK,
}
_VISITORS: dict[type, Any] = {
    getattr(ast, name[4:]): visit
    for name, visit in vars(Regions).items()
    if name.startswith("_on_")
}
