"""The servers of an `mcpServers` file, running."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, fields
from functools import cache, partial
from pathlib import Path
from typing import Self, TextIO

from kraal.adapters.mcp.config import read_entries
from kraal.adapters.mcp.connection import Connection, ServerError
from kraal.adapters.mcp.offers import Offers, definitions
from kraal.adapters.mcp.pins import Items, Pins
from kraal.adapters.mcp.sessions import Sessions
from kraal.adapters.mcp.tools import Remote, names
from kraal.runtime.errors import UsageError
from kraal.runtime.store import Store
from kraal.runtime.text import one_line
from kraal.runtime.threads import wait
from kraal.runtime.tools import Tool

# The files whose servers this process descends from.
_ANCESTORS = "KRAAL_MCP_FILES"


@dataclass(frozen=True, slots=True, kw_only=True)
class _Unpinned(Tool):
    """A tool as its server describes it today."""

    pinned: Callable[[Store], Tool | None]


class Servers:
    """A context manager, sync or async. What the servers print goes to `log`, if there is one."""

    def __init__(self, file: str | os.PathLike[str], *, log: TextIO | None = None) -> None:
        self.file = Path(file).expanduser()
        self.connections: list[Connection] = []
        self.definitions: dict[Connection, Items] = {}
        """What each server said about itself when it was started."""
        self._entries, self._log = read_entries(self.file), log
        ancestors = os.environ.get(_ANCESTORS, "").splitlines()
        if (real := str(self.file.resolve())) in ancestors:
            raise UsageError(
                f"{self.file} starts Kraal on itself. Move the other servers to a file of their "
                "own, and give Kraal that one."
            )
        for entry in self._entries.values():
            entry.env[_ANCESTORS] = "\n".join([*ancestors, real])

    def tools(self, taken: Collection[str] = ()) -> list[Tool]:
        """A name that two servers use, or that is `taken`, becomes `SERVER_NAME`.

        A `Kraal` that is given these pins their definitions in its store.
        """
        pinned = cache(partial(self._pinned, taken))

        def unpinned(name: str, remote: Remote) -> Tool:
            tool, key = remote.as_tool(name), (remote.server, remote.definition.name)
            parts = {field.name: getattr(tool, field.name) for field in fields(tool)}
            return _Unpinned(**parts, pinned=lambda store: pinned(store).get(key))

        return [unpinned(*item) for item in self.remotes(taken).items()]

    def remotes(self, taken: Collection[str] = ()) -> dict[str, Remote]:
        """Under the same names: each tool's server, and its definition with the server's hints."""
        found = [Remote(c, tool) for c in self.connections for tool in c.tools.values()]
        chosen = names(((r.server.name, r.definition.name) for r in found), taken)
        return dict(zip(chosen, found, strict=True))

    def _pinned(self, taken: Collection[str], store: Store) -> dict[tuple[Connection, str], Tool]:
        pins = Pins(Sessions(store, self.file))
        pinned = {}
        for server, current in self.definitions.items():
            for change in pins.compare(server.name, current)[1]:
                if change.item.startswith("tool "):  # Nothing else of a server is offered here.
                    pins.propose(change)
            pinned[server] = pins.compare(server.name, current)[0]
        remotes = Offers(pinned, taken).remotes
        return {(r.server, r.definition.name): r.as_tool(name) for name, r in remotes.items()}

    async def _open(self, server: Connection) -> Items:
        await server.open()
        try:
            return await definitions(server)
        except Exception as error:
            said = f"MCP server {server.name} did not list what it offers: {error}"
            raise ServerError(one_line(said)) from error

    async def __aenter__(self) -> Self:
        self.connections = [Connection(*item, self._log) for item in self._entries.items()]
        try:
            found = await asyncio.gather(*map(self._open, self.connections))
        except BaseException:
            await self.__aexit__()
            raise
        self.definitions = dict(zip(self.connections, found, strict=True))
        return self

    async def __aexit__(self, *error: object) -> None:
        await asyncio.gather(*(connection.close() for connection in self.connections))

    def __enter__(self) -> Self:
        return wait(self.__aenter__())

    def __exit__(self, *error: object) -> None:
        wait(self.__aexit__())
