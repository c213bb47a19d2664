"""The agent of `kraal run`, `chat` and `demo`: `create_agent` with Kraal's middleware."""

from __future__ import annotations

import os
import sqlite3
import weakref
from collections.abc import Iterator
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.outputs import LLMResult
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.sqlite import SqliteSaver

from kraal import Kraal, KraalError, Outcome, Session
from kraal.adapters.langchain import KraalMiddleware
from kraal.adapters.langchain.history import History
from kraal.adapters.terminal.foreground import Foreground
from kraal.oversight import text_of
from kraal.runtime.errors import UsageError
from kraal.runtime.extraction import Extractor
from kraal.runtime.outcomes import Status, load_outcome
from kraal.runtime.oversight import Halted
from kraal.runtime.runs import read_runs

if TYPE_CHECKING:
    from kraal.adapters.terminal.live import Live

INTERRUPTED = "It was interrupted. Calls that had finished stand, and nothing staged was kept."


class Tokens(BaseCallbackHandler):
    """What the providers have reported, over all models."""

    def __init__(self) -> None:
        self.counts = {"input": 0, "output": 0}

    def on_llm_end(self, response: LLMResult, **_: Any) -> None:
        message = getattr(response.generations[0][0], "message", None)
        for side in self.counts if (usage := getattr(message, "usage_metadata", None)) else ():
            self.counts[side] += usage[f"{side}_tokens"]  # type: ignore[index]

    def __str__(self) -> str:
        said = "{input:,} tokens in, {output:,} out".format(**self.counts)
        return said if any(self.counts.values()) else ""


def extractor(model: BaseChatModel, tokens: Tokens) -> Extractor:
    return lambda question: text_of(model.invoke(question.messages, {"callbacks": [tokens]}))


class Agent:
    """The conversation is kept beside the store, so a later process can go on with it."""

    def __init__(
        self,
        kraal: Kraal,
        session: Session,
        model: BaseChatModel,
        tokens: Tokens,
        max_steps: int,
        live: Live | None,
    ) -> None:
        self.session, self._audit = session, kraal.store.audit
        self._max_steps, self._steps, self._live = max_steps, 0, live
        if live:
            live.tokens = tokens
        kraal.store.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = kraal.store.folder / "conversations.db"
        if not path.exists():
            os.close(os.open(path, os.O_CREAT, 0o600))
        connection = sqlite3.connect(path, timeout=30, check_same_thread=False)
        weakref.finalize(self, connection.close)
        self._foreground = Foreground(self._step)
        # With no retries, the last only hands a tool's error to the model.
        tell_errors = ToolRetryMiddleware[Any, Any](max_retries=0)
        middleware: list[Any] = [self._foreground, KraalMiddleware(kraal=kraal), tell_errors]
        self._graph: Any = create_agent(
            model, middleware=middleware, checkpointer=SqliteSaver(connection)
        )
        names = {"thread_id": session.id, "kraal_session": session.id}
        self._config: RunnableConfig = {"configurable": names, "callbacks": [tokens]}

    @property
    def paused(self) -> bool:
        return bool(self._graph.get_state(self._config).interrupts)

    def say(self, text: str) -> Outcome:
        """The outcome's value is the answer, with its handles expanded for display."""
        if self.paused:
            raise UsageError("The last request stopped for an approval. Resume that one first.")
        return self._invoke({"messages": [*self._loose_ends(), HumanMessage(text)]})

    def resume(self) -> Outcome:
        if not self._graph.get_state(self._config).next:
            raise UsageError(f"Session {self.session.id} has nothing unfinished to resume.")
        return self._invoke(None)

    def history(self) -> Iterator[tuple[bool, str]]:
        """What was said, and whether by the user."""
        for message in self._messages():
            if isinstance(message, HumanMessage):
                yield True, message.text
            elif isinstance(message, AIMessage) and message.text and not message.tool_calls:
                yield False, self.session.expand(message.text)

    def _messages(self) -> list[BaseMessage]:
        return list(self._graph.get_state(self._config).values.get("messages", ()))

    def _loose_ends(self) -> list[ToolMessage]:
        """Providers refuse a conversation in which a call has no answer."""
        messages = self._messages()
        answered = set()
        while messages and isinstance(last := messages[-1], ToolMessage):
            answered.add(last.tool_call_id)
            messages.pop()
        calls = getattr(messages[-1], "tool_calls", ()) if messages else ()
        answers = [
            ToolMessage(INTERRUPTED, tool_call_id=call["id"], name=call["name"], status="error")
            for call in calls
            if call["id"] not in answered
        ]
        History(self.session).add(
            answers
        )  # They are our words, and must not count as a stranger's.
        return answers

    def _step(self) -> None:
        self._steps += 1
        if (reason := self.session.ledger.status()[1]) is not None:
            raise Halted(f"This session was stopped ({reason}). Start a new one.")
        if self._steps > self._max_steps:
            raise KraalError(
                f"The model has had {self._max_steps} turns and is not done. "
                "Resume the session to go on, or raise --max-steps."
            )
        if self._live:
            self._live.doing("thinking")

    def _invoke(self, input: dict[str, Any] | None) -> Outcome:
        self._steps, start = 0, self._audit.head()[0]
        with self.session.ledger.db.lock(f"conversation:{self.session.id}"):
            state = self._foreground.run(
                lambda: self._graph.invoke(input, self._config, durability="sync")
            )
        if "__interrupt__" in state:
            if not (waiting := self.session.waiting()):
                calls = self.session.ledger.history()
                if any(call.state == "waiting" and call.run >= 0 for call in calls):  # Answered.
                    return self._invoke(None)
                raise UsageError("A tool asked for input of its own, which a terminal cannot give.")
            said = f"{waiting[-1].action.id} waits for approval (request {waiting[-1].id})."
            return Outcome("waiting", message=said, request=waiting[-1])
        return self._ending(state, start)

    def _ending(self, state: dict[str, Any], start: int) -> Outcome:
        """A model may claim success, so the status is that of the last thing that it tried."""
        *turn, reply = state["messages"]
        answer = state.get("kraal_answer", "")
        since = takewhile(lambda r: r.seq > start, self._audit.backwards(session=self.session.id))
        last = next((r.body for r in since if r.kind in ("outcome", "verdict")), {})
        ended = Outcome("denied" if last.get("decision") == "deny" else "done")
        if "run" in last:
            (run,) = read_runs(self.session.ledger, "number = ?", last["run"])
            ended = load_outcome(run.outcome or "")
            if answer == reply.text and not ended.label.trusted and ended.value is not None:
                # Weak models forget to name a hidden result, and the user would never see it.
                answer += self.session.expand(f"\n{{{{result_{run.number}}}}}")
        if isinstance(turn[-1], ToolMessage) and turn[-1].status == "error":
            status: Status = "denied" if ended.status == "denied" else "failed"
            return Outcome(status, answer, message=ended.message or turn[-1].text)
        if reply.invalid_tool_calls or not (answer or last):
            return Outcome("failed", answer, message="The model's reply was empty or malformed.")
        return Outcome("done", answer)
