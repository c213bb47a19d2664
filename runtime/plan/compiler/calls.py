"""Compiles calls, and the functions and generators that a plan defines."""

from __future__ import annotations

import ast
from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Any

from kraal.runtime.labels import TRUSTED, Labelled
from kraal.runtime.plan import rules
from kraal.runtime.plan.boxing import ATOMS
from kraal.runtime.plan.compiler.effects import has_stars
from kraal.runtime.plan.compiler.expressions import Expressions, pairs
from kraal.runtime.plan.compiler.names import Body
from kraal.runtime.plan.compiler.syntax import Refused
from kraal.runtime.plan.compiler.writer import NONE, Operand, Writer
from kraal.runtime.plan.functions import Definition
from kraal.runtime.plan.registry import CONSTRUCTORS, UNGUARDED
from kraal.runtime.plan.tools import Tool
from kraal.runtime.plan.values import Builtin, Function


def _short(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str) and len(node.value) < 256


class Calls(Expressions):
    def function(self, body: Body) -> str:
        """Compile a function's body, and give its name."""
        raise NotImplementedError

    def _Call(self, node: ast.Call, used: bool = True) -> Operand:
        attribute = node.func if isinstance(node.func, ast.Attribute) else None
        callee = self.value(attribute.value if attribute else node.func)
        method = self.constant(attribute and attribute.attr)
        if has_stars(node):
            return self._call_with_stars(node, callee, method)
        args = [self.value(each) for each in node.args]
        named = {each.arg: self.value(each.value) for each in node.keywords}
        if len(named) < len(node.keywords):
            raise Refused(node, "a keyword argument is repeated")
        operands = (*args, *named.values())
        keywords = "".join(f"{name}=({each}), " for name, each in named.items())
        if attribute and attribute.attr in UNGUARDED and not named and all(map(_short, node.args)):
            extra = [method, self.constant(UNGUARDED[attribute.attr]), *(a.value for a in args)]
            return self.apply("pure_method", callee, extra="".join(f", {each}" for each in extra))
        self.emit(f"m.line = {node.lineno}")
        name = self.names.builtin(node.func)
        if name and isinstance(tool := self.names.builtins[name], Tool):
            given = ", ".join(map(self._exported, args))
            entries = ", ".join(f"{key!r}: {self._exported(each)}" for key, each in named.items())
            head = f"m, {node.lineno}, m.host.call, {self.constant(tool.name)}"
            asked = f"ask({head}, [{given}], {{{entries}}})"
            if used:
                return self.compute(f"received({asked})", *operands)
            self.emit(asked, *operands)
            return NONE
        if name and (known := self._known(name)):
            return self.compute(f"{self.constant(known)}(m, {pairs(args)}{keywords})", *operands)
        arguments = f"({pairs(args)})" + (f", dict({keywords})" if named else "")
        if attribute:
            return self.compute(
                f"call_method(m, {callee}, {method}, {arguments})", callee, *operands
            )
        # Two frames fewer for each call, so that recursion can go that much deeper.
        direct = f"{callee.value}.call(m, {pairs(args)}{keywords})"
        plain = f"type({callee.value}) is Function and {callee.label} is T"
        general = f"call(m, {callee}, {arguments})"
        return self.compute(f"{direct} if {plain} else {general}", callee, *operands)

    def _exported(self, argument: Operand) -> str:
        value = self.program.constants.get(argument.value)
        if value is not None and type(value) in ATOMS:
            return self.constant(Labelled(value, TRUSTED))
        return f"exported(m, {argument})"

    def _known(self, name: str) -> Callable[..., Any] | None:
        value = self.names.builtins[name]
        if isinstance(value, (Builtin, Function)):
            return value.call
        return CONSTRUCTORS.get(value) if isinstance(value, type) else None

    def _call_with_stars(self, node: ast.Call, callee: Operand, method: str) -> Operand:
        arguments = self.made("Arguments()").value
        given = [
            (each.value, "*") if type(each) is ast.Starred else (each, None) for each in node.args
        ]
        for each, name in (*given, *((each.value, each.arg or "**") for each in node.keywords)):
            self.apply(f"{arguments}.add", self.value(each), extra=f", {self.constant(name)}")
        self.emit(f"m.line = {node.lineno}")
        return self.apply(f"{arguments}.call", callee, extra=f", {method}")

    def _Lambda(self, node: ast.Lambda | ast.FunctionDef) -> Operand:
        args = node.args
        kinds = (
            (args.posonlyargs, Parameter.POSITIONAL_ONLY),
            (args.args, Parameter.POSITIONAL_OR_KEYWORD),
            ([args.vararg], Parameter.VAR_POSITIONAL),
            (args.kwonlyargs, Parameter.KEYWORD_ONLY),
            ([args.kwarg], Parameter.VAR_KEYWORD),
        )
        positional = [*args.posonlyargs, *args.args]
        with_default = [*positional[len(positional) - len(args.defaults) :], *args.kwonlyargs]
        written = zip(with_default, [*args.defaults, *args.kw_defaults], strict=True)
        defaults = {each.arg: self.value(value) for each, value in written if value}
        parameters = [
            Parameter(each.arg, kind, default=None if each.arg in defaults else Parameter.empty)
            for group, kind in kinds
            for each in group
            if each
        ]
        return self._define(node, parameters, defaults)

    def _GeneratorExp(self, node: ast.GeneratorExp) -> Operand:
        items = self.outermost(node.generators[0].iter)
        function = self._define(node, [Parameter("items", Parameter.POSITIONAL_ONLY)], {})
        self.emit(f"iterate(m, {items})", items)
        if self.may_be_tried:
            self.emit(f"m.risked({items})")
        return self.compute(f"{function.value}.call(m, ({items}))")

    def _define(
        self, node: ast.AST, parameters: list[Parameter], defaults: dict[str, Operand]
    ) -> Operand:
        body = self.names.bodies[node]
        outside = self.regions.outside[body]
        uses = [(i, outside.uses[each]) for i, each in enumerate(body.free) if each in outside.uses]
        uses += [(len(body.free) + i, rules.SHARE) for i in range(len(defaults))]
        definition = Definition(
            body.name,
            Signature(parameters),
            tuple(defaults),
            len(body.own) - body.parameters,
            tuple(i for i, variable in enumerate(body.own) if variable.captured),
            Writer(self.program, body).effects(self.regions.of[body]),
            rules.Effects(tuple(uses), outside.flags),
            body.generator,
            node not in self.regions.finished,
        )
        free = ", ".join(map(self.cell, body.free))
        given = pairs(list(defaults.values()))
        return self.made(
            f"define({self.constant(definition)}, {self.function(body)}, [{free}], ({given}))"
        )
