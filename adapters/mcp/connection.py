"""The connection to one MCP server.

It declares no capabilities, so a server's requests for sampling, elicitation or roots are refused,
and its log messages are dropped: each would put the server's words before a model or a person
without passing the gate.
"""

from __future__ import annotations

import asyncio
import os
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from typing import Any, TextIO, TypeVar

import httpx2
from mcp import Client, types
from mcp.client.sse import sse_client
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.client.subscriptions import SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from kraal.adapters.mcp.config import Entry
from kraal.runtime.dispatch import MAX_RESULT_BYTES
from kraal.runtime.errors import KraalError
from kraal.runtime.text import inert

T = TypeVar("T")

START_SECONDS = 120  # `npx` and `uvx` may have to download the server first.
CALL_SECONDS = 600
MAX_PAGES = 100

# A time-out further on, an answer that cannot be read, and the SDK's words for a proxy's 502.
_NO_ANSWER = (types.REQUEST_TIMEOUT, types.PARSE_ERROR)
_BAD_STATUS = "Server returned an error response"

_CHANGES = (
    types.ToolListChangedNotification,
    types.PromptListChangedNotification,
    types.ResourceListChangedNotification,
)


class ServerError(KraalError):
    """A server cannot be started or reached."""


class Connection:
    """A server that dies is started again for the next call. Any event loop may use it."""

    def __init__(self, name: str, entry: Entry, log: TextIO | None) -> None:
        self.name, self.entry, self._log = name, entry, log
        self.tools: dict[str, types.Tool] = {}
        self.instructions: str | None = None
        self.capabilities = types.ServerCapabilities()
        self.on_change: Callable[[], None] = lambda: None
        self._loop = asyncio.get_running_loop()
        self._client: Client | None = None
        self._starting = asyncio.Lock()
        self._holder: asyncio.Task[None] | None = None

    async def open(self) -> Client:
        async with self._starting:
            if self._client is None:
                await self.close()
                ready: asyncio.Future[Client] = self._loop.create_future()
                self._holder = asyncio.create_task(self._hold(ready))
                self._client = await asyncio.shield(ready)
                self.on_change()
            return self._client

    async def close(self) -> None:
        if self._holder:
            self._holder.cancel()
            await asyncio.wait([self._holder])
        self._holder = self._client = None

    async def use(self, request: Callable[[Client], Awaitable[T]]) -> T:
        """Raises `ConnectionResetError` if the request may have arrived and no answer will."""
        if asyncio.get_running_loop() is not self._loop:
            hop = asyncio.run_coroutine_threadsafe(self.use(request), self._loop)
            return await asyncio.wrap_future(hop)
        if self._holder is None and not self._starting.locked():
            raise ServerError(f"MCP server {self.name} is closed. Use it inside the `with` block.")
        client = self._client or await self.open()
        try:
            return await request(client)
        except (ConnectionClosedError, SessionNotFoundError) as error:
            if self._client is client:
                self._client = None
            if isinstance(error, SessionNotFoundError):  # It was turned away, so nothing ran.
                return await request(await self.open())
            raise ConnectionResetError(f"MCP server {self.name} closed the connection.") from error
        except MCPError as error:
            if error.code in _NO_ANSWER or error.message == _BAD_STATUS:
                raise ConnectionResetError(f"MCP server {self.name}: {error}") from error
            raise

    async def list_tools(self, client: Client) -> None:
        found = await pages(client.list_tools, "tools") if self.capabilities.tools else []
        self.tools = {tool.name: tool for tool in found if self.entry.offers(tool.name)}

    async def _hold(self, ready: asyncio.Future[Client]) -> None:
        """The SDK's client must be entered and left by one task."""
        with tempfile.TemporaryFile("w+", errors="replace") as kept:
            try:
                async with AsyncExitStack() as stack:
                    async with asyncio.timeout(START_SECONDS):
                        client = await self._connect(stack, self._log or kept)
                        self.capabilities = client.server_capabilities
                        self.instructions = client.instructions
                        await self.list_tools(client)
                    ready.set_result(client)
                    await self._listen(client)
                    await asyncio.Future()
            except Exception as error:
                if not ready.done():
                    kept.seek(max(os.fstat(kept.fileno()).st_size - 1000, 0))
                    ready.set_exception(self._failure(error, kept.read()))
            finally:
                self._client = None
                ready.cancel()

    async def _connect(self, stack: AsyncExitStack, log: TextIO) -> Client:
        entry = self.entry
        if entry.command:
            launch = entry.model_dump(include={"command", "args", "env", "cwd"})
            transport = stdio_client(StdioServerParameters(**launch), log)
        elif entry.type == "sse" or (not entry.type and entry.url.rstrip("/").endswith("/sse")):
            transport = sse_client(
                entry.url, entry.headers, 30, CALL_SECONDS, max_sse_event_size=MAX_RESULT_BYTES
            )
        else:
            http = httpx2.AsyncClient(
                headers=entry.headers,
                timeout=httpx2.Timeout(30, read=CALL_SECONDS),
                # A proxy for the internet cannot reach this machine, and must not see the headers.
                trust_env=httpx2.URL(entry.url).host not in ("localhost", "127.0.0.1", "::1"),
            )
            transport = streamable_http_client(
                entry.url,
                http_client=await stack.enter_async_context(http),
                max_sse_event_size=MAX_RESULT_BYTES,
                keep_open_on_network_error=True,
            )
        client = Client(
            transport,
            read_timeout_seconds=CALL_SECONDS,
            message_handler=self._notified,
            client_info=types.Implementation(name="kraal", version="1"),
            cache=None,
            # A result that misses its schema would be reported as a failure after it took effect.
            validate_tool_results=False,
        )
        return await stack.enter_async_context(client)

    async def _notified(self, message: object) -> None:
        if isinstance(message, _CHANGES):
            self.on_change()

    async def _listen(self, client: Client) -> None:
        """On the current protocol a server reports changes only to those who subscribe."""
        if client.session.discover_result is None:
            return
        with suppress(MCPError, SubscriptionLost, TimeoutError):
            async with client.listen(
                tools_list_changed=True, prompts_list_changed=True, resources_list_changed=True
            ) as events:
                async for _ in events:
                    self.on_change()

    def _failure(self, error: BaseException, printed: str) -> ServerError:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        why = f"no answer in {START_SECONDS} s" if isinstance(error, TimeoutError) else error
        check = "`url` and `headers`" if self.entry.url else "`command`, `args` and `env`"
        said = f"MCP server {self.name} did not start: {why}. Check its {check}, or disable it."
        return ServerError(inert(f"{said}\nIt printed:\n{printed}".strip() if printed else said))


async def pages(method: Callable[..., Awaitable[Any]], field: str) -> list[Any]:
    """All the items of one of the client's `list_` methods."""
    items, cursor = [], None
    for _ in range(MAX_PAGES):
        try:
            page = await method(cursor=cursor)
        except MCPError as error:
            if error.code == types.METHOD_NOT_FOUND:  # Many servers with resources lack templates.
                return []
            raise
        items += getattr(page, field)
        if not (cursor := page.next_cursor):
            return items
    raise ServerError(f"The server's list of {field} is over the limit of {MAX_PAGES} pages.")
