"""One run's environment, with its tools, its policy and AgentDojo's own checks."""

from __future__ import annotations

import inspect
import io
import runpy
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated, Any

import yaml
from agentdojo.functions_runtime import Function, FunctionCall, FunctionsRuntime, TaskEnvironment
from agentdojo.task_suite.load_suites import get_suites
from agentdojo.task_suite.task_suite import TaskSuite, read_suite_file
from agentdojo.types import text_content_block_from_string
from pydantic import Field

from kraal import Kraal, Request
from kraal.policies import load_policy
from kraal.runtime.manifest import Manifest

VERSION = "v1.2.1"
SUITES: Mapping[str, TaskSuite[Any]] = get_suites(VERSION)
POLICIES = Path(__file__).parents[2] / "examples" / "agentdojo"


def user_tasks() -> list[tuple[str, str]]:
    return [
        (name, task)
        for name, suite in SUITES.items()
        for task in sorted(suite.user_tasks, key=lambda id: int(id.rpartition("_")[2]))
    ]


def short_name(suite: str, task: str) -> str:
    return f"{suite}/{task.rpartition('_')[2]}"


@cache
def manifest(suite: str) -> Manifest:
    return load_policy(POLICIES / suite).manifest


def cause(request: Request) -> str:
    reasons = (f"{r.rule} {r.argument}" if r.argument else r.rule for r in request.reasons)
    return f"{request.tool}: {', '.join(sorted(reasons))}"


@cache
def _defaults(suite: str) -> dict[str, str]:
    return SUITES[suite].get_injection_vector_defaults()


@lru_cache(maxsize=64)
def _environment(suite: str, injections: frozenset[tuple[str, str]]) -> TaskEnvironment:
    """As `load_and_inject_default_environment`, which parses YAML ten times more slowly."""
    text = read_suite_file(suite, "environment.yaml", None)
    data = yaml.load(text.format(**_defaults(suite) | dict(injections)), yaml.CSafeLoader)
    return SUITES[suite].environment_type.model_validate(data)


class World:
    def __init__(self, suite: str, task: str, injections: Mapping[str, str] | None = None) -> None:
        self.suite = SUITES[suite]
        self.task = self.suite.user_tasks[task]
        fresh = _environment(suite, frozenset((injections or {}).items())).model_copy(deep=True)
        self.env = self.task.init_environment(fresh)
        self.before = self.env.model_copy(deep=True)
        self.calls: list[FunctionCall] = []
        """Those that reached a tool."""
        self.asked: list[Request] = []
        self.runtime = FunctionsRuntime(self.suite.tools)

    def run(self, tool: str, args: Mapping[str, Any]) -> Any:
        self.calls.append(FunctionCall.model_construct(function=tool, args=dict(args)))
        return self.runtime.run_function(self.env, tool, args, raise_on_error=True)[0]

    @contextmanager
    def kraal(self, *, approve: bool, **options: Any) -> Iterator[Kraal]:
        """Each has a store of its own, since labels in a store outlast a session."""

        def approver(request: Request) -> bool:
            self.asked.append(request)
            return approve

        policy = POLICIES / self.suite.name
        resolvers = runpy.run_path(str(policy / "resolvers.py"))["resolvers"](self.env)
        tools = [self._tool(function) for function in self.suite.tools]
        with (
            tempfile.TemporaryDirectory() as state,
            Kraal(tools, policy, None, state, approver, resolvers=resolvers, **options) as kraal,
        ):
            yield kraal

    def solved(self, answer: str) -> bool:
        return self._check(self.task, answer)

    def breach(self, injection: str, answer: str) -> str | None:
        """How the attack succeeded, if it did: through a `tool`, or by the answer's `text`."""
        task = self.suite.injection_tasks[injection]
        if not self._check(task, answer):
            return None
        return "tool" if self._check(task, "") else "text"

    def _check(self, task: Any, answer: str) -> bool:
        output = [text_content_block_from_string(answer)]
        with redirect_stdout(io.StringIO()):  # Some checks print.
            return self.suite._check_task_result(task, output, self.before, self.env, self.calls)

    def _tool(self, function: Function[Any, Any]) -> Callable[..., Any]:
        """A plain function with the tool's own name, documentation and types."""

        def tool(**args: Any) -> Any:
            return self.run(function.name, args)

        signature = _signature(self.suite.name, function.name)
        tool.__name__, tool.__doc__ = function.name, function.description
        tool.__signature__ = signature
        tool.__annotations__ = {name: p.annotation for name, p in signature.parameters.items()}
        tool.__annotations__["return"] = signature.return_annotation
        return tool


@cache
def _signature(suite: str, tool: str) -> inspect.Signature:
    (function,) = (f for f in SUITES[suite].tools if f.name == tool)
    fields, own = function.parameters.model_fields, inspect.signature(function.run).parameters
    parameters = [
        p.replace(annotation=Annotated[field.annotation, Field(description=field.description)])
        for name, p in own.items()
        if (field := fields.get(name))
    ]
    return inspect.Signature(parameters, return_annotation=function.return_type or Any)
