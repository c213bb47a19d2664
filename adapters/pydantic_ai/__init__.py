"""Kraal for Pydantic AI agents."""

from kraal.adapters.pydantic_ai.capability import KraalCapability

__all__ = ["KraalCapability"]
