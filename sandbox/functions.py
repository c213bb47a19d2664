"""Runs the user's own functions in the sandbox. Results come out as JSON, never as pickles."""

from __future__ import annotations

import builtins
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NoReturn

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError

from kraal.runtime.errors import ConflictError, SandboxError, UsageError
from kraal.runtime.manifest import ToolSpec
from kraal.runtime.protocols import Staged
from kraal.runtime.tools import Tool
from kraal.sandbox.inside.values import rebuild
from kraal.sandbox.jobs import stage
from kraal.sandbox.packing import pack
from kraal.sandbox.pool import Sandbox
from kraal.sandbox.secrets import Secrets
from kraal.sandbox.worker import Job, Output
from kraal.sandbox.workspace import Workspace, WorkspaceStager


def sandboxed(tool: Tool, spec: ToolSpec, sandbox: Sandbox, workspace: Workspace | None) -> Tool:
    if tool.run is None:
        raise UsageError(f"{tool.name} is not a Python function, so remove its `sandbox: true`.")
    check = cache(lambda: _checker(tool.returns))
    preload: list[tuple[str, ...]] = []

    def interpret(output: Output, secrets: Secrets) -> Any:
        try:
            reply = json.loads(output.result)
            if "error" in reply:
                kinds, message = (
                    list(map(str, reply["error"])),
                    secrets.scrub(str(reply["message"])),
                )
                failure = _error(kinds, message, secrets)
            else:
                failure, value = None, rebuild(reply["value"], secrets.scrub)
        except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError):
            code = output.exit_code
            how = "was killed, as when it runs out of memory" if code == 137 else "ended"
            raise SandboxError(f"{tool.name} {how}, and gave no result.") from None
        if failure:
            raise failure
        return check()(value)

    def run(args: Mapping[str, Any]) -> Staged:
        call, modules = pack(tool, args)
        if not preload:  # Fixed by the first call, so that later arguments need no new worker.
            preload.append(tuple(sorted(modules)))
        return stage(sandbox, workspace, spec, Job("function", call, preload=preload[0]), interpret)

    return replace(tool, stager=WorkspaceStager(workspace, run) if workspace else _Bare(run))


def _checker(returns: Any) -> Callable[[Any], Any]:
    if isinstance(returns, dict):  # A JSON Schema, from a framework that checks it itself.
        return lambda value: value
    try:
        adapter = TypeAdapter(returns)
    except PydanticUserError:
        adapter = TypeAdapter(returns, config=ConfigDict(arbitrary_types_allowed=True))

    def check(value: Any) -> Any:
        try:
            return adapter.validate_python(value, by_name=True)
        except ValidationError as error:
            raise TypeError(f"The result does not have its declared type: {error}") from None

    return check


def _error(kinds: list[str], message: str, secrets: Secrets) -> Exception:
    """The nearest built-in exception, so that a plan can catch it as it would outside."""
    for name in kinds:
        kind = vars(builtins).get(name)
        if isinstance(kind, type) and issubclass(kind, Exception):
            text = message if name == kinds[0] else f"{secrets.scrub(kinds[0])}: {message}"
            try:
                return kind(text)
            except TypeError:  # It takes more than a message.
                continue
    return RuntimeError(secrets.scrub(f"{kinds[0]}: {message}"))


@dataclass(frozen=True, slots=True)
class _Bare:
    """The stager of a function with no workspace. It gives no receipts, so it gets none back."""

    stage: Callable[[Mapping[str, Any]], Staged]
    scope: str = "sandbox"

    def reopen(self, token: str) -> None:
        return None

    def _refuse(self, receipt: str) -> NoReturn:
        raise ConflictError("That action changed a workspace. Name it again to undo the action.")

    preview = undo = redo = _refuse
