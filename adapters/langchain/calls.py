"""Takes the tool calls of one graph task through the gate."""

from __future__ import annotations

from base64 import b64decode, b64encode
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from langchain_core.callbacks import CallbackManager
from langchain_core.messages import BaseMessage, ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools.base import _format_output
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.errors import GraphBubbleUp, GraphInterrupt, is_invalid_resume
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest

from kraal.adapters.langchain import offers
from kraal.adapters.langchain.history import last_reply, messages_in, stamp
from kraal.adapters.langchain.interrupts import BadAnswer, Task
from kraal.adapters.langchain.models import reader, unstreamed
from kraal.adapters.langchain.requests import GatedRequest
from kraal.adapters.langchain.strays import SubAgents
from kraal.adapters.langchain.threads import Conversation, Threads, checkpoint
from kraal.frameworks.langchain import LangChainCall, Returned, runner
from kraal.runtime import planner
from kraal.runtime.approvals import Request
from kraal.runtime.attempt import running
from kraal.runtime.errors import KraalError
from kraal.runtime.hosts import author_of_step, label_of
from kraal.runtime.ledger import Ledger
from kraal.runtime.outcomes import Outcome
from kraal.runtime.stops import Pause
from kraal.runtime.threads import caller_is_async, using

Handler = Callable[[ToolCallRequest], Any]

_injector = ToolNode([])
_serializer = JsonPlusSerializer()


class _Waits(GraphBubbleUp):
    """Of this class so that middleware which retries or catches errors lets it by."""

    def __init__(self, request: Request) -> None:
        self.request = request


class Calls:
    def __init__(
        self,
        threads: Threads,
        conversation: Conversation,
        config: RunnableConfig,
        messages: Sequence[BaseMessage],
        *,
        shared: bool = False,
        messages_key: str = "messages",
    ) -> None:
        """`shared` says that the task runs more than one of the model's calls."""
        self._threads, self._conversation = threads, conversation
        self._shared, self._messages_key = shared, messages_key
        self._planning = threads.kraal.mode == "plan"
        self._reply = reply = last_reply(messages)
        self._step = stamp(reply).get("step") or (reply and reply.id) or checkpoint(config)
        self._outer = running.get()
        self._waiting: dict[str | None, Request] = {}
        self._paused: dict[str | None, GraphInterrupt] = {}
        self._numbers: dict[str | None, int] = {}
        self._gated: set[str | None] = set()
        ledger = conversation.session.ledger
        self._task = Task(config, ledger, threads.kraal.store.approvals)
        self._task.take_answers()
        self._author = None
        if reply and len(reply.tool_calls) > 1:
            step = f"{self._step}:{checkpoint(config)}"
            self._author = author_of_step(conversation.session, step)

    def run(self, request: ToolCallRequest, handler: Handler) -> Any:
        """`handler` may change the call or its tool. The gate sees whatever comes of that."""
        call, session = request.tool_call, self._conversation.session
        tool = request.tool
        if tool is None and (own := session.tools.get(call["name"])):
            tool = offers.offered(own)
        gated = GatedRequest.of(request, tool, partial(self._invoke, request))
        try:
            output = handler(gated)
        except _Waits as waits:
            self._waiting[call["id"]] = waits.request
            return _answer(call, "")
        except GraphInterrupt as interrupt:
            self._paused[call["id"]] = interrupt
            return _answer(call, "")
        finally:
            if self._outer:
                self._outer.absorbed |= self._conversation.session.author
        messages = list(messages_in(output, self._messages_key))
        unknown = tool is None and isinstance(output, ToolMessage) and output.status == "error"
        if call["id"] not in self._gated and not unknown:  # Something else answered it.
            session.observe(label_of(call["name"]))
        for message in messages:
            if isinstance(message, ToolMessage) and not stamp(self._reply):
                message.response_metadata["kraal"] = {"session": session.id}
        self._conversation.history.add(messages)
        return output

    def finish(self) -> None:
        """Raises the task's interrupt, if any call has stopped for one."""
        order = [call["id"] for call in self._reply.tool_calls] if self._reply else []
        for id in (*order, *self._paused):
            if id in self._paused:
                self._task.paused(self._numbers.get(id, 0))
                raise self._paused[id]
        if waiting := self._waiting:
            ids = dict.fromkeys(id for id in (*order, *waiting) if id in waiting)
            raise self._task.ask([waiting[id] for id in ids])

    def _invoke(
        self, request: ToolCallRequest, tool: Any, call: ToolCall, config: RunnableConfig
    ) -> Any:
        if tool.name in self._threads.unguarded:
            self._conversation.session.observe(label_of(tool.name))
            return None
        self._gated.add(request.tool_call["id"])
        key = f"{self._step}:{call['id']}"
        try:
            if self._planning:
                return self._plan(request, tool.name, call, config, key)
            if not offers.is_ours(tool):
                self._threads.learn(self._conversation, [tool])
            return self._call(tool.name, call, config, key)
        except Pause as pause:
            raise pause.__cause__ or pause from None
        except KraalError as error:
            return _answer(call, f"Kraal could not go on: {error}")

    def _plan(
        self, request: ToolCallRequest, name: str, call: ToolCall, config: RunnableConfig, key: str
    ) -> ToolMessage:
        offered = stamp(self._reply).get("tools")

        def run(tool: LangChainCall, args: dict[str, Any]) -> Returned:
            name = tool.tool.name
            if offered is not None and name not in offered:
                raise PermissionError(f"{name} was not among the tools for this step.")
            inner = ToolCall(name=name, args=args, id=call["id"])
            inner = _injector._inject_tool_args(inner, request.runtime, tool.tool)
            return self._execute(tool, inner["args"], call, unstreamed(config))

        session = self._conversation.session
        with using(runner, run), using(reader, self._conversation.model):
            outcome = planner.answer(session, name, call["args"], key)
        if answer := planner.conclusion(call["args"], outcome):
            session.ledger.set_note(f"answer:{self._step}", answer)
        if self._outer:  # The tool that runs this agent may return the expanded answer.
            self._outer.absorbed |= outcome.label | outcome.printed.label
        return _message(call, outcome)

    def _call(self, name: str, call: ToolCall, config: RunnableConfig, key: str) -> Any:
        session, args = self._conversation.session, call["args"]
        tool, ledger = session.tools[name], session.ledger
        if tool.stager or not isinstance(run := tool.run, LangChainCall):
            return _message(call, session.call(tool, args, id=key, author=self._author))
        injected = {k: v for k, v in args.items() if k in run.injected}
        args, outputs, errors = run.from_model(args), [], []

        def execute(**valid: Any) -> Any:
            try:
                value, output = self._execute(run, valid | injected, call, config)
            except Exception as error:
                errors.append(error)
                raise
            outputs.append(output)
            wrapped = isinstance(output, ToolMessage) and output is not value
            if not (wrapped and output.status == "success" and output.artifact is None):
                # The value alone would not give this output again after a restart.
                kind, data = _serializer.dumps_typed(output)
                ledger.set_note(_output_key(ledger, key, args), [kind, b64encode(data).decode()])
            return value if wrapped else None

        outcome = session.call(tool, args, id=key, author=self._author, execute=execute)
        if outcome.status == "failed" and not errors and (again := self._retry(name, key)):
            key = again
            outcome = session.call(tool, args, id=key, author=self._author, execute=execute)
        if errors and outcome.error:
            raise errors[0]  # The agent deals with its tools' errors as it did before.
        if outcome.status != "done":
            return _message(call, outcome)
        if outputs:
            return outputs[0]
        if saved := ledger.note(_output_key(ledger, key, args)):
            return _serializer.loads_typed((saved[0], b64decode(saved[1])))
        return _format_output(outcome.value, None, call["id"], name, "success")

    def _retry(self, name: str, key: str) -> str | None:
        """A call that changes nothing may be retried after it has raised. Gives the next key."""
        session, again = self._conversation.session, key
        spec = session.policy.manifest.tools.get(name)
        if spec is None or spec.effect not in ("read", "fetch"):
            return None
        while (last := session.ledger.find(0, again)) and last.state == "failed" and last.facts:
            again += "+"
        return again if again != key else None

    def _execute(
        self, tool: LangChainCall, args: dict[str, Any], call: ToolCall, config: RunnableConfig
    ) -> Returned:
        attempt = running.get()
        assert attempt, "only the gate runs a tool"
        self._numbers[call["id"]] = number = attempt.call.number
        if self._shared or self._planning:
            config = self._task.config_for(config, number)
        node = config.get("metadata", {}).get("langgraph_checkpoint_ns")
        manifest = self._conversation.session.policy.manifest
        watch = SubAgents(self._threads, attempt, node, manifest)
        try:
            with using(runner, None):
                return tool.invoke(args, call["id"] or "", _with(config, watch), caller_is_async())
        except Exception as error:
            if isinstance(error, GraphBubbleUp | BadAnswer) or is_invalid_resume(error):
                raise Pause from error
            raise


def _with(config: RunnableConfig, handler: SubAgents) -> RunnableConfig:
    given = config.get("callbacks")
    callbacks = (
        given.copy() if isinstance(given, CallbackManager) else CallbackManager.configure(given)
    )
    callbacks.add_handler(handler)
    return config | {"callbacks": callbacks}


def _output_key(ledger: Ledger, key: str, args: dict[str, Any]) -> str:
    return f"output:{key}:{ledger.digest(args)}"


def _message(call: ToolCall, outcome: Outcome) -> ToolMessage:
    if outcome.request:
        raise _Waits(outcome.request)
    return _answer(call, outcome.for_model, "success" if outcome.status == "done" else "error")


def _answer(call: ToolCall, text: str, status: str = "error") -> ToolMessage:
    return ToolMessage(text, tool_call_id=call["id"], name=call["name"], status=status)
