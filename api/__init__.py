"""Confine what an LLM agent can do with its tools."""
