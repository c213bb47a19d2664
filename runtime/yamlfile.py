"""Reads the YAML that operators write, and reports each mistake with its file, line and fix."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from kraal.runtime.errors import PolicyError
from kraal.runtime.text import one_line

MAX_BYTES = 1_000_000
MAX_DEPTH = 50
MAX_VALUES = 200_000
"""Counted with every alias written out, since that is what a reader of the result pays for."""

Keys = tuple[str | int, ...]
Model = TypeVar("Model", bound=BaseModel)

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
# YAML 1.2's words and JSON's numbers. So `no`, `007`, `12:30` and `+4420` all stay text.
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9_]{0,40})(\.[0-9]+)?([eE][-+]?[0-9]+)?")


def read_text(path: Path) -> str:
    """A file's text, the same whether or not it was saved with a BOM or CRLF."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
    except UnicodeDecodeError:
        raise PolicyError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise PolicyError(f"{path} cannot be read: {error.strerror}.") from None
    if len(text) > MAX_BYTES:
        raise PolicyError(f"{path} is over the limit of {MAX_BYTES:,} bytes. Make it smaller.")
    return text


def suggest(name: object, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    names = list(dict.fromkeys(known))
    if close := get_close_matches(str(name).lower(), names, 1):
        return f"Did you mean `{close[0]}`?"
    return f"Choose from: {', '.join(names[:30])}." if names else "There are none."


@dataclass(slots=True)
class _Node:
    value: Any
    line: int
    size: int = 1
    depth: int = 0
    children: dict[str | int, _Node] = field(default_factory=dict)


class YamlFile:
    """One YAML document. Keys are always text. Every error is a `PolicyError`."""

    def __init__(self, text: str, name: str) -> None:
        self.name = name
        self._anchors: dict[str, _Node] = {}
        if len(text) > MAX_BYTES:
            raise self._fault(1, f"the file is over the limit of {MAX_BYTES:,} bytes.")
        try:
            self._root = self._document(yaml.parse(text.removeprefix("\ufeff"), _LOADER))
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line if error.problem_mark else 0
            fix = "Check the indentation and quotes"
            if re.search("[\t\xa0]", "".join(text.split("\n")[max(line - 1, 0) : line + 1])):
                fix = "Use plain spaces, not tabs or no-break spaces"
            raise self._fault(line + 1, f"not valid YAML: {error.problem}. {fix}.") from None
        except (yaml.YAMLError, UnicodeEncodeError):
            odd = yaml.reader.Reader.NON_PRINTABLE.search(text)
            line = text.count("\n", 0, odd.start() if odd else 0) + 1
            raise self._fault(line, "a control character. Remove it, and save as UTF-8.") from None

    @property
    def data(self) -> Any:
        """Plain values, or `None` for an empty file. Aliases share one object."""
        return self._root.value

    def line(self, keys: Keys) -> int:
        """The line of the deepest of these keys that is there."""
        return self._find(keys)[1].line

    def problem(self, keys: Keys, message: str) -> str:
        return one_line(f"{self.name}:{self.line(keys)}: {message}")

    def validate(self, model: type[Model], at: Keys = (), value: Any = None) -> Model:
        """The document, or the part of it at some keys, as a model. Reports every mistake.

        A `value` stands in for that part, where the caller has already built some of it.
        """
        value = self._find(at)[1].value if value is None else value
        try:
            return model.model_validate({} if value is None else value)
        except ValidationError as error:
            schema = model.model_json_schema()
            # A union fails once for each of its members: the deepest failure says the most.
            found = {self._find((*at, *e["loc"]))[0]: e for e in error.errors()[:100]}
            problems = [
                self.problem(keys, _describe(e, keys, _shapes(schema, schema, keys[len(at) :])))
                if e["type"] != "extra_forbidden"
                else self.problem(keys, _unknown(keys, _shapes(schema, schema, keys[len(at) : -1])))
                for keys, e in found.items()
                if e["type"] == "missing" or not any(k[: len(keys)] == keys != k for k in found)
            ]
            raise PolicyError("\n".join(problems)) from None

    def _find(self, keys: Keys) -> tuple[Keys, _Node]:
        node, found = self._root, []
        for key in keys:
            if key in node.children:
                node = node.children[key]
                found.append(key)
        return tuple(found), node

    def _fault(self, line: int, message: str) -> PolicyError:
        return PolicyError(one_line(f"{self.name}:{line}: {message}"))

    def _document(self, events: Iterator[Any]) -> _Node:
        root = None
        for event in events:
            if isinstance(event, yaml.DocumentStartEvent):
                node = self._node(next(events), events, 0)
                if root is None or root.value is None:
                    root = node
                elif node.value is not None:
                    raise self._fault(node.line, "a second document. Remove the `---` above it.")
        return root or _Node(None, 1)

    def _node(self, event: Any, events: Iterator[Any], depth: int) -> _Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            name = event.anchor or ""
            if name not in self._anchors:
                raise self._fault(
                    line, f"no anchor `&{name}` above. {suggest(name, self._anchors)}"
                )
            node = self._anchors[name]
            return _Node(node.value, line, node.size, node.depth, node.children)
        if event.tag and event.tag.removeprefix("tag:yaml.org,2002:") not in ("str", "map", "seq"):
            raise self._fault(line, f"the tag `{event.tag}` is not supported. Remove it.")
        if isinstance(event, yaml.ScalarEvent):
            node = _Node(event.value if event.style or event.tag else _scalar(event.value), line)
        else:
            node = self._collection(isinstance(event, yaml.MappingStartEvent), events, line, depth)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _collection(self, mapping: bool, events: Iterator[Any], line: int, depth: int) -> _Node:
        node = _Node(None, line)
        children = node.children
        while depth + node.depth <= MAX_DEPTH and node.size <= MAX_VALUES:
            event = next(events)
            if isinstance(event, yaml.CollectionEndEvent):
                break
            key: str | int = len(children)
            line = event.start_mark.line + 1
            if mapping:
                if not isinstance(event, yaml.ScalarEvent):
                    raise self._fault(line, "a key must be a plain name.")
                key, event = event.value, next(events)
                if key in children:
                    first = children[key].line
                    raise self._fault(line, f"`{key}` is already on line {first}. Keep only one.")
            child = self._node(event, events, depth + 1)
            children[key] = _Node(child.value, line, child.size, child.depth, child.children)
            node.size += child.size
            node.depth = max(node.depth, child.depth + 1)
        else:
            limit = f"{MAX_VALUES:,} values or {MAX_DEPTH} levels, with aliases written out"
            raise self._fault(line, f"over the limit of {limit}. Make the file simpler.")
        if merge := children.pop("<<", None):
            for base in merge.children.values() if isinstance(merge.value, list) else [merge]:
                if not isinstance(base.value, dict):
                    raise self._fault(merge.line, "`<<` merges mappings only.")
                for key, child in base.children.items():
                    children.setdefault(key, child)
        values = {key: child.value for key, child in children.items()}
        node.value = values if mapping else list(values.values())
        return node


def _scalar(text: str) -> Any:
    if number := _NUMBER.fullmatch(text):
        digits = text.replace("_", "")
        return float(digits) if number[1] or number[2] else int(digits)
    return _WORDS.get(text.lower(), text)


def _shapes(root: dict[str, Any], schema: Any, keys: Keys) -> list[dict[str, Any]]:
    """The alternatives that a JSON Schema allows at some keys."""
    if not isinstance(schema, dict):
        return []
    if "$ref" in schema:
        return _shapes(root, root["$defs"][schema["$ref"].rpartition("/")[2]], keys)
    if members := schema.get("anyOf") or schema.get("oneOf"):
        return [shape for member in members for shape in _shapes(root, member, keys)]
    if not keys:
        return [schema]
    inner = schema.get("properties", {}).get(keys[0]) or schema.get("additionalProperties")
    return _shapes(root, inner or schema.get("items"), keys[1:])


def _unknown(keys: Keys, shapes: list[dict[str, Any]]) -> str:
    known = [name for shape in shapes for name in shape.get("properties", ())]
    return f"unknown key `{keys[-1]}`. {suggest(keys[-1], known)}"


def _describe(error: Any, keys: Keys, shapes: list[dict[str, Any]]) -> str:
    name = next((f"`{key}`" for key in reversed(keys) if isinstance(key, str)), "the file")
    value, kinds = error["input"], {shape.get("type") for shape in shapes}
    words = [str(word) for shape in shapes for word in shape.get("enum", ())]
    if error["type"] == "missing" and keys[-1:] != error["loc"][-1:]:
        return f"{name} needs the key `{error['loc'][-1]}`. Add it."
    if error["type"] == "value_error":
        return f"{name}: {error['ctx']['error']}"
    if value is None or error["type"] == "missing":
        return f"{name} is empty. Give it a value, or remove it."
    if isinstance(value, str | int | float):
        shown = str(value)[:60]
        if words:
            either = f" A list is written `[{shown}]`." if "array" in kinds else ""
            return f"{name} cannot be `{shown}`. {suggest(shown, words)}{either}"
        if "array" in kinds:
            return f"{name} must be a list. Write `[{shown}]`."
        if error["type"] == "string_type":
            return f"{name} must be text. Put `{shown}` in quotes."
    if kinds == {"object"} and not isinstance(value, dict):
        return f"{name} must hold `key: value` lines."
    if kinds - {"null"} == {"array"} and not isinstance(value, list):
        return f"{name} must be a list, such as `[a, b]`."
    return f"{name}: {error['msg']}."
