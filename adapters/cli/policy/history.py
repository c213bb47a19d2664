"""The calls that a store has recorded, with what became of them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from kraal.policies.manifest import read_manifest
from kraal.runtime.actions import Action
from kraal.runtime.manifest import Manifest
from kraal.runtime.store import Store
from kraal.runtime.typed import is_typed

SESSIONS = 1000


class Recorded(NamedTuple):
    action: Action
    verdict: dict[str, Any]
    """Its latest record in the audit log that was not an `allow`, or else its latest."""
    answers: list[str]
    policy: str
    """The digest of its session's policy."""


def history(store: Store, session: str | None, tools: Collection[str] = ()) -> Iterator[Recorded]:
    """Newest first. One store serves many agents: `tools` keeps the sessions that used any."""
    manifests: dict[str, Manifest] = {}
    for info in [store.session(session)] if session else store.sessions(SESSIONS):
        ledger = store.ledger(info.id)
        calls = ledger.history()
        if tools and not session and not any(call.tool in tools for call in calls):
            continue
        if info.policy not in manifests:
            manifests[info.policy] = read_manifest(store.policy_files(info.policy), "")
        verdicts, answers = {}, defaultdict(list)
        for record in store.audit.read(session=info.id):
            if record.kind == "answer":
                answers[record.body["action"]].append(record.body["answer"])
            elif record.kind == "verdict":
                body = record.body
                if body["decision"] != "allow" or body["action"] not in verdicts:
                    verdicts[body["action"]] = body
        messages = [text for _, text in ledger.messages()]
        for call in reversed(calls):
            if call.id in verdicts and (action := call.action(manifests[info.policy])):
                # The gate looks for typed values only where the tool is already `typed_ok`.
                action.typed |= {n for n, v in action.args.items() if is_typed(v, messages)}
                yield Recorded(action, verdicts[call.id], answers[call.id], info.policy)
