"""Requests for approval as LangGraph interrupts, in the shape of `HumanInTheLoopMiddleware`.

`langgraph.types.interrupt` matches answers to questions by position, so an answer can reach a call
that nobody was shown. Here the ledger records which requests a task showed, and an answer is
given to those alone. An answer that names no interrupt is not given to one that its sender cannot
have seen: one that was raised after its run began, or by an earlier run of the same `Command`.
"""

from __future__ import annotations

import hashlib
import json
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import Any

from langchain.agents.middleware.human_in_the_loop import ActionRequest, HITLRequest, ReviewConfig
from langchain_core.runnables import RunnableConfig
from langgraph._internal._constants import CONFIG_KEY_SCRATCHPAD
from langgraph.errors import GraphInterrupt
from langgraph.types import Command, Interrupt

from kraal.adapters.langchain.inputs import Resume, resume_of
from kraal.runtime.approvals import Answer, Approvals, Request
from kraal.runtime.errors import UsageError
from kraal.runtime.ledger import Ledger
from kraal.runtime.showing import as_json
from kraal.runtime.stops import question

_FORMS = (
    "{'type': 'approve'}, {'type': 'reject', 'message': ...} or "
    "{'type': 'edit', 'edited_action': {'name': ..., 'args': {...}}}"
)

_led_to: deque[tuple[Command[Any], str]] = deque(maxlen=4096)
"""The latest commands that named no interrupt, each with the id of one that its run raised."""


class BadAnswer(UsageError):
    """The requests still wait, and the graph can be resumed again."""


class Task:
    """One run of a tools node, which may stop and be run again."""

    def __init__(self, config: RunnableConfig, ledger: Ledger, approvals: Approvals) -> None:
        self._options = config.get("configurable", {})
        self._ledger, self._approvals = ledger, approvals
        self._key = f"task:{self._options.get('checkpoint_ns')}"
        self._scratchpad = self._options.get(CONFIG_KEY_SCRATCHPAD)
        self._resume = resume_of(config)
        self._answers: list[Any] = self._scratchpad.resume if self._scratchpad else []
        resumed = self._resume is not None or self._answers
        self._stopped: dict[str, Any] = (resumed and ledger.note(self._key)) or {}

    def take_answers(self) -> None:
        """Give the caller's decisions to the requests that this task showed."""
        if not (ids := self._stopped.get("requests")) or self._resume is None:
            return
        if (value := self._answer_to(self._id(ids), self._resume)) is None:
            return
        requests = [self._approvals.get(id).request for id in ids]
        for request, answer in zip(requests, _read(value, requests), strict=True):
            if self._approvals.get(request.id).state == "waiting":
                with suppress(UsageError):  # Someone else was first, and their answer stands.
                    self._approvals.answer(request.id, answer)

    def _answer_to(self, interrupt: str, resume: Resume) -> Any:
        value: Any = resume.command.resume
        if _names_interrupts(value):
            return value.get(interrupt)
        if self._scratchpad:
            self._scratchpad.get_null_resume(True)  # Or a tool's own interrupt would get it too.
        runs = sum(sent is resume.command and id == interrupt for sent, id in _led_to.copy())
        if runs > 1:  # Asking again and again would keep a loop that reuses it going for ever.
            raise BadAnswer(
                "This Command has been used, and it was made before the request that waits now. "
                "Make a new one for each answer. Nothing more was approved."
            )
        return value if interrupt in resume.interrupts and not runs else None

    def ask(self, requests: Sequence[Request]) -> GraphInterrupt:
        ids = [request.id for request in requests]
        if self._resume and not _names_interrupts(self._resume.command.resume):
            _led_to.append((self._resume.command, self._id(ids)))
        self._ledger.set_note(self._key, {"requests": ids})
        value = HITLRequest(
            action_requests=[
                ActionRequest(
                    name=r.tool, args=json.loads(as_json(r.args)), description=question(r)
                )
                for r in requests
            ],
            review_configs=[
                ReviewConfig(action_name=r.tool, allowed_decisions=_allowed(r)) for r in requests
            ],
        )
        return GraphInterrupt([Interrupt(value=value, id=self._id(ids))])

    def config_for(self, config: RunnableConfig, call: int) -> RunnableConfig:
        """For one of several calls in this task. Those that are done do not run again, so
        LangGraph's count of interrupts and of subgraphs would give theirs to the next."""
        if self._scratchpad is None:
            return config
        resumed = self._stopped.get("call") == call
        answers = self._answers if resumed else list(self._answers)
        own = replace(
            self._scratchpad,
            resume=answers,
            get_null_resume=self._scratchpad.get_null_resume if resumed else lambda consume: None,
            interrupt_counter=count(self._stopped["answer"] if resumed else len(answers)).__next__,
            subgraph_counter=count(call * 1000).__next__,
        )
        return {**config, "configurable": config["configurable"] | {CONFIG_KEY_SCRATCHPAD: own}}

    def paused(self, call: int) -> None:
        """The tool of this call has raised an interrupt of its own, which the caller will see."""
        if self._stopped.get("call") != call:
            self._ledger.set_note(self._key, {"call": call, "answer": len(self._answers)})

    def _id(self, requests: Sequence[str]) -> str:
        return hashlib.blake2b(f"{self._key}{requests}".encode(), digest_size=16).hexdigest()


def _names_interrupts(value: Any) -> bool:
    return isinstance(value, dict) and all(isinstance(key, str) and len(key) == 32 for key in value)


def _allowed(request: Request) -> list[Any]:
    action = request.action
    fixed = request.tool == "reveal" or (action.change and action.spec.network)
    return ["approve", "reject"] if fixed else ["approve", "edit", "reject"]


def _read(value: Any, requests: Sequence[Request]) -> list[Answer]:
    decisions = value.get("decisions", [value]) if isinstance(value, dict) else None
    if not isinstance(decisions, list) or len(decisions) != len(requests):
        raise BadAnswer(
            f"Resume with {{'decisions': [...]}}, holding {len(requests)} of {_FORMS}. "
            "Nothing was approved."
        )
    return list(map(_answer, decisions, requests))


def _answer(decision: Any, request: Request) -> Answer:
    match decision:
        case {"type": "approve"}:
            return Answer(True, remember=decision.get("remember") is True)
        case {"type": "reject"}:
            return Answer(False, note=str(decision.get("message") or ""))
        case {"type": "edit", "edited_action": {"args": dict(args)} as action}:
            if action.get("name", request.tool) == request.tool and "edit" in _allowed(request):
                return Answer(True, args)
            raise BadAnswer(f"That edit of {request.tool} is not possible. Approve or reject it.")
    raise BadAnswer(f"A decision is {_FORMS}. Nothing was approved.")
