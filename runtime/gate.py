"""The gate, through which every tool call passes:

    validate -> policy -> guards -> approval -> run -> label the result

A staged tool is judged a second time on its real change, before that is committed. Whatever goes
wrong before `Admission.admit` returns, the call does not take effect.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from kraal.runtime import arguments
from kraal.runtime.actions import ALLOW, Action, Mode, Reason, Verdict
from kraal.runtime.admission import TOOL_ASKS, Admission, Answered
from kraal.runtime.approvals import Approval, Approvals, Approver
from kraal.runtime.arguments import Given
from kraal.runtime.attempt import Attempt, running, watcher
from kraal.runtime.bits import bits_of
from kraal.runtime.dispatch import Dispatch, recorded
from kraal.runtime.errors import KraalError, NoSandboxError, StoreError
from kraal.runtime.flows import Flows
from kraal.runtime.labels import TRUSTED, Label, Labelled, join_all
from kraal.runtime.ledger import Call
from kraal.runtime.links import linked
from kraal.runtime.manifest import UNDECLARED, ToolSpec
from kraal.runtime.oversight import Context, Guard, Orderer
from kraal.runtime.plan.host import CallError, Site
from kraal.runtime.protocols import Staged, Stager
from kraal.runtime.results import Result
from kraal.runtime.stops import Diverged
from kraal.runtime.threads import wait
from kraal.runtime.tools import Tool

# A call whose facts change every time that it is approved would otherwise ask for ever.
MAX_ASKS = 10


class Gate:
    def __init__(
        self,
        context: Context,
        guards: Sequence[Guard],
        approvals: Approvals,
        flows: Flows,
        approver: Approver | None,
        mode: Mode,
        enforce: bool,
    ) -> None:
        ledger = context.ledger
        self._context, self._policy = context, context.policy
        self._guards, self._mode = guards, mode
        self._in_turn = {t for g in guards if isinstance(g, Orderer) for t in g.in_turn(context)}
        self._ledger, self._approvals, self._flows = ledger, approvals, flows
        self._admission = Admission(ledger, approvals, flows, approver, enforce)
        self._dispatch = Dispatch(ledger, flows)

    @property
    def accepted_bits(self) -> int:
        return self._policy.manifest.untrusted_bits

    def spec(self, tool: Tool) -> ToolSpec:
        return self._policy.manifest.tools.get(tool.name) or tool.spec or UNDECLARED

    def call(self, attempt: Attempt, *, replay: bool = False) -> Result:
        """Raises `CallError` or a `Stop`. The caller holds a lock that covers the attempt's key."""
        args = self._open(attempt)
        attempt.turn = outer.turn if (outer := running.get()) else ""
        call = attempt.call
        if call.state == "started" and self.spec(attempt.tool).effect != "read":
            self._dispatch.end(attempt, "unknown")  # We hold the lock, so whoever started it died.
        if replay or attempt.call.state not in ("waiting", "paused", "started"):
            return recorded(attempt.call, attempt.tool)
        if isinstance(args, CallError):
            self._dispatch.fail(attempt, args.error, args.label)
        watcher.get()(attempt.tool.name, attempt.site.line)
        attempt.in_turn = attempt.tool.name in self._in_turn
        if not attempt.in_turn:
            return self._settle(attempt, args)
        # A sub-agent's calls take turns among themselves, since its parent may hold the turn.
        with self._ledger.db.lock(f"turn:{call.session}:{attempt.turn}"):
            attempt.turn += f"/{call.run}.{attempt.key}"
            return self._settle(attempt, args)

    def _settle(self, attempt: Attempt, args: dict[str, Any]) -> Result:
        for _ in range(MAX_ASKS):
            try:
                return self._pass(attempt, args)
            except Answered:
                continue
            finally:
                if attempt.staged:
                    attempt.staged.discard()
                    attempt.staged = None
        unstable = Reason(
            "unstable", f"It was different each of the {MAX_ASKS} times it was asked."
        )
        self._admission.deny(attempt, Verdict("deny", (unstable,)))

    def _open(self, attempt: Attempt) -> dict[str, Any] | CallError:
        """Validate the arguments, and find the call in the ledger if it has been here before."""
        tool, given = attempt.tool, attempt.given
        args: dict[str, Any] | CallError
        try:
            values = args = arguments.validate(tool, given)
        except CallError as error:
            args, values = error, {name: argument.value for name, argument in given.items()}
        try:
            digest = self.digest(tool, values)
        except RecursionError:
            said = f"Invalid arguments for {tool.name}: they are nested too deeply"
            args = CallError(TypeError(said), join_all(each.label for each in given.values()))
            digest = self.digest(tool, values := {})
        while (call := self._ledger.find(attempt.run, attempt.key)) and call.digest != digest:
            # A default such as a fresh id is not a difference: the first one stands.
            first = call.action(self._policy.manifest)
            kept = values | {k: v for k, v in first.args.items() if k not in given} if first else {}
            if self.digest(tool, kept) == call.digest:
                args = kept
                break
            if attempt.run > 0:
                raise Diverged
            attempt.key += f":{digest}"  # Some models use one id for different calls.
        session = self._ledger.session
        attempt.call = call or Call(
            session, 0, attempt.run, attempt.key, tool.name, digest, "waiting"
        )
        return args

    def _pass(self, attempt: Attempt, args: dict[str, Any]) -> Result:
        tool, call = attempt.tool, attempt.call
        past = self._approvals.of_call(call.session, call.number) if call.number else []
        attempt.approval = past[-1] if past else None
        if tool.stager and past and past[-1].held:
            attempt.staged = tool.stager.reopen(past[-1].held)
            if attempt.staged and _edit(past[-1]) is not None:
                attempt.staged.discard()
                attempt.staged = None

        given, seen = _edited(attempt.given, past)
        if given is not attempt.given:
            try:
                args = arguments.validate(tool, given)
            except CallError as error:
                self._dispatch.fail(attempt, error.error, error.label)
        attempt.action = self._action(attempt, given, args)
        first = ALLOW if call.state == "paused" else self._judge(attempt, given)
        verdict = _without(first, seen)

        if tool.stager:
            return self._pass_staged(attempt, tool.stager, given, first, verdict)
        self._admission.admit(attempt, verdict)
        run = attempt.execute or tool.run
        assert run, "a tool has a function or a stager"
        return self._dispatch.finish(
            attempt, self._dispatch.run(attempt, lambda: wait(run(**args)))
        )

    def _pass_staged(
        self, attempt: Attempt, stager: Stager, given: Given, first: Verdict, verdict: Verdict
    ) -> Result:
        action = attempt.action
        if not action.spec.network:
            # Staging is harmless, so a person is asked once, with the diff, and never in vain.
            self._admission.allow_staging(attempt, verdict)
        elif not attempt.call.effect:
            self._admission.admit(attempt, verdict)
        elif not attempt.staged:
            self._dispatch.end(attempt, "unknown")
            return recorded(attempt.call, attempt.tool)
        staged = attempt.staged = attempt.staged or self._stage(attempt, stager)

        action.change = staged.change
        action.undoable = not action.spec.network and bool(
            staged.receipt or not staged.change.entries
        )
        second = self._judge(attempt, given)
        charged = {charge.account for charge in first.charges}
        second = replace(
            _without(second, _keys(first.reasons)),
            charges=tuple(c for c in second.charges if c.account not in charged),
        )
        self._admission.admit(attempt, second if action.spec.network else verdict | second)
        self._dispatch.run(attempt, staged.commit)
        attempt.staged = None
        return self._dispatch.finish(attempt, staged.value)

    def _stage(self, attempt: Attempt, stager: Stager) -> Staged:
        try:
            staged = self._dispatch.run(attempt, lambda: stager.stage(attempt.action.args))
        except NoSandboxError as missing:
            attempt.call = attempt.call._replace(effect=0)
            self._admission.deny(attempt, Verdict("deny", (Reason("no-sandbox", str(missing)),)))
        self._dispatch.note_events(attempt, staged.events)
        return staged

    def _action(self, attempt: Attempt, given: Given, args: dict[str, Any]) -> Action:
        tool, call = attempt.tool, attempt.call
        labels = {name: argument.label for name, argument in given.items() if name in args}
        if len(labels) < len(given):
            # Validation renamed or dropped one, so there is no telling where its value went.
            labels = dict.fromkeys(args, join_all(argument.label for argument in given.values()))
        action = self.action(tool, args, labels, attempt.author, attempt.site)
        action.id = call.id if call.number else ""
        action.repeat = action.spec.effect in ("write", "send") and (
            call.digest in attempt.done_before or self._ledger.is_unknown(call.digest)
        )
        return action

    def action(
        self, tool: Tool, args: dict[str, Any], labels: dict[str, Label], author: Label, site: Site
    ) -> Action:
        """The facts about a call that need no look at the ledger."""
        spec = self.spec(tool)
        return Action(
            tool=tool.name,
            spec=spec,
            args=args,
            labels=labels,
            session=self._ledger.session,
            mode=self._mode,
            declared=spec is not UNDECLARED,
            control=site.control,
            author=author,
            progress=site.progress,
            staged=tool.stager is not None,
            undoable=not spec.network and (tool.stager is not None or spec.undo is not None),
            line=site.line or None,
        )

    def digest(self, tool: Tool, args: Mapping[str, Any]) -> str:
        return self._ledger.digest(tool.name, dict(sorted(args.items())))

    def _trace_values(self, action: Action, tool: Tool, given: Given) -> None:
        """The facts that come from looking at the arguments, for the opt-ins that need them."""
        spec, exposed = action.spec, not action.author.trusted
        if exposed and spec.found_ok:
            action.found = self._flows.found.arguments(action)
        if spec.no_links or (exposed and spec.typed_ok):
            messages = [text for _, text in self._ledger.messages()]
            if exposed and spec.typed_ok:
                action.typed = arguments.typed(tool, given, messages)
            if spec.no_links:
                action.linked = linked(action, messages)

    def _judge(self, attempt: Attempt, given: Given) -> Verdict:
        action, tool = attempt.action, attempt.tool
        judge: object = "The policy"
        try:
            if action.change is None:
                action.audience = self._flows.audience(action)
                action.disclosed = self._flows.disclosed(action, tool)
                if action.audience:
                    action.granted = frozenset(self._ledger.note(f"granted:{tool.name}") or ())
                action.sensitive = self._flows.is_sensitive(action)
                self._trace_values(action, tool, given)
                if self.accepted_bits:
                    action.bits = bits_of(self._ledger, action.labels, self.accepted_bits)
            verdict = self._policy.decide(action)
            if attempt.floor:
                verdict |= attempt.floor
            if tool.asks and action.change is None and wait(tool.asks(action.args)):
                verdict |= TOOL_ASKS
            for guard in self._guards:
                if verdict.decision == "deny":
                    break
                judge = name = type(guard).__name__
                context = self._context._replace(
                    staged=attempt.staged, action=action, run=attempt.run
                )
                opinion = wait(guard.check(action, context))
                if opinion.decision != "allow" and not opinion.reasons:
                    opinion = replace(opinion, reasons=(Reason(name, "The guard gave no reason."),))
                verdict |= opinion
        except StoreError:
            raise
        except Exception as error:
            # The message goes to the audit log, and a stranger's exception may quote a value.
            why = (
                str(error)
                if isinstance(error, KraalError)
                else f"It raised {type(error).__name__}."
            )
            return Verdict("deny", (Reason("error", f"{judge} could not judge the call. {why}"),))
        return verdict


Key = tuple[str, str | None, str]


def _keys(reasons: Sequence[Reason]) -> set[Key]:
    return {(reason.rule, reason.argument, reason.message) for reason in reasons}


def _without(verdict: Verdict, settled: Collection[Key]) -> Verdict:
    """An ask for reasons that are dealt with elsewhere is not asked again."""
    if not settled or verdict.decision == "deny":
        return verdict
    reasons = tuple(r for r in verdict.reasons if (r.rule, r.argument, r.message) not in settled)
    spent = verdict.reasons and not reasons
    return replace(verdict, decision="allow" if spent else verdict.decision, reasons=reasons)


def _edit(approval: Approval) -> Any:
    return approval.answer.args if approval.answer and approval.answer.approved else None


def _edited(given: Given, past: Sequence[Approval]) -> tuple[Given, set[Key]]:
    """The arguments after a person's latest edit, and the reasons that they had been shown.

    An edited value keeps its label, since it may be the outsider's text with one word changed.
    """
    for approval in reversed(past):
        if (args := _edit(approval)) is not None:
            edited = {
                name: Labelled(value, given[name].label if name in given else TRUSTED)
                for name, value in args.items()
            }
            return edited, _keys(approval.request.reasons)
    return given, set()
