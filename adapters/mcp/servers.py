"""The servers of an `mcpServers` file, running."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Collection
from pathlib import Path
from typing import Self, TextIO

from kraal.adapters.mcp.config import read_entries
from kraal.adapters.mcp.connection import Connection
from kraal.adapters.mcp.tools import Remote, names
from kraal.runtime.errors import UsageError
from kraal.runtime.threads import wait
from kraal.runtime.tools import Tool

# The files whose servers this process descends from.
_ANCESTORS = "KRAAL_MCP_FILES"


class Servers:
    """A context manager, sync or async. What the servers print goes to `log`, if there is one."""

    def __init__(self, file: str | os.PathLike[str], *, log: TextIO | None = None) -> None:
        self.file = Path(file).expanduser()
        self.connections: list[Connection] = []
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
        """A name that two servers use, or that is `taken`, becomes `SERVER_NAME`."""
        return [remote.as_tool(name) for name, remote in self.remotes(taken).items()]

    def remotes(self, taken: Collection[str] = ()) -> dict[str, Remote]:
        """Under the same names: each tool's server, and its definition with the server's hints."""
        found = [Remote(c, tool) for c in self.connections for tool in c.tools.values()]
        chosen = names(((r.server.name, r.definition.name) for r in found), taken)
        return dict(zip(chosen, found, strict=True))

    async def __aenter__(self) -> Self:
        self.connections = [Connection(*item, self._log) for item in self._entries.items()]
        try:
            await asyncio.gather(*(connection.open() for connection in self.connections))
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *error: object) -> None:
        await asyncio.gather(*(connection.close() for connection in self.connections))

    def __enter__(self) -> Self:
        return wait(self.__aenter__())

    def __exit__(self, *error: object) -> None:
        wait(self.__aexit__())
