"""The embedded engine: OPA's own WebAssembly build of the policy, run in process on wasmtime."""

from __future__ import annotations

import ctypes
import json
from contextlib import suppress
from functools import cache, lru_cache
from hashlib import sha256
from typing import Any, cast

import wasmtime

from kraal.policies import cache as disk
from kraal.policies.program import Aborted

# Fuel counts instructions, so a runaway rule stops at the same point on every machine.
FUEL, FUEL_PER_BYTE = 2_000_000_000, 20_000
MAX_MEMORY = 512 << 20
_KEEP_MEMORY = 16 << 20
_PAGE = 1 << 16

# All that a policy imports. It cannot call into Python, whose callbacks are not thread-safe.
_HOST = """(module
  (memory (export "memory") 64)
  (global $reason (export "reason") (mut i32) (i32.const 0))
  (func (export "opa_abort") (param i32) (global.set $reason (local.get 0)) unreachable)
  (func (export "opa_println") (param i32))
  {})""".format(
    "".join(
        f'(func (export "opa_builtin{n}") (param{" i32" * (n + 2)}) (result i32) unreachable)'
        for n in range(5)
    )
)


class Embedded:
    """Safe to share: an instance serves one thread at a time, and more are made as needed."""

    def __init__(self, wasm: bytes) -> None:
        self._module = _compile(wasm)
        self._idle: list[_Instance] = []

    def evaluate(self, facts: bytes) -> Any:
        """The value of the entry point, or `None` if it is undefined."""
        try:
            instance = self._idle.pop()
        except IndexError:
            instance = _Instance(self._module)
        keep = False  # After an error its heap is in an unknown state.
        try:
            results = instance.evaluate(facts)
            keep = instance.size() <= _KEEP_MEMORY
        finally:
            if keep:
                self._idle.append(instance)
            else:
                instance.close()
        return results[0]["result"] if results else None


class _Instance:
    def __init__(self, module: wasmtime.Module) -> None:
        self._store = store = wasmtime.Store(_engine())
        store.set_limits(memory_size=MAX_MEMORY)
        store.set_fuel(FUEL)
        host = wasmtime.Instance(store, _compile(_HOST.encode()), []).exports(store)
        imports = [host[wanted.name or ""] for wanted in module.imports]
        exports: Any = wasmtime.Instance(store, module, imports).exports(store)
        self._memory = cast(wasmtime.Memory, host["memory"])
        self._reason = cast(wasmtime.Global, host["reason"])
        self._eval = exports["opa_eval"]
        empty = exports["opa_malloc"](store, 2)
        self._memory.write(store, b"{}", empty)
        self._data = exports["opa_json_parse"](store, empty, 2)
        self._heap = exports["opa_heap_ptr_get"](store)

    def close(self) -> None:
        """Left to the garbage collector, a traceback would hold on to all its memory."""
        self._store.close()

    def size(self) -> int:
        return self._memory.data_len(self._store)

    def evaluate(self, facts: bytes) -> Any:
        store, end = self._store, self._heap + len(facts)
        store.set_fuel(FUEL + FUEL_PER_BYTE * len(facts))
        try:
            if (missing := end - self.size()) > 0:
                self._memory.grow(store, missing // _PAGE + 1)
            ctypes.memmove(self._address(self._heap), facts, len(facts))
            result = self._eval(store, 0, 0, self._data, self._heap, len(facts), end + -end % 8, 0)
        except (wasmtime.Trap, wasmtime.WasmtimeError):
            reason = self._reason.value(store)
            raise Aborted(self._text(reason) if reason else "out of time or memory") from None
        return json.loads(self._text(result), strict=False)

    def _address(self, offset: int) -> int:
        return ctypes.addressof(self._memory.data_ptr(self._store).contents) + offset

    def _text(self, offset: int) -> str:
        """Reads to the next NUL, and never past the end of the memory."""
        size, length = self.size(), 1024
        while True:
            stop = max(0, min(length, size - offset)) if offset > 0 else 0
            text, found, _ = ctypes.string_at(self._address(offset), stop).partition(b"\0")
            if found or stop < length:
                return text.decode(errors="replace")
            length *= 8


@cache
def _engine() -> wasmtime.Engine:
    config = wasmtime.Config()
    config.consume_fuel = True
    config.parallel_compilation = False  # Its thread pool would hang a forked worker.
    return wasmtime.Engine(config)


@lru_cache(maxsize=16)
def _compile(wasm: bytes) -> wasmtime.Module:
    name = f"{sha256(wasm).hexdigest()}.cwasm"
    if saved := disk.load(name):
        with suppress(wasmtime.WasmtimeError):  # Made by another version, or for another processor.
            return wasmtime.Module.deserialize(_engine(), saved)
    module = wasmtime.Module(_engine(), wasm)
    disk.save(name, bytes(module.serialize()))
    return module
