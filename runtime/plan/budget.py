"""The limits on steps, memory, depth and time. They need no signal, so they hold in any thread."""

from __future__ import annotations

import gc
import sys
from time import thread_time
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from kraal.runtime.labels import Label
from kraal.runtime.plan.host import Limits

_STEPS_PER_CHECK = 1000
# Objects too small to be charged one by one are charged by the step.
_BYTES_PER_STEP = 512
SMALL = 256
LONG = 4096
"""Reading text that is any longer counts against the time."""
_BRIEF = 0.001
_HOST_FRAMES = 300
# A low figure for the simple operations that C code does in a second.
_WORK_PER_SECOND = 200_000_000
_NOT_THE_PLANS = (type, ModuleType, CodeType, FrameType, Label)


def _references(text: str) -> int:
    return sys.getrefcount(text)


def _sole_reference() -> int:
    text = str(object())
    return _references(text)


_SOLE = _sole_reference()


def _recurse(frames: int) -> None:
    if frames:
        _recurse(frames - 1)


class LimitExceeded(BaseException):
    """No plan can catch it."""


class Budget:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.allocated = 0
        """At least what is alive. It only grows, until it is time to count again."""
        self.start()

    def start(self) -> None:
        self.steps = self.depth = 0
        self.stepping = 0
        """At least how many iterators are waiting for one that they wrap."""
        self.fuel = self._granted = min(_STEPS_PER_CHECK, self.limits.steps)
        self._clock = thread_time()
        self._deadline = self._clock + self.limits.seconds

    def spend(self, steps: int) -> None:
        self.fuel -= steps
        if self.fuel < 0:
            self.refuel()

    def refuel(self) -> None:
        used = self._granted - self.fuel
        self.steps += used
        if self.steps > self.limits.steps:
            raise LimitExceeded(f"the plan took more than {self.limits.steps:,} steps")
        self.fuel = self._granted = min(_STEPS_PER_CHECK, self.limits.steps - self.steps)
        self.allocated += used * _BYTES_PER_STEP
        self.allocate(0)
        self.seconds_left()

    def seconds_left(self) -> float:
        self._clock = thread_time()
        left = self._deadline - self._clock
        if left <= 0:
            raise self.too_slow()
        return left

    def excuse(self, seconds: float) -> None:
        """The host took this long by the wall clock, which is much cheaper to read than ours."""
        if seconds > _BRIEF:
            before, self._clock = self._clock, thread_time()
            seconds = min(seconds, self._clock - before)
        self._deadline += seconds

    def work(self, operations: int) -> None:
        """Call before C code does this much, since nothing can interrupt it."""
        if operations > 4096 and operations > self.seconds_left() * _WORK_PER_SECOND:
            raise self.too_slow()

    def room(self, size: int) -> None:
        """Call before C code makes something of up to this many bytes."""
        if size > self.limits.memory_bytes:
            raise self._too_large()

    def allocate(self, size: int) -> None:
        self.room(size)
        self.work(size)
        self.allocated += size
        limit = self.limits.memory_bytes
        if self.allocated > limit:
            alive = self._alive() + size
            self.room(alive)
            # Leave some room, or a plan that stays near the limit would count at every step.
            self.allocated = min(alive, limit * 3 // 4)

    def extend(self, text: str, more: str) -> None:
        """Call before `text += more`, which copies all the text if it has an alias."""
        if len(text) + len(more) > SMALL:
            self.allocated += len(text) + len(more) if sys.getrefcount(text) > _SOLE else len(more)
            if self.allocated > self.limits.memory_bytes:
                self.allocate(len(more))

    def descend(self) -> None:
        self.depth += 1
        if self.depth > self.limits.recursion:
            raise self.too_deep(self.limits.recursion)

    def spare_frames(self) -> None:
        """Call before the host runs. It must not run out of stack in the middle of a tool call."""
        if self.depth + self.stepping > 4:
            _recurse(_HOST_FRAMES)

    def too_slow(self) -> LimitExceeded:
        return LimitExceeded(f"the plan needs more than {self.limits.seconds:g} seconds")

    def too_deep(self, limit: int | None = None) -> LimitExceeded:
        limit = limit or self.limits.depth
        return LimitExceeded(f"calls or values are nested more than {limit} deep")

    def _too_large(self) -> LimitExceeded:
        return LimitExceeded(f"the plan needs more than {self.limits.memory_bytes:,} bytes")

    def roots(self) -> list[Any]:
        raise NotImplementedError

    def _alive(self) -> int:
        found = self.roots()
        frame: FrameType | None = sys._getframe(1)
        while frame and frame.f_globals.get("__package__", "").startswith("kraal.runtime.plan"):
            found += frame.f_locals.values()
            frame = frame.f_back
        seen = {id(self)}
        total = 0
        while found:
            fresh = {id(item): item for item in found if id(item) not in seen}
            seen.update(fresh)
            items = [item for item in fresh.values() if not isinstance(item, _NOT_THE_PLANS)]
            total += sum(map(sys.getsizeof, items))
            if total > self.limits.memory_bytes:
                break
            found = gc.get_referents(
                *(item.__closure__ if type(item) is FunctionType else item for item in items)
            )
        return total
