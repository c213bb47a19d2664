"""Acts on a verdict: denies the call, asks a person, or records the intent to run it."""

from __future__ import annotations

from dataclasses import replace
from typing import NoReturn

from kraal.runtime.actions import Reason, Verdict
from kraal.runtime.approvals import Approvals, Approver
from kraal.runtime.attempt import Attempt
from kraal.runtime.audit import verdict_body
from kraal.runtime.codec import to_json, to_stored
from kraal.runtime.errors import UsageError
from kraal.runtime.flows import Flows
from kraal.runtime.ledger import Ledger, State
from kraal.runtime.records import dump_action
from kraal.runtime.stops import Denied, Pause, Waiting
from kraal.runtime.threads import check_cancelled, wait

STOPPED = Verdict("deny", (Reason("stopped", "The operator stopped this session."),))
TOOL_ASKS = Verdict("ask", (Reason("tool-asks", "The tool is marked as needing approval."),))


class Answered(Exception):
    """A person has answered. Time has passed, so the call is judged afresh."""


class Admission:
    def __init__(
        self,
        ledger: Ledger,
        approvals: Approvals,
        flows: Flows,
        approver: Approver | None,
        enforce: bool,
    ) -> None:
        self._ledger, self._approvals, self._flows = ledger, approvals, flows
        self._approver, self._enforce = approver, enforce

    def admit(self, attempt: Attempt, verdict: Verdict) -> None:
        """Returns only once the ledger says that the call has started.

        The stop switch, the budgets, the approval and the intent share one transaction, so that
        of two callers who race, one sees what the other did.
        """
        check_cancelled()
        action, staged, approval = attempt.action, attempt.staged, attempt.approval
        writes = action.spec.effect in ("write", "send") or bool(action.spec.network)
        effect = bool(staged.change.entries or attempt.call.effect) if staged else writes
        with self._ledger.db.transaction(durable=effect):
            verdict = self._tighten(attempt, verdict)
            approved = verdict.decision != "deny" and self._use_approval(attempt)
            if approved or verdict.decision == "allow" or not self._binds(verdict):
                if attempt.rehearsal:
                    raise Pause  # The transaction is rolled back, so the approval is still there.
                attempt.call = attempt.call._replace(
                    effect=int(effect),
                    scope=attempt.tool.stager.scope if attempt.tool.stager else None,
                    receipt=staged.receipt if staged and staged.change.entries else None,
                )
                self._record(attempt, verdict, "started")
                for charge in verdict.charges:
                    self._ledger.charge(charge)
                if refundable := [charge for charge in verdict.charges if charge.refundable]:
                    self._ledger.set_note(f"refund:{attempt.call.number}", refundable)
                if effect:
                    self._flows.note_write(action, attempt.tool)
                if approval:
                    self._approvals.close(action.session, attempt.call.number)
                return
        if verdict.decision == "deny":
            self.deny(attempt, verdict)
        self._ask(attempt, verdict)

    def allow_staging(self, attempt: Attempt, verdict: Verdict) -> None:
        """For a call that is admitted only after staging. One that is cut off leaves this trace."""
        check_cancelled()
        verdict = self._tighten(attempt, verdict)
        if verdict.decision == "deny" and self._binds(verdict):
            self.deny(attempt, verdict)
        if not attempt.staged:
            with self._ledger.db.transaction():
                self._save(attempt, attempt.call.state)
                self._ledger.record("staging", {"action": attempt.call.id})

    def deny(self, attempt: Attempt, verdict: Verdict) -> NoReturn:
        with self._ledger.db.transaction():
            attempt.call = attempt.call._replace(result=to_json(verdict.reasons))
            self._record(attempt, verdict, "denied")
            self._approvals.close(attempt.call.session, attempt.call.number)
        raise Denied(attempt.tool.name, verdict.reasons, attempt.tool.parameters)

    def _binds(self, verdict: Verdict) -> bool:
        """Not enforcing must not take away a check that the agent had without Kraal."""
        return self._enforce or verdict is STOPPED or TOOL_ASKS.reasons[0] in verdict.reasons

    def _tighten(self, attempt: Attempt, verdict: Verdict) -> Verdict:
        if self._ledger.status()[1] is not None:
            return STOPPED
        answer = attempt.approval and attempt.approval.answer
        if answer and not answer.approved:
            said = f"The user rejected it. {answer.note}".strip()
            return Verdict("deny", (Reason("rejected", said),)) | verdict
        for charge in filter(self._ledger.exceeds, verdict.charges):
            said = f"It would take {charge.account} past its limit of {charge.limit:g}."
            verdict |= Verdict("ask" if charge.asks else "deny", (Reason("budget", said),))
        return verdict

    def _use_approval(self, attempt: Attempt) -> bool:
        approval, action = attempt.approval, attempt.action
        if not (approval and approval.answer and approval.answer.approved):
            return False
        if approval.binding != self._binding(attempt) or not self._approvals.use(
            approval.request.id
        ):
            return False
        if approval.answer.remember and action.audience:
            names = action.granted | {recipient.name for recipient in action.audience}
            self._ledger.set_note(f"granted:{action.tool}", sorted(names))
        return True

    def _binding(self, attempt: Attempt) -> str:
        action = attempt.action
        audience = sorted(recipient.name for recipient in action.audience or ())
        change = action.change and action.change.digest
        return self._ledger.digest(dict(sorted(action.args.items())), audience, change)

    def _ask(self, attempt: Attempt, verdict: Verdict) -> NoReturn:
        approval, action, binding = attempt.approval, attempt.action, self._binding(attempt)
        diff = action.change.diff() if action.change else ""
        held = attempt.staged.hold() if attempt.staged else None
        attempt.staged = None
        with self._ledger.db.transaction(durable=True):
            if approval and approval.state == "waiting" and approval.binding == binding:
                request = approval.request
            else:
                self._save(attempt, "waiting")
                number = attempt.call.number
                request = self._approvals.ask(number, action, verdict.reasons, diff, binding)
                self._ledger.record(
                    "verdict", verdict_body(action, verdict) | {"request": request.id}
                )
            self._approvals.hold(request.id, held)
        if self._approver is None:
            raise Waiting(request)
        try:
            reply = wait(self._approver(replace(request, action=action)))
            if reply is None:
                raise Waiting(request)
            # Someone may have answered from another terminal, and the first answer stands.
            with self._ledger.db.transaction(durable=True):
                if self._approvals.get(request.id).state == "waiting":
                    self._approvals.answer(request.id, reply)
        except Exception as error:
            said = str(error) if isinstance(error, UsageError) else f"It raised {error!r}."
            self.deny(attempt, Verdict("deny", (Reason("approver-failed", said),)))
        raise Answered

    def _record(self, attempt: Attempt, verdict: Verdict, state: State) -> None:
        self._save(attempt, state)
        body = verdict_body(attempt.action, verdict)
        body["digest"] = attempt.call.digest
        if state == "started" and verdict.decision != "allow":
            body["ran"] = "approved" if self._enforce else "not enforced"
        self._ledger.record("verdict", body)

    def _save(self, attempt: Attempt, state: State) -> None:
        facts = to_stored(dump_action(attempt.action))
        attempt.call = self._ledger.save(attempt.call._replace(state=state, facts=facts))
        attempt.action.id = attempt.call.id
