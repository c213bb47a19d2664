"""Scenario files. Each scenario goes through the real gate, with tools that only give results."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from pydantic import Field, TypeAdapter, ValidationError, model_validator

from kraal.policies.loading import own_files
from kraal.policies.policy import RegoPolicy
from kraal.runtime.actions import ALLOW, Decision, Reason, Verdict
from kraal.runtime.errors import PolicyError
from kraal.runtime.manifest import Section
from kraal.runtime.oversight import Oversight
from kraal.runtime.plan.host import Limits
from kraal.runtime.session import Session, Setup
from kraal.runtime.store import Store, policy_digest
from kraal.runtime.tools import Tool
from kraal.runtime.yamlfile import YamlFile, read_text, suggest


class Call(Section):
    tool: str
    args: dict[str, Any] = Field(default={})


class Resolver(Section):
    takes: list[str]
    gives: list[str]


class Scenario(Section):
    name: str
    plan: str | None = None
    calls: list[Call] | None = None
    user: str = ""
    results: dict[str, Any] = Field(default={})
    expect: Decision
    rule: str | None = None
    argument: str | None = None

    @model_validator(mode="after")
    def _has_one_script(self) -> Self:
        if bool(self.plan) == bool(self.calls):
            raise ValueError("give either a `plan`, or `calls` for track mode.")
        return self


class Suite(Section):
    tools: dict[str, list[str]] = Field(default={})
    resolvers: dict[str, Resolver] = Field(default={})
    scenarios: list[Scenario]


def read_scenarios(policy: str) -> Iterator[tuple[YamlFile, Suite]]:
    folder = Path(policy).parent if Path(policy).name == "tools.yaml" else Path(policy)
    for name in own_files(folder):
        if name.endswith(("_test.yaml", "_test.yml")):
            file = YamlFile(read_text(folder / name), str(folder / name))
            yield file, file.validate(Suite)


def failure(
    policy: RegoPolicy, real: Mapping[str, Tool], suite: Suite, scenario: Scenario
) -> str | None:
    """What went against the scenario's expectation, if anything did."""
    try:
        verdict = _play(policy, real, suite, scenario)
    except PolicyError as error:
        return str(error)
    # An error denies, but a test that expects a denial must not pass by accident.
    reasons = [r for r in verdict.reasons if r.rule != "error" or scenario.rule == "error"]
    if verdict.decision == scenario.expect and len(reasons) == len(verdict.reasons):
        if scenario.rule is None and scenario.argument is None:
            return None
        for reason in reasons:
            if scenario.rule in (None, reason.rule) and scenario.argument in (
                None,
                reason.argument,
            ):
                return None
    expected = " ".join(filter(None, [scenario.expect, scenario.rule, scenario.argument]))
    why = "".join(f" {reason.rule}: {reason.message}" for reason in verdict.reasons)
    return f"Expected {expected}, got {verdict.decision}.{why}"


def _play(
    policy: RegoPolicy, real: Mapping[str, Tool], suite: Suite, scenario: Scenario
) -> Verdict:
    """The verdict of the first call that is not allowed."""
    names = list({**policy.manifest.tools, **suite.tools, **real})
    for name in scenario.results.keys() - {*names, "extract"}:
        raise PolicyError(f"`results` names no tool `{name}`. {suggest(name, names)}")
    tools = {name: _fake(name, real.get(name), suite, scenario) for name in names}
    resolvers = {name: _resolver(resolver) for name, resolver in suite.resolvers.items()}
    reply = json.dumps(
        {"found": "extract" in scenario.results, "value": scenario.results.get("extract")}
    )
    setup = Setup(
        policy, tools, Oversight(), None, resolvers, None, lambda _: reply, Limits(), True
    )
    with TemporaryDirectory() as folder, closing(Store(folder)) as store:
        info = store.open(
            "scenario",
            {},
            policy_digest({}),
            mode="plan" if scenario.plan else "track",
            workspace=None,
            enforce=True,
        )
        session = Session(store, info, setup)
        session.tell(scenario.user)
        steps = (session.call(call.tool, call.args) for call in scenario.calls or ())
        for outcome in [session.run_plan(scenario.plan)] if scenario.plan else steps:
            if outcome.status == "failed":
                raise PolicyError(outcome.message)
            if outcome.status != "done":
                last = next(r.body for r in store.audit.backwards() if r.kind == "verdict")
                return Verdict(last["decision"], tuple(Reason(**r) for r in last["reasons"]))
        if not session.ledger.history():
            raise PolicyError("The plan calls no tool, so it tests nothing.")
    return ALLOW


def _fake(name: str, real: Tool | None, suite: Suite, scenario: Scenario) -> Tool:
    parameters = real.parameters if real else suite.tools.get(name)

    def schema() -> dict[str, Any]:
        return real.schema() if real else {}

    def validate(args: Mapping[str, Any]) -> dict[str, Any]:
        for key in args.keys() - parameters if parameters is not None else ():
            raise ValueError(f"no argument `{key}`. {suggest(key, parameters or ())}")
        described = schema().get("properties", {}).items()
        return {key: p["default"] for key, p in described if "default" in p} | dict(args)

    def run(**_: Any) -> Any:
        result = scenario.results.get(name, "")
        if real and not isinstance(real.returns, dict):
            with suppress(ValidationError):  # So that a plan finds its records' fields.
                return TypeAdapter(real.returns).validate_python(result)
        return result

    return Tool(name, "", tuple(parameters or ()), schema, validate, run)


def _resolver(fake: Resolver) -> Callable[..., Any]:
    def resolve(**_: Any) -> list[str]:
        return fake.gives

    takes = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in fake.takes]
    resolve.__signature__ = inspect.Signature(takes)  # type: ignore[attr-defined]
    return resolve
