"""Loads what `--tools` names."""

from __future__ import annotations

import inspect
import os
import re
import sys
import traceback
from collections.abc import Iterable
from contextlib import redirect_stdout
from importlib import import_module
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from kraal.frameworks import as_tool
from kraal.runtime.errors import UsageError

_SPEC = re.compile(r"(?P<place>.*?)(?::(?P<names>\w+(?:,\w+)*))?", re.DOTALL)


def load_tools(specs: Iterable[str]) -> tuple[list[Any], dict[str, Any]]:
    """The tools, and the modules' `RESOLVERS`."""
    tools: list[Any] = []
    resolvers: dict[str, Any] = {}
    for spec in specs:
        place, names = _split(spec)
        module = _load(place)
        if not (found := _pick(module, place, names)):
            raise UsageError(f"{place} has no tools. Define functions in it, or a list TOOLS.")
        tools += found
        resolvers |= getattr(module, "RESOLVERS", {})
    return tools, resolvers


def load_object(spec: str) -> Any:
    """The one thing that `FILE:name` names."""
    place, names = _split(spec)
    return _pick(_load(place), place, names)[0]


def loaded_from(folder: str) -> list[Path]:
    """The user's modules there that this process has run, and so will run the next time."""
    root = os.path.realpath(os.path.expanduser(folder)) + os.sep
    modules = (vars(module) for module in list(sys.modules.values()) if inspect.ismodule(module))
    files = (str(members.get("__file__")) for members in modules)
    return [Path(f) for f in files if f.startswith(root) and "site-packages" not in f]


def absolute(spec: str) -> str:
    return os.path.abspath(spec) if os.path.isfile(_split(spec)[0]) else spec


def _split(spec: str) -> tuple[str, list[str]]:
    match = _SPEC.fullmatch(spec)
    assert match
    return match["place"], match["names"].split(",") if match["names"] else []


def _is_file(place: str) -> bool:
    return place.endswith(".py") or not all(map(str.isidentifier, place.split(".")))


def _load(place: str) -> ModuleType:
    if _is_file(place) and not os.path.isfile(place):
        raise UsageError(f"There is no file {place}. Name a Python file or a module.")
    try:
        with redirect_stdout(sys.stderr):  # Standard output may be JSON, or a protocol.
            return _execute(Path(place).resolve()) if _is_file(place) else import_module(place)
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f.lineno for f in frames if f.filename == os.path.realpath(place)]
        where = f", line {lines[-1]}" if lines else ""
        raise UsageError(f"Cannot load {place}{where}: {type(error).__name__}: {error}") from error


def _execute(path: Path) -> ModuleType:
    """The file may lie in the workspace, so neither its neighbours nor its cache come first."""
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    for loaded in list(sys.modules.values()):  # One file may hold both the tools and the model.
        if isinstance(loaded, ModuleType) and vars(loaded).get("__file__") == str(path):
            return loaded
    name = re.sub(r"\W", "_", path.stem)
    while name in sys.modules or ((found := find_spec(name)) and found.origin != str(path)):
        name += "_"  # A file called email.py must not displace the standard library's.
    spec = ModuleSpec(name, SourceFileLoader(name, str(path)), origin=str(path))
    spec.has_location = True
    module = sys.modules[name] = module_from_spec(spec)
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module


def _pick(module: ModuleType, place: str, names: list[str]) -> list[Any]:
    members = vars(module)
    names = names or [name for name in ("TOOLS", "tools") if _is_list(members.get(name))][:1]
    if not names:
        public = members.get("__all__") or [n for n in members if n[0] != "_" and n != "main"]
        resolvers = list(members.get("RESOLVERS", {}).values())
        found = {id(members[name]): members[name] for name in public}.values()
        return [item for item in found if _is_tool(item, module) and item not in resolvers]
    if missing := [name for name in names if not hasattr(module, name)]:
        raise UsageError(f"{place} does not define {missing[0]}. Check the spelling.")
    items = (getattr(module, name) for name in names)
    return [tool for item in items for tool in (item if _is_list(item) else [item])]


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple)


def _is_tool(value: Any, module: ModuleType) -> bool:
    """A function that the module defines, or a framework's tool. Nothing else that it imports."""
    if inspect.isroutine(value) or hasattr(value, "__wrapped__"):
        return getattr(value, "__module__", None) == module.__name__
    if isinstance(value, type | ModuleType) or not hasattr(value, "description"):
        return False
    try:
        as_tool(value)
    except UsageError:
        return False
    return True
