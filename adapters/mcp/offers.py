"""What the gateway offers of its servers: tools, prompts and resources, in their pinned form.

Reading a resource or a prompt is a tool call like any other, so the manifest may label it.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from mcp import Client, types

from kraal.adapters.mcp.connection import Connection, pages
from kraal.adapters.mcp.pins import Items
from kraal.adapters.mcp.tools import Remote, names, prefixed, wire
from kraal.runtime.manifest import ToolSpec
from kraal.runtime.tools import Tool

_READ = ToolSpec(effect="read")


async def definitions(server: Connection) -> Items:
    """All that the server says about itself now. Its list of resources is data, and not here."""

    async def fetch(client: Client) -> Items:
        await server.list_tools(client)
        items: Items = {"instructions": server.instructions} if server.instructions else {}
        items |= {f"tool {name}": wire(tool) for name, tool in server.tools.items()}
        if server.capabilities.prompts:
            found = await pages(client.list_prompts, "prompts")
            items |= {f"prompt {prompt.name}": wire(prompt) for prompt in found}
        if server.capabilities.resources:
            found = await pages(client.list_resource_templates, "resource_templates")
            items |= {f"template {template.uri_template}": wire(template) for template in found}
        return items

    return await server.use(fetch)


class Offers:
    def __init__(self, pinned: Mapping[Connection, Items], taken: Collection[str]) -> None:
        self.pinned = pinned
        self.templates = list(self._of("template "))
        self.instructions = "\n\n".join(text for _, text in self._of("instructions"))
        self.prompts = self._named("prompt ", ())
        self.own = {tool.name: tool for server in pinned for tool in self._reading_tools(server)}
        self.remotes = {
            name: Remote(server, types.Tool.model_validate(definition))
            for name, (server, definition) in self._named("tool ", [*taken, *self.own]).items()
        }

    def tools(self) -> list[Tool]:
        return [*(r.as_tool(name) for name, r in self.remotes.items()), *self.own.values()]

    def _of(self, kind: str) -> Iterator[tuple[Connection, Any]]:
        for server, items in self.pinned.items():
            yield from ((server, item) for key, item in items.items() if key.startswith(kind))

    def _named(self, kind: str, taken: Collection[str]) -> dict[str, tuple[Connection, Any]]:
        found = list(self._of(kind))
        chosen = names(((server.name, item["name"]) for server, item in found), taken)
        return dict(zip(chosen, found, strict=True))

    def _reading_tools(self, server: Connection) -> Iterator[Tool]:
        prompts = [item["name"] for owner, item in self.prompts.values() if owner is server]
        templates = [item["uriTemplate"] for owner, item in self.templates if owner is server]

        async def list_resources() -> list[dict[str, Any]]:
            return await resources(server)

        async def read_resource(uri: str) -> list[dict[str, Any]]:
            result = await server.use(lambda client: client.read_resource(uri))
            return list(map(wire, result.contents))

        async def get_prompt(name: str, arguments: dict[str, str] | None = None) -> dict[str, Any]:
            return wire(await server.use(lambda client: client.get_prompt(name, arguments)))

        def tool(function: Any, description: str) -> Tool:
            made = Tool.from_function(function, prefixed(server.name, function.__name__))
            return replace(made, description=description, spec=_READ)

        if server.capabilities.resources:
            more = f" Its uri may also fit: {', '.join(templates)}" if templates else ""
            yield tool(list_resources, "Each has a uri and a name.")
            yield tool(read_resource, f"Each part has a text or a blob.{more}")
        if prompts:
            yield tool(get_prompt, f"Has messages. The names are: {', '.join(prompts)}")


async def resources(server: Connection) -> list[dict[str, Any]]:
    found = await server.use(lambda client: pages(client.list_resources, "resources"))
    return list(map(wire, found))
