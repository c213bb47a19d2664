"""A SQL tool whose transaction stays open until the gate has seen the rows that changed."""

from kraal.sandbox.sql.tool import sql_tool

__all__ = ["sql_tool"]
