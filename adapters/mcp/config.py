"""Reads the file in which an MCP client keeps its servers."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import tomllib
from pathlib import Path
from typing import Annotated, Any, Self

import json5
from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    Field,
    ValidationError,
    model_validator,
)

from kraal.runtime.errors import PolicyError, UsageError
from kraal.runtime.text import one_line
from kraal.runtime.yamlfile import read_text

# Claude and Cursor, VS Code, Codex, Zed.
_SECTIONS = ("mcpServers", "servers", "mcp_servers", "context_servers")
_URLS = ("url", "serverUrl", "httpUrl")
_VARIABLE = re.compile(r"\$\{(?:env:)?([^}]*?)(?::-([^}]*))?\}")


def _as_written(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool | int | float) else value


Text = Annotated[str, BeforeValidator(_as_written)]


class Entry(BaseModel):
    """One server. Clients keep settings of their own here too, so other keys are ignored."""

    command: str = ""
    args: list[Text] = []
    env: dict[str, Text] = {}
    cwd: str | None = None
    url: str = Field(default="", validation_alias=AliasChoices(*_URLS))
    headers: dict[str, Text] = Field(
        default={}, validation_alias=AliasChoices("headers", "http_headers")
    )
    type: str = Field(default="", validation_alias=AliasChoices("type", "transport"))
    only: list[str] | None = Field(
        default=None, validation_alias=AliasChoices("includeTools", "enabled_tools")
    )
    without: list[str] = Field(
        default=[], validation_alias=AliasChoices("disabledTools", "excludeTools", "disabled_tools")
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.command, self.url = self.command.strip(), self.url.strip()
        if bool(self.command) == bool(self.url):
            raise ValueError("give either a `command` or a `url`")
        if self.url and not re.match(r"https?://", self.url, re.IGNORECASE):
            raise ValueError("`url` must start with http:// or https://")
        if self.command and not self.args and not shutil.which(os.path.expanduser(self.command)):
            self.command, *self.args = shlex.split(self.command)  # A whole command line.
        self.command = os.path.expanduser(self.command)
        self.cwd = self.cwd and os.path.expanduser(self.cwd)
        return self

    def offers(self, tool: str) -> bool:
        return tool not in self.without and (self.only is None or tool in self.only)


def read_entries(path: Path) -> dict[str, Entry]:
    """The servers that are not disabled, by name."""
    entries = {}
    for name, data in _section(path).items():
        try:
            if not isinstance(data, dict):
                raise ValueError("it must be an object with a `command` or a `url`")
            if data.get("disabled") in (True, "true") or data.get("enabled") in (False, "false"):
                continue
            if data.get("envFile"):
                raise ValueError("`envFile` is not read. Put its variables under `env`")
            entries[name] = Entry.model_validate(_expand(data, path))
        except ValueError as error:
            raise UsageError(one_line(f"{path}: server {name}: {_problem(error)}.")) from None
    if not entries:
        raise UsageError(f"{path} has no server that is enabled. Add one under `mcpServers`.")
    return entries


def _section(path: Path) -> dict[str, Any]:
    try:
        text = read_text(path)
        if path.suffix == ".toml":
            data = tomllib.loads(text)
        else:
            data = json5.loads(text, allow_duplicate_keys=False)
    except PolicyError as error:
        raise UsageError(str(error)) from None
    except (ValueError, RecursionError) as error:
        said = str(error).replace("<string>:", "line ")
        raise UsageError(one_line(f"{path} cannot be parsed: {said}. Correct it.")) from None
    if isinstance(data, dict):
        inner = data["mcp"] if isinstance(data.get("mcp"), dict) else {}
        for holder in (data, inner):
            for key in _SECTIONS:
                if isinstance(holder.get(key), dict):
                    return dict(holder[key])
        if all(isinstance(v, dict) and v.keys() & {"command", *_URLS} for v in data.values()):
            return data
    example = '{"mcpServers": {"git": {"command": "mcp-server-git"}}}'
    raise UsageError(f"{path} has no `mcpServers` object. Write it as {example}.")


def _expand(value: Any, path: Path) -> Any:
    """Fills in variables, and drops the keys that are null."""

    def fill(match: re.Match[str]) -> str:
        folder = path.resolve().parent
        known = {
            "workspaceFolder": str(folder.parent if folder.name[:1] == "." else folder),
            "userHome": str(Path.home()),
        }
        name, default = match.groups()
        found = known.get(name) or os.environ.get(name, default)
        if found is None:
            raise ValueError(f"{match[0]} is not set. Set it in the environment, or write it out")
        return found or default or ""

    if isinstance(value, dict):
        return {key: _expand(item, path) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_expand(item, path) for item in value]
    return _VARIABLE.sub(fill, value) if isinstance(value, str) else value


def _problem(error: ValueError) -> str:
    """Never quotes a value, which may be a secret."""
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors()[0]
    where, said = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
    return f"`{where}`: {said}" if where else said
