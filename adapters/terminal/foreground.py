"""Brings an agent's model calls and tool calls to the main thread, one at a time.

LangGraph runs tools in a pool, where Ctrl-C cannot reach them and two approvals could talk over
each other. So the graph goes to the background, and the main thread does what it asks for.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from langchain.agents.middleware import AgentMiddleware

from kraal import KraalError

T = TypeVar("T")
Job = tuple[Callable[[], Any], Future[Any]]


class Foreground(AgentMiddleware):
    """`on_model` is called before each call of the model."""

    def __init__(self, on_model: Callable[[], None]) -> None:
        super().__init__()
        self._on_model = on_model
        self._jobs: SimpleQueue[Job | None] = SimpleQueue()

    def wrap_model_call(self, request: Any, handler: Callable[[Any], T]) -> T:
        self._submit(self._on_model)
        try:
            return self._submit(partial(handler, request))
        except KraalError:
            raise
        except Exception as error:
            cause = f" ({error.__cause__})" if error.__cause__ else ""
            said = f"The model gave no reply: {type(error).__name__}: {error}{cause}"
            raise KraalError(f"{said}\nCheck its name, address and key, then resume.") from error

    def wrap_tool_call(self, request: Any, handler: Callable[[Any], T]) -> T:
        return self._submit(partial(handler, request))

    def run(self, invoke: Callable[[], T]) -> T:
        """After Ctrl-C, every job that the graph still asks for is refused, until it has ended."""
        ended: Future[T] = Future()
        ended.add_done_callback(lambda _: self._jobs.put(None))
        work = partial(copy_context().run, invoke)
        threading.Thread(target=_settle, args=(work, ended), daemon=True).start()
        interrupt: BaseException | None = None
        while True:
            try:
                if (job := self._jobs.get()) is None:
                    break
                if interrupt:
                    job[1].set_exception(interrupt)
                elif isinstance(error := _settle(*job), KeyboardInterrupt):
                    interrupt = error
            except KeyboardInterrupt as error:
                if interrupt:
                    raise
                interrupt = error
        if interrupt:
            raise interrupt
        return ended.result()

    def _submit(self, work: Callable[[], T]) -> T:
        future: Future[T] = Future()
        self._jobs.put((partial(copy_context().run, work), future))
        return future.result()


def _settle(work: Callable[[], T], future: Future[T]) -> BaseException | None:
    try:
        future.set_result(work())
    except BaseException as error:
        future.set_exception(error)
    return future.exception()
