"""Finds the variable behind each name, and refuses what the source alone shows cannot run."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from kraal.runtime.plan import rules
from kraal.runtime.plan.compiler import sugar
from kraal.runtime.plan.compiler.syntax import (
    UNSUPPORTED,
    Refused,
    annotation,
    check_attribute,
    check_call,
    check_hint,
    dataclass_options,
    suggestion,
    too_nested,
)
from kraal.runtime.plan.host import Limits
from kraal.runtime.plan.registry import NAMES

_MAX_NESTING = 90
_LEAVES = (ast.Constant, ast.expr_context, ast.cmpop, ast.boolop, ast.unaryop)


@dataclass(eq=False, slots=True)
class Variable:
    name: str
    owner: Body
    is_global: bool = False
    captured: bool = False
    """Whether a function other than its owner can see it."""
    remote: bool = False
    """Whether such a function assigns it."""
    volatile: bool = False
    """Whether it can change, or lose its value, in the middle of an expression or a loop."""
    scalar: bool = True
    """Whether it only ever holds atoms."""
    bindings: int = 0


@dataclass(eq=False, slots=True)
class Body:
    """A function, a lambda, a generator expression, or the plan itself."""

    name: str
    statements: list[ast.stmt] = field(default_factory=list)
    parent: Body | None = None
    own: list[Variable] = field(default_factory=list)
    """Parameters first."""
    parameters: int = 0
    free: dict[Variable, None] = field(default_factory=dict)
    generator: bool = False


@dataclass(eq=False, slots=True)
class _Block:
    """Where names are looked up: a body, or a comprehension in one."""

    body: Body
    parent: _Block | None
    comprehension: bool = False
    bound: dict[str, Variable] = field(default_factory=dict)
    declared: dict[str, type[ast.AST]] = field(default_factory=dict)


@dataclass(slots=True)
class History:
    """What the earlier plans of a session say about its names. No data go into it."""

    variables: dict[str, Variable] = field(default_factory=dict)
    relied_on: set[str] = field(default_factory=set)
    """The built-in names that their functions use."""
    fields: set[str] = field(default_factory=set)


class Names:
    def __init__(
        self, tree: ast.Module, builtins: Mapping[str, Any], history: History, limits: Limits
    ) -> None:
        self.builtins, self.history, self._limits = builtins, history, limits
        self.variables: dict[ast.AST, Variable] = {}
        """By the node that names it. A name that is not here is built in."""
        self.bodies: dict[ast.AST, Body] = {}
        self.locals: dict[ast.AST, list[Variable]] = {}
        """The variables of each comprehension."""
        self.reads: dict[ast.stmt, set[Variable]] = {}
        """The globals that each of the plan's outermost statements mentions."""
        self.used: set[str] = set()
        """The built-in names that the plan uses."""
        self.relied_on: set[str] = set()
        self.fields: set[str] = set()
        self.drained: set[ast.AST] = set()
        """The list comprehensions that were written as generator expressions."""
        self._tree = tree
        self.main = Body("plan")
        self._top = self._block = _Block(self.main, None)
        self._uses: list[tuple[ast.AST, str, _Block, bool, ast.stmt]] = []
        self._values: list[tuple[ast.AST, ast.expr]] = []
        self._volatile: list[ast.AST] = []
        self._depth = 0
        self._inside: set[str] = set()
        for written in tree.body:
            for self._statement in sugar.expand(written, builtins):
                self.main.statements.append(self._statement)
                self.reads[self._statement] = set()
                self._visit(self._statement)
        self._resolve()

    def remember(self) -> None:
        self.history.variables |= {
            name: Variable(name, Body(""), True, each.captured, each.remote, False, each.scalar)
            for name, each in self._top.bound.items()
        }
        self.history.relied_on |= self.relied_on
        self.history.fields |= self.fields

    def builtin(self, node: ast.AST) -> str | None:
        return node.id if type(node) is ast.Name and node not in self.variables else None

    def is_scalar(self, node: ast.expr) -> bool:
        if isinstance(node, ast.BinOp):
            return self.is_scalar(node.left) and self.is_scalar(node.right)
        if isinstance(node, ast.Call):
            name = self.builtin(node.func)
            return name in rules.SCALAR and self.builtins[name] is NAMES[name]
        return isinstance(node, (ast.Constant, ast.JoinedStr, ast.Compare, ast.UnaryOp))

    def _is_library(self, name: str) -> bool:
        """Whether it is sure to be, before the names are resolved."""
        taken = name in self.history.variables or name in self._ever_bound
        return not taken and self.builtins[name] is NAMES[name]

    @cached_property
    def _ever_bound(self) -> set[str]:
        return sugar.bound_names(self._tree)

    def _visit(self, node: ast.AST) -> None:
        if isinstance(node, _LEAVES):
            return
        self._depth += 1
        if self._depth > _MAX_NESTING:
            raise too_nested(node)
        if visit := _VISITORS.get(type(node)):
            visit(self, node)
        elif type(node) in UNSUPPORTED or getattr(node, "type_params", None):
            where = node if hasattr(node, "lineno") else self._statement
            raise Refused(where, UNSUPPORTED.get(type(node), "type parameters are not supported"))
        else:
            self._children(node)
        self._depth -= 1

    def _children(self, node: ast.AST) -> None:
        for name in node._fields:
            child = getattr(node, name, None)
            if type(child) is list:
                self._all(child)
            elif isinstance(child, ast.AST):
                self._visit(child)

    def _all(self, nodes: list[Any], inside: set[str] | None = None) -> None:
        """`inside` is what encloses them in their function: a loop, a `try`, a handler."""
        before, self._inside = self._inside, self._inside if inside is None else inside
        if nodes and isinstance(nodes[0], ast.stmt):
            nodes[:] = [new for node in nodes for new in sugar.expand(node, self.builtins)]
        for node in nodes:
            if isinstance(node, ast.AST):
                self._visit(node)
        self._inside = before

    def _bind(self, node: ast.AST, name: str, block: _Block | None = None) -> None:
        block = block or self._block
        self._uses.append((node, name, self._block, True, self._statement))
        if block.declared.get(name) is ast.Global:
            block = self._top
        if name not in block.bound and (name not in block.declared or block is self._top):
            if block is self._top and name in self.history.relied_on:
                message = (
                    f"a function of an earlier plan uses the built-in {name}; use another name"
                )
                raise Refused(node, message, "NameError")
            self._declare(block, name)

    def _declare(self, block: _Block, name: str) -> Variable:
        variable = block.bound[name] = Variable(name, block.body, block is self._top)
        if block is self._top and (old := self.history.variables.get(name)):
            variable.captured, variable.remote, variable.scalar = (
                old.captured,
                old.remote,
                old.scalar,
            )
        block.body.own.append(variable)
        return variable

    def _on_Name(self, node: ast.Name) -> None:
        if type(node.ctx) is ast.Load:
            self._uses.append((node, node.id, self._block, False, self._statement))
            return
        self._bind(node, node.id)
        if type(node.ctx) is ast.Del:
            self._volatile.append(node)

    def _on_Assign(self, node: ast.Assign) -> None:
        self._children(node)
        self._values += [(target, node.value) for target in node.targets]

    def _on_Import(self, node: sugar.Import) -> None:
        target: Any = node.targets[0]
        if self._block is self._top:
            self._uses.append((target, target.id, self._top, True, self._statement))
        else:
            self._children(node)

    def _on_AugAssign(self, node: ast.AugAssign) -> None:
        self._children(node)
        if isinstance(node.target, ast.Name):
            self._uses.append((node.target, node.target.id, self._block, False, self._statement))
            # An atom stays one, unless it repeats a list.
            atom = node.value if isinstance(node.op, ast.Mult) else ast.Constant(0)
            self._values.append((node.target, atom))

    def _on_NamedExpr(self, node: ast.NamedExpr) -> None:
        block = self._block
        while block.comprehension and block.parent:
            block = block.parent
        self._visit(node.value)
        self._bind(node.target, node.target.id, block)
        self._volatile.append(node.target)

    def _on_Global(self, node: ast.Global | ast.Nonlocal) -> None:
        if isinstance(node, ast.Nonlocal) and self._block is self._top:
            raise Refused(node, "nonlocal is not allowed outside a function")
        for name in node.names:
            if name in self._block.bound and self._block is not self._top:
                raise Refused(node, f"{name!r} is assigned before it is declared")
            self._block.declared[name] = type(node)

    _on_Nonlocal = _on_Global

    def _on_Attribute(self, node: ast.Attribute) -> None:
        check_attribute(node, node.attr)
        match node:
            case ast.Attribute(ast.Attribute(value, "__class__"), "__name__"):
                node.value = sugar.at(node, ast.Call(sugar.constant(type), [value], []))
        self._visit(node.value)

    def _on_Call(self, node: ast.Call) -> None:
        check_call(node)
        if sugar.drains(node, self._is_library):
            self.drained.add(sugar.gather(node))
        self._children(node)

    def _on_For(self, node: ast.For | ast.While) -> None:
        self._all([node.iter, node.target] if isinstance(node, ast.For) else [node.test])
        self._all(node.body, (self._inside | {"loop"}) - {"finally in loop"})
        self._all(node.orelse)

    _on_While = _on_For

    def _on_Break(self, node: ast.Break | ast.Continue) -> None:
        if "loop" not in self._inside or "finally in loop" in self._inside:
            raise Refused(node, "break and continue must be in a loop, and not in its finally")

    _on_Continue = _on_Break

    def _on_Return(self, node: ast.Return) -> None:
        if self._block.body is self.main:
            raise Refused(node, "return is outside a function; the last expression is the result")
        if "finally" in self._inside:
            raise Refused(node, "return in finally is not supported; put it after the try")
        self._children(node)

    def _on_Expr(self, node: ast.Expr) -> None:
        if not isinstance(node.value, ast.Yield):
            self._visit(node.value)
            return
        if self._block.body is self.main:
            raise Refused(node, "yield is outside a function")
        if "try" in self._inside:
            raise Refused(node, "yield in try is not supported; assign there, and yield after it")
        self._block.body.generator = True
        self._children(node.value)

    def _on_Raise(self, node: ast.Raise) -> None:
        if node.exc is None and "handler" not in self._inside:
            raise Refused(node, "a bare raise must be in an except block")
        self._children(node)

    def _on_Try(self, node: ast.Try) -> None:
        inside = self._inside | {"try"}
        self._all(node.body, inside)
        for handler in node.handlers:
            self._all([handler.type])
            if handler.name:
                self._bind(handler, handler.name)
                self._volatile.append(handler)
            self._all(handler.body, inside | {"handler"})
        self._all(node.orelse, inside)
        self._all(node.finalbody, inside | {"finally", "finally in loop"})

    def _function(
        self, node: ast.AST, name: str, parameters: Iterable[str], statements: list[ast.stmt]
    ) -> None:
        outer = self._block
        body = self.bodies[node] = Body(name, statements, outer.body)
        self._block = _Block(body, outer, isinstance(node, ast.GeneratorExp))
        for parameter in parameters:
            if parameter in self._block.bound:
                raise Refused(node, f"the parameter {parameter!r} is there twice")
            self._declare(self._block, parameter).scalar = False
        body.parameters = len(body.own)
        self._all(statements, set())
        self._block = outer

    def _on_FunctionDef(self, node: ast.FunctionDef | ast.Lambda) -> None:
        args = node.args
        self._all([*args.defaults, *args.kw_defaults])
        every = [*args.posonlyargs, *args.args, args.vararg, *args.kwonlyargs, args.kwarg]
        parameters = [each.arg for each in every if each]
        for hint in (getattr(node, "returns", None), *(each.annotation for each in every if each)):
            check_hint(hint)
        if isinstance(node, ast.Lambda):
            self._function(node, "<lambda>", parameters, [sugar.at(node, ast.Return(node.body))])
        else:
            self._bind(node, node.name)
            self._function(node, node.name, parameters, node.body)

    _on_Lambda = _on_FunctionDef

    def _on_GeneratorExp(self, node: ast.GeneratorExp) -> None:
        self._visit(node.generators[0].iter)
        self._function(node, "<genexpr>", [".0"], sugar.generator_body(node, ".0"))

    def _on_ListComp(self, node: ast.ListComp | ast.SetComp | ast.DictComp) -> None:
        self._visit(node.generators[0].iter)
        outer = self._block
        self._block = _Block(outer.body, outer, comprehension=True)
        for clause in node.generators:
            if clause.is_async:
                raise Refused(node, UNSUPPORTED[ast.AsyncFor])
            items = [] if clause is node.generators[0] else [clause.iter]
            self._all([*items, clause.target, *clause.ifs])
        self._all([node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt])
        self.locals[node] = list(self._block.bound.values())
        self._block = outer

    _on_SetComp = _on_DictComp = _on_ListComp

    def _on_ClassDef(self, node: ast.ClassDef) -> None:
        dataclass_options(node)
        node.body[:] = map(sugar.class_line, node.body)
        if node.keywords or not (node.bases or node.decorator_list):
            raise Refused(node, f"write class {node.name}(BaseModel), with fields alone")
        self._all(node.bases)
        for line in node.body:
            match line:
                case ast.AnnAssign(target=ast.Name(id=name)) | ast.Assign([ast.Name(id=name)]):
                    if name.startswith("_"):
                        raise Refused(line, f"{name} is not supported in a class; leave it out")
                    self.fields.add(name)
                    if isinstance(line, ast.AnnAssign):
                        line.annotation = annotation(line.annotation, self._limits)
                        self._visit(line.annotation)
                    self._all([line.value])
                case ast.Pass() | ast.Expr(value=ast.Constant()):
                    pass
                case _:
                    raise Refused(line, "a class holds only fields; write a function outside it")
        self._bind(node, node.name)

    def _resolve(self) -> None:
        values = dict(self._values)
        stores = []
        for node, name, block, store, statement in self._uses:
            variable = self._find(node, name, block)
            if variable is None:
                self.used.add(name)
                if block.body is not self.main:
                    self.relied_on.add(name)
                continue
            self.variables[node] = variable
            body: Any = block.body
            if store:
                variable.bindings += 1
                variable.remote |= body is not variable.owner
                stores.append((node, variable))
            elif variable.is_global:
                self.reads[statement].add(variable)
            while body is not variable.owner:
                variable.captured, variable.scalar = True, False
                body.free[variable] = None
                body = body.parent
        for node, variable in stores:
            if variable.scalar and not (node in values and self.is_scalar(values[node])):
                variable.scalar = False
        for node in self._volatile:
            self.variables[node].volatile = True

    def _find(self, node: ast.AST, name: str, start: _Block) -> Variable | None:
        block: Any = start
        enclosed = False
        while block is not self._top and block.declared.get(name) is not ast.Global:
            if name in block.bound:
                return block.bound[name]  # type: ignore[no-any-return]
            enclosed |= name in block.declared
            block = block.parent
        if enclosed:
            raise Refused(node, f"no enclosing function has a variable {name!r}; use global")
        if name in self._top.bound:
            return self._top.bound[name]
        if name in self.history.variables:
            return self._declare(self._top, name)
        if name in self.builtins:
            return None
        known = [*start.bound, *self._top.bound, *self.history.variables, *self.builtins]
        hint = suggestion(name, known) or "; a plan has only its tools and pure functions"
        raise Refused(node, f"name {name!r} is not defined{hint}", "NameError")


_VISITORS: dict[type, Any] = {
    getattr(sugar, name[4:], None) or getattr(ast, name[4:]): visit
    for name, visit in vars(Names).items()
    if name.startswith("_on_")
}
