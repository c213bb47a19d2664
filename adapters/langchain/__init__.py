"""Kraal for LangChain agents and LangGraph graphs."""

from kraal.adapters.langchain.graphs import GuardedToolNode, guard
from kraal.adapters.langchain.middleware import KraalMiddleware

__all__ = ["GuardedToolNode", "KraalMiddleware", "guard"]
