"""Keeps the gateway's tools and session in step with its servers and its operator."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable

from kraal.adapters.mcp.connection import Connection
from kraal.adapters.mcp.offers import Offers, definitions
from kraal.adapters.mcp.pins import Change, Items, Pins
from kraal.adapters.mcp.servers import Servers
from kraal.adapters.mcp.sessions import Sessions
from kraal.runtime.errors import KraalError, UsageError
from kraal.runtime.session import Session
from kraal.runtime.text import one_line
from kraal.runtime.threads import in_thread
from kraal.wiring import Kraal

log = logging.getLogger("kraal.mcp")

POLL_SECONDS = 1


class Catalogue:
    """`session` names a session to use as it is. `opened` is given each one that is used."""

    offers: Offers

    def __init__(
        self, servers: Servers, kraal: Kraal, session: str | None, opened: Callable[[Session], None]
    ) -> None:
        if kraal.oversight.selectors:
            raise UsageError(
                "The policy has selectors, which draw replies from the model, and the gateway "
                "cannot reach the model. Take them out of guards.yaml."
            )
        self._servers, self._base, self._opened = servers, kraal, opened
        self._sessions = Sessions(kraal.store, servers.file)
        self.kraal, self.pins = kraal, Pins(self._sessions)
        self.changes: dict[tuple[str, str], Change] = {}
        """By server and item, those that nobody has accepted."""
        self._named, self._id, self._resets = session, "", -1
        self._current: dict[Connection, Items] = {}
        self._announced: set[str] = set()
        self._stale, self._lock = True, asyncio.Lock()
        self.announce: Callable[[], Awaitable[None]] | None = None
        """Tells the clients that the offers have changed."""
        for server in servers.connections:
            server.on_change = self.expire

    def expire(self) -> None:
        self._stale = True

    def session(self) -> Session:
        """Not for the event loop, which must not wait for the store."""
        resets = 0 if self._named else self._sessions.resets()
        if resets != self._resets:
            kraal, named = self.kraal, self._named
            session = kraal.session(named) if named else self._sessions.open(kraal, resets)
            if session.mode != kraal.mode:
                raise UsageError(f"Session {session.id} is in {session.mode} mode. Name another.")
            session.recover()
            self._opened(session)
            self._id, self._resets = session.id, resets
            log.info("session %s, in %s mode", session.id, session.mode)
        return self.kraal.session(self._id)

    async def start(self) -> None:
        self._stale = False
        self._current = dict(self._servers.definitions)
        await in_thread(self._review)

    async def refresh(self, *, review: bool = False) -> None:
        """Ask the servers again if they may have changed. A failure changes no offer."""
        if not (self._stale or review or self._lock.locked()):
            return
        async with self._lock:
            stale, self._stale = self._stale, False
            before = self.offers
            if stale:
                await asyncio.gather(*map(self._fetch, self._servers.connections))
            try:
                await in_thread(self._review)
            except KraalError as error:
                self._say(f"The servers' changes cannot be used: {error}")
        if self.offers is not before and self.announce:
            await self.announce()

    async def watch(self) -> None:
        """Notices changes, and answers to them from `kraal approvals`, while the client is idle."""
        while True:
            await asyncio.sleep(POLL_SECONDS)
            await self.refresh(review=bool(self.changes))

    async def _fetch(self, server: Connection) -> None:
        try:
            self._current[server] = await definitions(server)
        except Exception as error:
            self._say(f"MCP server {server.name} did not list what it offers: {error}")

    def _review(self) -> None:
        self._compare()
        session, accepted = self.session(), False
        for change in self.changes.values():
            outcome = self.pins.review(session, change)
            accepted |= outcome.status == "done"
            if outcome.request:
                self._say(change.notice(outcome.request.id))
        if accepted:
            self._compare()

    def _compare(self) -> None:
        pinned, changes = {}, []
        for server, current in list(self._current.items()):
            pinned[server], found = self.pins.compare(server.name, current)
            changes += found
        if self.kraal is self._base or pinned != self.offers.pinned:
            offers = Offers(pinned, self._base.tools)
            self.kraal, self.offers = self._base.with_tools(offers.tools()), offers
        self.changes = {(change.server, change.item): change for change in changes}

    def _say(self, text: str) -> None:
        if text not in self._announced:
            self._announced.add(text)
            log.warning("%s", one_line(text))
