"""`kraal init`: drafts a policy, its tests and a CI workflow."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from kraal.adapters.cli import Exit
from kraal.adapters.cli.policy.common import (
    add_folder,
    add_tools,
    count,
    named_tools,
    parameters,
    say,
)
from kraal.adapters.cli.policy.schema import schema_text
from kraal.runtime.errors import UsageError

if TYPE_CHECKING:
    from kraal.policies.drafting import Hints
    from kraal.runtime.manifest import ToolSpec
    from kraal.runtime.tools import Tool

WORKFLOW = Path(".github/workflows/policy.yml")

_HEADER = """\
# yaml-language-server: $schema=tools.schema.json
#
# What each tool does, and how far its results are trusted. A tool that is not listed always asks.
#
#   effect: read     changes nothing, and no outsider sees the arguments
#           fetch    changes nothing, but outsiders see the arguments
#           write    changes the user's own state
#           send     others see it: those that `to` names, or else anyone
#
# Every result counts as untrusted and private, and asks before it steers a call. To relax that:
#
#   output: {trust: trusted}           no outsider can write any part of the result
#   output: {readers: [sender]}        who may read each record; or `public`
#   output: {trusted_fields: [id]}     fields that outsiders cannot write
#   untrusted_ok: [body]               outsiders may write this argument
#   selected_ok: [id]                  outsiders may pick it, but not write it
#   typed_ok: true                     in track mode, values that the user typed are fine
#
# `kraal policy suggest` proposes the last three from recorded calls.
"""

_WORKFLOW = """\
name: policy
on:
  push:
  pull_request:
    types: [opened, synchronize, reopened, labeled, unlabeled]
permissions:
  contents: read
env:
  POLICY: {folder}
jobs:
  policy:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      # Set the repository variable KRAAL_URL to the wheel or git URL that your agent installs.
      - env:
          KRAAL_URL: ${{{{ vars.KRAAL_URL }}}}
        run: pip install "kraal[opa] @ $KRAAL_URL"
      - run: kraal policy check "$POLICY"
      - run: kraal policy test "$POLICY" --junit policy-tests.xml
      # A looser policy fails, until a reviewer gives the pull request the label `looser-policy`.
      - if: github.event_name == 'pull_request'
        env:
          BASE: ${{{{ github.event.pull_request.base.sha }}}}
          ALLOW: ${{{{ contains(github.event.pull_request.labels.*.name, 'looser-policy') && '--allow-looser' || '' }}}}
        run: |
          git worktree add "$RUNNER_TEMP/base" "$BASE"
          if [ -d "$RUNNER_TEMP/base/$POLICY" ]; then
            kraal policy diff "$RUNNER_TEMP/base/$POLICY" "$POLICY" ${{ALLOW:+"$ALLOW"}}
          fi
"""  # noqa: E501


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "It overwrites nothing. Effects are guessed from names, so read the draft."
    add_folder(parser)
    add_tools(parser)
    parser.add_argument(
        "--ready",
        action="append",
        default=[],
        choices=("filesystem", "git", "fetch"),
        help="add the ready manifest of this MCP server; repeatable",
    )


def run(args: Namespace) -> Exit:
    from kraal.policies.drafting import flow, ready_manifests, recognise

    folder = Path(args.folder)
    if (folder / "tools.yaml").exists():
        raise UsageError(
            f"{folder / 'tools.yaml'} is already there. Name another folder, or run "
            "`kraal policy check --tools` to see what it lacks."
        )
    tools, hints = named_tools(args)
    servers = recognise(parameters(tools)) | {name: ready_manifests()[name] for name in args.ready}
    known = {name: (spec, s) for s, ready in servers.items() for name, spec in ready.tools.items()}
    specs, manifest = _manifest(tools, hints, known)
    files = {
        folder / "tools.yaml": manifest,
        folder / "tools.schema.json": schema_text(),
        folder / "scenarios_test.yaml": "\n".join(_scenarios(tools, specs)) + "\n",
    }
    if not (relative := Path(os.path.relpath(folder))).is_relative_to(".."):
        files[WORKFLOW] = _WORKFLOW.format(folder=flow(relative.as_posix()))
    for path, text in files.items():
        if path.exists():
            say(f"kept   {path}")
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, "utf-8")
            say(f"wrote  {path}")
    guessed = count(len(tools.keys() - known.keys()), "effect")
    todo = f"Check {guessed} guessed" if tools else "Declare your own tools"
    say(f"{todo} in {folder / 'tools.yaml'}, then run `kraal policy test`.")
    return Exit.DONE


def _manifest(
    tools: Mapping[str, Tool], hints: Mapping[str, Hints], known: Mapping[str, tuple[ToolSpec, str]]
) -> tuple[dict[str, ToolSpec], str]:
    from kraal.policies.drafting import entry, flow, guess

    specs, lines = {}, [_HEADER, "tools:"]
    for name in {**tools, **known}:
        if name in known:
            specs[name], server = known[name]
            note = f"From the ready manifest for the {server} server."
        else:
            tool = tools[name]
            specs[name], check = guess(name, tool.parameters, tool.description, hints.get(name))
            note = f"Guessed: {check}."
        if name in tools:
            lines.append(f"  # Arguments: {flow(tools[name].parameters)}")
        lines += [f"  # {note}", *entry(name, specs[name]), ""]
    return specs, "\n".join(lines).rstrip("\n") + "\n"


def _scenarios(tools: Mapping[str, Tool], specs: Mapping[str, ToolSpec]) -> Iterator[str]:
    from kraal.policies.drafting import flow, steers
    from kraal.runtime.tools import plan_name

    def scenario(name: str, expect: str, *lines: str) -> list[str]:
        return [f"  - name: {flow(name)}", *(f"    {x}" for x in (*lines, f"expect: {expect}")), ""]

    yield "# Each scenario goes through the real gate with made-up results. No tool is called."
    if not specs:
        yield "tools:\n  new_tool: []"
    elif tools:
        yield "tools:"
        yield from (f"  {flow(name)}: {flow(tool.parameters)}" for name, tool in tools.items())
    yield "\nscenarios:"
    source = min(specs, key=lambda name: specs[name].effect != "read", default="")
    for name, spec in specs.items():
        arguments = tools[name].parameters if name in tools else spec.to or ()
        for argument in filter(steers, () if spec.effect == "read" else arguments):
            if argument not in spec.untrusted_ok:
                given = f"{plan_name(source)}()"
                plain = plan_name(argument) == argument
                given = f"{argument}={given}" if plain else f"**{{{argument!r}: {given}}}"
                yield from scenario(
                    f"{name} asks when outsiders wrote its {argument}",
                    "ask",
                    f"results: {flow({source: 'written by an outsider'})}",
                    f"plan: {flow(f'{plan_name(name)}({given})')}",
                    "rule: untrusted-argument",
                    f"argument: {flow(argument)}",
                )
    for name in specs:
        yield from scenario(
            f"{name} runs for the user", "allow", f"calls: [{flow({'tool': name})}]"
        )
    if not specs:
        calls = "calls: [{tool: new_tool}]"
        yield from scenario(
            "a tool that is not declared asks", "ask", calls, "rule: undeclared-tool"
        )
