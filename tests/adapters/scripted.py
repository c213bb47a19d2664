"""A chat model that replies from a script. It stands in for a hosted model."""

import threading
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from pydantic import Field

_turn = threading.Lock()


class Scripted(BaseChatModel):
    """A reply is text, a call as `(name, args)`, a list of calls, or a message."""

    replies: Any = Field(default_factory=list)
    prompts: Any = Field(default_factory=list)
    offered: Any = Field(default_factory=list)

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        self.offered.append(list(tools))
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        with _turn:
            self.prompts.append(list(messages))
            reply = self.replies.pop(0) if self.replies else "Done."
        if isinstance(reply, str):
            reply = AIMessage(reply)
        elif not isinstance(reply, AIMessage):
            # The ids repeat from turn to turn, as those of some real models do.
            calls = enumerate(reply if isinstance(reply, list) else [reply])
            reply = AIMessage(
                "", tool_calls=[{"name": k, "args": v, "id": f"call_{n}"} for n, (k, v) in calls]
            )
        return ChatResult(generations=[ChatGeneration(message=reply)])

    @property
    def seen(self):
        return "\n".join(str(message.content) for prompt in self.prompts for message in prompt)


def plan(source):
    return ("run_plan", {"plan": source})


def by_hand(model, node, checkpointer=None):
    """The usual loop of a model and a tools node."""
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", node)
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", tools_condition)
    graph.add_edge("tools", "model")
    return graph.compile(checkpointer=checkpointer)
