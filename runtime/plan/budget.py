"""The limits on steps, memory, depth and time. They need no signal, so they hold in any thread."""

from __future__ import annotations

import sys
from time import thread_time
from types import FrameType
from typing import Any

from kraal.runtime.plan.footprint import footprint
from kraal.runtime.plan.host import Limits

_STEPS_PER_CHECK = 1000
# Objects too small to be charged one by one are charged by the step.
_BYTES_PER_STEP = 512
SMALL = 64
"""Text that is any longer is charged by itself."""
BOX, CLOSURE = 512, 1536
"""At least the bytes of an empty container, and of an iterator or a function."""
LONG = 4096
"""Reading text that is any longer counts against the time."""
_BRIEF = 0.001
_HOST_FRAMES = 300
# A low figure for the simple operations that C code does in a second.
_WORK_PER_SECOND = 200_000_000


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
        """An estimate of what is alive. It only grows, until it is time to count again."""
        self._count_at = limits.memory_bytes // 2
        self.start()

    def start(self) -> None:
        self.steps = self.depth = 0
        self.running: list[object] = []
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
        self.charge(used * _BYTES_PER_STEP)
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
        if self.allocated + size > self.limits.memory_bytes:
            self._count(size)

    def allocate(self, size: int) -> None:
        """As `room`, for what may be kept."""
        if size > LONG:
            self.room(size)
            self.work(size)
        self.charge(size)

    def charge(self, size: int) -> None:
        """Up to this many bytes were taken."""
        self.allocated += size
        if self.allocated > self._count_at:
            self._count(0)

    def extend(self, text: str, more: str) -> None:
        """Call before `text += more`, which copies all the text if it has an alias."""
        if len(text) + len(more) > SMALL:
            narrow = text.isascii() and more.isascii()
            copies = sys.getrefcount(text) > _SOLE or text.isascii() > narrow
            size = (len(text) * copies + len(more)) * (1 if narrow else 4)
            if size > LONG:
                self.room(size)
            self.allocated += size

    def _count(self, wanted: int) -> None:
        limit = self.limits.memory_bytes
        if wanted <= limit:
            self.allocated = footprint(self._reachable(), self, limit)
            # Half way, since a charge may be as little as half of what was taken.
            self._count_at = (self.allocated + limit) // 2
            self.seconds_left()
        # The last quarter is for what is made between two counts, and for the count itself.
        if self.allocated + max(wanted, limit // 4) > limit:
            raise LimitExceeded(f"the plan needs more than {limit:,} bytes")

    def descend(self, function: object, steps: int) -> None:
        self.fuel -= steps
        if self.fuel < 0:
            self.refuel()
        self.running.append(function)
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

    def roots(self) -> list[Any]:
        raise NotImplementedError

    def _reachable(self) -> list[Any]:
        found = self.roots()
        frame: FrameType | None = sys._getframe(1)
        while frame and frame.f_globals.get("__package__", "").startswith("kraal.runtime.plan"):
            found += frame.f_locals.values()
            frame = frame.f_back
        return found
