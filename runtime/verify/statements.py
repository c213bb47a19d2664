"""Follows a plan's statements, as `compiler.statements` would run them."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from kraal.runtime.plan.compiler.effects import in_place
from kraal.runtime.plan.compiler.expressions import SYMBOLS
from kraal.runtime.verify import operations
from kraal.runtime.verify.bounds import (
    NEVER,
    NONE,
    Atom,
    Bound,
    Class,
    Function,
    Unmodelled,
    constant,
    either,
)
from kraal.runtime.verify.control import Region
from kraal.runtime.verify.expressions import Expressions
from kraal.runtime.verify.library import Named

_IDLE = (ast.Pass, ast.Global, ast.Nonlocal)


class Statements(Expressions):
    _running: tuple[ast.AST, ...] = ()
    _returned: Bound = NEVER

    def block(self, statements: Sequence[ast.stmt]) -> None:
        for node in statements:
            self.spend()
            if visit := getattr(self, f"_{type(node).__name__}", None):
                visit(node)
            elif not isinstance(node, _IDLE):
                raise Unmodelled("this kind of statement")

    def _Expr(self, node: ast.Expr) -> None:
        value = self.value(node.value)
        if node is self.names.main.statements[-1]:
            self.heap.deep(value)  # An iterator runs as it leaves the plan.

    def _Assign(self, node: ast.Assign) -> None:
        new = self.value(node.value)
        if len(node.targets) > 1:
            self.heap.expose(new)
        for target in node.targets:
            self.assign(target, new)

    _Import = _Assign

    def _AugAssign(self, node: ast.AugAssign) -> None:
        heap, target = self.heap, node.target
        if isinstance(target, ast.Name):
            self.assign(target, self._updated(node, self._Name(target)))
        elif isinstance(target, ast.Attribute):
            owner = self.value(target.value)
            new = self._updated(node, operations.attribute(heap, target, owner, target.attr))
            operations.put(heap, owner, constant(target.attr), new)
        elif isinstance(target.slice, ast.Slice):
            raise Unmodelled("an augmented assignment to a slice")
        else:
            owner, key = self.value(target.value), self.value(target.slice)
            operations.put(heap, owner, key, self._updated(node, heap.item(target, owner, key)))

    def _updated(self, node: ast.AugAssign, old: Bound) -> Bound:
        apply = operations.in_place if in_place(node, self.names) else operations.binary
        return apply(self.heap, node, SYMBOLS[type(node.op)], old, self.value(node.value))

    def _Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if isinstance(target, ast.Subscript):
                operations.put(self.heap, self.value(target.value), self.value(target.slice))

    def _If(self, node: ast.If) -> None:
        condition = self.heap.outer(self.value(node.test)).choice
        self.branch(node, condition, lambda: self.block(node.body), lambda: self.block(node.orelse))

    def _For(self, node: ast.For | ast.While) -> None:
        summary, outer, before = self.regions.of[node], self.region, self.pc
        onward = outer if self.regions.onward[node] else None
        early = isinstance(node, ast.While) or bool(summary.jumps - {"continue"})
        region = Region(summary, before, early, onward)

        def body(item: Bound, _: object) -> None:
            assert isinstance(node, ast.For)
            self.assign(node.target, item)
            self.block(node.body)

        def turn() -> object:
            assert isinstance(node, ast.While)
            self.settle(summary, region.label)
            self.pc = region.base
            self.skip(region, self.heap.outer(self.value(node.test)).choice)
            self.pc = region.base
            self.block(node.body)
            return region.label

        if isinstance(node, ast.For):
            source = self.source(node.iter)
            self.region = region
            self.loop(region, source, node.target, body)
        else:
            self.region = region
            with self.perhaps():
                self.repeat(turn)
            self.certain &= not onward
        self.region = outer
        if node.orelse:
            self.settle(summary, region.label)
            self.pc = before | region.label
            with self.perhaps(), self.cut_short():
                self.block(node.orelse)
        self.close(region, before)

    _While = _For

    def _Break(self, node: ast.Break | ast.Continue) -> None:
        """What follows a jump is followed all the same, which can only add to the bounds."""
        self.certain = False

    _Continue = _Break

    def _Return(self, node: ast.Return) -> None:
        value = self.value(node.value) if node.value else NONE
        self._returned, self.certain = either(self._returned, value), False

    def _Raise(self, node: ast.Raise) -> None:
        for each in filter(None, (node.exc, node.cause)):
            self.value(each)

    def _Try(self, node: ast.Try) -> None:
        """Whatever has been seen might have been thrown, or have decided whether it was."""
        summary, pc, heap = self.regions.of[node], self.pc, self.heap

        def unwind() -> None:
            self.anywhere()
            self.pc = pc
            self.settle(summary, heap.seen.choice)
            self.enter(summary, heap.seen.choice)

        with self.cut_short(), self.perhaps(steered=True):
            self.block([*node.body, *node.orelse])
            for handler in node.handlers:
                unwind()
                if handler.type:
                    self.value(handler.type)
                self.assign(handler, Atom(heap.seen.written))
                self.block(handler.body)
            unwind()
        if summary.jumps:
            self.pc, self.certain = pc | heap.seen.choice, False
            self.skip(self.region, heap.seen.choice)
        with self.perhaps():
            self.block(node.finalbody)

    def _FunctionDef(self, node: ast.FunctionDef) -> None:
        self.assign(node, self._Lambda(node))

    def _ClassDef(self, node: ast.ClassDef) -> None:
        parts: list[ast.expr | None] = [*node.bases]
        for line in node.body:
            parts += getattr(line, "annotation", None), getattr(line, "value", None)
        self.assign(node, Class(self.heap.deep(*map(self.value, filter(None, parts)))))

    def invoke(self, function: Function, args: Sequence[Bound], named: Named) -> Bound:
        node = function.node
        if node in self._running:
            raise Unmodelled("a function that calls itself")
        if node.args.vararg or node.args.kwarg:
            raise Unmodelled("a function with * or ** parameters")
        body, pick = self.names.bodies[node], function.label.choice
        positional = [each.arg for each in (*node.args.posonlyargs, *node.args.args)]
        given = {**function.defaults, **dict(zip(positional, args, strict=False)), **named}
        for variable in body.own:
            self.variables.pop(variable, None)
        for variable in body.own[: body.parameters]:
            self.heap.expose(value := given.get(variable.name, NEVER))
            self.store(variable, value)

        caller = self.pc, self.certain, self.region, self._running, self._returned
        self.pc |= pick
        self.region = frame = Region(self.regions.of[body], self.pc)
        self._running = (*self._running, node)
        self._returned = NEVER if isinstance(body.statements[-1], ast.Return) else NONE
        self.block(body.statements)
        result = self._returned.under(frame.label | pick)
        self.pc, self.certain, self.region, self._running, self._returned = caller
        return result
