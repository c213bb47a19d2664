"""Translations between Kraal and frameworks, MCP and the terminal."""
