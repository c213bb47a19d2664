"""Files and processes for the MCP tests. Every server is on this machine and started here."""

import json
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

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
