"""Runs a session's plans, one after another, on variables that last."""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum
from typing import Any

from kraal.runtime.labels import TRUSTED, Label, Labelled, join
from kraal.runtime.plan.boxing import boxed
from kraal.runtime.plan.budget import LimitExceeded
from kraal.runtime.plan.compiler.effects import Regions
from kraal.runtime.plan.compiler.inference import Inference
from kraal.runtime.plan.compiler.names import Body, History, Names, Variable
from kraal.runtime.plan.compiler.statements import Compiled, compile_plan
from kraal.runtime.plan.compiler.syntax import Refused, parse, too_nested
from kraal.runtime.plan.control import Span
from kraal.runtime.plan.declared import ANY, Type, classes_in, type_of
from kraal.runtime.plan.failures import origin_of, thrown
from kraal.runtime.plan.host import Failure, Host, Limits, Run
from kraal.runtime.plan.library.general import printer
from kraal.runtime.plan.machine import Machine
from kraal.runtime.plan.measure import reachable
from kraal.runtime.plan.registry import NAMES
from kraal.runtime.plan.tools import EXTRACT, HostFault, Tool, exported
from kraal.runtime.plan.values import NOTHING, UNBOUND, Cell, Pair

_MAX_MESSAGE = 2000
_DEFAULT_LIMITS = Limits()


class Scope:
    """A session's variables. Only one thread may use it at a time.

    `tools` gives each tool's declared return type: an annotation, a JSON Schema, or `Any`.
    """

    def __init__(self, tools: Mapping[str, Any], limits: Limits = _DEFAULT_LIMITS) -> None:
        self._limits = limits
        self.machine = Machine(limits)
        self._tools = {name: type_of(declared) for name, declared in tools.items()}
        self._history = History()
        self._types: dict[str, Type] = {}
        self._analysed: dict[str, tuple[Names, Regions, Inference, Compiled]] = {}
        """The plan that may be run next. It holds only while the variables stay as they are."""
        self._latest: tuple[Pair, Type] = NOTHING, ANY
        classes = {}
        for name, each in classes_in(list(self._tools.values())).items():
            self._history.fields.update(each.fields() if each.fields else ())
            if each.cls and name.isidentifier() and (each.fields or issubclass(each.cls, Enum)):
                classes[name] = each.cls
        self._builtins = classes | NAMES | {"print": printer(), "extract": EXTRACT}
        self._builtins |= {name: Tool(name) for name in tools}

    def run(self, source: str, host: Host) -> Run:
        """A bad plan gives a `Failure`. Only the host's own exceptions are raised."""
        self._latest = NOTHING, ANY
        try:
            plan, declared = self._compile(source)
        except Refused as refusal:
            failure = Failure(refusal.line, "refused", refusal.error, refusal.message, TRUSTED)
            return Run(None, TRUSTED, Labelled("", TRUSTED), failure)
        execution = _Execution(self.machine, plan, self._builtins, host)
        try:
            result, (value, label) = execution.finish()
        except HostFault as fault:
            execution.stop(TRUSTED)
            raise fault.args[0] from None
        except LimitExceeded as limit:
            found = origin_of(limit)
            label = execution.stop(self.machine.progress)
            failure = Failure(found and found[0].line, "limit", "LimitExceeded", str(limit), label)
            return Run(None, label, execution.printed(), failure)
        except _Failed as failed:
            return Run(None, failed.failure.label, execution.printed(), failed.failure)
        except BaseException:
            execution.stop(TRUSTED)
            raise
        self._latest = result, declared
        return Run(
            value, label, execution.printed(), None, None if declared == ANY else str(declared)
        )

    def keep(self, name: str) -> None:
        """Make the latest run's result a variable, with all the labels inside it."""
        self._define(name, *self._latest)

    def bind(self, name: str, value: Labelled) -> None:
        self._define(name, (boxed(*value), value.label), ANY)

    def _define(self, name: str, pair: Pair, declared: Type) -> None:
        m, self._analysed = self.machine, {}
        cell = m.variables.setdefault(name, Cell())
        cell.value, cell.label = pair
        if cell.watch:
            m.rewatch(cell)
        self._history.variables.setdefault(name, Variable(name, Body(""), True)).scalar = False
        self._types[name] = declared

    def analyse(self, source: str) -> tuple[Names, Regions]:
        """What the compiler makes of a plan, which is not run. Raises `Refused`."""
        self._analysed = {source: self._translate(source)}
        return self._analysed[source][:2]

    def _translate(self, source: str) -> tuple[Names, Regions, Inference, Compiled]:
        try:
            names = Names(parse(source, self._limits), self._builtins, self._history, self._limits)
            regions = Regions(names, self._tools.keys())
            types = Inference(names, regions, self._tools, self._types)
            return names, regions, types, compile_plan(names, regions)
        except RecursionError:
            raise too_nested(None) from None

    def _compile(self, source: str) -> tuple[Compiled, Type]:
        ready, self._analysed = self._analysed.get(source), {}
        names, _, types, plan = ready or self._translate(source)
        names.remember()
        self._types |= types.variables
        return plan, types.result


class _Failed(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class _Execution:
    """One run of one plan."""

    def __init__(self, m: Machine, plan: Compiled, builtins: Mapping[str, Any], host: Host) -> None:
        self._m, self._plan = m, plan
        m.start()
        m.host = host
        self._inherited = {name for name in plan.variables if name in m.variables}
        self._cells = [
            m.variables.setdefault(name, Cell(builtins.get(name, UNBOUND))) if name else Cell()
            for name in plan.variables
        ]
        self._statement: Span | None = None

    def _begin(self, place: int) -> None:
        m, statement = self._m, self._plan.statements[place]
        for name in self._inherited.intersection(statement.inherited):
            self._inherited.remove(name)
            cell = m.variables[name]
            m.progress = join(m.progress, reachable(cell.value, cell.label).choice)
        m.dropped.clear()
        self._statement = Span(m, statement.effects, self._cells)

    def finish(self) -> tuple[Pair, Labelled]:
        m = self._m
        try:
            result = self._plan.run(m, self._cells, self._begin)
            return result, exported(m, *result)
        except Exception as error:
            caught = thrown(m, error)
        if caught.label is not TRUSTED:
            self.stop(caught.label)
        name, message = type(caught.error).__name__, str(caught.error)[:_MAX_MESSAGE]
        raise _Failed(Failure(caught.line, "error", name, message, caught.label))

    def stop(self, cause: Label) -> Label:
        """The planner may learn which statement was cut short, but not how far it had got."""
        label = join(join(cause, self._m.control()), self._m.progress)
        if self._statement:
            self._statement.settle(label.choice)
        return label

    def printed(self) -> Labelled:
        return Labelled("".join(self._m.output), self._m.printed)
