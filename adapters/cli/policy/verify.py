"""`kraal policy verify`."""

from __future__ import annotations

import json
import tempfile
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from kraal.adapters.cli import Exit, options
from kraal.adapters.cli.policy.common import say
from kraal.runtime.errors import UsageError

if TYPE_CHECKING:
    from kraal.runtime.verification import Verification


def configure(parser: ArgumentParser) -> None:
    parser.epilog = (
        "No tool is run. The policy defaults to policy/, and the store to an empty one. "
        "It exits with 1 unless the plan is certified."
    )
    parser.add_argument("plan", metavar="PLAN", help="the plan's file (- reads stdin)")
    options.add_setup(parser)
    parser.add_argument("--session", metavar="ID", help="as the next plan of this session")
    options.add_json(parser)


def run(args: Namespace) -> Exit:
    source = options.read_text(args.plan)
    with ExitStack() as stack:
        if args.session:
            with options.open_store(args) as store:
                options.recall(args, store, args.session)
        else:
            args.policy = args.policy or "policy"
            args.state = args.state or stack.enter_context(tempfile.TemporaryDirectory())
        if not (args.tools or args.mcp or args.workspace):
            raise UsageError("Name the plan's tools, with --tools, --mcp or --workspace.")
        kraal = stack.enter_context(options.open_kraal(args))
        verified = kraal.session(args.session).verify_plan(source)
    if args.json:
        print(json.dumps(_as_data(verified)))
    else:
        say(*str(verified).split("\n"))
    return Exit.DONE if verified.certified else Exit.FAILED


def _as_data(verified: Verification) -> dict[str, Any]:
    calls = [
        {
            "line": call.line,
            "tool": call.tool,
            "decision": call.decision,
            "certain": call.certain,
            "reasons": [reason._asdict() for reason in call.reasons],
            "labels": {name: label.to_json() for name, label in call.labels.items()},
        }
        for call in verified.calls
    ]
    return {"certified": verified.certified, "refusal": verified.refusal, "calls": calls}
