"""A user of the agent in examples/fleet."""

import json
import shutil
import time
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

from kraal.policies import load_policy
from kraal.policies.bundle import build_bundle

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/fleet"
# The second email goes to an address that an outsider wrote, so it asks.
PLAN = "send_email('bob@corp.example', '{0}')\nsend_email(read_note().split()[-1], '{0}')"


def copy_example(folder, **policy):
    """The example with its bundle built, and with more files in its policy."""
    shutil.copytree(EXAMPLE, folder)
    for name, text in policy.items():
        (folder / "policy" / name).write_text(text)
    (folder / "bundle.tar.gz").write_bytes(build_bundle(load_policy(folder / "policy")))
    return folder


def request(method, url, body=b"", **headers):
    try:
        reply = build_opener(ProxyHandler({})).open(Request(url, body, headers, method=method))
    except HTTPError as error:
        reply = error
    with reply:
        return reply.status, json.load(reply)


class Client:
    def __init__(self, port):
        self.port = port

    def post(self, thread, **body):
        return request("POST", f"http://127.0.0.1:{self.port}/{thread}", json.dumps(body).encode())[
            1
        ]

    def approve(self, thread, reply):
        (interrupt,) = reply["waiting"]
        return self.post(thread, resume={interrupt: {"decisions": [{"type": "approve"}]}})

    def wait_until_up(self):
        deadline = time.monotonic() + 240
        while True:
            try:
                return self.post("")
            except OSError:
                assert time.monotonic() < deadline
                time.sleep(0.1)
