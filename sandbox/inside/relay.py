"""The near end of the proxy. It runs as part of the action, and decides nothing."""

from __future__ import annotations

import os
import socket

from . import wire
from .tunnel import Stream, Tunnel, spawn


def start(line: int) -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        # Forked twice, so that the action finds no child that it did not make.
        if not (child := os.fork()):
            try:
                if not os.fork():
                    _serve(listener, line)
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
    for name in ("http_proxy", "https_proxy"):
        os.environ[name] = os.environ[name.upper()] = address
    os.environ["NODE_USE_ENV_PROXY"] = "1"


def _serve(listener: socket.socket, line: int) -> None:
    tunnel = Tunnel(lambda data: wire.write(line, data))

    def carry(stream: Stream, client: socket.socket) -> None:
        with client:
            stream.join(client)
        stream.close()

    def accept() -> None:
        while True:
            client = listener.accept()[0]
            spawn(carry, tunnel.open(), client)

    spawn(accept)
    while data := os.read(line, wire.CHUNK):
        tunnel.feed(data)
