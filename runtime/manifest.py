"""What the operator declares about each tool: the contents of `tools.yaml`."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

Effect = Literal["read", "fetch", "write", "send"]

# In `to` and `readers`, a name is an argument or a field unless it has one of these prefixes.
GROUP = "group:"
RESOLVER = "resolver:"


class Section(BaseModel):
    """A part of a YAML file that an operator writes."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        json_schema_extra={"patternProperties": {"^x-": {}}},
    )

    @model_validator(mode="before")
    @classmethod
    def _drop_blanks(cls, data: Any) -> Any:
        """A key with nothing under it is left to its default. `x-` keys hold YAML anchors."""
        if not isinstance(data, dict):
            return data
        return {
            key: value
            for key, value in data.items()
            if not key.startswith("x-") and (value is not None or key not in cls.model_fields)
        }


class Output(Section):
    trust: Literal["trusted", "selected", "untrusted"] = Field(
        default="untrusted",
        description="`trusted` only if no outsider can write any part of the result. "
        "`selected` if it is all ids or names, such as those of channels.",
    )
    readers: Literal["public", "private"] | tuple[str, ...] = Field(
        default="private",
        description="Who may read a record: its fields, `group:NAME` or `resolver:NAME`.",
    )
    trusted_fields: tuple[str, ...] = Field(
        default=(), description="Fields of a record that outsiders cannot write, such as an id."
    )
    sensitive: bool = Field(
        default=False, description="Ask before it reaches anyone, even a chosen recipient."
    )
    id: str | None = Field(
        default=None,
        description="The field that identifies a record in its `store`, for `discloses`.",
    )


class Undo(Section):
    tool: str = Field(description="The tool that reverses this one.")
    args: dict[str, str] = Field(
        default={}, description="Its arguments, each `result`, `result.FIELD` or `args.NAME`."
    )


class ToolSpec(Section):
    effect: Effect = Field(description="What a call does, and whether others see it.")
    output: Output = Field(default_factory=Output, description="The label of the result.")
    to: tuple[str, ...] | None = Field(
        default=None, description="Who sees a call: arguments, `group:NAME` or `resolver:NAME`."
    )
    untrusted_ok: tuple[str, ...] = Field(
        default=(), description="Arguments that outsiders may write."
    )
    selected_ok: tuple[str, ...] = Field(
        default=(), description="Arguments that outsiders may pick."
    )
    typed_ok: bool = Field(
        default=False,
        description="A model that saw untrusted data may pass values that the user typed.",
    )
    found_ok: dict[str, tuple[str, ...]] = Field(
        default={},
        description="For an argument, the `TOOL.FIELD`s or `TOOL`s whose values such a model may "
        "pass, if it made that call before it saw untrusted data.",
    )
    no_links: bool = Field(
        default=False, description="Ask if outsiders' text holds a link that the user did not type."
    )
    urls_ok: bool = Field(
        default=False,
        description="A read that never visits an address, so is no fetch when it is given one.",
    )
    discloses: tuple[str, ...] = Field(
        default=(),
        description="Arguments that are ids of objects which the call shows to its audience.",
    )
    store: str | None = Field(
        default=None,
        description="Tools that name one store read back the label of what was written.",
    )
    undo: Undo | None = Field(default=None, description="The call that reverses this one.")
    sandbox: bool = Field(default=False, description="Run the function in the sandbox.")
    network: tuple[str, ...] = Field(
        default=(), description="Hosts that a sandboxed tool may reach."
    )
    secrets: tuple[str, ...] = Field(
        default=(), description="Environment variables that a sandboxed tool is given."
    )


class Manifest(Section):
    extends: str | None = Field(
        default=None, description="A policy folder to build on, by a relative path."
    )
    tools: dict[str, ToolSpec] = Field(default={}, description="One entry for each tool, by name.")
    user: tuple[str, ...] = Field(
        default=(), description="The user's own addresses, which may read all."
    )
    groups: dict[str, tuple[str, ...]] = Field(default={}, description="Named lists of people.")
    workspace: Output = Field(default_factory=Output, description="The label of workspace files.")
    untrusted_bits: int = Field(
        default=0,
        ge=0,
        le=64,
        strict=True,
        description="How far outsiders may steer a session's arguments by bools and enums.",
    )

    def split(self, place: str) -> tuple[str, str]:
        """The tool and the field, if any, that an entry of `found_ok` names."""
        tool, dot, field = place.rpartition(".")
        return (tool, field) if dot and place not in self.tools else (place, "")


UNDECLARED = ToolSpec.model_construct(effect="send", output=Output.model_construct())
"""Stands in for a tool that the manifest does not name: a send to anyone."""
