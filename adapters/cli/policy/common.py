"""What the policy commands share."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from typing import IO, TYPE_CHECKING

from kraal.runtime.text import one_line

if TYPE_CHECKING:
    from kraal.runtime.tools import Tool


def add_folder(parser: ArgumentParser) -> None:
    parser.add_argument(
        "folder", nargs="?", default="policy", metavar="DIR", help="the policy (default: policy)"
    )


def named_tools(args: Namespace) -> dict[str, Tool]:
    """What `--tools` names. Their code is imported, and none of them is called."""
    from kraal.adapters.cli.toolfiles import load_tools
    from kraal.frameworks import as_tool

    return {tool.name: tool for tool in map(as_tool, load_tools(args.tools)[0])}


def parameters(tools: Mapping[str, Tool]) -> dict[str, tuple[str, ...]]:
    return {name: tool.parameters for name, tool in tools.items()}


def say(*lines: str, file: IO[str] | None = None) -> None:
    """Each stays one line, whatever names and messages it quotes."""
    for line in lines:
        print(one_line(line), file=file or sys.stdout)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
