"""The `kraal` command.

Each command is a module of this package with `configure(parser)` and `run(args) -> Exit`. Only the
one that was asked for is imported, and it imports what is heavy inside `run`.
"""

from __future__ import annotations

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from enum import IntEnum
from importlib import import_module

from kraal.runtime.errors import KraalError, UsageError
from kraal.runtime.text import inert

COMMANDS = {
    "demo": "see an attack stopped and a change undone, with no key or network",
    "chat": "talk to an agent, with its plans and audit log in view",
    "run": "carry out one request, or run a plan",
    "approvals": "list and answer the calls that wait for a person",
    "audit": "read, check and export the audit log",
    "stop": "stop a session, wherever it runs",
    "init": "draft a policy, its tests and a CI workflow from your tools",
    "policy": "check, test, explain, compare and build policies",
    "undo": "take actions back, or redo them",
    "mcp": "stand between an MCP client and its servers",
    "risk": "measure a model's risk aversion, and make data and payments that teach it",
    "doctor": "report what works on this machine, and how to fix the rest",
}


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    USAGE = 2
    DENIED = 3
    WAITING = 4
    INTERRUPTED = 130
    PIPE_CLOSED = 141


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.formatwarning = lambda message, *_, **__: f"kraal: warning: {inert(str(message))}\n"
    try:
        code = _dispatch(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
        return code
    except KeyboardInterrupt:
        print("kraal: interrupted", file=sys.stderr)
        return Exit.INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit.
        return Exit.PIPE_CLOSED
    except Exception as error:
        print(f"kraal: {describe(error)}", file=sys.stderr)
        return Exit.USAGE if isinstance(error, UsageError) else Exit.FAILED


def describe(error: Exception) -> str:
    if os.environ.get("KRAAL_DEBUG"):
        import traceback

        return inert("".join(traceback.format_exception(error)))
    if isinstance(error, KraalError | OSError):
        return inert(str(error))
    return inert(f"{type(error).__name__}: {error}\nSet KRAAL_DEBUG=1 to see the traceback.")


def _dispatch(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="kraal",
        description="Confine what an LLM agent can do with its tools.",
        epilog="Exit codes: 0 done, 1 failed, 2 wrong use, 3 denied, 4 waits for approval.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        sentence = f"{summary[0].upper()}{summary[1:]}."
        command = commands.add_parser(name, help=summary, description=sentence, allow_abbrev=False)
        if argv[:1] == [name]:
            module = import_module(f"{__name__}.{name}")
            module.configure(command)
            return int(module.run(command.parse_args(argv[1:])))
    if parser.parse_args(argv).version:
        from importlib.metadata import version

        print("kraal", version("kraal"))
    else:
        parser.print_help()
    return Exit.DONE
