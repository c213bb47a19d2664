from __future__ import annotations

from dataclasses import dataclass

from kraal.runtime.errors import SandboxError, UsageError

ENTRIES = 1_000_000
"""The paths that one action may change."""
FLOOD = 64 * 2**20
"""The bytes that one action may print and return, of which `output` are shown."""


@dataclass(frozen=True, slots=True)
class Limits:
    """What one action may use, in seconds, processes and bytes."""

    timeout: float
    memory: int
    processes: int
    output: int
    staged: int
    tmp: int

    def __post_init__(self) -> None:
        for name in self.__slots__:
            value, kind = getattr(self, name), int | float if name == "timeout" else int
            if isinstance(value, bool) or not isinstance(value, kind) or not 0 < value < 2**62:
                raise UsageError(f"The sandbox's `{name}` must be a number above 0, not {value!r}.")

    def passed(self, reason: str) -> SandboxError:
        """The error for a stopped action. It never quotes the sandbox."""
        cause = {
            "timeout": f"it ran for over {self.timeout:g} seconds (the sandbox's `timeout`)",
            "memory": f"it used over {self.memory:,} bytes (the sandbox's `memory`)",
            "staged": f"it wrote or moved over {self.staged:,} bytes (the lower of the sandbox's "
            "`staged` and the journal's `max_change`)",
            "entries": f"it changed over {ENTRIES:,} paths",
            "flood": f"it printed or returned over {FLOOD:,} bytes",
            "unreadable": "what it wrote cannot be read back, as when a path is too long",
        }.get(reason, "the sandbox ended under it, as when it runs out of memory")
        return SandboxError(f"The action was stopped and its changes were discarded: {cause}.")
