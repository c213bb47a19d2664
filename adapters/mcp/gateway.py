"""The gateway: one MCP server that stands in front of the others."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from importlib.metadata import version
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel.server import NotificationOptions, Server
from mcp.server.models import InitializationOptions
from mcp.server.session import ServerSession
from mcp.server.subscriptions import (
    InMemorySubscriptionBus,
    ListenHandler,
    PromptsListChanged,
    ToolsListChanged,
)
from mcp.shared.exceptions import MCPError
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from kraal.adapters.mcp.calls import Calls, Plans
from kraal.adapters.mcp.catalogue import Catalogue
from kraal.adapters.mcp.exchange import Exchange, NeedsInput
from kraal.adapters.mcp.reading import Reading
from kraal.runtime.errors import KraalError
from kraal.runtime.text import inert

log = logging.getLogger("kraal.mcp")

MAX_LISTENERS = 1024

Context = ServerRequestContext[Any]


class Gateway(Server[Any]):
    """The catalogue must have been started."""

    def __init__(self, catalogue: Catalogue) -> None:
        instructions = catalogue.offers.instructions or None
        super().__init__("kraal", version=version("kraal"), instructions=instructions)
        self._catalogue, self._bus = catalogue, InMemorySubscriptionBus()
        self._older: dict[int, ServerSession] = {}
        self._planning = catalogue.kraal.mode == "plan"
        self._tools = Plans(catalogue) if self._planning else Calls(catalogue)
        catalogue.announce = self._announce

        listen = ListenHandler(self._bus)
        self.add_request_handler(
            "subscriptions/listen", types.SubscriptionsListenRequestParams, listen
        )
        self.add_request_handler("tools/list", types.PaginatedRequestParams, self._list_tools)
        self._serve("tools/call", types.CallToolRequestParams, self._tools.call)
        if not self._planning:  # A planner gets resources and prompts through plans, as handles.
            reading = Reading(catalogue)
            self._serve("resources/read", types.ReadResourceRequestParams, reading.resource)
            self._serve("prompts/get", types.GetPromptRequestParams, reading.prompt)
            for method, handler in (
                ("resources/list", reading.list_resources),
                ("resources/templates/list", reading.list_templates),
                ("prompts/list", reading.list_prompts),
            ):
                self.add_request_handler(method, types.PaginatedRequestParams, handler)

    def create_initialization_options(self, *_: Any, **__: Any) -> InitializationOptions:
        changes = NotificationOptions(prompts_changed=True, tools_changed=True)
        return super().create_initialization_options(changes)

    def _serve(
        self,
        method: str,
        params_type: type[Any],
        handler: Callable[[Exchange, Any], Awaitable[Any]],
    ) -> None:
        async def serve(context: Context, params: Any) -> Any:
            try:
                await self._catalogue.refresh()
                return await handler(Exchange(self._catalogue, context, params), params)
            except NeedsInput as needs:
                return needs.result
            except KraalError as error:
                log.error("%s", inert(str(error)))
                raise MCPError(types.INTERNAL_ERROR, f"Kraal could not go on: {error}") from error

        self.add_request_handler(method, params_type, serve)

    async def _list_tools(self, context: Context, params: object) -> types.ListToolsResult:
        self._catalogue.expire()  # A server need not announce a change.
        await self._catalogue.refresh()
        if context.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            self._older[id(context.session.client_params)] = context.session
            if len(self._older) > MAX_LISTENERS:
                del self._older[next(iter(self._older))]
        return types.ListToolsResult(tools=await self._tools.offered())

    async def _announce(self) -> None:
        """An older client is told once, and again only after it has fetched the list anew."""
        self.instructions = self._catalogue.offers.instructions or None
        await self._bus.publish(ToolsListChanged())
        await self._bus.publish(PromptsListChanged())
        older, self._older = self._older, {}
        for session in older.values():
            with suppress(Exception):  # It may have gone.
                await session.send_tool_list_changed()
                if not self._planning:
                    await session.send_prompt_list_changed()
