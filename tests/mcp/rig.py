"""Files and processes for the MCP tests. Every server is on this machine and started here."""

import json
import socket
import subprocess
import sys
import time
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from unittest.mock import patch

from mcp import Client, types
from mcp.client._memory import InMemoryTransport

from kraal import Kraal
from kraal.adapters.mcp import Servers
from kraal.adapters.mcp.catalogue import Catalogue
from kraal.adapters.mcp.gateway import Gateway
from tests.mcp.office import office as office_server

OFFICE = str(Path(__file__).with_name("office.py"))

MANIFEST = """
tools:
  inbox: {effect: read, output: {readers: [sender], trusted_fields: [sender]}}
  send: {effect: send, to: [to], untrusted_ok: [body], output: {trust: trusted, readers: public}}
  get-time: {effect: read, output: {trust: trusted, readers: public}}
  chatter: {effect: read, output: {trust: trusted, readers: public}}
  reword: {effect: read, output: {trust: trusted, readers: public}}
  photo: {effect: read}
  broken: {effect: read}
  crash: {effect: write}
  hang: {effect: write}
"""


def office(folder):
    return {"command": sys.executable, "args": [OFFICE, str(folder)]}


def public(module, *args):
    """The entry for a server from PyPI, such as `mcp_server_git`."""
    return {"command": sys.executable, "args": ["-m", module, *map(str, args)]}


def servers_file(folder, **entries):
    path = folder / "servers.json"
    path.write_text(json.dumps({"mcpServers": entries or {"office": office(folder)}}))
    return path


def policy(folder, manifest=MANIFEST):
    (folder / "policy").mkdir(exist_ok=True)
    (folder / "policy/tools.yaml").write_text(manifest)
    return folder / "policy"


def effects(folder):
    log = folder / "effects"
    return list(map(json.loads, log.read_text().splitlines())) if log.exists() else []


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def listening(command, port, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            yield process
        finally:
            process.terminate()


def in_memory(server=None):
    def connect(launch, log):
        return InMemoryTransport(server or office_server(Path(launch.args[-1])))

    return patch("kraal.adapters.mcp.connection.stdio_client", connect)


@asynccontextmanager
async def gateway(folder, *, server=None, session=None, protocol="auto", user=None, **options):
    """A client of a new gateway. To be quick, all three talk through memory and not pipes."""
    if not (folder / "policy").exists():
        policy(folder)
    if not (folder / "servers.json").exists():
        servers_file(folder)
    options = {"policy": folder / "policy", "state": folder / "state", "mode": "track"} | options
    with in_memory(server), Kraal(**options) as kraal:
        async with Servers(folder / "servers.json") as servers:
            catalogue = Catalogue(servers, kraal, session, lambda _: None)
            await catalogue.start()
            transport = InMemoryTransport(Gateway(catalogue))
            async with Client(transport, mode=protocol, elicitation_callback=user) as client:
                client.catalogue = catalogue
                yield client


class User:
    """Gives these answers to a client's questions, in order, and keeps the questions."""

    def __init__(self, *answers):
        self.answers, self.asked = list(answers), []

    async def __call__(self, context, params):
        self.asked.append(params.message)
        answer = self.answers.pop(0)
        if isinstance(answer, str):
            return types.ElicitResult(action=answer)
        content = answer if isinstance(answer, dict) else {"approve": answer}
        return types.ElicitResult(action="accept", content=content)


def text(result):
    return "\n".join(block.text for block in result.content)
