"""Resources and prompts for a client in track mode. What it is given, the model has seen."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from mcp import types
from mcp.shared.exceptions import MCPError

from kraal.adapters.mcp.catalogue import Catalogue, log
from kraal.adapters.mcp.connection import Connection
from kraal.adapters.mcp.exchange import Exchange, for_model
from kraal.adapters.mcp.offers import resources
from kraal.adapters.mcp.tools import prefixed
from kraal.runtime.text import one_line
from kraal.runtime.threads import in_thread
from kraal.runtime.tools import Tool

_WEB = re.compile(r"(https?|ftps?|wss?):", re.IGNORECASE)


class Reading:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue

    async def list_prompts(self, *request: object) -> types.ListPromptsResult:
        prompts = self._catalogue.offers.prompts
        return types.ListPromptsResult(
            prompts=[item | {"name": name} for name, (_, item) in prompts.items()]
        )

    async def list_templates(self, *request: object) -> types.ListResourceTemplatesResult:
        templates = [item for _, item in self._catalogue.offers.templates]
        return types.ListResourceTemplatesResult(resource_templates=templates)

    async def list_resources(self, *request: object) -> types.ListResourcesResult:
        """Names of files and subjects of emails are outside text. An empty list has none."""
        session = await in_thread(self._catalogue.session)
        found: list[Any] = []
        for server, listed in (await self._listed()).items():
            if listed:
                name = prefixed(server.name, "list_resources")
                outcome = await session.acall(name, {}, execute=listed.copy)
                found += outcome.value if outcome.status == "done" else []
        return types.ListResourcesResult(resources=found)

    async def resource(self, exchange: Exchange, params: types.ReadResourceRequestParams) -> Any:
        uri, listed = params.uri, await self._listed()
        owners = [s for s, found in listed.items() if any(item["uri"] == uri for item in found)]
        fitting = [
            server
            for server, template in self._catalogue.offers.templates
            if uri.startswith(template["uriTemplate"].partition("{")[0])
        ]
        candidates = owners or fitting or (list(listed) if len(listed) == 1 else [])
        if not candidates:
            raise MCPError(types.INVALID_PARAMS, "No server has that resource.")
        tool, args = self._tool(candidates[0], "read_resource"), {"uri": uri}
        if owners and not _WEB.match(uri):
            # The server wrote this address and not the model, so it is no URL to carry data out.
            tool, args = replace(tool, validate=lambda _: {"uri": uri}), {}
        return types.ReadResourceResult(contents=await self._read(exchange, tool, args, uri))

    async def prompt(self, exchange: Exchange, params: types.GetPromptRequestParams) -> Any:
        if not (found := self._catalogue.offers.prompts.get(params.name)):
            raise MCPError(types.INVALID_PARAMS, "No server has that prompt.")
        args = {"name": found[1]["name"], "arguments": params.arguments}
        return await self._read(exchange, self._tool(found[0], "get_prompt"), args, args)

    def _tool(self, server: Connection, name: str) -> Tool:
        return self._catalogue.offers.own[prefixed(server.name, name)]

    async def _read(self, exchange: Exchange, tool: Tool, args: dict[str, Any], what: Any) -> Any:
        outcome = await exchange.call(
            tool.name, what, lambda session, key: session.call(tool, args, id=key)
        )
        if isinstance(outcome.error, MCPError):
            raise outcome.error
        if outcome.status != "done":
            raise MCPError(types.INVALID_REQUEST, for_model(outcome))
        return outcome.value

    async def _listed(self) -> dict[Connection, list[dict[str, Any]]]:
        listed: dict[Connection, list[dict[str, Any]]] = {}
        for server in self._catalogue.offers.pinned:
            if prefixed(server.name, "list_resources") in self._catalogue.offers.own:
                try:
                    listed[server] = await resources(server)
                except Exception as error:  # Its words have no label, so the client gets none.
                    log.warning(
                        "%s did not list its resources: %s", server.name, one_line(str(error))
                    )
                    listed[server] = []
        return listed
