"""Serves the gateway on standard input and output, or over HTTP."""

from __future__ import annotations

import asyncio
import os
import secrets
import socket
from pathlib import Path

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from kraal.adapters.mcp.catalogue import Catalogue, log
from kraal.adapters.mcp.gateway import Gateway
from kraal.adapters.mcp.pipes import stdio
from kraal.runtime.errors import UsageError

MIN_TOKEN = 16


async def serve(catalogue: Catalogue, listener: socket.socket | None, token: str | None) -> None:
    await catalogue.start()
    gateway = Gateway(catalogue)
    watching = asyncio.create_task(catalogue.watch())
    try:
        if listener:
            await _http(gateway, listener, token)
        else:
            async with stdio() as (read, write):
                await gateway.run(read, write, gateway.create_initialization_options())
    finally:
        watching.cancel()


async def _http(gateway: Gateway, listener: socket.socket, token: str | None) -> None:
    import uvicorn

    host, port = listener.getsockname()[:2]
    # On loopback the SDK refuses a foreign Host or Origin, and so a web page's requests.
    app: ASGIApp = gateway.streamable_http_app(host=host)
    config = uvicorn.Config(
        _guarded(app, token) if token else app,
        log_level="warning",
        ws="none",
        timeout_graceful_shutdown=2,
    )
    log.info("serving http://%s:%s/mcp", f"[{host}]" if ":" in host else host, port)
    await uvicorn.Server(config).serve([listener])


def _guarded(app: ASGIApp, token: str) -> ASGIApp:
    refusal = PlainTextResponse(
        "Send the gateway's token as `Authorization: Bearer TOKEN`.",
        401,
        {"WWW-Authenticate": "Bearer"},
    )

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
            if not (
                secrets.compare_digest(given.encode(), token.encode())
                and scheme.lower() == "bearer"
            ):
                return await refusal(scope, receive, send)
        await app(scope, receive, send)

    return guarded


def find_token(folder: Path) -> str:
    """`$KRAAL_MCP_TOKEN`, or else one that is made once and kept with the store."""
    where, token = "$KRAAL_MCP_TOKEN", os.environ.get("KRAAL_MCP_TOKEN")
    if token is None:
        path = folder / "mcp-token"
        if not path.exists():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600)
            path.write_text(secrets.token_urlsafe(32))
        where, token = str(path), path.read_text()
    if len(token.strip()) < MIN_TOKEN:
        raise UsageError(f"The token in {where} is too short. Use {MIN_TOKEN} characters or more.")
    log.info("clients must send the token in %s", where)
    return token.strip()
