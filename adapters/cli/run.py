"""`kraal run`: one request, or one plan."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace

from kraal.adapters.cli import Exit, options


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--plan", metavar="FILE", required=True, help="run this plan (- for stdin)")
    options.add_setup(parser)
    options.add_json(parser)


def run(args: Namespace) -> Exit:
    from kraal.runtime.showing import as_json, as_text
    from kraal.runtime.text import inert

    source = options.read_text(args.plan)
    with options.open_kraal(args) as kraal:
        session = kraal.session()
        options.remember(args, session.ledger)
        outcome = session.run_plan(source)
    if args.json:
        print(as_json({"status": outcome.status, "session": session.id, "value": outcome.value}))
    elif outcome.status == "done":
        print(inert(as_text(outcome.value)))
    else:
        print(inert(outcome.message), file=sys.stderr)
    return Exit[outcome.status.upper()]
