from langchain.agents import create_agent
from langchain_core.messages import ToolMessage
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from kraal import Kraal
from kraal.adapters.langchain import GuardedToolNode, KraalMiddleware
from tests.adapters.scripted import Scripted, by_hand
from tests.runtime.world import World

THREAD = {"configurable": {"thread_id": "t"}}
ASK = {"messages": [{"role": "user", "content": "Go."}]}
APPROVE, REJECT = {"type": "approve"}, {"type": "reject"}


class Rig(World):
    """The tests' office, with agents that work in it."""

    def __init__(self, folder, state):
        super().__init__(folder, state)
        self.saver, self.model = InMemorySaver(), Scripted()

    def some(self, *names):
        functions = {function.__name__: function for function in self.tools()}
        return [StructuredTool.from_function(functions[k], description="A tool.") for k in names]

    def declare(self, entry):
        manifest = self.policy / "tools.yaml"
        manifest.write_text(f"{manifest.read_text()}  {entry}\n")

    def kraal(self, mode="track", **options):
        self.opened.append(Kraal(policy=self.policy, state=self.state, mode=mode, **options))
        return self.opened[-1]

    def agent(self, *replies, tools=(), before=(), after=(), saver=True, unguarded=(), **options):
        """A new agent on the same store, checkpoints and script, as after a restart."""
        self.model.replies += replies
        self.middleware = KraalMiddleware(kraal=self.kraal(**options), unguarded=unguarded)
        return create_agent(
            self.model,
            [*self.some("read_note", "send_email", "launch"), *tools],
            middleware=[*before, self.middleware, *after],
            checkpointer=self.saver if saver else None,
        )

    def graph(self, *replies, tools=(), saver=True, node=None, **options):
        self.model.replies += replies
        tools = [*self.some("read_note", "send_email", "launch"), *tools]
        self.node = GuardedToolNode(tools, kraal=self.kraal(**options), **node or {})
        return by_hand(self.model, self.node, self.saver if saver else None)


def launch(target):
    return ("launch", {"target": target})


def decide(*decisions):
    return Command(resume={"decisions": list(decisions)})


def asked(output):
    """The name and arguments of each call that waits."""
    interrupts = output.get("__interrupt__", ())
    return [(a["name"], a["args"]) for one in interrupts for a in one.value["action_requests"]]


def results(output):
    return [message for message in output["messages"] if isinstance(message, ToolMessage)]
