"""`kraal mcp`: the gateway between an MCP client and its servers."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kraal.adapters.cli import Exit, models, options
from kraal.runtime.errors import UsageError

if TYPE_CHECKING:
    from kraal import Session

LOOPBACK = ("127.0.0.1", "localhost", "::1")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("servers", metavar="FILE", nargs="?", help="the same as --mcp FILE")
    parser.add_argument(
        "--mode",
        choices=("plan", "track"),
        default="plan",
        help="plan (default) offers run_plan and hides untrusted results; track offers the tools",
    )
    options.add_setup(parser)
    parser.add_argument(
        "--extractor", metavar="MODEL", help="the model for `extract` in plans, as for `kraal run`"
    )
    parser.add_argument("--base-url", metavar="URL", help="where that model is served")
    parser.add_argument(
        "--untrusted",
        action="store_true",
        help="the client also reads outside text by other means, so start out untrusted",
    )
    parser.add_argument(
        "--no-enforce", action="store_true", help="only record verdicts: every call runs"
    )
    parser.add_argument("--session", metavar="ID", help="work in this session, not the file's own")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument(
        "--http", metavar="[HOST:]PORT", type=_address, help="serve over HTTP, not stdio"
    )
    instead.add_argument(
        "--reset",
        action="store_true",
        help="a new conversation has begun: forget what the model has seen, and exit",
    )
    instead.add_argument("--show", metavar="HANDLE", help="print a hidden result, and exit")
    parser.add_argument("--no-token", action="store_true", help="let any local program connect")
    parser.set_defaults(model=None)


def run(args: Namespace) -> Exit:
    import asyncio
    import logging

    if args.no_token and not (args.http and args.http[0] in LOOPBACK):
        raise UsageError("--no-token goes with --http on loopback. Other hosts need a token.")
    if bool(args.servers) == bool(args.mcp):
        raise UsageError("Name one `mcpServers` file, such as `kraal mcp servers.json`.")
    args.mcp = str(Path(args.servers or args.mcp).expanduser())
    if args.reset or args.show:
        return _attend(args)
    logging.basicConfig(format="kraal: %(message)s")
    logging.getLogger("kraal").setLevel(logging.INFO)
    asyncio.run(_serve(args))
    return Exit.DONE


async def _serve(args: Namespace) -> None:
    from kraal.adapters.mcp import Servers
    from kraal.adapters.mcp.catalogue import Catalogue
    from kraal.adapters.mcp.serving import find_token, serve
    from kraal.runtime.hosts import UNSEEN

    def opened(session: Session) -> None:
        options.remember(args, session.ledger)
        if args.untrusted:
            session.observe(UNSEEN)

    keywords: dict[str, Any] = {"mode": args.mode, "enforce": not args.no_enforce}
    if args.extractor:
        model = models.load_extractor(args)
        keywords["extractor"] = lambda question: str(model.invoke(question.messages).text)
    servers = Servers(args.mcp, log=sys.stderr)
    with options.open_kraal(args, connect=False, **keywords) as kraal:
        listener = args.http and _listen(*args.http)
        token = find_token(kraal.store.folder) if listener and not args.no_token else None
        async with servers:
            await serve(Catalogue(servers, kraal, args.session, opened), listener, token)


def _attend(args: Namespace) -> Exit:
    """What an operator does from another terminal, while the gateway runs or not."""
    from kraal import Kraal
    from kraal.adapters.mcp.sessions import Sessions

    with options.open_store(args) as store:
        sessions = Sessions(store, Path(args.mcp))
        if args.reset:
            if args.session:
                raise UsageError("A named session cannot be reset. Give the gateway a new name.")
            sessions.reset()
            print("The next call starts a new session, as if the model had seen nothing.")
            return Exit.DONE
        id = store.session(args.session or sessions.latest()).id
    placeholder = "{{" + args.show.strip("{} ") + "}}"
    with Kraal(state=args.state) as kraal:
        if (text := kraal.session(id).expand(placeholder)) == placeholder:
            raise UsageError(f"Session {id} has no handle {args.show}. Give one such as result_1.")
    print(text)
    return Exit.DONE


def _address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not port.isdecimal() or int(port[:6]) > 65535:
        raise ArgumentTypeError("give a port, such as 8000 or 127.0.0.1:8000")
    return host.strip("[]") or LOOPBACK[0], int(port)


def _listen(host: str, port: int) -> Any:
    import socket

    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise UsageError(f"Cannot listen on {host}:{port}: {error}. Choose another.") from None
