"""Confine what an LLM agent can do with its tools."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kraal.policies.proposals import propose_change
    from kraal.runtime.approvals import Answer, Request
    from kraal.runtime.errors import KraalError
    from kraal.runtime.labels import Label
    from kraal.runtime.outcomes import Outcome
    from kraal.runtime.plan.host import Limits
    from kraal.runtime.session import Session
    from kraal.sandbox import Sandbox
    from kraal.sandbox.sql import sql_tool
    from kraal.wiring import Kraal

__all__ = [
    "Answer",
    "Kraal",
    "KraalError",
    "Label",
    "Limits",
    "Outcome",
    "Request",
    "Sandbox",
    "Session",
    "propose_change",
    "sql_tool",
]

# Each name is imported at its first use, so that `kraal --help` starts at once.
_HOMES = {
    "Answer": "runtime.approvals",
    "Kraal": "wiring",
    "KraalError": "runtime.errors",
    "Label": "runtime.labels",
    "Limits": "runtime.plan.host",
    "Outcome": "runtime.outcomes",
    "Request": "runtime.approvals",
    "Sandbox": "sandbox",
    "Session": "runtime.session",
    "propose_change": "policies.proposals",
    "sql_tool": "sandbox.sql",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'kraal' has no attribute {name!r}")
    return getattr(import_module(f"kraal.{_HOMES[name]}"), name)
