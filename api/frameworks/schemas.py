"""Arguments that only a JSON Schema describes."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from kraal.runtime.showing import as_json


def schema_validator(schema: dict[str, Any]) -> Callable[[Mapping[str, Any]], dict[str, Any]]:
    """It coerces nothing, so the tool has nothing left to coerce after the gate has judged."""
    properties = schema.get("properties", {})
    defaults = {
        name: part["default"]
        for name, part in properties.items()
        if isinstance(part, dict) and part.get("default") is not None
    }

    @cache
    def validator() -> Any:
        from jsonschema.validators import validator_for
        from referencing import Registry

        # With an empty registry, a `$ref` to a URL is an error and not a download.
        closed = {"additionalProperties": not properties} | schema
        return validator_for(schema)(closed, registry=Registry())

    def validate(args: Mapping[str, Any]) -> dict[str, Any]:
        plain: dict[str, Any] = json.loads(as_json(dict(args)))
        for error in validator().iter_errors(plain):
            where = ".".join(map(str, error.absolute_path))
            raise ValueError(f"{where}: {error.message}" if where else error.message)
        return defaults | plain

    return validate
