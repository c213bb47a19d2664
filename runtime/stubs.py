"""Tools as Python signatures, which a model reads more cheaply than JSON Schema."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from dataclasses import is_dataclass
from enum import Enum
from typing import Any, get_args, get_type_hints

from pydantic import BaseModel
from typing_extensions import is_typeddict

from kraal.runtime.plan import type_text
from kraal.runtime.tools import Tool, plan_name

_SIMPLE = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_MAX_DEPTH = 6
# A sentence made of these and the signature's own words tells the model nothing.
_FILLER = (
    "a an and are as by for from get given in is it its list name of optional provided return "
    "retrieve that the this to which with"
)


def stubs(tools: Iterable[Tool]) -> str:
    records: dict[str, str] = {}
    functions = [_function(tool, records) for tool in tools]
    return "\n".join([*records.values(), *functions])


def _function(tool: Tool, records: dict[str, str]) -> str:
    schema = tool.schema()
    parameters, described = [], []
    for name in tool.parameters:
        part = schema.get("properties", {}).get(name, {})
        default = f" = {part['default']!r}" if "default" in part else " = ..."
        required = name in schema.get("required", ())
        parameters.append(f"{name}: {_type(part, schema)}{'' if required else default}")
        described.append((f"{name}: ", part.get("description") or ""))
    if isinstance(tool.returns, dict):
        returns = _type(tool.returns, tool.returns)
    else:
        returns = type_text(tool.returns)
        _define(tool.returns, records)
    signature = f"def {plan_name(tool.name)}({', '.join(parameters)}) -> {returns}"
    known, notes = _words(f"{signature} {_FILLER}"), []
    for prefix, text in [("", tool.description), *described]:
        sentences = re.split(r"(?<=\.) (?=[A-Z])", " ".join(text.split()))
        if telling := [sentence for sentence in sentences if _words(sentence) - known]:
            notes.append(prefix + " ".join(telling))
        if not prefix:
            known |= _words(text)
    return f"{signature}  # {' '.join(notes)}" if notes else signature


def _words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"[^\W_]+|[^\w\s,.`]", text.lower())}


def _type(part: Any, root: dict[str, Any], depth: int = 0) -> str:
    """Objects are written as dicts, which is how a plan passes and receives them."""
    if not isinstance(part, dict) or depth > _MAX_DEPTH:
        return "Any"
    kind, depth = part.get("type"), depth + 1
    if "$ref" in part:
        return _type(root.get("$defs", {}).get(part["$ref"].rpartition("/")[2]), root, depth)
    if "enum" in part or "const" in part:
        return f"Literal[{', '.join(map(repr, part.get('enum') or [part.get('const')]))}]"
    options = [part | {"type": k} for k in kind] if isinstance(kind, list) else None
    if options := options or part.get("anyOf") or part.get("oneOf"):
        return " | ".join(dict.fromkeys(_type(option, root, depth) for option in options))
    if kind == "array":
        return f"list[{_type(part.get('items'), root, depth)}]"
    if kind == "object" and part.get("properties"):
        fields = (
            f"{json.dumps(k)}: {_type(v, root, depth)}" for k, v in part["properties"].items()
        )
        return f"{{{', '.join(fields)}}}"
    return "dict" if kind == "object" else _SIMPLE.get(str(kind), "Any")


def _define(annotation: Any, records: dict[str, str]) -> None:
    """Add a line for each record and enum that a result of this type can hold."""
    for argument in get_args(annotation):
        _define(argument, records)
    if not isinstance(annotation, type) or (name := annotation.__name__) in records:
        return
    if issubclass(annotation, Enum):
        members = "; ".join(f"{member.name} = {member.value!r}" for member in annotation)
        records[name] = f"class {name}(Enum): {members}"
        return
    if issubclass(annotation, BaseModel):
        fields = {key: field.annotation for key, field in annotation.model_fields.items()}
    elif is_dataclass(annotation) or is_typeddict(annotation):
        try:
            fields = get_type_hints(annotation)
        except NameError:  # Its annotations name something local. The field names still help.
            fields = dict.fromkeys(annotation.__annotations__, Any)
    else:
        return
    base = "(TypedDict)" if is_typeddict(annotation) else ""
    body = "; ".join(f"{key}: {type_text(value)}" for key, value in fields.items())
    records[name] = f"class {name}{base}: {body}"
    for value in fields.values():
        _define(value, records)
