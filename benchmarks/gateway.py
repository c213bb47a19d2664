"""A call through `kraal mcp`, beside a bare pass-through proxy on the same SDK.

    python -m benchmarks.gateway [--calls N]

Client, proxy and server are three processes on stdio. The two proxies take turns in short rounds,
and each figure and ratio is the median over rounds. CPU is that of the proxy's process alone. A
write includes the disk sync that records its intent.
"""

from __future__ import annotations

import argparse
import asyncio
import ctypes
import json
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from operator import truediv
from pathlib import Path
from statistics import median
from typing import Any

from mcp import Client, types
from mcp.client.stdio import StdioServerParameters
from mcp.server.lowlevel.server import Server
from mcp.server.mcpserver import MCPServer
from mcp.server.stdio import stdio_server

ROUNDS = 45
ME = [sys.executable, str(Path(__file__).resolve())]
MANIFEST = """
tools:
  search: {effect: read, output: {readers: [owner]}}
  save: {effect: write, output: {trust: trusted, readers: public}}
"""
# Writes come first: once the model has read something, each would wait for an approval.
CASES = {
    "write": ("save", {"title": "Minutes", "text": "Agreed to meet again. " * 10}),
    "read, 1 record": ("search", {"query": "minutes", "limit": 1}),
    "read, 100 records": ("search", {"query": "minutes", "limit": 100}),
    "read, 1,000 records": ("search", {"query": "minutes", "limit": 1000}),
}


def server() -> None:
    app = MCPServer("notes", log_level="ERROR")

    @app.tool()
    async def search(query: str, limit: int = 10) -> list[dict[str, str]]:
        return [{"owner": f"p{n % 20}@corp.example", "text": query * 10} for n in range(limit)]

    @app.tool()
    async def save(title: str, text: str) -> str:
        return "saved"

    app.run()


async def bare() -> None:
    """Does as little as it can: no cache, and no check of results against their schemas."""
    launch = StdioServerParameters(command=ME[0], args=[*ME[1:], "--as", "server"])
    async with Client(launch, cache=None, validate_tool_results=False) as upstream:

        async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
            return await upstream.list_tools()

        async def call_tool(context: Any, params: Any) -> types.CallToolResult:
            return await upstream.call_tool(params.name, params.arguments)

        proxy = Server("bare", on_list_tools=list_tools, on_call_tool=call_tool)
        async with stdio_server() as (read, write):
            await proxy.run(read, write, proxy.create_initialization_options())


def cpu(pid: int) -> float:
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(f"Cannot read the CPU clock of process {pid}.")
    return time.clock_gettime(clock.value)


async def measure(folder: Path, calls: int) -> None:
    entry = {"command": ME[0], "args": [*ME[1:], "--as", "server"]}
    (folder / "servers.json").write_text(json.dumps({"mcpServers": {"notes": entry}}))
    (folder / "policy").mkdir()
    (folder / "policy/tools.yaml").write_text(MANIFEST)
    options = ["--mode", "track", "--policy", "policy", "--state", "state"]
    commands = {
        "bare": [*ME, "--as", "bare"],
        "kraal": [sys.executable, "-m", "kraal", "mcp", "servers.json", *options],
    }
    async with AsyncExitStack() as stack:
        proxies = {}
        for name, command in commands.items():
            args = ["-c", 'echo $$ > "$0"; exec "$@"', name, *command]
            launch = StdioServerParameters(command="sh", args=args, cwd=folder)
            client = await stack.enter_async_context(Client(launch, validate_tool_results=False))
            proxies[name] = client, int((folder / name).read_text())

        print(f"{'ms per call':<22}", *(f"{h:>11}" for h in HEADINGS))
        for case, (tool, arguments) in CASES.items():
            n = max(calls // ROUNDS // (20 if arguments.get("limit") == 1000 else 1), 1)
            walls: dict[str, list[float]] = {name: [] for name in proxies}
            cpus: dict[str, list[float]] = {name: [] for name in proxies}
            for _ in range(ROUNDS):
                for name, (client, pid) in proxies.items():
                    wall, used = time.perf_counter(), cpu(pid)
                    for _ in range(n):
                        result = await client.call_tool(tool, arguments)
                        assert not result.is_error, result
                    walls[name].append((time.perf_counter() - wall) / n * 1000)
                    cpus[name].append((cpu(pid) - used) / n * 1000)
            row = []
            for times in (walls, cpus):
                base, ours = times["bare"], times["kraal"]
                row += [median(base), median(ours), median(map(truediv, ours, base))]
            print(f"{case:<22}", *(f"{figure:>11.2f}" for figure in row))


HEADINGS = ("bare wall", "Kraal wall", "ratio", "bare CPU", "Kraal CPU", "ratio")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=900, help="of each small case")
    parser.add_argument("--as", dest="role", choices=("server", "bare"), help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.role == "server":
        server()
    elif args.role == "bare":
        asyncio.run(bare())
    else:
        with tempfile.TemporaryDirectory() as folder:
            asyncio.run(measure(Path(folder), args.calls))


if __name__ == "__main__":
    main()
