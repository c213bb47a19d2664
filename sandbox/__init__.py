"""Sandboxes, the staged workspace, undo and the built-in tools.

The way of one call:

    tools, functions   make a job of the call
    jobs               borrows a worker from the `pool`, which `backends` start
    worker             sends the job down the `line`, to the code in `inside`
    transfer           writes what it changed to a draft, which `workspace` takes on from there
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kraal.sandbox.checks import doctor
    from kraal.sandbox.functions import sandboxed
    from kraal.sandbox.pool import Sandbox
    from kraal.sandbox.tools import code_tools

__all__ = ["Sandbox", "code_tools", "doctor", "sandboxed"]
_MODULES = {"Sandbox": "pool", "code_tools": "tools", "doctor": "checks", "sandboxed": "functions"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
