"""A loaded policy: it puts an action's facts to an engine, and reads the verdict back."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property, lru_cache
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from kraal.policies import facts
from kraal.policies.program import Program
from kraal.runtime.actions import ALLOW, Action, Decision, Reason, Verdict
from kraal.runtime.errors import PolicyError
from kraal.runtime.manifest import Manifest

if TYPE_CHECKING:
    from kraal.policies.embedded import Embedded

# A decision, and each reason with the place in the action of the label that it is about.
Answer = tuple[Decision, tuple[tuple[Reason, tuple[str, ...]], ...]]


class RegoPolicy:
    def __init__(
        self, manifest: Manifest, files: Mapping[str, str], program: Program, origin: str
    ) -> None:
        self.manifest = manifest
        self.files: Mapping[str, str] = MappingProxyType(dict(files))
        self.program = program
        self.origin = origin
        """What to put before a file's name in a message."""
        self._remembered = lru_cache(maxsize=2048)(self._judge_summary)

    def decide(self, action: Action) -> Verdict:
        summary = facts.summarise(action, named=False)
        judge = self._judge_summary if action.change else self._remembered
        decision, reasons = judge(summary)
        if not reasons:
            return ALLOW
        return Verdict(decision, tuple([_trace(r, place, action) for r, place in reasons]))

    @cached_property
    def _embedded(self) -> Embedded:
        from kraal.policies.embedded import Embedded

        return Embedded(self.program.wasm)

    def _judge_summary(self, summary: facts.Summary) -> Answer:
        from kraal.policies.embedded import Aborted

        try:
            result: Any = self._embedded.evaluate(facts.encode(facts.document(summary)))
        except Aborted as error:
            raise PolicyError(f"The policy gave no decision: {error}.") from None
        reasons = [
            (Reason(r["rule"], r["message"], r.get("argument")), tuple(r.get("label", ())))
            for r in result["reasons"]
        ]
        return result["decision"], tuple(sorted(reasons, key=str))


def _trace(reason: Reason, place: tuple[str, ...], action: Action) -> Reason:
    if not place:
        return reason
    label = getattr(action, place[0])
    label = label[place[1]] if place[1:] else label
    return Reason(reason.rule, reason.message, reason.argument, tuple(sorted(label.sources)))
