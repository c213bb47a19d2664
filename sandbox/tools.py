"""The built-in tools that run code."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator
from typing_extensions import TypedDict

from kraal.runtime.manifest import Output, ToolSpec
from kraal.runtime.protocols import Staged
from kraal.runtime.tools import Tool
from kraal.sandbox.pool import Sandbox
from kraal.sandbox.workspace import Workspace, WorkspaceStager

if TYPE_CHECKING:
    from kraal.sandbox import worker
    from kraal.sandbox.secrets import Secrets


class Parts(TypedDict):
    stdout: str
    stderr: str
    exit_code: int


def _without_nul(command: str) -> str:
    if "\0" in command:
        raise ValueError("a command cannot hold a NUL character; write it as printf '\\0'")
    return command


# These two only declare the tools. What runs is `_stage`.
def shell(command: Annotated[str, AfterValidator(_without_nul)], parts: bool = False) -> None:
    """Run a shell command in the workspace, in a new sandbox. Only files there outlast it.

    Gives what it printed, then `[exit code N]` if it failed. With `parts=True`, gives a dict of
    `stdout`, `stderr` and `exit_code`. Links may not lead outside, so give `venv` its `--copies`.
    """


def python(code: str, parts: bool = False) -> None:
    """Run a Python script as `shell` runs a command. Print what you need from it."""


def code_tools(
    sandbox: Sandbox, workspace: Workspace, output: Output, specs: Mapping[str, ToolSpec]
) -> list[Tool]:
    """`shell` and `python`. An entry for one in `specs` grants it `network` and `secrets`."""
    default = ToolSpec(effect="write", output=output, store=workspace.scope)
    tools = []
    for tool in map(Tool.from_function, (shell, python)):
        run = partial(_stage, sandbox, workspace, specs.get(tool.name, default))
        stager = WorkspaceStager(workspace, run)
        tools.append(replace(tool, run=None, returns=str | Parts, stager=stager, spec=default))
    return tools


def _stage(
    sandbox: Sandbox, workspace: Workspace, spec: ToolSpec, args: Mapping[str, Any]
) -> Staged:
    from kraal.sandbox.jobs import stage
    from kraal.sandbox.worker import Job

    def interpret(output: worker.Output, secrets: Secrets) -> str | Parts:
        stdout, stderr = (
            _text(secrets.scrub(data), sandbox.limits.output)
            for data in (output.stdout, output.stderr)
        )
        if args.get("parts"):
            return Parts(stdout=stdout, stderr=stderr, exit_code=output.exit_code)
        text = stdout
        for more in (stderr, f"[exit code {output.exit_code}]" if output.exit_code else ""):
            text += f"\n{more}" if more and text and not text.endswith("\n") else more
        return text

    kind: Literal["shell", "python"] = "shell" if "command" in args else "python"
    source = args["command" if kind == "shell" else "code"]
    job = Job(kind, source.encode(errors="surrogateescape"))
    return stage(sandbox, workspace, spec, job, interpret)


def _text(data: bytes, limit: int) -> str:
    """The start and the end of long output: errors and summaries come last."""
    if len(data) > limit:
        gap = b"\n[%d bytes left out]\n" % (len(data) - limit)
        data = data[: limit // 2] + gap + data[limit // 2 - limit :]
    return data.decode(errors="replace")
