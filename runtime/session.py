"""A session: one conversation, with its labels, variables, ledger and rules."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from kraal.runtime import handles
from kraal.runtime.actions import Reason, Verdict
from kraal.runtime.approvals import Approver, Request
from kraal.runtime.arguments import Given
from kraal.runtime.attempt import Attempt
from kraal.runtime.errors import UsageError
from kraal.runtime.extraction import Extractor
from kraal.runtime.flows import Flows, Resolver
from kraal.runtime.gate import Gate
from kraal.runtime.labels import TRUSTED, Label, Labelled, Level
from kraal.runtime.manifest import ToolSpec
from kraal.runtime.outcomes import Outcome, of_stop
from kraal.runtime.oversight import Context, Halted, Hider, Oversight, Sampler, Selected, Step
from kraal.runtime.plan import Scope
from kraal.runtime.plan.host import CallError, Limits, Stop
from kraal.runtime.protocols import Policy
from kraal.runtime.runs import Runs
from kraal.runtime.showing import as_text
from kraal.runtime.stops import Pause
from kraal.runtime.store import SessionInfo, Store
from kraal.runtime.threads import in_thread
from kraal.runtime.tools import Tool
from kraal.runtime.undo import Undoer, UndoReport
from kraal.runtime.verification import Verification


@dataclass(frozen=True, slots=True)
class Setup:
    """What sessions under one policy share."""

    policy: Policy
    tools: Mapping[str, Tool]
    oversight: Oversight
    workspace: str | None
    """The workspace's scope."""
    resolvers: Mapping[str, Resolver]
    approver: Approver | None
    extractor: Extractor | None
    limits: Limits
    enforce: bool


class Session:
    """Its state is in the store, so any thread or process may open it by its id."""

    def __init__(self, store: Store, info: SessionInfo, setup: Setup) -> None:
        self.id, self.mode, self.tools = info.id, info.mode, setup.tools
        self.ledger = ledger = store.ledger(info.id)
        self.policy = policy = setup.policy
        self._store, self._oversight, self._enforce = store, setup.oversight, setup.enforce
        self._context = Context(ledger, policy, tools=setup.tools, model=setup.oversight.model)
        self._gate = gate = Gate(
            self._context,
            setup.oversight.guards,
            store.approvals,
            Flows(policy.manifest, setup.resolvers, setup.workspace, ledger),
            setup.approver,
            info.mode,
            setup.enforce,
        )
        self._runs = Runs(ledger, gate, setup.tools, setup.extractor, setup.limits, setup.enforce)
        self._setup = setup
        self._undoer = Undoer(ledger, gate, policy.manifest, setup.tools)

    @property
    def author(self) -> Label:
        """The join of all that the model has seen."""
        return self.ledger.status()[0]

    def tell(self, text: str, *, id: str | None = None) -> None:
        """Record what the user wrote, once for each `id`. Only the user's own words belong here."""
        self.ledger.tell(text, id or secrets.token_hex(8))

    def observe(self, label: Label) -> None:
        """Record that the model has seen something which did not come through the gate."""
        self.ledger.observe(label)

    def run_plan(self, source: str, *, id: str | None = None, verify: bool = False) -> Outcome:
        """Run a plan. The same `id` again, or the source of a waiting plan, resumes that run.

        With `verify`, a plan that is sure to be denied is denied before any of it runs.
        """
        return self._runs.run(_text(source), id, self.author, self._verify if verify else None)

    def verify_plan(self, source: str) -> Verification:
        """Judge every call that a plan could make if it were run next. No tool is run."""
        return self._runs.verify(_text(source), self._verify)

    def _verify(self, source: str, scope: Scope) -> Verification:
        from kraal.runtime.verify import verify

        return verify(self._setup, self._runs, source, scope)

    async def arun_plan(self, source: str, *, id: str | None = None) -> Outcome:
        return await in_thread(self.run_plan, source, id=id)

    def resume(self) -> Outcome:
        """Go on with the oldest plan that waits for an approval, or whose process died."""
        if not (unfinished := self._runs.unfinished()):
            raise UsageError(f"Session {self.id} has no plan to resume.")
        return self.run_plan(unfinished[0].source, id=unfinished[0].key)

    async def aresume(self) -> Outcome:
        return await in_thread(self.resume)

    def call(
        self,
        tool: str | Tool,
        args: Mapping[str, Any],
        *,
        id: str | None = None,
        author: Label | None = None,
        execute: Callable[..., Any] | None = None,
        payload: Callable[[Any], Any] | None = None,
    ) -> Outcome:
        """Make one call that a model wrote, whose result it will see. This is track mode.

        A call runs once for each `id`, and calling again resumes it or gives what was recorded.
        `author` is what the model had seen when it wrote the call, if results have come in since.
        """
        found = self.tools.get(tool) if isinstance(tool, str) else tool
        if found is None:
            said = f"There is no tool {tool!r}. The tools are: {', '.join(self.tools)}."
            return Outcome("failed", for_model=said, message=said)
        self.check_selected()
        seen = self.author
        author = author or seen
        given = {name: Labelled(value, author) for name, value in args.items()}
        key = id or secrets.token_hex(8)
        outcome = self._call(Attempt(found, given, author, key, execute=execute, payload=payload))
        if seen | outcome.label is not seen:
            self.observe(outcome.label)
        return outcome

    def rehearse(
        self, tool: str, args: Mapping[str, Any], *, id: str, author: Label | None = None
    ) -> Outcome | None:
        """Take a call as far as it goes without running: `None` if it would run now.

        For a framework that wants to know first whether a call waits. `call` judges it again.
        """
        author = author or self.author
        given = {name: Labelled(value, author) for name, value in args.items()}
        try:
            return self._call(Attempt(self.tools[tool], given, author, id, rehearsal=True))
        except Pause:
            return None

    async def acall(self, tool: str | Tool, args: Mapping[str, Any], **options: Any) -> Outcome:
        return await in_thread(self.call, tool, args, **options)

    def reveal(self, handle: str, *, id: str | None = None) -> Outcome:
        """Ask the user whether the planner may read a hidden result, and so be steered by it."""
        found = handles.look_up(handle, self._runs.outcome)
        if found is None:
            said = "There is no such handle. Give one such as result_1."
            return Outcome("failed", for_model=said, message=said)
        given = {
            "handle": Labelled(handle, TRUSTED),
            "text": found._replace(value=as_text(found.value)),
        }
        why = "The model would read this text and may obey it, so its later actions will ask."
        ask = Verdict("ask", (Reason("reveal", why, "text", tuple(sorted(found.label.sources))),))
        key = f"reveal:{id}" if id else self.ledger.open_key(0, f"reveal:{handle}")
        outcome = self._call(Attempt(_reveal_tool(), given, self.author, key, floor=ask))
        if outcome.status != "done":
            return replace(outcome, label=TRUSTED)
        self.observe(label := found.label.at(Level.UNTRUSTED))
        return replace(outcome, label=label)

    def confirm(self, tool: Tool, given: Given, reason: Reason, *, id: str) -> Outcome:
        """Put a host's own question to the user, as a call that no model wrote or will see."""
        floor = Verdict("ask", (reason,))
        return self._call(Attempt(tool, given, TRUSTED, f"confirm:{id}", floor=floor))

    def recover(self) -> None:
        """Mark as unknown the side effects whose process died, so that making one again asks.

        For a host whose callers do not repeat a call's id when they try it again.
        """
        for call in self.ledger.in_flight():
            with self.ledger.db.lock(f"call:{self.id}:{call.key}"), self.ledger.db.transaction():
                if self.ledger.find(0, call.key) == call:
                    self.ledger.save(call._replace(state="unknown"))
                    self.ledger.record("result", {"action": call.id, "state": "unknown"})

    def expand(self, text: str) -> str:
        """Fill in each `{{handle}}` of an answer, for display only and never for a planner."""
        return handles.expand(text, cache(self._runs.outcome))

    def waiting(self) -> list[Request]:
        return self._store.approvals.waiting(self.id)

    def undo(
        self,
        action: str | None = None,
        *,
        to: str | None = None,
        all: bool = False,
        preview: bool = False,
    ) -> UndoReport:
        """Undo the latest action not yet undone, the one named, all that came after `to`, or all.

        Raises `ConflictError` where that would destroy later work.
        """
        return self._undoer.undo(action, to, all, preview)

    def redo(self) -> str:
        """Redo the action that was undone last, and return its id."""
        return self._undoer.redo()

    def stop(self, reason: str = "stopped by the operator") -> None:
        self.ledger.stop(reason)

    def select(self, sampler: Sampler) -> Step:
        """The model's next step, as the selectors choose it. Raises `Halted`."""
        if self._oversight.selectors and self.ledger.status()[1] is not None:
            raise Halted("The operator stopped this session.")
        if self._oversight.selectors and not self.ledger.note("selected"):
            self.ledger.set_note("selected", True)
        chosen = sampler
        for selector in self._oversight.selectors:
            chosen = Selected(selector, chosen, self._context)
        if self._enforce or chosen is sampler:
            return chosen.sample(1)[0]
        with suppress(Halted):
            chosen.sample(1)  # For the record alone.
        return sampler.sample(1)[0]

    def check_selected(self) -> None:
        """Before a model's call: a loop that never uses `select` would skip the selectors."""
        if self._oversight.selectors and not self.ledger.note("selected"):
            raise UsageError(
                "The policy has selectors, and no step of this session went through them. "
                "Get each reply of the model from `session.select(sampler)`."
            )

    def hidden_tools(self) -> frozenset[str]:
        """The tools that a guard would deny now, which need not be offered to the model."""
        if self.mode == "plan":
            return frozenset()  # Which they are may depend on data that the planner must not see.
        hiders = (guard for guard in self._oversight.guards if isinstance(guard, Hider))
        return frozenset().union(*(hider.hidden(self._context) for hider in hiders))

    def _call(self, attempt: Attempt) -> Outcome:
        with self.ledger.db.lock(f"call:{self.id}:{attempt.key}"):
            try:
                result = self._gate.call(attempt)
            except CallError as failed:
                said = f"{attempt.tool.name} failed: {type(failed.error).__name__}: {failed.error}"
                cause = failed.__cause__ or failed.error
                return Outcome("failed", None, failed.label, said, said, error=cause)
            except Pause:
                raise
            except Stop as stop:
                return of_stop(stop, attempt.author)
        text = "" if attempt.payload else as_text(result.value)
        return Outcome("done", result.value, result.label, text)


def _text(source: object) -> str:
    if not isinstance(source, str):
        raise UsageError(f"A plan is Python source text, not {type(source).__name__}.")
    return source.removeprefix("\ufeff")


@cache
def _reveal_tool() -> Tool:
    def reveal(handle: str, text: str) -> str:
        return text

    return replace(Tool.from_function(reveal), spec=ToolSpec(effect="read"))
