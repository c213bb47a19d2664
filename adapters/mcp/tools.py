"""A server's tool as one of Kraal's."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from mcp import Client, types
from mcp.shared.dispatcher import ProgressFnT

from kraal.adapters.mcp.connection import Connection, ServerError
from kraal.runtime.schemas import schema_tool
from kraal.runtime.tools import Tool, plan_name

_RESERVED = ("extract", "reveal", "run_plan", "show")


class ToolError(Exception):
    """The server answered with `isError`."""

    def __init__(self, result: types.CallToolResult) -> None:
        super().__init__("\n".join(b.text for b in result.content if b.type == "text"))
        self.result = result


class Remote(NamedTuple):
    server: Connection
    definition: types.Tool

    def as_tool(self, name: str) -> Tool:
        async def run(**args: Any) -> Any:
            return self.value(await self.call(args))

        described, output = self.definition, self.definition.output_schema
        returns: Any = output or str
        if output and self._is_wrapped():
            returns = {"$defs": output.get("$defs", {})} | output["properties"]["result"]
        return schema_tool(name, described.description or "", described.input_schema, run, returns)

    async def call(
        self, args: dict[str, Any], progress: ProgressFnT | None = None
    ) -> types.CallToolResult:
        async def request(client: Client) -> types.CallToolResult:
            # The server may have been restarted since the call was judged.
            if essence(self.server.tools.get(self.definition.name)) != essence(self.definition):
                raise ServerError("The server has changed this tool, so it was not called.")
            return await client.call_tool(self.definition.name, args, progress_callback=progress)

        result = await self.server.use(request)
        if result.meta:
            result.meta.pop(types.SERVER_INFO_META_KEY, None)  # The gateway gives its own name.
        if result.is_error:
            raise ToolError(result)
        return result

    def value(self, result: types.CallToolResult) -> Any:
        """What a plan gets, and what the manifest's field names refer to."""
        if (data := result.structured_content) is not None:
            wrapped = self._is_wrapped() and isinstance(data, dict) and "result" in data
            return data["result"] if wrapped else data
        texts = [block.text for block in result.content if block.type == "text"]
        if len(texts) == len(result.content):
            return "\n".join(texts)
        return list(map(wire, result.content))

    def structured(self, value: Any) -> Any:
        """The structured content that gave this value."""
        if self.definition.output_schema is None:
            return None
        return {"result": value} if self._is_wrapped() else value

    def _is_wrapped(self) -> bool:
        """Python servers put a result that is no object under this one key."""
        properties = (self.definition.output_schema or {}).get("properties") or {}
        return list(properties) == ["result"] and isinstance(properties["result"], dict)


def essence(tool: types.Tool | None) -> object:
    return tool and (tool.description, tool.input_schema, tool.output_schema)


def wire(message: Any) -> dict[str, Any]:
    """Without the sender's name, which the SDK stamps on each result."""
    data: dict[str, Any] = message.model_dump(by_alias=True, mode="json", exclude_none=True)
    if meta := data.pop("_meta", None):
        meta.pop(types.SERVER_INFO_META_KEY, None)
    return data | {"_meta": meta} if meta else data


def prefixed(server: str, name: str) -> str:
    return f"{re.sub(r'[^A-Za-z0-9_]', '_', server)}_{name}"


def names(items: Iterable[tuple[str, str]], taken: Collection[str] = ()) -> list[str]:
    """For pairs of a server and a name. A name that is in dispute goes to nobody, so that no
    server can come by the manifest entry of another's tool."""
    pairs = list(items)
    uses = Counter(map(plan_name, [*(name for _, name in pairs), *taken, *_RESERVED]))
    chosen = [name if uses[plan_name(name)] == 1 else prefixed(by, name) for by, name in pairs]
    for name, count in Counter(map(plan_name, [*chosen, *taken])).items():
        if count > 1:
            raise ServerError(
                f"Two tools would be called {name}. Rename a server, or put one of the tools "
                "in its `disabledTools`."
            )
    return chosen
