"""`kraal policy diff`."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace

from kraal.adapters.cli import Exit, options
from kraal.adapters.cli.policy.common import add_tools, count, named_tools, parameters, say


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "It replays generated calls, and those recorded in the store."
    parser.add_argument("old", metavar="OLD", help="a policy folder or bundle")
    parser.add_argument("new", metavar="NEW", help="another")
    parser.add_argument(
        "--allow-looser", action="store_true", help="exit with 0 even if NEW is looser"
    )
    add_tools(parser)
    options.add_state(parser)
    options.add_json(parser)


def run(args: Namespace) -> Exit:
    from kraal.adapters.cli.policy.history import history
    from kraal.policies import diff_policies, load_policy

    old, new = load_policy(args.old), load_policy(args.new)
    with options.open_store(args) as store:
        known = () if args.state else {*old.manifest.tools, *new.manifest.tools}
        recorded = [call.action for call in history(store, None, known)]
    found = diff_policies(old, new, recorded, parameters(named_tools(args)[0]))
    looser = sum(difference.looser for difference in found)
    if args.json:
        print(json.dumps({"looser": bool(looser), "differences": [d._asdict() for d in found]}))
    else:
        for difference in found:
            direction = "LOOSER " if difference.looser else "tighter"
            say(f"{direction}  {difference.kind:<9}  {difference}")
        outcome = f"{looser} looser, {len(found) - looser} tighter" if found else "No differences"
        say(f"{outcome}, on generated calls and {count(len(recorded), 'recorded call')}.")
    return Exit.FAILED if looser and not args.allow_looser else Exit.DONE
