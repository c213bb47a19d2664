"""The tools that a client of the gateway gets, in each mode."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import partial
from typing import Any

from mcp import types

from kraal.adapters.mcp.catalogue import Catalogue
from kraal.adapters.mcp.exchange import Exchange, for_model
from kraal.adapters.mcp.tools import ToolError
from kraal.runtime import planner
from kraal.runtime.outcomes import Outcome
from kraal.runtime.session import Session
from kraal.runtime.showing import as_text
from kraal.runtime.threads import in_thread
from kraal.runtime.tools import plan_name

_SHOW = types.Tool(
    name="show",
    description="Show the user a text with its {{result_1}} placeholders filled in. You will not "
    "see it. Here placeholders work only in this tool, and not in your own answer.",
    input_schema={
        "type": "object",
        "properties": {"text": {"type": "string"}},
        "required": ["text"],
    },
)


class Calls:
    """Track mode: the servers' own tools, with their schemas and results as they are."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue

    async def offered(self) -> list[types.Tool]:
        catalogue = self._catalogue
        kraal, offers = catalogue.kraal, catalogue.offers
        session = await in_thread(catalogue.session)
        hidden = await in_thread(session.hidden_tools) if kraal.enforce else frozenset()
        # The gateway runs no tool as a task.
        return [
            offers.remotes[name].definition.model_copy(update={"name": name, "execution": None})
            if name in offers.remotes
            else types.Tool(name=name, description=tool.description, input_schema=tool.schema())
            for name, tool in kraal.tools.items()
            if name not in hidden and name not in offers.own
        ]

    async def call(self, exchange: Exchange, params: types.CallToolRequestParams) -> Any:
        name, args = params.name, params.arguments or {}
        if refusal := await _accept_changes(self._catalogue, exchange, [name]):
            return refusal
        remote, live = self._catalogue.offers.remotes.get(name), None

        async def execute(**valid: Any) -> Any:
            nonlocal live
            assert remote
            live = await remote.call(valid, exchange.progress)
            return remote.value(live)

        def run(session: Session, key: str) -> Outcome:
            if not remote:
                return session.call(name, args, id=key)
            # With a `payload` no text is made, and the server's answer has its own.
            return session.call(name, args, id=key, execute=execute, payload=lambda value: value)

        outcome = await exchange.call(name, args, run)
        if isinstance(outcome.error, ToolError):
            return outcome.error.result
        if not remote or outcome.status != "done":
            return _result(outcome)
        if live:
            return live
        result = _text(as_text(outcome.value))  # The ledger keeps only the value.
        result.structured_content = remote.structured(outcome.value)
        return result


class Plans:
    """Plan mode: `run_plan`, `reveal`, and `show`, since the gateway never sees the answer."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue

    async def offered(self) -> list[types.Tool]:
        texts = {"run_plan": planner.prompt(self._catalogue.kraal.tools.values())}
        return [
            *(
                types.Tool(
                    name=name,
                    description=texts.get(name, tool["description"]),
                    input_schema=tool["parameters"],
                )
                for name, tool in planner.TOOLS.items()
            ),
            _SHOW,
        ]

    async def call(self, exchange: Exchange, params: types.CallToolRequestParams) -> Any:
        catalogue, name, args = self._catalogue, params.name, params.arguments or {}
        if name == _SHOW.name:
            return await self._show(exchange, args.get("text"))
        if catalogue.changes:
            words = set(re.findall(r"\w+", " ".join(map(str, args.values()))))
            used = [tool for tool in catalogue.offers.remotes if plan_name(tool) in words]
            if refusal := await _accept_changes(catalogue, exchange, used):
                return refusal

        def run(session: Session, key: str) -> Outcome:
            return planner.answer(session, name, args, key)

        return _result(await exchange.call(name, args, run))

    async def _show(self, exchange: Exchange, text: object) -> types.CallToolResult:
        if not isinstance(text, str):
            return _text("show takes one string, `text`.", error=True)
        filled = await in_thread(lambda: self._catalogue.session().expand(text))
        if await exchange.ask("show", filled, {"type": "object", "properties": {}}):
            return _text("The user was shown it.")
        how = "kraal mcp SERVERS_FILE --show HANDLE"
        return _text(f"This client cannot show it. Tell the user to run `{how}`.", error=True)


async def _accept_changes(
    catalogue: Catalogue, exchange: Exchange, tools: Iterable[str]
) -> types.CallToolResult | None:
    """Asks about those of these tools that have changed. Gives the refusal, if there is one."""
    for name in tools:
        remote = catalogue.offers.remotes.get(name)
        key = remote and (remote.server.name, f"tool {remote.definition.name}")
        if key and (change := catalogue.changes.get(key)):
            outcome = await exchange.settle(partial(catalogue.pins.review, change=change))
            if outcome.status != "done":
                said = f"{name} did not run, because its server has changed it."
                return _text(f"{said} {for_model(outcome)}", error=True)
            await catalogue.refresh(review=True)
    return None


def _result(outcome: Outcome) -> types.CallToolResult:
    return _text(for_model(outcome), error=outcome.status != "done")


def _text(text: str, *, error: bool = False) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=error)
