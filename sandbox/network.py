"""The proxy: a sandbox's only way out. It runs on the host, and connects only where granted."""

from __future__ import annotations

import ipaddress
import re
import socket
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from kraal.runtime.errors import PolicyError
from kraal.sandbox.inside import wire
from kraal.sandbox.inside.tunnel import Stream, Tunnel, spawn
from kraal.sandbox.line import Line

_HOST = r"(\[[0-9a-f:.]+\]|[a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63}){0,20})\.?(?::([0-9]{1,5}))?"
_GRANT = re.compile(rf"(\*\.)?{_HOST}", re.I | re.A)
_CONNECT = re.compile(rf"CONNECT {_HOST} HTTP/1\.[01]", re.I | re.A)
_FORWARD = re.compile(rf"([A-Z]+) http://({_HOST})([/?][!-~]*)? (HTTP/1\.[01])", re.I | re.A)
_REPLACED = re.compile(r"(host|connection|proxy-[a-z]+)\s*:", re.I)
_LONGEST_HEAD, _AT_ONCE, _IN_ALL = 65536, 128, 10_000


class Grant(NamedTuple):
    host: str
    port: int | None
    subdomains: bool

    @staticmethod
    def parse(text: str) -> Grant:
        if not (found := _GRANT.fullmatch(text)) or int(found[3] or 0) > 65535:
            raise PolicyError(
                f"{text!r} under `network` is not a host. "
                "Write it as example.com, example.com:443 or *.example.com."
            )
        return Grant(found[2].lower(), int(found[3]) if found[3] else None, bool(found[1]))

    def covers(self, host: str, port: int) -> bool:
        named = host.endswith(f".{self.host}") if self.subdomains else host == self.host
        return named and self.port in (None, port)

    def admits(self, address: str) -> bool:
        """Whoever controls a name must not be able to point it at this machine or its network."""
        found = ipaddress.ip_address(address)
        if isinstance(found, ipaddress.IPv6Address):
            found = found.ipv4_mapped or found
        if self.subdomains:
            return found.is_global
        with suppress(ValueError):
            return bool(ipaddress.ip_address(self.host.strip("[]")))
        if self.host == "localhost":
            return found.is_loopback
        return not (found.is_loopback or found.is_link_local or found.is_unspecified)


class Proxy:
    """Serves one action: CONNECT, and plain HTTP. `record` is told of a connection before it."""

    def __init__(self, grants: Sequence[str], line: Line, record: Callable[[Any], None]) -> None:
        self._grants, self._record = [Grant.parse(grant) for grant in grants], record
        self._tunnel = Tunnel(lambda data: line.send(wire.TUNNEL, data), self._accept)
        self.feed = self._tunnel.feed
        self._lock = threading.Lock()
        self._closed = False
        self._accepted = 0
        self._turns = threading.Semaphore(_AT_ONCE)
        self._peers: set[socket.socket] = set()
        self._events: list[tuple[dict[str, Any], Stream]] = []

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for peer in self._peers:
                with suppress(OSError):
                    peer.shutdown(socket.SHUT_RDWR)
        self._tunnel.close()
        for event, stream in self._events:
            event.update(sent=stream.taken, received=stream.given)

    def _accept(self, stream: Stream) -> None:
        self._accepted += 1
        if self._accepted > _IN_ALL or len(self._tunnel.streams) > 4 * _AT_ONCE:
            raise ValueError("too many connections")
        spawn(self._serve, stream)

    def _serve(self, stream: Stream) -> None:
        with self._turns, suppress(OSError):
            if refusal := self._carry(stream):
                text = f"Kraal's proxy: {refusal[1]}\n"
                head = f"HTTP/1.1 {refusal[0]}\r\nContent-Length: {len(text)}\r\nConnection: close"
                stream.write(f"{head}\r\n\r\n{text}".encode())
        stream.close()

    def _carry(self, stream: Stream) -> tuple[str, str] | None:
        data = b""
        while b"\r\n\r\n" not in data and len(data) < _LONGEST_HEAD and (more := stream.read()):
            data += more
        head, ended, rest = data.partition(b"\r\n\r\n")
        request, *headers = head.decode("latin-1").split("\r\n")
        if ended and (connect := _CONNECT.fullmatch(request)):
            host, port, reply = connect[1], int(connect[2] or 443), b"HTTP/1.1 200 OK\r\n\r\n"
        elif ended and (forward := _FORWARD.fullmatch(request)):
            method, authority, host, number, path, version = forward.groups("")
            port, reply = int(number or 80), b""
            lines = [f"{method} /{path.removeprefix('/')} {version}", f"Host: {authority}"]
            lines += [header for header in headers if not _REPLACED.match(header)]
            rest = "\r\n".join([*lines, "Connection: close\r\n\r\n"]).encode("latin-1") + rest
        else:
            return "400 Bad Request", "it takes CONNECT, or a request for an http:// URL."
        host = host.lower()
        event = {"event": "connection", "host": host, "port": port, "allowed": False}
        grants = [grant for grant in self._grants if grant.covers(host, port) and port < 65536]
        with self._lock:
            if self._closed:
                return None
            self._events.append((event, stream))
            self._record(event)
        # A name that is not granted is not even looked up: that alone would carry data out.
        if not grants:
            return "403 Forbidden", f"this tool's `network` does not list {host}:{port}."
        try:
            peer = self._connect(host, port, grants, event)
        except OSError:
            return "502 Bad Gateway", f"{host}:{port} cannot be reached."
        if not peer:
            return "403 Forbidden", f"{host} leads to a local address."
        try:
            peer.sendall(rest)
            if reply:
                stream.write(reply)
            stream.join(peer)
        finally:
            with self._lock, peer:
                self._peers.discard(peer)
        return None

    def _connect(
        self, host: str, port: int, grants: list[Grant], event: dict[str, Any]
    ) -> socket.socket | None:
        """Connect to the very address that was checked, so that a second look-up cannot differ."""
        event["allowed"] = True
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        addresses = [str(entry[4][0]) for entry in found]
        addresses = [address for address in addresses if any(g.admits(address) for g in grants)]
        if not addresses:
            event["allowed"] = False
            return None
        for address in addresses:
            with suppress(OSError):
                peer = socket.create_connection((address, port), timeout=30)
                peer.settimeout(None)
                with self._lock:
                    if self._closed:
                        peer.close()
                        break
                    self._peers.add(peer)
                    event["address"] = address
                return peer
        raise ConnectionError
