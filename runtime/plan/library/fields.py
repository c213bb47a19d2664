"""What a plan can say about a class's fields: data alone, since pydantic would run any code."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import pydantic

from kraal.runtime.plan.annotations import as_type
from kraal.runtime.plan.boxing import plain
from kraal.runtime.plan.calls import MAKER
from kraal.runtime.plan.library.pure import only, pure
from kraal.runtime.plan.machine import Machine
from kraal.runtime.plan.values import Builtin, Fresh

_OPTIONS = only(
    "alias allow_inf_nan decimal_places default default_factory description example examples ge "
    "gt json_schema_extra le lt max_digits max_items max_length min_items min_length multiple_of "
    "pattern strict strip_whitespace title to_lower to_upper"
)
_RENAMED = {"min_items": "min_length", "max_items": "max_length"}
_CONFIG = frozenset(
    "allow_inf_nan arbitrary_types_allowed coerce_numbers_to_str extra from_attributes frozen "  # noqa: SIM905
    "json_schema_extra populate_by_name str_max_length str_min_length str_strip_whitespace "
    "str_to_lower str_to_upper strict title use_enum_values validate_by_alias validate_by_name "
    "validate_default".split()
)
_FACTORIES = (list, dict, set, tuple, str, int, float)


def check_config(config: Any) -> None:
    if not isinstance(config, dict) or not isinstance(config.get("json_schema_extra", {}), dict):
        raise TypeError("model_config and its json_schema_extra must be dicts")
    if others := [key for key in config if key not in _CONFIG]:
        raise TypeError(f"the setting {others[0]!r} is not supported in a plan")


def _guard(m: Machine, /, *args: Any, **options: Any) -> None:
    _OPTIONS(m, **options)
    factory = options.get("default_factory", list)
    own = isinstance(factory, Fresh) or (isinstance(factory, type) and MAKER in vars(factory))
    if not own and factory not in _FACTORIES:
        raise TypeError("default_factory must be list, dict or set in a plan")
    if not isinstance(options.get("pattern", ""), str):
        raise TypeError("pattern must be a string")
    if not isinstance(options.get("json_schema_extra", {}), dict):
        raise TypeError("json_schema_extra must be a dict")


def _with_options(name: str, make: Callable[..., Any]) -> Builtin:
    def apply(*args: Any, **options: Any) -> Any:
        given = {
            _RENAMED.get(key, key): value if isinstance(value, Fresh) else plain(value)
            for key, value in options.items()
        }
        if "example" in given:
            given["examples"] = [given.pop("example")]
        return make(*map(plain, args), **given)

    return Builtin(name, pure(apply, _guard))


class _DataclassField(dataclasses.Field):  # type: ignore[type-arg]
    __slots__ = ()

    def __repr__(self) -> str:
        # Its own text has addresses in it.
        return "field()" if self.default is dataclasses.MISSING else f"field({self.default!r})"


def _dataclass_field(**options: Any) -> Any:
    made = dataclasses.field(**options)
    made.__class__ = _DataclassField
    return made


def _conlist(item: Any, /, **options: Any) -> Any:
    return pydantic.conlist(as_type(item), **options)


DATACLASS_FIELD = _with_options("field", _dataclass_field)
_TYPES = ("EmailStr", "NonNegativeFloat", "NonNegativeInt", "PositiveFloat", "PositiveInt")
PYDANTIC = (
    {name: getattr(pydantic, name) for name in _TYPES}
    | {
        name: _with_options(name, getattr(pydantic, name))
        for name in ("Field", "confloat", "conint", "constr")
    }
    | {"ConfigDict": dict, "conlist": _with_options("conlist", _conlist)}
)
