"""Packs a call of the user's function for the sandbox.

The function goes by value, with the parts of the user's code that it refers to. So its module is
not run again, and the folder that it lives in stays out of sight. Installed code goes by name.
"""

from __future__ import annotations

import dis
import importlib.util
import inspect
import io
import pickle
import sys
import sysconfig
import threading
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from kraal.runtime.errors import SandboxError
from kraal.runtime.tools import Tool

_registry = threading.Lock()


def pack(tool: Tool, args: Mapping[str, Any]) -> tuple[bytes, set[str]]:
    """The call, and the installed modules that it needs."""
    call = io.BytesIO()
    pickler = _Pickler(call)
    with _registry:
        try:
            pickler.dump((tool.run, dict(args)))
        except Exception as error:
            raise SandboxError(
                f"{tool.name} cannot be sent to the sandbox: {error}. "
                "Make what cannot be pickled, such as a connection or a lock, inside the function."
            ) from None
        finally:
            for module in pickler.registered:
                cloudpickle.unregister_pickle_by_value(module)
    return pickle.dumps((pickler.sources, call.getvalue())), pickler.installed


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.installed: set[str] = set()
        self.registered: list[ModuleType] = []
        self.sources: dict[str, bytes] = {}

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, ModuleType):
            self._meet(thing.__name__)
        elif isinstance(thing, type | FunctionType):
            self._meet(thing.__module__)
        reduced = super().reducer_override(thing)
        if isinstance(thing, FunctionType) and reduced is not NotImplemented:
            installed, sources = _imported(thing.__code__, thing.__globals__.get("__package__"))
            self.installed |= installed
            self.sources |= sources
        return reduced

    def _meet(self, name: str) -> None:
        if name == "__main__" or name not in sys.modules:
            return
        if _is_installed(name.partition(".")[0]):
            self.installed.add(name)
        elif name not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(sys.modules[name])
            self.registered.append(sys.modules[name])


def _places(top: str) -> list[Path]:
    """The file of a top-level module, or the folders of a package."""
    try:
        spec = importlib.util.find_spec(top)
    except (ImportError, ValueError):
        return []
    if not spec:
        return []
    return [Path(place) for place in spec.submodule_search_locations or [spec.origin or ""]]


@lru_cache(1024)
def _is_installed(top: str) -> bool:
    return any(
        str(place) in ("built-in", "frozen")
        or place.is_relative_to(sysconfig.get_path("stdlib"))
        or not {"site-packages", "dist-packages"}.isdisjoint(place.parts)
        for place in _places(top)
    )


@lru_cache(1024)
def _imported(code: CodeType, package: str | None) -> tuple[set[str], dict[str, bytes]]:
    """What a function imports when it runs: installed modules, and the user's own as source."""
    installed = {"asyncio"} if code.co_flags & inspect.CO_COROUTINE else set()
    sources: dict[str, bytes] = {}
    pending, seen = _imports(code, package), set()
    while pending:
        name = pending.pop()
        if _is_installed(top := name.partition(".")[0]):
            installed.add(name)
        elif top not in seen:
            seen.add(top)
            for place in _places(top):
                for file in place.rglob("*.py") if place.is_dir() else [place]:
                    source = sources[str(file.relative_to(place.parent))] = file.read_bytes()
                    with suppress(SyntaxError, ValueError):
                        found = _imports(compile(source, file, "exec"), None)
                        pending |= {n for n in found if not _is_installed(n.partition(".")[0])}
    return installed, sources


def _imports(code: CodeType, package: str | None) -> set[str]:
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    names = {
        package if level.argval else step.argval
        for level, step in zip(steps, steps[2:], strict=False)
        if step.opname == "IMPORT_NAME"
    }
    inner = (_imports(const, package) for const in code.co_consts if isinstance(const, CodeType))
    return {name for name in names if name}.union(*inner)
