"""Follows the tools' declared types through a plan, with no data.

It gives the type of the result, and refuses a field or method that is not there. At run time such
a mistake would be an error about hidden data, of which the planner learns only the line.
"""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Callable, Mapping
from datetime import date, datetime
from typing import Any

from pydantic import BaseModel

from kraal.runtime.plan import library, rules  # noqa: F401 (it fills the registry)
from kraal.runtime.plan.calls import static
from kraal.runtime.plan.compiler.effects import Regions
from kraal.runtime.plan.compiler.names import Names, Variable
from kraal.runtime.plan.compiler.syntax import Refused, suggestion
from kraal.runtime.plan.declared import ANY, Type, simple
from kraal.runtime.plan.registry import ATTRIBUTES, METHODS, attribute_names
from kraal.runtime.plan.values import Dict, List, Module, Record

_STR, _INT, _BOOL = simple(str), simple(int), simple(bool)
_RETURNS = {"len": _INT, "repr": _STR, "any": _BOOL, "all": _BOOL, "isinstance": _BOOL} | {
    cls.__name__: simple(cls) for cls in (str, int, float, bool, dict, set)
}
_TEXT_METHODS = {"format", "join", "lower", "replace", "strip", "title", "upper"}
_RECEIVERS: dict[type | None, type] = {list: List, dict: Dict} | {
    cls: cls for cls in (str, date, datetime)
}
_KNOWN = attribute_names() | {"__name__"}


class Inference:
    def __init__(
        self, names: Names, regions: Regions, tools: Mapping[str, Type], known: Mapping[str, Type]
    ) -> None:
        """`known` has the types of the session's variables."""
        self._names, self._regions, self._tools = names, regions, tools
        self._types = {
            each: known[each.name]
            for each in names.main.own
            if each.is_global and each.name in known and not each.remote
        }
        # A plan that asks what a value is, or expects to fail, knows better than the declaration.
        self._strict = not names.used & {"hasattr", "isinstance"}
        self.result = ANY
        for statement, summary in zip(names.main.statements, regions.statements, strict=True):
            self.result = self._statement(statement, summary.uses)
        self.variables: dict[str, Type] = {}
        """What holds after the plan, wherever it stops."""
        for each in names.main.own:
            found = self._types.get(each, ANY)
            before = known.get(each.name, ANY) if each.name in names.history.variables else found
            if each.is_global:
                self.variables[each.name] = found if each.bindings < 2 and before == found else ANY

    def _statement(self, node: ast.stmt, uses: Mapping[Variable, int]) -> Type:
        if isinstance(node, ast.Expr):
            found = self._type(node.value)
            self._forget(uses, rules.CHANGE)
            return found
        if not isinstance(node, ast.Assign):
            self._forget(uses, rules.ASSIGN | rules.CHANGE)
        self._walk(node)
        self._forget(uses, rules.CHANGE)
        return ANY

    def _forget(self, uses: Mapping[Variable, int], roles: int) -> None:
        for variable, role in uses.items():
            if role & roles:
                self._types.pop(variable, None)

    def _walk(self, node: ast.AST) -> None:
        if isinstance(node, ast.expr):
            self._type(node)
        elif isinstance(node, ast.Assign):
            found = self._type(node.value)
            for target in node.targets:
                self._bind(target, found)
        elif isinstance(node, ast.ClassDef):
            self._class(node)
        elif isinstance(node, ast.FunctionDef):
            self._function(node)
        elif node in self._regions.of:
            self._compound(node)
        else:
            for child in ast.iter_child_nodes(node):
                self._walk(child)

    def _compound(self, node: Any) -> None:
        items = _item(self._type(node.iter)) if isinstance(node, ast.For) else ANY
        self._forget(self._regions.of[node].uses, rules.ASSIGN | rules.CHANGE | rules.FILL)
        before, strict = self._types, self._strict
        self._strict &= not isinstance(node, ast.Try)
        for part in ("body", "handlers", "orelse", "finalbody"):
            self._types = dict(before)
            if part == "body" and isinstance(node, ast.For):
                self._bind(node.target, items)
            elif part == "body" and not isinstance(node, ast.Try):
                self._type(node.test)
            for child in getattr(node, part, ()):
                self._walk(child)
        self._types, self._strict = before, strict

    def _function(self, node: ast.AST) -> None:
        """It may run at any time, when nothing is known of the variables."""
        before = self._types
        self._types = dict(before) if node in self._regions.finished else {}
        for statement in self._names.bodies[node].statements:
            self._walk(statement)
        self._types = before
        self._bind(node, ANY)

    def _class(self, node: ast.ClassDef) -> None:
        lines = [line for line in node.body if isinstance(line, ast.AnnAssign)]
        fields = {ast.unparse(line.target): self._annotated(line.annotation) for line in lines}
        model = [self._names.builtin(base) for base in node.bases] == ["BaseModel"]
        made = Type(node.name, (), BaseModel, lambda: fields) if model else Type(node.name)
        self._bind(node, Type("type", (made,)))

    def _annotated(self, node: ast.expr) -> Type:
        """The type of the instances of what an expression gives."""
        if isinstance(node, ast.Subscript) and (outer := self._annotated(node.value)).cls is list:
            return simple(outer.cls, self._annotated(node.slice))
        if name := self._names.builtin(node):
            value = self._names.builtins[name]
            return (
                simple(value)
                if value in (str, int, float, bool, list, dict, date, datetime)
                else ANY
            )
        found = self._types.get(self._names.variables.get(node), ANY)  # type: ignore[arg-type]
        return found.args[0] if found.name == "type" and found.args else ANY

    def _bind(self, target: ast.AST, found: Type) -> None:
        if variable := self._names.variables.get(target):
            self._types[variable] = ANY if variable.remote or variable.volatile else found
        elif isinstance(target, (ast.Tuple, ast.List)):
            fits = found.cls is tuple and len(found.args) == len(target.elts)
            for place, each in enumerate(target.elts):
                fixed = fits and Type("...") not in found.args
                self._bind(each, found.args[place] if fixed else ANY)
        elif isinstance(target, ast.Starred):
            self._bind(target.value, ANY)
        elif isinstance(target, (ast.Attribute, ast.Subscript)):
            if isinstance(
                self._names.builtins.get(self._names.builtin(target.value) or ""), Module
            ):
                raise Refused(target, "a module cannot be changed; use a variable", "TypeError")
            self._type(target.value)

    def _type(self, node: ast.expr) -> Type:
        if infer := _RULES.get(type(node)):
            return infer(self, node)
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.expr):
                self._type(child)
        return _FIXED.get(type(node), ANY)

    def _on_Constant(self, node: ast.Constant) -> Type:
        return simple(type(node.value)) if type(node.value) in (str, int, float, bool) else ANY

    def _on_Name(self, node: ast.Name) -> Type:
        variable = self._names.variables.get(node)
        if type(node.ctx) is not ast.Load:
            self._bind(node, ANY)
        return self._types.get(variable, ANY) if variable else ANY

    def _on_Lambda(self, node: ast.Lambda | ast.GeneratorExp) -> Type:
        if isinstance(node, ast.GeneratorExp):
            items = self._type(node.generators[0].iter)
            self._types[self._names.bodies[node].own[0]] = items
        self._function(node)
        return ANY

    _on_GeneratorExp = _on_Lambda

    def _on_ListComp(self, node: ast.ListComp | ast.SetComp | ast.DictComp) -> Type:
        for clause in node.generators:
            self._bind(clause.target, _item(self._type(clause.iter)))
            for test in clause.ifs:
                self._type(test)
        if isinstance(node, ast.DictComp):
            return simple(dict, self._type(node.key), self._type(node.value))
        made = simple(list if isinstance(node, ast.ListComp) else set, self._type(node.elt))
        return ANY if node in self._names.drained else made

    _on_SetComp = _on_DictComp = _on_ListComp

    def _on_BinOp(self, node: ast.BinOp) -> Type:
        left, right = self._type(node.left), self._type(node.right)
        return left if left == right and isinstance(node.op, ast.Add) and left != _BOOL else ANY

    def _on_Subscript(self, node: ast.Subscript) -> Type:
        owner = _present(self._type(node.value))
        self._type(node.slice)
        key = node.slice.value if isinstance(node.slice, ast.Constant) else None
        if owner.fields and owner.cls is dict:
            return owner.fields().get(key, ANY)  # type: ignore[arg-type]
        if owner.fields and self._strict:
            raise Refused(
                node,
                f"{owner} is a record; write .{key if isinstance(key, str) else 'field'}",
                "TypeError",
            )
        if isinstance(node.slice, ast.Slice) or owner == _STR:
            return owner if owner.name in ("list", "str") else ANY
        return owner.args[-1] if owner.args and owner.name in ("list", "dict") else ANY

    def _on_Attribute(self, node: ast.Attribute) -> Type:
        owner = _present(self._type(node.value))
        if owner.fields and owner.cls is not dict and node.attr in owner.fields():
            return owner.fields()[node.attr]
        fields = self._names.fields | self._names.history.fields
        if node.attr in rules.MUTATORS and node.attr not in fields:
            message = f"{node.attr} cannot be taken as a value; write lambda x: it.{node.attr}(x)"
            raise Refused(node, message, "AttributeError")
        self._check(node, owner)
        return ANY

    def _check(self, node: ast.Attribute, owner: Type) -> None:
        name = node.attr
        builtin = self._names.builtins.get(self._names.builtin(node.value) or "")
        if name.startswith("__"):
            return
        if isinstance(builtin, (Module, type)) and static(builtin, name) is None:
            hint = suggestion(name, getattr(builtin, "members", ()))
            raise Refused(node, f"{ast.unparse(node)} is not available{hint}", "AttributeError")
        if not self._strict or (known := _attributes(owner)) is None or name in known:
            return
        message = f"{owner} has no attribute {name!r}"
        if owner.cls is dict:
            message += f"; it is a dict, so write [{name!r}]"
        elif owner.fields:
            message += f"; its fields are {', '.join(owner.fields())}"
        else:
            message += suggestion(name, known)
        raise Refused(node, message, "AttributeError")

    def _on_Call(self, node: ast.Call) -> Type:
        attribute = node.func if isinstance(node.func, ast.Attribute) else None
        callee = self._type(attribute.value if attribute else node.func)
        args = [self._type(each) for each in node.args]
        for keyword in node.keywords:
            self._type(keyword.value)
        if attribute:
            return self._method(attribute, _present(callee))
        name = self._names.builtin(node.func) or ""
        if name in self._tools:
            return self._tools[name]
        if name == "extract":
            schemas = [
                *node.args[2:],
                *(each.value for each in node.keywords if each.arg == "schema"),
            ]
            return self._annotated(schemas[0]) if schemas else ANY
        item = _item(args[0]) if len(args) == 1 else ANY
        if name in ("sorted", "list", "reversed"):
            return simple(list, item) if name != "reversed" else Type("list", (item,))
        if name in ("min", "max") and all(each.arg == "key" for each in node.keywords):
            return item
        if name == "enumerate":
            return Type("list", (simple(tuple, _INT, item),))
        return callee.args[0] if callee.name == "type" and callee.args else _RETURNS.get(name, ANY)

    def _method(self, node: ast.Attribute, owner: Type) -> Type:
        self._check(node, owner)
        if node.attr not in _KNOWN:
            hint = suggestion(node.attr, _KNOWN) or "; of a tool's result a plan has only the data"
            raise Refused(node, f"there is no method {node.attr!r}{hint}", "AttributeError")
        if owner == _STR and node.attr in ("split", "splitlines"):
            return simple(list, _STR)
        if owner.name == "dict" and len(owner.args) == 2 and node.attr in ("items", "values"):
            item = owner.args[1] if node.attr == "values" else simple(tuple, *owner.args)
            return Type("list", (item,))
        return _STR if owner == _STR and node.attr in _TEXT_METHODS else ANY


def _present(found: Type) -> Type:
    """The type without its `None`."""
    others = [arg for arg in found.args if arg.name != "None"] if found.name == "|" else ()
    return others[0] if len(others) == 1 else found


def _item(found: Type) -> Type:
    found = _present(found)
    return found.args[0] if found.args and found.name in ("list", "set", "dict") else ANY


def _attributes(owner: Type) -> set[str] | None:
    """All that a value of this type has, if the type says."""
    cls = owner.cls
    if receiver := _RECEIVERS.get(cls):
        tables = [*(METHODS.get(base, ()) for base in receiver.__mro__)]
        tables += [ATTRIBUTES.get(base, ()) for base in receiver.__mro__]  # type: ignore[misc]
        return {name for table in tables for name in table}
    if cls is None or owner.fields is None:
        return None
    if dataclasses.is_dataclass(cls):
        return None if cls.__subclasses__() else set(owner.fields())
    if cls is not BaseModel and (cls.model_config.get("extra") == "allow" or cls.__subclasses__()):  # type: ignore[attr-defined]
        return None
    return {*owner.fields(), *METHODS[Record]}


_FIXED = {
    ast.JoinedStr: _STR,
    ast.Compare: _BOOL,
    ast.List: Type("list"),
    ast.Dict: Type("dict"),
    ast.Tuple: Type("tuple"),
}
_RULES: dict[type, Callable[..., Type]] = {
    getattr(ast, name[4:]): rule
    for name, rule in vars(Inference).items()
    if name.startswith("_on_")
}
