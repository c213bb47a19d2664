"""Kraal for the OpenAI Agents SDK."""

from kraal.adapters.openai_agents.runner import KraalRunner

__all__ = ["KraalRunner"]
