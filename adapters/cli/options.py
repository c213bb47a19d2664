"""The options that commands share, and the `Kraal` that they describe."""

from __future__ import annotations

import os
import shlex
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from kraal.runtime.errors import UsageError

if TYPE_CHECKING:
    from kraal import Kraal
    from kraal.runtime.ledger import Ledger
    from kraal.runtime.store import Store

# What a session keeps of its command line, so that resuming it or undoing it needs only its id.
_KEPT = ("tools", "mcp", "policy", "opa", "model", "base_url", "extractor")
_NOTE = "command-line"


def add_state(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--state",
        metavar="DIR|URL",
        help="the store: a folder or a PostgreSQL URL (default: $KRAAL_STATE, or one for the user)",
    )


def add_tools(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--tools",
        metavar="FILE",
        action="append",
        default=[],
        help="a Python file or module of tools, or FILE:name,name for some of them; repeatable",
    )


def add_setup(parser: ArgumentParser) -> None:
    """All that `open_kraal` reads."""
    add_tools(parser)
    parser.add_argument("--mcp", metavar="FILE", help="take the tools of these MCP servers")
    parser.add_argument("--policy", metavar="DIR", help="the folder with tools.yaml and any Rego")
    parser.add_argument(
        "--workspace", metavar="DIR", help="a folder that the agent may work on, in a sandbox"
    )
    parser.add_argument("--opa", metavar="URL", help="judge on this OPA server, not in process")
    add_state(parser)


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON, for programs")


@contextmanager
def open_kraal(args: Namespace, *, connect: bool = True, **keywords: Any) -> Iterator[Kraal]:
    """Without `connect`, the MCP servers are left for the caller to start."""
    from kraal import Kraal
    from kraal.adapters.cli.toolfiles import load_tools, loaded_from

    tools, resolvers = load_tools(args.tools)
    sources = loaded_from(args.workspace) if args.workspace else []
    keywords |= {"opa": args.opa, "resolvers": resolvers}
    keywords["sources"] = [*sources, args.mcp] if args.mcp else sources
    with Kraal(tools, args.policy, args.workspace, args.state, **keywords) as kraal:
        if not (args.mcp and connect):
            yield kraal
            return
        from kraal.adapters.mcp import Servers

        with Servers(args.mcp) as servers:
            yield kraal.with_tools(servers.tools(taken=kraal.tools))


def open_store(args: Namespace) -> closing[Store]:
    """For commands that read. A misspelt `--state` must not pass for an empty store."""
    from kraal.runtime.store import Store

    place = args.state or os.environ.get("KRAAL_STATE")
    if place and "://" not in place and not Path(place, "kraal.db").expanduser().exists():
        raise UsageError(f"There is no store in {place}. Give the agent's own `state` folder.")
    return closing(Store(place))


def remember(args: Namespace, ledger: Ledger) -> None:
    from kraal.adapters.cli.toolfiles import absolute

    kept: dict[str, Any] = {name: getattr(args, name, None) for name in _KEPT}
    kept["tools"] = list(map(absolute, args.tools))
    for name in ("model", "extractor"):
        kept[name] = kept[name] and absolute(kept[name])
    for name in ("policy", "mcp"):
        kept[name] = kept[name] and os.path.abspath(kept[name])
    ledger.set_note(_NOTE, kept | {"folder": os.getcwd()})


def recall(args: Namespace, store: Store, session: str) -> None:
    """Fill in the options that were left out with those that the session last ran under."""
    workspace = store.session(session).workspace
    if args.workspace and str(Path(args.workspace).expanduser().resolve()) != workspace:
        has = f"works on {workspace}" if workspace else "has no workspace"
        raise UsageError(f"Session {session} {has}. Leave out --workspace, or start a new one.")
    args.workspace = workspace
    kept = store.ledger(session).note(_NOTE) or {}
    if getattr(args, "model", None):
        kept.pop("base_url", None)  # It was the address of another model.
    for name in _KEPT:
        if name in kept and not getattr(args, name, None):
            setattr(args, name, kept[name])


def sessions_here(store: Store, workspace: str | None) -> list[str]:
    """Those of this workspace, or else of the current folder. Newest first."""
    here = Path(workspace or ".").expanduser().resolve()

    def is_here(id: str, root: str | None) -> bool:
        if workspace:
            return root == str(here)
        started = (store.ledger(id).note(_NOTE) or {}).get("folder")
        return started == str(here) or bool(root and here.is_relative_to(root))

    return [info.id for info in store.sessions(1000) if is_here(info.id, info.workspace)]


def state_option(args: Namespace) -> str:
    """For a command that we suggest. A URL may hold a password, so it is not repeated."""
    if not args.state:
        return ""
    return f" --state {'URL' if '://' in args.state else shlex.quote(args.state)}"


def count(text: str) -> int:
    if not text.isdecimal() or len(text) > 12:
        raise ArgumentTypeError("give a whole number")
    return int(text)


def has_terminal(output: TextIO | None = None) -> bool:
    """Whether a person can be asked. An answer never comes from a pipe."""
    return bool(sys.stdin) and sys.stdin.isatty() and (output or sys.stdout).isatty()


def read_text(name: str) -> str:
    """A file that the user named, or standard input for `-`."""
    try:
        return (sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()).decode(
            "utf-8-sig"
        )
    except OSError as error:
        raise UsageError(f"Cannot read {name}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
