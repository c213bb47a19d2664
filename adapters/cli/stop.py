"""`kraal stop`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from kraal.adapters.cli import Exit, options
from kraal.runtime.text import one_line


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "It is for good. `kraal audit sessions` lists the ids."
    parser.add_argument("session", help="its id")
    parser.add_argument("--reason", default="stopped by the operator", help="for the audit log")
    options.add_state(parser)


def run(args: Namespace) -> Exit:
    with options.open_store(args) as store, store.db.transaction(durable=True):
        store.ledger(args.session).stop(args.reason)
        for request in store.approvals.waiting(args.session):  # Or the agent would wait for ever.
            store.approvals.answer(request.id, False)
    print(f"Stopped {one_line(args.session)}: it starts no further call, and commits no change.")
    return Exit.DONE
