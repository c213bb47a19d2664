"""Standard input and output for the SDK's server, on the event loop.

By itself the SDK goes to a thread for each read, write and flush, which costs more than the gate.
"""

from __future__ import annotations

import asyncio
import os
import stat
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from mcp.server.stdio import stdio_server

from kraal.runtime.dispatch import MAX_RESULT_BYTES
from kraal.runtime.errors import KraalError


class _Pipes:
    """As much of a text file as the SDK uses."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self.overrun = False

    async def __aiter__(self) -> AsyncIterator[str]:
        try:
            async for line in self._reader:
                yield line.decode(errors="replace")
        except ValueError:
            self.overrun = True

    async def write(self, text: str) -> None:
        self._writer.write(text.encode())

    async def flush(self) -> None:
        await self._writer.drain()


@asynccontextmanager
async def stdio() -> AsyncIterator[tuple[Any, Any]]:
    if not all(stat.S_IFMT(os.fstat(fd).st_mode) in (stat.S_IFIFO, stat.S_IFSOCK) for fd in (0, 1)):
        async with stdio_server() as streams:  # A loop cannot wait on a file.
            yield streams
        return
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # Whatever a tool of the operator's reads or prints must not be the protocol.
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(MAX_RESULT_BYTES)
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), incoming)
    transport, protocol = await loop.connect_write_pipe(asyncio.streams.FlowControlMixin, outgoing)
    transport.set_write_buffer_limits(0)  # So that nothing is left unwritten at exit.
    pipes: Any = _Pipes(reader, asyncio.StreamWriter(transport, protocol, None, loop))
    async with stdio_server(pipes, pipes) as streams:
        yield streams
    if pipes.overrun:
        raise KraalError(f"The client sent a message over the limit of {MAX_RESULT_BYTES:,} bytes.")
