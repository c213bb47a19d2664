"""Kraal as middleware for `create_agent`."""

from __future__ import annotations

import inspect
import secrets
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from typing import Annotated, Any, NotRequired

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain.agents.middleware.types import (
    ExtendedModelResponse,
    OmitFromInput,
    PrivateStateAttr,
)
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, SystemMessage
from langchain_core.tools import BaseTool
from langgraph.channels import UntrackedValue
from langgraph.config import get_config
from langgraph.prebuilt.tool_node import ToolCallRequest, ToolNode
from langgraph.types import Command

from kraal.adapters.attached import Attached
from kraal.adapters.langchain import offers
from kraal.adapters.langchain.calls import Calls, Handler
from kraal.adapters.langchain.history import is_summary, last_reply, stamp
from kraal.adapters.langchain.models import ModelSampler, as_response
from kraal.adapters.langchain.strays import check_hosted, check_rules, is_hosted
from kraal.adapters.langchain.threads import Conversation, Threads
from kraal.runtime.attempt import running
from kraal.runtime.hosts import label_of
from kraal.runtime.session import Session
from kraal.runtime.threads import in_thread, wait
from kraal.wiring import Kraal

Response = ModelResponse[Any] | ExtendedModelResponse[Any]


class KraalState(AgentState[Any]):
    kraal_answer: NotRequired[Annotated[str, OmitFromInput, UntrackedValue]]
    """The answer for display, with its handles expanded. No checkpoint and no model gets it."""
    kraal_session: NotRequired[Annotated[str, PrivateStateAttr]]


class KraalMiddleware(Attached, AgentMiddleware[KraalState, Any, Any]):
    """Takes the keywords of `Kraal`, or an existing one as `kraal`.

    `model` serves `extract` in place of the agent's own. `unguarded` names the tools that may run
    outside the gate, such as those that a provider hosts.
    """

    state_schema = KraalState

    def __init__(
        self,
        *,
        kraal: Kraal | None = None,
        model: BaseChatModel | None = None,
        unguarded: Iterable[str] = (),
        **options: Any,
    ) -> None:
        super().__init__(kraal=kraal, unguarded=unguarded, **options)
        self._threads = Threads(self)
        self._reader = model
        self._agent_model: BaseChatModel | None = None
        self._agent_tools: list[Any] = []
        self._planning = offers.planning_tools() if self.kraal.mode == "plan" else []

    @property
    def tools(self) -> Sequence[BaseTool]:  # type: ignore[override]
        # After a restart, a resumed plan needs the model, and an undo the tools, before any hook
        # has been shown them. `create_agent` reads this, which is the only chance to learn them.
        frame, code = inspect.currentframe(), inspect.unwrap(create_agent).__code__
        while frame and frame.f_code is not code:
            frame = frame.f_back
        if frame:
            self._agent_model = frame.f_locals["model"]
            self._agent_tools = [t for t in frame.f_locals["tools"] if not isinstance(t, dict)]
        if frame and self._planning:
            visible = {tool.name for tool in self._planning} | set(self._threads.unguarded)
            check_rules(frame.f_locals["middleware"], visible)
        return self._planning

    def session(self, thread: Any) -> Session:
        """The session of a thread id, of a config that holds one, or of what `invoke` returned."""
        return self._threads.session(thread, ToolNode(self._agent_tools).tools_by_name.values())

    def before_agent(self, state: KraalState, runtime: Any) -> dict[str, Any]:
        """Reads the input before other middleware can summarise it."""
        config, messages = get_config(), state["messages"]
        conversation = self._threads.open(config, messages)
        conversation.read(config, messages, lambda _: False, "messages")
        return {"kraal_session": conversation.id}

    async def abefore_agent(self, state: KraalState, runtime: Any) -> dict[str, Any]:
        return await in_thread(self.before_agent, state, runtime)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> Response:
        conversation = self._conversation(request.state, request.tools)
        conversation.model = self._reader or request.model
        session = conversation.session
        # A summary made during a run is of messages that have been read already.
        conversation.history.read(request.messages, is_summary)
        request, names = self._offer(request, session)
        if answer := self._planning and _conclusion(request, session):
            response: ModelResponse[Any] = ModelResponse([AIMessage(answer)])
        elif self.kraal.oversight.selectors:
            response = as_response(session.select(ModelSampler(request, handler)))
        else:
            response = handler(request)

        note: dict[str, Any] = {"session": session.id}
        reply = last_reply(response.result)
        if reply and reply.tool_calls:
            note["step"] = secrets.token_hex(6)  # Neither call ids nor message ids need be unique.
            if self._planning:
                note["tools"] = names
        result = [_stamped(m, note) if m is reply else m for m in response.result]
        conversation.history.add(result)
        if outer := running.get():
            outer.absorbed |= session.author
        response = replace(response, result=result)
        if reply is None or reply.tool_calls:
            return response
        answer = session.expand(str(reply.text))
        return ExtendedModelResponse(response, Command(update={"kraal_answer": answer}))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> Response:
        return await in_thread(self.wrap_model_call, request, lambda it: wait(handler(it)))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Handler) -> Any:
        config, messages = request.runtime.config, request.state["messages"]
        conversation = self._conversation(request.state, request.runtime.tools, replace=False)
        conversation.model = conversation.model or self._reader or self._agent_model
        if not stamp(last_reply(messages)):  # The run began without Kraal, or someone added this.
            conversation.history.read(messages, lambda _: False)
        calls = Calls(self._threads, conversation, config, messages)
        output = calls.run(request, handler)
        calls.finish()
        return output

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Handler) -> Any:
        return await in_thread(self.wrap_tool_call, request, lambda it: wait(handler(it)))

    def _conversation(
        self, state: Any, tools: Iterable[Any], *, replace: bool = True
    ) -> Conversation:
        config, messages = get_config(), state["messages"]
        conversation = self._threads.open(config, messages, state.get("kraal_session"))
        known = () if replace else conversation.tools
        tools = (t for t in tools if isinstance(t, BaseTool) and t.name not in known)
        self._threads.learn(conversation, (tool for tool in tools if not offers.is_ours(tool)))
        return conversation

    def _offer(
        self, request: ModelRequest[Any], session: Session
    ) -> tuple[ModelRequest[Any], list[str]]:
        """The request with the tools that the model gets, and the names of those it may use."""
        unguarded = self._threads.unguarded
        bound = getattr(request.model, "kwargs", None) or {}
        dicts = [tool for tool in request.tools if isinstance(tool, dict)]
        dicts += filter(is_hosted, bound.get("tools", ()))
        for name in check_hosted(dicts, unguarded):
            session.observe(label_of(name))  # Its results arrive inside the model's own reply.
        hidden = session.hidden_tools() if self.kraal.enforce else frozenset()
        given = {tool.name for tool in request.tools if isinstance(tool, BaseTool)}
        own = self.kraal.tools
        usable = [
            t for k, t in session.tools.items() if (k in given or k in own) and k not in hidden
        ]
        names = [tool.name for tool in usable]
        if not self._planning:
            kept = [t for t in request.tools if isinstance(t, dict) or t.name not in hidden]
            added = [offers.offered(tool) for tool in usable if tool.name not in given]
            return request.override(tools=[*kept, *added]), names
        kept = [t for t in request.tools if isinstance(t, dict) or t.name in unguarded]
        system = _extended(request.system_message, offers.prompt(usable))
        return request.override(tools=[*self._planning, *kept], system_message=system), names


def _conclusion(request: ModelRequest[Any], session: Session) -> str | None:
    """The answer that a final plan gave, if that plan is all that has happened since the reply."""
    reply = request.messages[-2] if len(request.messages) > 1 else None
    if request.response_format or not isinstance(reply, AIMessage) or len(reply.tool_calls) != 1:
        return None
    answer: str | None = session.ledger.note(f"answer:{stamp(reply).get('step')}")
    return answer


def _stamped(message: AIMessage, note: dict[str, Any]) -> BaseMessage:
    metadata = message.response_metadata | {"kraal": note}
    return message.model_copy(update={"response_metadata": metadata})


def _extended(system: SystemMessage | None, text: str) -> SystemMessage:
    if system is None:
        return SystemMessage(text)
    if isinstance(system.content, str):
        return system.model_copy(update={"content": f"{system.content}\n\n{text}"})
    return system.model_copy(update={"content": [*system.content, {"type": "text", "text": text}]})
