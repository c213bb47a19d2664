"""Takes the place of the SDK's `Runner`."""

from __future__ import annotations

import secrets
from dataclasses import replace
from typing import Any

from agents import Agent, RunConfig, Runner, RunResult, RunResultStreaming, RunState
from agents.run_internal.run_steps import NextStepInterruption

from kraal.adapters.hosting import Conversation, Host
from kraal.adapters.openai_agents.guarded import Guarded, guard
from kraal.adapters.openai_agents.runs import Run, Trails, current, stamp, trail
from kraal.runtime.approvals import Answer
from kraal.runtime.errors import UsageError
from kraal.runtime.hosts import UNSEEN
from kraal.runtime.session import Session
from kraal.runtime.threads import in_thread, using

Input = str | list[Any] | RunState[Any]


class KraalRunner(Host):
    """Takes the keywords of `Kraal`, or an existing one as `kraal`.

    `unguarded` names the tools that may run outside the gate, such as those that a provider hosts.
    Its three ways to run take what the SDK's do, and `conversation`, a name for the session.
    """

    async def run(self, starting_agent: Agent[Any], input: Input, **options: Any) -> RunResult:
        run, call = await in_thread(self._prepare, starting_agent, input, options)
        with using(current, run):
            return await Runner.run(**call)

    def run_sync(self, starting_agent: Agent[Any], input: Input, **options: Any) -> RunResult:
        run, call = self._prepare(starting_agent, input, options)
        with using(current, run):
            return Runner.run_sync(**call)

    def run_streamed(
        self, starting_agent: Agent[Any], input: Input, **options: Any
    ) -> RunResultStreaming:
        run, call = self._prepare(starting_agent, input, options)
        with using(current, run):
            return Runner.run_streamed(**call)

    async def load(self, agent: Agent[Any], text: str, **options: Any) -> RunState[Any]:
        """`RunState.from_string` for a state that one of these runs left."""
        with using(current, None):
            return await RunState.from_string(guard(self, agent, {}), text, **options)

    def session(
        self, conversation: str | RunResult | RunResultStreaming | RunState[Any]
    ) -> Session:
        """The session of a conversation's name, of a run's result or of its state."""
        if isinstance(conversation, str):
            return self.conversation(conversation).session
        saved = isinstance(conversation, RunState)
        context = conversation._context if saved else conversation.context_wrapper  # type: ignore[union-attr]
        if not (id := stamp(context).get("session")):
            raise UsageError("Kraal has seen no step of that run. Pass the conversation's name.")
        return self.conversation(id).session

    def _prepare(
        self, agent: Agent[Any], input: Input, options: dict[str, Any]
    ) -> tuple[Run, dict[str, Any]]:
        name, config = options.pop("conversation", None), options.get("run_config") or {}
        config = config if isinstance(config, RunConfig) else RunConfig(**config)
        if isinstance(input, RunState):
            agent, conversation = self._resume(input, options)
        else:
            agent, conversation = guard(self, agent, {}), self._find(name, input, options)
        run = Run(
            self, conversation, config, options.get("hooks"), resumed=isinstance(input, RunState)
        )
        if not isinstance(input, RunState):
            run.begin(input)
        elif input.pending_input:
            run.begin(input.pending_input)
        # A model may call a tool that only a plan can, or one that a guard has hidden.
        config = replace(config, tool_not_found_behavior="return_error_to_model")
        if self.kraal.oversight.selectors:
            config = replace(config, model=None)
        ours = {"run_config": config, "hooks": run.hooks()}
        return run, options | ours | {"starting_agent": agent, "input": input}

    def _find(self, name: str | None, input: Any, options: dict[str, Any]) -> Conversation:
        memory, hosted = options.get("session"), options.get("conversation_id")
        previous, trails = options.get("previous_response_id"), Trails(self)
        before = previous and trails.follow(previous)
        name = name or getattr(memory, "session_id", None) or hosted or before
        if not name and not isinstance(input, str):
            name = trails.follow(trail(input))
        conversation = self.conversation(name or secrets.token_hex(6))
        if hosted or (previous and before != conversation.id):
            conversation.session.observe(UNSEEN)  # The provider holds history that we cannot see.
        return conversation

    def _resume(
        self, state: RunState[Any], options: dict[str, Any]
    ) -> tuple[Guarded, Conversation]:
        """Hand the user's decisions to the gate, and take them from the SDK. It then asks
        `needs_approval` afresh, so a plan can wait again, and no decision covers a later call."""
        agent, context = state._current_agent, state._context
        note = stamp(context)
        if not (isinstance(agent, Guarded) and agent.host is self and context and note):
            raise UsageError(
                "This state is not from this KraalRunner, so its tools would be unguarded. "
                "Load a saved one with the runner's `load`, in place of RunState.from_string."
            )
        conversation = self.conversation(note["session"])
        for item in state.get_interruptions():
            if (id := item.call_id) is None or id not in note["asked"]:
                continue
            name, where = item.tool_name or "", {"existing_pending": item}
            approved = context.get_approval_status(name, id, **where)  # type: ignore[arg-type]
            if approved is not None:
                said = context.get_rejection_message(name, id, **where)  # type: ignore[arg-type]
                conversation.answer(note["asked"][id], Answer(approved, note=said or ""))
        asked = set(note["asked"])
        for key, record in list(context._approvals.items()):
            if asked & {*record.approved, *record.rejected} or record.default_decision is not None:
                del context._approvals[key]
        if isinstance(step := state._current_step, NextStepInterruption):
            others = [item for item in step.interruptions if item.call_id not in asked]
            state._current_step = replace(step, interruptions=others)
        return agent, conversation
