"""A loaded policy: it puts an action's facts to an engine, and reads the verdict back."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from functools import cached_property, lru_cache
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from kraal.policies import facts
from kraal.policies.program import BRIDGE, Aborted, Program, custom_rego
from kraal.runtime.actions import ALLOW, Action, Decision, Reason, Verdict
from kraal.runtime.errors import PolicyError
from kraal.runtime.manifest import Manifest

if TYPE_CHECKING:
    from kraal.policies.embedded import Embedded

# A decision, and each reason with the place in the action of the label that it is about.
Answer = tuple[Decision, tuple[tuple[Reason, tuple[str, ...]], ...]]

_MAX_REMEMBERED_BYTES = 4096


class RegoPolicy:
    def __init__(
        self,
        manifest: Manifest,
        files: Mapping[str, str],
        program: Program,
        origin: str,
        paths: tuple[Path, ...],
        server: str | None,
    ) -> None:
        self.manifest = manifest
        self.files: Mapping[str, str] = MappingProxyType(dict(files))
        self.program = program
        self.origin = origin
        """What to put before a file's name in a message."""
        self.paths = paths
        """The folders and files that it was read from, which no agent may change."""
        self._server = None
        if server:
            from kraal.policies.server import Server

            self._server = Server(server, program.modules)
        self._stock_only = not server and not custom_rego(files)
        self._by_summary = lru_cache(maxsize=2048)(self._judge_summary)
        self._by_input = lru_cache(maxsize=512)(self._judge)

    def decide(self, action: Action) -> Verdict:
        return self._decide(action, logged=self._server is not None)

    def foresee(self, action: Action, unknown: Collection[str]) -> Verdict | str:
        for read in self.program.reads:
            for part in sorted(unknown):
                if not read or f"{part}.".startswith(f"{read}.") or read.startswith(f"{part}."):
                    return part
        return self._decide(action, logged=False)

    def _decide(self, action: Action, *, logged: bool) -> Verdict:
        if self._stock_only:
            summary = facts.summarise(action, named=False)
            answer = self._judge_summary(summary) if action.change else self._by_summary(summary)
        else:
            document = facts.full_document(action, self._reads)
            self._check_collections(action.tool, document["args"])
            encoded = facts.encode(document)
            # A server sees every call, so that its decision log is whole.
            fresh = logged or len(encoded) > _MAX_REMEMBERED_BYTES
            answer = self._judge(encoded, logged) if fresh else self._by_input(encoded)
        decision, reasons = answer
        if not reasons:
            return ALLOW
        return Verdict(decision, tuple([_trace(r, place, action) for r, place in reasons]))

    @cached_property
    def _embedded(self) -> Embedded:
        from kraal.policies.embedded import Embedded

        return Embedded(self.program.wasm)

    def _reads(self, path: str) -> bool:
        return any(part in self.program.reads for part in ("", path.partition(".")[0], path))

    def _check_collections(self, tool: str, args: Mapping[str, Any]) -> None:
        """Looking inside a string is no error in Rego: it finds nothing, and so denies nothing."""
        for mention in self.program.mentions:
            for name in mention["collections"] if tool in (mention["tools"] or [tool]) else ():
                if isinstance(args.get(name), str | int | float):
                    raise PolicyError(
                        f"{self.origin}{mention['place']}: the rule looks inside `{name}`, but "
                        f"{tool} was given a single value. Test it with `is_array` first."
                    )

    def _judge_summary(self, summary: facts.Summary) -> Answer:
        return self._judge(facts.encode(facts.document(summary)))

    def _judge(self, encoded: bytes, logged: bool = False) -> Answer:
        try:
            result = self._embedded.evaluate(encoded)
        except Aborted as error:
            raise PolicyError(f"The policy gave no decision: {self._explain(error)}.") from None
        answer = self._answer(result)
        if self._server and logged:
            self._server.confirm(encoded, lambda other: _gist(self._answer(other)) == _gist(answer))
        return answer

    def _explain(self, error: Aborted) -> str:
        if place := re.match(r"(.+?):(\d+):", str(error)):
            lines = self.program.modules.get(place[1], "").split("\n")
            _, checked, message = "".join(lines[int(place[2]) - 1 :][:1]).partition(" # ")
            if checked and place[1] == BRIDGE:
                return f"{message}. Make the rule test the tool and the value's type first"
        return f"{error}. Fix the rule in {self.origin or 'the policy'}"

    def _answer(self, result: Any) -> Answer:
        try:
            reasons = {self._reason(reason) for reason in result["reasons"]}
            return result["decision"], tuple(sorted(reasons, key=str))
        except (KeyError, TypeError):
            raise PolicyError("The policy's decision is undefined. Build it again.") from None

    def _reason(self, reason: dict[str, Any]) -> tuple[Reason, tuple[str, ...]]:
        if "custom" not in reason:
            place = tuple(reason.get("label", ()))
            return Reason(reason["rule"], reason["message"], reason.get("argument")), place
        given = reason["custom"] if isinstance(reason["custom"], dict) else {}
        # The planner sees the name, so it must be one that stands in the policy's source.
        rule = given["rule"] if given.get("rule") in self.program.rules else "custom"
        message = given.get("message", f"The rule {rule} applies.") if given else reason["custom"]
        argument = given.get("argument")
        return Reason(rule, str(message), None), (("args", str(argument)) if argument else ())


def _gist(answer: Answer) -> object:
    return answer[0], {(reason.rule, place) for reason, place in answer[1]}


def _trace(reason: Reason, place: tuple[str, ...], action: Action) -> Reason:
    """Adds the sources, which are left out of the facts so that verdicts can be reused."""
    if not place:
        return reason
    argument = reason.argument
    if place[0] == "args":
        # The planner sees this name too, so it must be one of the call's own.
        argument = place[1] if place[1] in action.args else None
        label = action.labels.get(place[1])
    else:
        label = getattr(action, place[0])[place[1]] if place[1:] else getattr(action, place[0])
    sources = tuple(sorted(label.sources)) if label else ()
    return Reason(reason.rule, reason.message, argument, sources)
