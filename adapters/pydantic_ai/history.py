"""Works out what a model has seen from its messages. What Kraal did not see arrive is untrusted."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    TextContent,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from kraal.adapters.hosting import Conversation
from kraal.runtime.hosts import UNSEEN

# In a run, only these can bring in words that passed neither the gate nor the model's own reply.
# The rest are answers to calls, the operator's prompts, and the framework's notes.
_SPOKEN = ("user-prompt", "speech", "text", "thinking", "file", "tool-call")


def content(part: Any) -> Any:
    """What the model reads of a part, in a form that is the same after saving and loading."""
    if isinstance(part, ToolCallPart):
        return part.part_kind, part.tool_name, part.args_as_dict()
    return part.part_kind, getattr(part, "content", None) or getattr(part, "transcript", None)


def begin(conversation: Conversation, messages: Sequence[ModelMessage], prompt: Any) -> None:
    """Take in a run's input. The user's words are its prompt, or else the message that ends it."""
    said = [UserPromptPart(prompt)] if prompt is not None else []
    last = messages[-1].parts if messages else ()
    if not said and all(part.part_kind in ("user-prompt", "system-prompt") for part in last):
        said = [p for p in last if isinstance(p, UserPromptPart)]
    opening = [p for m in messages[:1] for p in m.parts if p.part_kind == "system-prompt"]
    conversation.tell(text for part in said for text in _texts(part))
    conversation.add(map(content, [*said, *opening]))
    _read(conversation, messages, strict=True)


def go_on(conversation: Conversation, messages: Sequence[ModelMessage]) -> None:
    """Take in what has been added during a run."""
    _read(conversation, messages, strict=False)


def _read(conversation: Conversation, messages: Sequence[ModelMessage], *, strict: bool) -> None:
    new, unseen, step = [], False, None
    for message in messages:
        step = stamp(message).get("step") if isinstance(message, ModelResponse) else step
        for part in message.parts:
            if (said := content(part))[1] is None or conversation.knows(said):
                continue
            new.append(said)
            unseen |= strict or part.part_kind in _SPOKEN
            if isinstance(part, ToolReturnPart) and part.outcome == "success":
                key = conversation.key(step, part.tool_call_id)
                unseen |= conversation.went_round(part.tool_name, key)
    if unseen:
        conversation.session.observe(UNSEEN)
    conversation.add(new)


def _texts(part: UserPromptPart) -> list[str]:
    items = [part.content] if isinstance(part.content, str) else part.content
    unwrapped = (item.content if isinstance(item, TextContent) else item for item in items)
    return [item for item in unwrapped if isinstance(item, str)]


def last_reply(messages: Sequence[ModelMessage]) -> tuple[ModelResponse, list[ModelRequest]]:
    """The model's latest reply, and what came after it."""
    after: list[ModelRequest] = []
    for message in reversed(messages):
        if isinstance(message, ModelResponse):
            return message, after
        after.insert(0, message)
    return ModelResponse([]), after


def stamp(reply: ModelResponse) -> dict[str, Any]:
    """What Kraal wrote on a reply: its `step`, and what it last `asked` about each call."""
    return dict((reply.metadata or {}).get("kraal") or {})


def restamp(reply: ModelResponse, **facts: Any) -> None:
    """It makes new dicts, since a history that was returned earlier may share the old ones."""
    reply.metadata = (reply.metadata or {}) | {"kraal": stamp(reply) | facts}
