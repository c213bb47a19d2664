"""What the policy commands share."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from typing import IO, TYPE_CHECKING

from kraal.adapters.cli import options
from kraal.runtime.text import one_line

if TYPE_CHECKING:
    from kraal.policies.drafting import Hints
    from kraal.runtime.tools import Tool


def add_folder(parser: ArgumentParser) -> None:
    parser.add_argument(
        "folder", nargs="?", default="policy", metavar="DIR", help="the policy (default: policy)"
    )


def add_tools(parser: ArgumentParser) -> None:
    options.add_tools(parser)
    parser.add_argument("--mcp", metavar="FILE", help="start these MCP servers to list their tools")


def named_tools(args: Namespace) -> tuple[dict[str, Tool], dict[str, Hints]]:
    """What `--tools` and `--mcp` name, and what servers say of theirs. None of them is called."""
    from kraal.adapters.cli.toolfiles import load_tools
    from kraal.frameworks import as_tool
    from kraal.policies.drafting import Hints

    tools, hints = {tool.name: tool for tool in map(as_tool, load_tools(args.tools)[0])}, {}
    if args.mcp:
        from kraal.adapters.mcp import Servers

        with Servers(args.mcp) as servers:
            for name, remote in servers.remotes(taken=tools).items():
                tools[name] = remote.as_tool(name)
                if said := remote.definition.annotations:
                    hints[name] = Hints(said.read_only_hint is False, said.open_world_hint is True)
    return tools, hints


def parameters(tools: Mapping[str, Tool]) -> dict[str, tuple[str, ...]]:
    return {name: tool.parameters for name, tool in tools.items()}


def say(*lines: str, file: IO[str] | None = None) -> None:
    """Each stays one line, whatever names and messages it quotes."""
    for line in lines:
        print(one_line(line), file=file or sys.stdout)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
