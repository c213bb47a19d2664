"""Drivers for the three ways into LangChain and LangGraph."""

import asyncio

from langchain.agents import create_agent
from langchain_core.messages import ToolMessage
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from kraal import Kraal
from kraal.adapters.langchain import GuardedToolNode, KraalMiddleware, guard
from tests.adapters.conformance.driver import Driver, Turn
from tests.adapters.scripted import Scripted, by_hand

_schemas = {}  # Making one takes longer than most tests.


def _as_tool(function):
    schema = _schemas.get(function.__code__)
    tool = StructuredTool.from_function(function, description="A tool.", args_schema=schema)
    _schemas[function.__code__] = tool.args_schema
    return tool


class Middleware(Driver):
    asynchronous = False

    def __init__(self, world, **options):
        self._world, self._options = world, options
        self._saver, self._model = InMemorySaver(), Scripted()
        self._seen, self._asked = {}, {}
        self._start()

    def build(self, tools):
        middleware = [KraalMiddleware(kraal=self._kraal)]
        return create_agent(self._model, tools, middleware=middleware, checkpointer=self._saver)

    def say(self, text, steps, answer="Done.", conversation="a"):
        self._model.replies = [*steps, answer]
        return self._run({"messages": [("user", text)]}, conversation)

    def decide(self, approved, args=None, conversation="a"):
        decision = {"type": "approve" if approved else "reject"}
        if args is not None:
            (name,) = self._asked[conversation]
            decision = {"type": "edit", "edited_action": {"name": name, "args": args}}
        return self._run(Command(resume={"decisions": [decision]}), conversation)

    def restart(self):
        self.close()
        self._start()

    def session(self, conversation="a"):
        return self._kraal.with_tools(self._world.tools()).session(conversation)

    def close(self):
        self._kraal.close()

    def _start(self):
        self._kraal = Kraal(**self._options)
        self._graph = self.build(list(map(_as_tool, self._world.tools())))

    def _run(self, input, conversation):
        config = {"configurable": {"thread_id": conversation}}
        self._model.prompts = self._seen.setdefault(conversation, [])
        if self.asynchronous:
            output = asyncio.run(self._graph.ainvoke(input, config))
        else:
            output = self._graph.invoke(input, config)
        messages, asked = output["messages"], output.get("__interrupt__", ())
        waiting = [action["name"] for one in asked for action in one.value["action_requests"]]
        self._asked[conversation] = waiting
        results = [message.text for message in messages if isinstance(message, ToolMessage)]
        return Turn(results, self._model.seen, waiting, self.answer(output, conversation))

    def answer(self, output, conversation):
        return output.get("kraal_answer", "")


class AsyncMiddleware(Middleware):
    asynchronous = True


class Node(Middleware):
    def build(self, tools):
        node = GuardedToolNode(tools, kraal=self._kraal)
        return by_hand(self._model.bind_tools(node.tools), node, self._saver)

    def answer(self, output, conversation):
        return self._kraal.session(conversation).expand(output["messages"][-1].text)


class AsyncNode(Node):
    asynchronous = True


class Compiled(Node):
    modes = ("track",)

    def build(self, tools):
        return guard(create_agent(self._model, tools, checkpointer=self._saver), kraal=self._kraal)
