"""Statements that are short for others, so that the later passes need not know them."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from kraal.runtime.plan.compiler.syntax import Refused, check_hint, suggestion
from kraal.runtime.plan.registry import MODULES
from kraal.runtime.plan.values import Fresh

_N = TypeVar("_N", bound=ast.AST)
# With the keywords that each takes.
_DRAINS = dict.fromkeys(("Counter", "dict", "frozenset", "list", "set", "tuple"), ()) | {
    "max": ("default",),
    "min": ("default",),
    "sorted": ("reverse",),
    "sum": ("start",),
}


class Import(ast.Assign):
    """An import that gives a name the meaning which it has anyway, unless the plan assigns it."""


def at(node: ast.AST, new: _N) -> _N:
    return ast.fix_missing_locations(ast.copy_location(new, node))


def _store(name: str) -> ast.Name:
    return ast.Name(name, ast.Store())


def _load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def constant(value: Any) -> ast.expr:
    return ast.Constant(value)


def expand(node: ast.stmt, builtins: Mapping[str, Any]) -> list[ast.stmt]:
    new: list[ast.stmt]
    match node:
        case ast.Assert():
            error = ast.Call(constant(AssertionError), [node.msg] if node.msg else [], [])
            new = [ast.If(ast.UnaryOp(ast.Not(), node.test), [ast.Raise(error, None)], [])]
        case ast.AnnAssign():
            check_hint(node.annotation)
            new = [ast.Assign([node.target], node.value) if node.value else ast.Pass()]
        case ast.FunctionDef() if node.decorator_list:
            value: ast.expr = _load(node.name)
            for decorator in reversed(node.decorator_list):
                value = ast.Call(decorator, [value], [])
            new = [node, ast.Assign([_store(node.name)], value)]
        case ast.Expr(value=ast.YieldFrom(value=items)):
            body: list[ast.stmt] = [ast.Expr(ast.Yield(_load(".item")))]
            new = [ast.For(_store(".item"), items, body, [])]
        case ast.Import() | ast.ImportFrom():
            new = [
                (Import if _is_default(name, value, builtins) else ast.Assign)(
                    [_store(name)], constant(value)
                )
                for name, value in _imported(node)
            ] or [ast.Pass()]
        case _:
            return [node]
    return [at(node, each) for each in new]


def _is_default(name: str, value: Any, builtins: Mapping[str, Any]) -> bool:
    if value is MODULES["datetime"]:
        value = value.members["datetime"]
    return name in builtins and builtins[name] is value


def _imported(node: ast.Import | ast.ImportFrom) -> list[tuple[str, Any]]:
    def module(name: str | None) -> Any:
        name = "typing" if name == "typing_extensions" else name
        if name not in MODULES:
            known = ", ".join(sorted(MODULES))
            message = (
                f"{name} cannot be imported; tools need no import, and the modules are {known}"
            )
            raise Refused(node, message, "ImportError")
        return MODULES[name]

    if isinstance(node, ast.Import):
        return [(alias.asname or alias.name, module(alias.name)) for alias in node.names]
    if node.module == "__future__":
        return []
    members = module(node.module).members
    if node.names[0].name == "*":
        return list(members.items())
    for alias in node.names:
        if alias.name not in members:
            message = (
                f"{node.module}.{alias.name} is not available{suggestion(alias.name, members)}"
            )
            raise Refused(node, message, "ImportError")
    return [(alias.asname or alias.name, members[alias.name]) for alias in node.names]


def class_line(node: ast.stmt) -> ast.stmt:
    """A line of a class, with no code left in it where data would say the same."""
    match node:
        case ast.ClassDef(name="Config", bases=[], body=lines):
            settings = [
                ast.keyword(line.targets[0].id, line.value)
                for line in lines
                if isinstance(line, ast.Assign) and isinstance(line.targets[0], ast.Name)
            ]
            if len(settings) == len(lines):
                config = ast.Call(constant(dict), [], settings)
                return at(node, ast.Assign([_store("model_config")], config))
        case ast.AnnAssign(value=ast.Call(keywords=options)):
            for option in options:
                if option.arg == "default_factory" and isinstance(option.value, ast.Lambda):
                    with suppress(ValueError, TypeError):
                        factory = Fresh(ast.literal_eval(option.value.body))
                        option.value = at(option.value, constant(factory))
    return node


def drains(node: ast.Call, is_library: Callable[[str], bool]) -> bool:
    """Whether a generator expression is taken whole, with nothing else run before or meanwhile."""
    if not node.args or type(node.args[0]) is not ast.GeneratorExp:
        return False
    match node:
        case ast.Call(ast.Attribute(ast.Constant(str()), "join"), [_], []):
            return True
        case ast.Call(ast.Name(name), [_], keywords) if name in _DRAINS:
            allowed = _DRAINS[name]
            inert = all(k.arg in allowed and type(k.value) is ast.Constant for k in keywords)
            return inert and is_library(name)
    return False


def gather(node: ast.Call) -> ast.ListComp:
    """Make a list comprehension of what it `drains`, which is several times quicker."""
    lazy: Any = node.args[0]
    node.args[0] = made = ast.copy_location(ast.ListComp(lazy.elt, lazy.generators), lazy)
    return made


def bound_names(tree: ast.AST) -> set[str]:
    """At least all the names that it binds, in any block."""
    found = set()
    for node in ast.walk(tree):
        if type(node) is ast.Name and type(node.ctx) is not ast.Load:
            found.add(node.id)
        elif isinstance(node, (ast.FunctionDef, ast.ClassDef, ast.ExceptHandler, ast.arg)):
            found.add(node.arg if isinstance(node, ast.arg) else node.name or "")
        elif isinstance(node, ast.alias):
            found.add(node.asname or "")
    return found


def generator_body(node: ast.GeneratorExp, first: str) -> list[ast.stmt]:
    """The statements of a generator expression, which gets its first iterable as a parameter."""
    body: ast.stmt = ast.Expr(ast.Yield(node.elt))
    for clause in reversed(node.generators):
        for test in reversed(clause.ifs):
            body = ast.If(test, [body], [])
        items = _load(first) if clause is node.generators[0] else clause.iter
        body = ast.For(clause.target, items, [body], [])
    return [at(node, body)]
