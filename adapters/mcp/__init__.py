"""MCP servers as Kraal's tools, and the gateway that `kraal mcp` serves."""

from importlib.util import find_spec

from kraal.runtime.errors import UsageError

if not (find_spec("mcp") and find_spec("json5")):
    raise UsageError("MCP servers need `pip install 'kraal[mcp]'`.")

from kraal.adapters.mcp.servers import Servers

__all__ = ["Servers"]
