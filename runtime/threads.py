"""Kraal is written once, synchronously. Async callers run it in a thread, and it sends their
coroutines back to their own loop."""

from __future__ import annotations

import asyncio
import atexit
import os
import threading
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from functools import cache, partial
from queue import SimpleQueue
from typing import Any, ClassVar, ParamSpec, TypeVar, overload

P = ParamSpec("P")
T = TypeVar("T")

# A thread may wait for a person, or for a sub-agent that needs a thread too, so a small pool would
# deadlock. Threads are made only when none is idle.
_pool = ThreadPoolExecutor(max_workers=10_000, thread_name_prefix="kraal")


@dataclass(slots=True)
class _Caller:
    loop: asyncio.AbstractEventLoop
    cancelled: bool = False
    pending: set[Future[Any]] = field(default_factory=set)


_caller: ContextVar[_Caller | None] = ContextVar("caller", default=None)


@contextmanager
def using(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


class _Worker:
    """A thread for async callers. An executor would add a quarter to the cost of a call."""

    idle: ClassVar[list[_Worker]] = []
    busy: ClassVar[set[_Worker]] = set()

    def __init__(self) -> None:
        self.jobs: SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]]] = SimpleQueue()
        threading.Thread(target=self._serve, name="kraal", daemon=True).start()

    @classmethod
    def start(cls, work: Callable[[], Any], ended: asyncio.Future[Any]) -> None:
        """`ended` is given the result and the exception, one of which is `None`."""
        try:
            worker = cls.idle.pop()
        except IndexError:
            worker = cls()
        cls.busy.add(worker)
        worker.jobs.put((work, ended))

    def _serve(self) -> None:
        while True:
            self._do(*self.jobs.get())

    def _do(self, work: Callable[[], Any], ended: asyncio.Future[Any]) -> None:
        outcome: tuple[Any, BaseException | None]
        try:
            outcome = work(), None
        except BaseException as error:
            outcome = None, error
        self.busy.discard(self)
        self.idle.append(self)
        with suppress(RuntimeError):  # The loop has closed.
            ended.get_loop().call_soon_threadsafe(_deliver, ended, outcome)


def _deliver(ended: asyncio.Future[Any], outcome: object) -> None:
    if not ended.cancelled():
        ended.set_result(outcome)


@atexit.register
def _finish() -> None:
    """A call that is under way gets to record how it ended."""
    while _Worker.busy:
        time.sleep(0.01)


os.register_at_fork(after_in_child=_Worker.idle.clear)
os.register_at_fork(after_in_child=_Worker.busy.clear)


async def in_thread(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """If this is cancelled, so is the coroutine that `function` waits for, and no call follows."""
    caller = _Caller(asyncio.get_running_loop())
    context = copy_context()
    context.run(_caller.set, caller)
    ended = caller.loop.create_future()
    _Worker.start(partial(context.run, function, *args, **kwargs), ended)
    try:
        result, error = await ended
    except asyncio.CancelledError:
        caller.cancelled = True
        for future in list(caller.pending):
            future.cancel()
        raise
    if error is not None:
        raise error
    return result  # type: ignore[no-any-return]


def together(function: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
    """The function of each item, all at once, for work that waits on a model."""
    others = [_pool.submit(copy_context().run, function, item) for item in items[1:]]
    return [*map(function, items[:1]), *(future.result() for future in others)]


def caller_is_async() -> bool:
    return _caller.get() is not None


def check_cancelled() -> None:
    caller = _caller.get()
    if caller and caller.cancelled:
        raise asyncio.CancelledError


@overload
def wait(value: Awaitable[T]) -> T: ...
@overload
def wait(value: T | Awaitable[T]) -> T: ...
def wait(value: T | Awaitable[T]) -> T:
    """The result of a function that may have been async."""
    if not hasattr(type(value), "__await__"):
        return value  # type: ignore[return-value]

    async def result() -> T:
        return await value  # type: ignore[misc,no-any-return]

    caller = _caller.get() or _Caller(_background_loop())
    if asyncio._get_running_loop() is caller.loop:  # Blocking on our own loop would never end.
        return _pool.submit(copy_context().run, asyncio.run, result()).result()
    future = asyncio.run_coroutine_threadsafe(result(), caller.loop)
    caller.pending.add(future)
    try:
        check_cancelled()
        return future.result()
    except CancelledError:
        raise asyncio.CancelledError from None
    finally:
        future.cancel()
        caller.pending.discard(future)


@cache
def _background_loop() -> asyncio.AbstractEventLoop:
    """One loop for all sync callers, because an async client often belongs to its first loop."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="kraal-loop", daemon=True).start()
    return loop
