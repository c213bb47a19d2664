"""The driver for OpenAI Agents. A run that waits is saved as text and loaded again."""

import asyncio

from agents import Agent, SQLiteSession, function_tool

from kraal.adapters.openai_agents import KraalRunner
from kraal.runtime.approvals import Answer
from tests.adapters.conformance.driver import Driver, Turn
from tests.adapters.scripts import Script


class OpenAIAgents(Driver):
    def __init__(self, world, **options):
        self._world, self._options, self._script = world, options, Script()
        self._saved, self._seen = {}, {}
        self._start()

    def say(self, text, steps, answer="Done.", conversation="a"):
        self._script.replies = [*steps, answer]
        return asyncio.run(self._run(text, conversation))

    def decide(self, approved, args=None, conversation="a"):
        async def decide():
            state = await self._runner.load(self._agent, self._saved[conversation])
            (item,) = state.get_interruptions()
            if args is None:
                (state.approve if approved else state.reject)(item)
            else:  # The SDK has no edit of its own.
                (request,) = self._runner.session(state).waiting()
                self._runner.kraal.answer(request.id, Answer(True, args))
            return await self._run(state, conversation)

        return asyncio.run(decide())

    def restart(self):
        self.close()
        self._start()

    def session(self, conversation="a"):
        return self._runner.session(conversation)

    def close(self):
        self._runner.close()

    def _start(self):
        self._runner = KraalRunner(**self._options)
        tools = list(map(function_tool, self._world.tools()))
        self._agent = Agent("agent", model=self._script.for_openai_agents(), tools=tools)

    async def _run(self, input, conversation):
        self._script.prompts = self._seen.setdefault(conversation, [])
        memory = SQLiteSession(conversation, self._world.folder / "memory.db")
        result = await self._runner.run(self._agent, input, session=memory)
        results = [str(item["output"]) for item in await memory.get_items() if "output" in item]
        memory.close()
        session = self._runner.session(result)
        turn = Turn(results, self._script.seen)
        if result.interruptions:
            self._saved[conversation] = result.to_state().to_string()
            turn.waiting = [request.tool for request in session.waiting()]
            assert len(turn.waiting) == len(result.interruptions)
        else:
            turn.answer = session.expand(result.final_output)
        return turn
