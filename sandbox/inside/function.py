"""Calls one of the user's own functions, and writes what came of it as JSON."""

from __future__ import annotations

import json
import os
import pickle
import sys
from collections.abc import Awaitable
from typing import Any, NoReturn

import cloudpickle

from . import values, wire

_MODULES = "/tmp/.modules"
_NOTHING = pickle.dumps(({}, cloudpickle.dumps((lambda: 0, {}))))


def run(call: bytes, result: int) -> NoReturn:
    process = os.getpid()
    reply = _answer(call)
    if os.getpid() == process:
        wire.write(result, reply)
    os._exit(0)


def rehearse() -> None:
    """A new fork copies each page that it first touches. This does that while the host is busy."""
    json.loads(_answer(_NOTHING))


def _answer(call: bytes) -> bytes:
    try:
        # This direction is safe: the host made the pickle.
        sources, pickled = pickle.loads(call)
        _install(sources)
        function, args = pickle.loads(pickled)
        value = function(**args)
        if isinstance(value, Awaitable):
            import asyncio

            value = asyncio.run(_wait(value))
        return wire.encode({"value": values.flatten(value)})
    except BaseException as error:
        kinds = [kind.__name__ for kind in type(error).__mro__]
        return wire.encode({"error": kinds, "message": str(error)})


def _install(sources: dict[str, bytes]) -> None:
    for name, source in sources.items():
        os.makedirs(os.path.dirname(f"{_MODULES}/{name}"), exist_ok=True)
        with open(f"{_MODULES}/{name}", "wb") as file:
            file.write(source)
    if sources:
        sys.path.insert(0, _MODULES)


async def _wait(value: Awaitable[Any]) -> Any:
    return await value
