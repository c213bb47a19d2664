"""An agent's proposal to change its own rules, and what the present rules make of it.

Proposing changes nothing: the proposal is the call's own record in the ledger. Its text is parsed
only when an operator looks at it, and no code that it names is imported.
"""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, NamedTuple

from pydantic import Field

from kraal.policies.diff import Difference, diff_policies, replay
from kraal.policies.loading import policy_from_files
from kraal.runtime.actions import Action
from kraal.runtime.errors import PolicyError
from kraal.runtime.labels import TRUSTED, Label, join_all
from kraal.runtime.manifest import Manifest, Output, ToolSpec
from kraal.runtime.protocols import Policy
from kraal.runtime.tools import Tool

if TYPE_CHECKING:
    from kraal.runtime.store import Store

INSTRUCTIONS = "instructions"

Text = Annotated[str, Field(max_length=50_000)]
File = Annotated[str, Field(pattern=r"^(instructions|tools\.yaml|guards\.yaml|[\w-]{1,80}\.rego)$")]


def _propose(file: File, new: Text, why: Text, old: Text = "") -> str:
    """Propose a change to your own rules. The operator decides later, and nothing changes now.

    `file` is tools.yaml, guards.yaml, NAME.rego or "instructions". `new` replaces the exact text
    `old`, or without `old` is added at the end.
    """
    return "The proposal is filed for the operator. The rules of this session stay as they are."


propose_change = replace(
    Tool.from_function(_propose, "propose_change"),
    spec=ToolSpec(effect="read", output=Output(trust="trusted", readers="public")),
)


class Proposal(NamedTuple):
    session: str
    number: int
    file: str
    old: str
    new: str
    why: str
    label: Label
    """All that may have had a say in it."""

    @property
    def id(self) -> str:
        return f"{self.session}:{self.number}"

    def applied(self, files: Mapping[str, str]) -> str:
        """The file's text with the change made."""
        text = files.get(self.file, "")
        if not self.old:
            return "".join(f"{part.rstrip()}\n" for part in (text, self.new) if part)
        if (count := text.count(self.old)) != 1:
            raise PolicyError(f"The text that it replaces is in {self.file} {count} times.")
        return text.replace(self.old, self.new)


class Finding(NamedTuple):
    diff: str
    differences: list[Difference]
    problem: str | None = None
    """Why the changed policy would not load."""

    @property
    def looser(self) -> bool:
        return any(difference.looser for difference in self.differences)


def open_proposals(store: Store) -> list[Proposal]:
    """Oldest first."""
    found = []
    for call in store.completed(propose_change.name):
        action = call.action(Manifest())
        # A tool of the user's may have the same name.
        if action and action.args.keys() == set(propose_change.parameters):
            label = join_all([*action.labels.values(), action.author, action.control])
            found.append(Proposal(call.session, call.number, label=label, **action.args))
    return [p for p in found if not store.ledger(p.session).note(f"proposal:{p.number}")]


def close_proposal(store: Store, proposal: Proposal, outcome: str) -> None:
    ledger = store.ledger(proposal.session)
    with store.db.transaction(durable=True):
        ledger.set_note(f"proposal:{proposal.number}", outcome)
        action = f"{propose_change.name}#{proposal.number}"
        ledger.record("proposal", {"action": action, "outcome": outcome})


def judge(proposal: Proposal, current: Policy, recorded: Iterable[Action] = ()) -> Finding:
    """What the changed agent could do, held against `current`. The new rules get no vote."""
    diff = _diff(proposal.file, proposal.old, proposal.new)
    if proposal.file == INSTRUCTIONS:
        return Finding(diff, list(_once_obeyed(proposal.label, current)))
    try:
        text = proposal.applied(current.files)
        diff = _diff(proposal.file, current.files.get(proposal.file, ""), text)
        changed = policy_from_files({**current.files, proposal.file: text})
        return Finding(diff, diff_policies(current, changed, recorded))
    except PolicyError as error:
        return Finding(diff, [], str(error))


def _once_obeyed(label: Label, policy: Policy) -> Iterator[Difference]:
    """Instructions are trusted, so calls that they prompt shed the label of the text's authors."""
    for tool, spec in policy.manifest.tools.items() if not label.trusted else ():
        before, after = (
            replay(policy, Action(tool, spec, {}, {"any": author}, author=author))
            for author in (label, TRUSTED)
        )
        if after.decision != (after | before).decision:
            rules = tuple(sorted({reason.rule for reason in before.reasons}))
            what = "prompted by this text"
            yield Difference("generated", tool, what, before.decision, after.decision, True, rules)
    what = "what a model will make of them cannot be replayed"
    yield Difference("unjudged", INSTRUCTIONS, what, "as they were", "edited", looser=True)


def _diff(name: str, old: str, new: str) -> str:
    lines = difflib.unified_diff(old.splitlines(), new.splitlines(), name, name, lineterm="")
    return "\n".join(lines)
