"""What a step would call, as far as can be told without running it."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from typing import Any

from kraal.runtime.oversight import Context, ProposedCall, Step
from kraal.runtime.tools import Tool

UNKNOWN = object()
"""Stands for an argument that a plan works out as it runs."""


def foreseen(step: Step, context: Context) -> Iterator[ProposedCall]:
    """A plan gives one call for each place where it names a tool, even within a loop."""
    for call in step.calls:
        if call.tool != "run_plan":
            yield _validated(call, context.tools)
            continue
        for source in call.args.values():
            try:
                tree = ast.parse(source)
            except (SyntaxError, TypeError, ValueError, RecursionError, MemoryError):
                continue  # It will be refused before anything runs.
            yield from (_validated(c, context.tools) for c in _in_plan(tree, context.tools))


def _in_plan(tree: ast.AST, tools: Mapping[str, Tool]) -> Iterator[ProposedCall]:
    calls = {node.func: node for node in ast.walk(tree) if isinstance(node, ast.Call)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and (tool := tools.get(node.id)):
            args: dict[str, Any] = dict.fromkeys(tool.parameters, UNKNOWN)
            if (call := calls.get(node)) and not _unpacks(call):
                args = dict(zip(tool.parameters, map(_literal, call.args), strict=False))
                args |= {str(keyword.arg): _literal(keyword.value) for keyword in call.keywords}
            yield ProposedCall(tool.name, args)


def _unpacks(call: ast.Call) -> bool:
    starred = any(isinstance(argument, ast.Starred) for argument in call.args)
    return starred or any(keyword.arg is None for keyword in call.keywords)


def _literal(node: ast.expr) -> Any:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return UNKNOWN


def _validated(call: ProposedCall, tools: Mapping[str, Tool]) -> ProposedCall:
    """With defaults filled in and numbers parsed, if the arguments are whole enough for that."""
    try:
        return ProposedCall(call.tool, tools[call.tool].validate(call.args))
    except (KeyError, TypeError, ValueError):
        return call
