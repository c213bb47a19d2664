"""Sandboxes, the staged workspace, undo and the built-in tools."""
