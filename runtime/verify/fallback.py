"""For the part of a plan that is not followed: each call that it spells, with the worst labels."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping
from dataclasses import replace

from kraal.runtime.actions import Reason
from kraal.runtime.flows import UNKNOWN
from kraal.runtime.labels import TRUSTED, Label
from kraal.runtime.plan.compiler.effects import has_stars
from kraal.runtime.plan.compiler.names import Names
from kraal.runtime.plan.host import Site
from kraal.runtime.tools import Tool
from kraal.runtime.verification import Forecast
from kraal.runtime.verify.judge import Judge
from kraal.runtime.verify.standins import Argument


def assume_the_worst(
    judge: Judge,
    names: Names,
    tools: Mapping[str, Tool],
    code: Iterable[ast.AST],
    seen: Label,
    why: Reason,
) -> None:
    worst = (
        seen
        | UNKNOWN
        | Label(f"{name}#*" for name in ("extract", *(t.name for t in tools.values())))
    )
    nodes = dict.fromkeys(node for each in code for node in ast.walk(each))
    calls = {n.func: n for n in nodes if isinstance(n, ast.Call) and not has_stars(n)}
    for node in nodes:
        if not (isinstance(node, ast.Name) and node.id in tools and type(node.ctx) is ast.Load):
            continue
        variable = names.variables.get(node)
        if variable and not variable.is_global:
            continue
        tool, call = tools[node.id], calls.get(node)
        if call is None:
            judge.note(node, Forecast(node.lineno, tool.name, "unknown", (why,)))
            continue
        given = dict(zip(tool.parameters, call.args, strict=False))
        given |= {each.arg: each.value for each in call.keywords if each.arg}
        arguments = {name: _argument(each, worst) for name, each in given.items()}
        judge.judge(call, tool, arguments, Site(call.lineno, worst.choice, worst.choice), False)
        if (found := judge.forecasts[call]).decision in ("ask", "unknown"):
            judge.forecasts[call] = replace(found, decision="unknown", reasons=(why,))


def _argument(node: ast.expr, worst: Label) -> Argument:
    parts = node.elts if isinstance(node, ast.List) else [node]
    values = [part.value for part in parts if isinstance(part, ast.Constant)]
    if len(values) < len(parts):
        return Argument(worst)
    return Argument(TRUSTED, values if isinstance(node, ast.List) else values[0], tuple(values))
