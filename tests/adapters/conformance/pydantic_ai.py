"""The driver for Pydantic AI. Its history is saved as JSON between runs."""

import asyncio

from pydantic_ai import Agent, DeferredToolRequests, ModelMessagesTypeAdapter, ToolApproved

from kraal.adapters.pydantic_ai import KraalCapability
from tests.adapters.conformance.driver import Driver, Turn
from tests.adapters.scripts import Script


class PydanticAI(Driver):
    def __init__(self, world, **options):
        self._world, self._options, self._script = world, options, Script()
        self._history, self._asked, self._seen = {}, {}, {}
        self._start()

    def say(self, text, steps, answer="Done.", conversation="a"):
        self._script.replies = [*steps, answer]
        return self._run(conversation, user_prompt=text)

    def decide(self, approved, args=None, conversation="a"):
        asked = self._asked[conversation]
        answer = approved and ToolApproved(override_args=args)
        results = asked.build_results(approvals={asked.approvals[0].tool_call_id: answer})
        return self._run(conversation, deferred_tool_results=results)

    def restart(self):
        self.close()
        self._start()

    def session(self, conversation="a"):
        return self._guard.session(conversation)

    def close(self):
        self._guard.close()

    def _start(self):
        self._guard = KraalCapability(**self._options)
        self._agent = Agent(
            self._script.for_pydantic_ai(),
            tools=self._world.tools(),
            output_type=[str, DeferredToolRequests],
            capabilities=[self._guard],
        )

    def _run(self, conversation, **input):
        self._script.prompts = self._seen.setdefault(conversation, [])
        history = ModelMessagesTypeAdapter.validate_json(self._history.get(conversation, "[]"))
        run = self._agent.run(message_history=history, conversation_id=conversation, **input)
        result = asyncio.run(run)
        self._history[conversation] = result.all_messages_json()
        parts = (part for message in result.all_messages() for part in message.parts)
        results = [part.model_response_str() for part in parts if part.part_kind == "tool-return"]
        turn = Turn(results, self._script.seen)
        if isinstance(result.output, DeferredToolRequests):
            self._asked[conversation] = result.output
            turn.waiting = [facts["tool"] for facts in result.output.metadata.values()]
        else:
            turn.answer = self._guard.session(result).expand(result.output)
        return turn
