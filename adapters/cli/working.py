"""What `kraal run` and `kraal chat` share: their options, and the session that they work in."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from kraal.adapters.cli import models, options
from kraal.runtime.errors import UsageError

if TYPE_CHECKING:
    from kraal import Kraal, Session

LATEST = ""


def add_options(parser: ArgumentParser) -> None:
    models.add_model(parser)
    options.add_setup(parser)
    parser.add_argument(
        "--mode",
        choices=("plan", "track"),
        help="plan (default) hides untrusted results from the model; track shows them",
    )
    parser.add_argument(
        "--no-enforce", action="store_true", help="only record verdicts: every call runs"
    )
    parser.add_argument(
        "--max-steps",
        metavar="N",
        type=options.count,
        default=100,
        help="the most model calls for one request (default: 100)",
    )
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--session", metavar="ID", help="work in this session, new or not")
    which.add_argument(
        "--resume",
        metavar="ID",
        nargs="?",
        const=LATEST,
        help="go on with a session, under its own options (default: this folder's latest)",
    )


def recall(args: Namespace) -> None:
    """Settles `args.session`, and takes over the options of one that exists."""
    from contextlib import closing

    from kraal.runtime.store import Store

    if args.resume is None and args.session is None:
        return
    with closing(Store(args.state)) if args.resume is None else options.open_store(args) as store:
        if args.resume == LATEST:
            if not (here := options.sessions_here(store, args.workspace)):
                raise UsageError("This folder has no session. `kraal audit sessions` lists all.")
            args.resume = here[0]
        args.session = args.resume or args.session
        try:
            mode = store.session(args.session).mode
        except UsageError:
            if args.resume:
                raise
            return
        if args.mode not in (None, mode):
            raise UsageError(f"Session {args.session} is in {mode} mode. Leave out --mode.")
        args.mode = mode
        options.recall(args, store, args.session)


@contextmanager
def open_session(args: Namespace, **keywords: Any) -> Iterator[tuple[Kraal, Session]]:
    mode, enforce = args.mode or "plan", not args.no_enforce
    with options.open_kraal(args, mode=mode, enforce=enforce, **keywords) as kraal:
        session = kraal.session(args.session)
        options.remember(args, session.ledger)
        yield kraal, session
