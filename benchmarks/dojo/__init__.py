"""Kraal on AgentDojo (Debenedetti et al., 2024). docs/agentdojo.md has the method."""
