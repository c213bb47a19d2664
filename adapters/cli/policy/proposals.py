"""`kraal policy proposals`."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kraal.adapters.cli import Exit, options
from kraal.adapters.cli.policy.common import say
from kraal.runtime.errors import UsageError
from kraal.runtime.text import inert

if TYPE_CHECKING:
    from kraal.policies.proposals import Finding, Proposal
    from kraal.runtime.store import Store


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "With no verb, it shows each open proposal with its finding."
    parser.add_argument("verb", nargs="?", choices=("show", "accept", "dismiss"))
    parser.add_argument("id", nargs="?", help="the id of a proposal")
    parser.add_argument(
        "--policy",
        metavar="DIR",
        help="the policy that judges, and that accept edits (default: the one its session had)",
    )
    parser.add_argument("--allow-looser", action="store_true", help="accept it even if looser")
    options.add_state(parser)
    options.add_json(parser)


def run(args: Namespace) -> Exit:
    from kraal.policies.proposals import close_proposal, open_proposals

    if bool(args.verb) != bool(args.id):
        raise UsageError("show, accept and dismiss each take one proposal's id.")
    with options.open_store(args) as store:
        proposals = [p for p in open_proposals(store) if args.id in (None, p.id)]
        if args.id and not proposals:
            raise UsageError(f"No proposal {args.id} is open. `kraal policy proposals` lists them.")
        if args.verb in ("accept", "dismiss"):
            if args.verb == "accept":
                _accept(store, proposals[0], args)
            close_proposal(store, proposals[0], outcome := f"{args.verb}ed")
            if args.json:
                print(json.dumps({"id": args.id, "outcome": outcome}))
            else:
                say(f"{outcome.title()} {args.id}. Sessions that have started keep their rules.")
        elif args.json:
            print(json.dumps([_as_data(p, _judge(store, p, args)) for p in proposals]))
        else:
            for proposal in proposals:
                _show(proposal, _judge(store, proposal, args))
            hint = "Answer with `kraal policy proposals accept ID --policy DIR`, or `dismiss ID`."
            say(hint if proposals else "No proposal is open.")
    return Exit.DONE


def _judge(store: Store, proposal: Proposal, args: Namespace) -> Finding:
    from kraal.adapters.cli.policy.history import history
    from kraal.policies import load_policy, policy_from_files
    from kraal.policies.proposals import judge

    if args.policy:
        current = load_policy(args.policy)
    else:
        current = policy_from_files(store.policy_files(store.session(proposal.session).policy))
    return judge(proposal, current, [call.action for call in history(store, proposal.session)])


def _accept(store: Store, proposal: Proposal, args: Namespace) -> None:
    from kraal.policies import load_policy
    from kraal.policies.proposals import INSTRUCTIONS

    if proposal.file == INSTRUCTIONS:
        raise UsageError("Kraal does not hold the instructions. Edit them, then dismiss this.")
    if not (args.policy and Path(args.policy).is_dir()):
        raise UsageError("Name the policy's folder to edit, with --policy DIR.")
    finding = _judge(store, proposal, args)
    if finding.problem:
        raise UsageError(f"Nothing was changed, as it would not load. {finding.problem}")
    if finding.looser and not args.allow_looser:
        raise UsageError(
            f"Nothing was changed, as it is looser. Read `kraal policy proposals show {args.id}`, "
            "and add --allow-looser if you agree."
        )
    text = proposal.applied(load_policy(args.policy).files)
    Path(args.policy, proposal.file).write_text(text, "utf-8")


def _show(proposal: Proposal, finding: Finding) -> None:
    say(f"Proposal {proposal.id}, for {proposal.file}", f"The agent says: {proposal.why}")
    if not proposal.label.trusted:
        sources = ", ".join(sorted(proposal.label.sources)) or "what the model had read"
        say(f"Outsiders may have written it, by way of {sources}.")
    # Set off, so that no line of it can pass for the finding.
    print(*(f"  | {line}" for line in inert(finding.diff).split("\n")), sep="\n")
    for difference in finding.differences:
        say(f"{'LOOSER ' if difference.looser else 'tighter'}  {difference.kind:<9}  {difference}")
    verdict = "it is looser" if finding.looser else "no call was found that it lets through"
    say(f"Finding: {f'it would not load. {finding.problem}' if finding.problem else verdict}", "")


def _as_data(proposal: Proposal, finding: Finding) -> dict[str, Any]:
    return {
        "id": proposal.id,
        "file": proposal.file,
        "why": proposal.why,
        "label": proposal.label.to_json(),
        "diff": finding.diff,
        "looser": finding.looser,
        "problem": finding.problem,
        "differences": [difference._asdict() for difference in finding.differences],
    }
