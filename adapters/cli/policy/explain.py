"""`kraal policy explain`."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

from kraal.adapters.cli import Exit, options
from kraal.adapters.cli.policy.common import say
from kraal.runtime.errors import UsageError

if TYPE_CHECKING:
    from kraal.adapters.cli.policy.history import Recorded
    from kraal.policies.policy import RegoPolicy
    from kraal.runtime.actions import Reason

_FROM_THE_USER = "Have the user give `{argument}`, or declare its source `trust: trusted` if it is."
_READERS = "Have the user name the recipient, or widen `readers` of {sources} if that is right."
_ADVICE = {
    "untrusted-argument": _FROM_THE_USER,
    "selected-argument": _FROM_THE_USER,
    "untrusted-author": "Use plan mode, in which the model does not read what {sources} returned.",
    "untrusted-link": "Leave the link out, or type it in your request.",
    "sensitive-data": "Approve it, or make this call in a session that has not read such data.",
    "private-argument": _READERS,
    "private-condition": _READERS,
    "private-context": _READERS,
    "private-object": _READERS,
    "private-progress": "Make this call before the plan uses {sources}, or give {tool} a `to`.",
    "undeclared-tool": "Declare {tool} in tools.yaml.",
    "repeat": "Repair the plan from where it failed, without making this call again.",
    "tool-source": "Make this change yourself, or approve it.",
    "host-file": "Make this change yourself, or approve it.",
    "protected-path": "Nothing lets an agent do this. Make the change yourself.",
}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "call", nargs="?", help="such as send_email#3, or 3 (default: the latest not allowed)"
    )
    parser.add_argument("--session", metavar="ID", help="default: the latest that has such a call")
    parser.add_argument("--policy", metavar="DIR", help="judge it anew by this policy")
    options.add_state(parser)
    options.add_json(parser)


def run(args: Namespace) -> Exit:
    from kraal.adapters.cli.policy.history import history
    from kraal.policies import load_policy, policy_from_files

    with options.open_store(args) as store:
        call = next((c for c in history(store, args.session) if _is_meant(c, args.call)), None)
        if call is None:
            what = f"no call {args.call}" if args.call else "no call that was asked about or denied"
            raise UsageError(f"The store has {what}. `kraal audit tail` lists the calls.")
        stored = store.policy_files(call.policy)
    policy = load_policy(args.policy) if args.policy else policy_from_files(stored)
    facts = _explain(policy, call, anew=bool(args.policy))
    if args.json:
        print(json.dumps(facts))
    else:
        _show(facts)
    return Exit.DONE


def _is_meant(call: Recorded, name: str | None) -> bool:
    if name is None:
        return bool(call.verdict["decision"] != "allow")
    return name in (call.action.id, *call.action.id.rpartition("#")[::2])


def _explain(policy: RegoPolicy, call: Recorded, anew: bool) -> dict[str, Any]:
    from kraal.policies.advice import remedy
    from kraal.policies.diff import replay
    from kraal.runtime.actions import Reason
    from kraal.runtime.audit import label_body

    action = call.action
    # What was recorded includes the reasons of guards and people, which a replay lacks.
    decision = call.verdict["decision"]
    reasons = [Reason(**reason) for reason in call.verdict.get("reasons", ())]
    if anew:
        verdict = replay(policy, action)
        decision, reasons = verdict.decision, list(verdict.reasons)
    advice = []
    if decision != "allow":
        if opt_ins := remedy(policy, policy.manifest, action):
            advice.append(f"In tools.yaml, {' and '.join(map(str, opt_ins))}.")
        advice += [_advise(policy, action.tool, reason) for reason in reasons]
    return {
        "action": action.id,
        "session": action.session,
        "decision": decision,
        "labels": {name: label_body(label) for name, label in action.labels.items()},
        "reasons": [reason._asdict() for reason in reasons],
        "advice": list(dict.fromkeys(filter(None, advice))),
    }


def _advise(policy: RegoPolicy, tool: str, reason: Reason) -> str:
    if reason.rule in _ADVICE:
        sources = ", ".join(dict.fromkeys(source.partition("#")[0] for source in reason.sources))
        facts = {"tool": tool, "argument": reason.argument, "sources": sources or "its source"}
        return _ADVICE[reason.rule].format(**facts)
    places = [
        mention["place"]
        for mention in policy.program.mentions
        if mention["name"] in ("deny", "ask")
        and tool in (mention["tools"] or [tool])
        and mention["rule"] == reason.rule
    ]
    return f"Change your own rule at {' or '.join(places)}." if places else ""


def _show(facts: dict[str, Any]) -> None:
    say(f"{facts['action']} in session {facts['session']}: {facts['decision']}")
    if facts["labels"]:
        say("", "Arguments")
    for name, label in facts["labels"].items():
        readers = label["readers"]
        readers = readers if isinstance(readers, str) else f"readable by {readers}"
        origin = f", from {', '.join(label['sources'])}" if label["sources"] else ""
        say(f"  {name}: {label['level']}, {readers}{origin}")
    say("", "Why")
    for reason in facts["reasons"]:
        origin = f" It came from {', '.join(reason['sources'])}." if reason["sources"] else ""
        say(f"  {reason['rule']}: {reason['message']}{origin}")
    if not facts["reasons"]:
        say("  No rule asks about it or denies it.")
    if facts["advice"]:
        say("", "What would change it", *(f"  {line}" for line in facts["advice"]))
