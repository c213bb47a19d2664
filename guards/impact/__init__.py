"""Asks about a change that would take much away, whatever command made it."""

from kraal.guards.impact.guard import Impact

__all__ = ["Impact"]
