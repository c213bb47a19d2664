"""The errors that Kraal raises to its callers. Each message names the cause and the fix."""


class KraalError(Exception):
    """The base of every error that Kraal raises on purpose."""


class UsageError(KraalError):
    """A mistake in how Kraal was set up or called."""


class PolicyError(UsageError):
    """The policy cannot be loaded, or its engine gave no decision."""


class StoreError(KraalError):
    """The store cannot be opened, read or written."""


class SandboxError(KraalError):
    """There is no sandbox to run in, or it failed. Nothing was committed."""


class NoSandboxError(SandboxError):
    """This machine cannot confine code. The message holds nothing that came from an action."""


class ConflictError(KraalError):
    """A commit, undo or redo was refused because it would destroy later work."""
