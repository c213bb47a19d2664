"""What the conformance suite needs from an adapter.

To add one, write a `Driver` in a module of its own and name it in `DRIVERS` in conftest.py.
"""

from dataclasses import dataclass, field
from typing import NamedTuple


class Call(NamedTuple):
    """One call that the scripted model makes. In plan mode its tool is `run_plan` or `reveal`."""

    tool: str
    args: dict


@dataclass
class Turn:
    """What came of a user's message, or of resuming."""

    results: list[str] = field(default_factory=list)
    """The tool results that the model has been given in this conversation, oldest first."""
    seen: str = ""
    """All the text that the model has been given in this conversation."""
    waiting: list[str] = field(default_factory=list)
    """The tools whose calls wait for approval."""
    answer: str = ""
    """The model's final text as the user sees it, with its handles expanded."""


class Driver:
    """Runs a real agent of one framework, whose model follows a script.

    `world` is a `tests.runtime.world.World`. Its `tools()` are plain functions, to be given to the
    agent in the way that the framework's users would. `options` are keywords of `Kraal`: `policy`,
    `state`, `mode`, `resolvers`, and at times `approver`, `enforce`, `extractor` or `guards`.
    """

    modes = ("plan", "track")
    hears_user = True
    """False if the adapter never sees the user's messages or the model's answer."""
    gives_dicts = False
    """True if a tool's records reach a plan as JSON."""

    def __init__(self, world, **options):
        raise NotImplementedError

    def say(self, text, steps, answer="Done.", conversation="a") -> Turn:
        """Send the user's `text`. The model then takes each step, and ends with `answer`.

        A step is a `Call`, or a list of calls that are made side by side. It stops early if a call
        waits. An exception that a tool raises may propagate.
        """
        raise NotImplementedError

    def decide(self, approved, args=None, conversation="a") -> Turn:
        """Answer the one call that waits, in the framework's own way, and go on with the script.

        With `args`, the user approves those arguments in place of the old ones.
        """
        raise NotImplementedError

    def restart(self):
        """Drop all that a new process would not have. Conversations and the script go on."""
        raise NotImplementedError

    def session(self, conversation="a"):
        raise NotImplementedError

    def close(self):
        raise NotImplementedError
