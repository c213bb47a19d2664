"""Drivers for the MCP gateway, between the SDK's client and server. A conversation is a session."""

from contextlib import ExitStack
from functools import wraps

from anyio.from_thread import start_blocking_portal
from mcp.server.mcpserver import MCPServer
from mcp.shared.exceptions import MCPError
from mcp.types import REQUEST_TIMEOUT

from kraal.runtime.approvals import Answer
from tests.adapters.conformance.plain import Loop
from tests.mcp import rig


class Gateway(Loop):
    hears_user = False
    gives_dicts = True

    def start(self):
        self._stack, self._clients, self._user = ExitStack(), {}, _User()
        self._portal = self._stack.enter_context(start_blocking_portal())
        self._client("a")

    def make(self, conversation, id, call):
        said = rig.text(self._portal.call(self._client(conversation).call_tool, *call))
        return None if "`kraal approvals`" in said else said

    def decide(self, approved, args=None, conversation="a"):
        if args is None:
            self._user.answers = [approved]
        else:  # An edit is made with `kraal approvals`.
            (request,) = self.session(conversation).waiting()
            self._client(conversation).catalogue.kraal.answer(request.id, Answer(True, args))
        return self.go_on(conversation)

    def session(self, conversation="a"):
        return self._client(conversation).catalogue.session()

    def close(self):
        self._stack.close()

    def _client(self, conversation):
        if conversation not in self._clients:
            server = MCPServer("world", log_level="CRITICAL")
            for tool in self.world.tools():
                server.add_tool(_served(tool))
            gateway = rig.gateway(
                self.world.folder,
                server=server,
                session=conversation,
                user=self._user,
                **self.options,
            )
            opened = self._portal.wrap_async_context_manager(gateway)
            self._clients[conversation] = self._stack.enter_context(opened)
        return self._clients[conversation]


def _served(function):
    """A time-out behind the server reaches its client as the protocol's own."""

    @wraps(function)
    async def tool(**args):
        try:
            return function(**args)
        except TimeoutError:
            raise MCPError(REQUEST_TIMEOUT, "Timed out.") from None

    return tool


class _User(rig.User):
    """Puts a question away until there is an answer to give."""

    async def __call__(self, context, params):
        self.answers = self.answers or ["cancel"]
        return await super().__call__(context, params)
