"""Verifies one plan against the state of one session."""

from __future__ import annotations

import ast

from kraal.runtime.actions import Reason
from kraal.runtime.errors import StoreError
from kraal.runtime.plan import Scope, rules
from kraal.runtime.plan.compiler.effects import Regions
from kraal.runtime.plan.compiler.names import Names
from kraal.runtime.plan.compiler.syntax import Refused
from kraal.runtime.runs import Runs
from kraal.runtime.session import Setup
from kraal.runtime.verification import Forecast, Verification
from kraal.runtime.verify.bounds import Unmodelled
from kraal.runtime.verify.fallback import assume_the_worst
from kraal.runtime.verify.heap import Heap
from kraal.runtime.verify.inherited import inherit
from kraal.runtime.verify.judge import Judge
from kraal.runtime.verify.statements import Statements
from kraal.runtime.verify.world import World


def verify(setup: Setup, runs: Runs, source: str, scope: Scope) -> Verification:
    """`scope` holds the session's variables, and is not changed."""
    try:
        return _verify(setup, runs, source, scope)
    except StoreError:
        raise
    except Exception as error:
        # The gate judges every call anyway, so a plan need not fail with its verifier.
        name = type(error).__name__  # Its message may quote a value.
        runs.ledger.record("failure", {"of": "the verifier", "error": name})
        why = Reason("error", f"The verifier failed with {name}. Each call is judged as it runs.")
        return Verification((Forecast(1, "", "unknown", (why,)),))


def _verify(setup: Setup, runs: Runs, source: str, scope: Scope) -> Verification:
    try:
        names, regions = scope.analyse(source)
    except Refused as refusal:
        where = f" at line {refusal.line}" if refusal.line else ""
        return Verification(refusal=f"The plan is refused{where}: {refusal.message}")
    author, stopped = runs.ledger.status()
    if stopped is not None:
        return Verification(refusal="The session is stopped.")
    heap = Heap()
    judge = Judge(setup, runs, author, heap.prefix)
    world = World(heap, judge, runs.tools)
    walk = Statements(names, regions, heap, world)
    try:
        walk.variables = inherit(names, scope.machine, heap)
    except Unmodelled as error:
        return Verification((Forecast(1, "", "unknown", (_reason(error),)),))
    changes = _changes_from_afar(regions)
    heap.always_flush |= changes or _changes_what_is_watched(regions)
    heap.harmless = not changes and not _calls_tools(names, world)

    statements = names.main.statements
    for place, statement in enumerate(statements):
        try:
            walk.block([statement])
        except (Unmodelled, RecursionError) as error:
            # A function that an earlier statement made may be called from here on.
            code = [*statements[place:], *names.bodies]
            assume_the_worst(judge, names, runs.tools, code, heap.seen, _reason(error))
            break
    return Verification(tuple(sorted(judge.forecasts.values(), key=lambda each: each.line)))


def _reason(error: Exception) -> Reason:
    what = error if isinstance(error, Unmodelled) else "a plan this deeply nested"
    return Reason("not-followed", f"The verifier does not follow {what}.")


def _changes_from_afar(regions: Regions) -> bool:
    """Whether a function changes a container that it did not make, as it might at any time."""
    return any(
        (outside.flags | rules.lasting(outside.flags)) & rules.INDIRECT
        or any(role & (rules.CHANGE | rules.FILL) for role in outside.uses.values())
        for outside in regions.outside.values()
    )


def _changes_what_is_watched(regions: Regions) -> bool:
    """Whether a region changes a container, and defines a function that uses it.

    A summary has one role for the two, so the machine takes the function to be making the change.
    """
    roles = (role for summary in regions.of.values() for role in summary.uses.values())
    return any(role & rules.LATER and role & (rules.CHANGE | rules.FILL) for role in roles)


def _calls_tools(names: Names, world: World) -> bool:
    """Whether a function does."""
    nodes = (node for function in names.bodies for node in ast.walk(function))
    return any(world.leaves(names.builtin(node) or "") for node in nodes)
