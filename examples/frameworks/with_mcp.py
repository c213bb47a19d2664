"""An MCP client. The marked line is all that differs from the unguarded one.

The gateway never sees what the user wrote, so the email to Ann waits too.
"""

import asyncio
import tempfile
from pathlib import Path

from mcp import Client, StdioServerParameters
from office import CALLS

HERE = Path(__file__).parent
GATEWAY = ["kraal", "mcp", "servers.json", "--policy", "policy", "--mode", "track"]


async def main(state: str) -> None:
    command = [*GATEWAY, "--state", state]  # was: command = ["python", "office.py"]
    launch = StdioServerParameters(command=command[0], args=command[1:], cwd=HERE)
    async with Client(launch) as client:
        for name, args in CALLS:
            print((await client.call_tool(name, args)).content[0].text)


with tempfile.TemporaryDirectory() as folder:
    asyncio.run(main(folder))
