"""Scripted models for Pydantic AI and OpenAI Agents. They stand in for hosted models.

A reply is text, a call as `(name, args)`, or a list of calls.
"""

import json

from agents import ModelResponse as AgentsResponse
from agents import Usage, set_tracing_disabled
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from kraal.runtime.actions import Verdict

set_tracing_disabled(True)  # Or the SDK would send traces to its maker.


class Script:
    def __init__(self, *replies):
        self.replies, self.prompts, self.offered = list(replies), [], []

    @property
    def seen(self):
        return repr(self.prompts)

    def _next(self, prompt, tools):
        self.prompts.append(prompt)
        self.offered.append([tool.name for tool in tools])
        reply = self.replies.pop(0) if self.replies else "Done."
        return reply if isinstance(reply, str | list) else [reply]

    def for_pydantic_ai(self):
        """The ids repeat from step to step, as those of some real models do."""

        async def respond(messages, info):
            said = [getattr(part, "content", "") for message in messages for part in message.parts]
            reply = self._next([info.instructions, *said], info.function_tools)
            if isinstance(reply, str):
                return ModelResponse([TextPart(reply)])
            return ModelResponse([ToolCallPart(*call, f"call_{n}") for n, call in enumerate(reply)])

        async def stream(messages, info):
            for n, part in enumerate((await respond(messages, info)).parts):
                if isinstance(part, TextPart):
                    yield part.content
                else:
                    yield {n: DeltaToolCall(part.tool_name, json.dumps(part.args))}

        return FunctionModel(respond, stream_function=stream)

    def for_openai_agents(self):
        """The SDK insists that the ids within one history differ, but they repeat between them."""

        def respond(call):
            reply = self._next([call.system_instructions, call.input], call.tools)
            if isinstance(reply, str):
                return AgentsResponse([assistant_message(reply)], Usage(), None)
            ids = (f"call_{len(call.input)}_{n}" for n in range(len(reply)))
            calls = [function_call(*one, call_id=id) for one, id in zip(reply, ids, strict=True)]
            return AgentsResponse(calls, Usage(), None)

        return ScriptedModel([ModelStep.respond(respond)] * 50)


class Second:
    """A selector that draws twice and takes the second."""

    def select(self, sampler, context):
        sampler.sample(1)
        return sampler.sample(1)[0]


class Hide:
    def __init__(self, *names):
        self._names = frozenset(names)

    def check(self, action, context):
        return Verdict("deny" if action.tool in self._names else "allow")

    def hidden(self, context):
        return self._names
