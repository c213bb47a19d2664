"""The classes that a plan defines, which hold data and no code."""

from __future__ import annotations

import collections
import dataclasses
import enum
import types
import typing
from collections.abc import Iterable
from typing import Any

import typing_extensions
from pydantic import BaseModel, ValidationError

from kraal.runtime.labels import TRUSTED, Label, join, join_all
from kraal.runtime.plan import rules
from kraal.runtime.plan.annotations import as_type
from kraal.runtime.plan.boxing import boxed, new_tuple, opened, plain
from kraal.runtime.plan.budget import BOX, LimitExceeded
from kraal.runtime.plan.calls import MAKER, keyword
from kraal.runtime.plan.displays import merge
from kraal.runtime.plan.library.fields import DATACLASS_FIELD, PYDANTIC, check_config
from kraal.runtime.plan.library.general import make_exception
from kraal.runtime.plan.library.mappings import asdict, filled
from kraal.runtime.plan.library.pure import pure
from kraal.runtime.plan.machine import Machine
from kraal.runtime.plan.measure import deep, measure
from kraal.runtime.plan.registry import CLASS_METHODS, MODULES, NAMES, Call, method, module
from kraal.runtime.plan.values import (
    NOTHING,
    UNBOUND,
    Box,
    Builtin,
    Dict,
    List,
    Pair,
    Record,
    Thrown,
    Token,
    Tuple,
    kind,
    outer,
    type_name,
)

Member = tuple[str, Pair, Pair]
"""A line of a class: its name, its annotation and its value, either of which may be unbound."""

_STEPS_PER_CLASS = 2000
_MAX_PARTS = 2000
_PARTS = "__plan_parts__"
_ENUMS = (enum.Enum, enum.StrEnum, enum.IntEnum)


class _Auto(Token):
    def __repr__(self) -> str:
        return "auto()"


_AUTO = _Auto()
# The real one is a function, whose text has its address.
_NAMED_TUPLE = type("NamedTuple", (), {"__module__": "typing"})


def define_class(
    m: Machine,
    name: str,
    doc: str | None,
    data: dict[str, bool] | None,
    bases: list[Pair],
    members: list[Member],
) -> Pair:
    """`data` has the options of its `dataclass` decorator, if it has one."""
    m.spend(_STEPS_PER_CLASS + 100 * len(members))
    pairs = [*bases, *(pair for _, *both in members for pair in both)]
    label = join_all(deep(m, *pair) for pair in pairs)
    parents = tuple(base for base, _ in bases)
    annotations = {key: as_type(hint) for key, (hint, _), _ in members if hint is not UNBOUND}
    values = {
        key: enum.auto() if value is _AUTO else plain(value)
        for key, _, (value, _) in members
        if value is not UNBOUND
    }
    check_config(values.get("model_config", {}))
    maker = _maker(parents, data is not None)
    parts = sum(map(_parts, (*parents, *annotations.values(), *values.values())))
    if parts > _MAX_PARTS:
        raise LimitExceeded(f"a class has more than {_MAX_PARTS:,} parts, with those of its fields")
    namespace = {"__module__": "plan", "__doc__": doc, "__annotations__": annotations} | values

    def fill(target: dict[str, Any]) -> None:
        for key, value in namespace.items():
            target[key] = value

    parents = (typing.NamedTuple,) if parents == (_NAMED_TUPLE,) else parents
    cls = types.new_class(name, parents, exec_body=fill)
    setattr(cls, _PARTS, parts)
    return _made_by(cls if data is None else dataclasses.dataclass(cls, **data), maker), label


def _parts(annotation: Any) -> int:
    """Validation tries each member of a union, so models within models multiply its work."""
    inner: int = vars(annotation).get(_PARTS, 0) if isinstance(annotation, type) else 0
    if factory := getattr(annotation, "default_factory", None):
        inner += _parts(factory)
    if typing.get_origin(annotation) is not typing.Literal:
        inner += sum(map(_parts, typing.get_args(annotation)))
    return 1 + inner


def _made_by(cls: type, maker: Call) -> type:
    setattr(cls, MAKER, maker)
    return cls


def _maker(parents: tuple[Any, ...], data: bool) -> Call:
    """A class of a tool's is never a base, since making an instance would run its code."""
    makers = {vars(base).get(MAKER) if isinstance(base, type) else None for base in parents}
    if data and makers <= {_make_dataclass}:
        return _make_dataclass
    if not data and len(parents) == 1:
        if parents[0] is BaseModel or makers == {_make_model}:
            return _make_model
        if parents[0] is typing_extensions.TypedDict or makers == {_make_dict}:
            return _make_dict
        if parents[0] is _NAMED_TUPLE:
            return _make_tuple
        if makers == {make_exception} or parents[0] in _EXCEPTIONS:
            return make_exception
    if not data and parents and parents[-1] in _ENUMS and set(parents[:-1]) <= {str, int}:
        return _make_member
    raise TypeError(
        "a class must be a BaseModel, dataclass, TypedDict, NamedTuple, Enum or Exception"
    )


_EXCEPTIONS = [
    each for each in NAMES.values() if type(each) is type and issubclass(each, Exception)
]


def _copied(m: Machine, pair: Pair, made: dict[int, tuple[Any, Box]] | None = None) -> Pair:
    label, size = measure(m, *pair)
    m.allocate(size)
    return plain(pair[0], made), label


def _make_model(m: Machine, cls: Pair, /, **fields: Pair) -> Pair:
    made: dict[int, tuple[Any, Box]] = {}
    given = {name: _copied(m, pair, made) for name, pair in fields.items()}
    m.spend(10)
    m.risked(None, join_all(label for _, label in given.values()))
    record = _record(cls[0](**{name: value for name, (value, _) in given.items()}), cls[1])
    aliased = any(field.alias for field in cls[0].model_fields.values())
    for name, value in list(record.data.items()):
        sources = given.values() if aliased else [given.get(name, cls)]
        label = join_all([cls[1], *(each for _, each in sources)])
        m.expose(fields.get(name, cls)[0], label.choice)
        record.set(name, _restored(m, value, label, made), label)
    return record, cls[1]


def _restored(m: Machine, value: Any, label: Label, made: dict[int, tuple[Any, Box]]) -> Any:
    """Pydantic copies most containers but keeps models, and what it keeps is still an alias."""
    if id(value) in made:
        return made[id(value)][1]
    box = boxed(value, label)
    if made and isinstance(box, List):
        box[:] = [_restored(m, each, label, made) for each in value]
    elif made and isinstance(box, Dict):
        box.update({key: _restored(m, each, label, made) for key, each in value.items()})
    return box


def _record(instance: Any, label: Label) -> Record:
    record: Record = boxed(instance, label)
    record.own_data()
    return record


def _make_dataclass(m: Machine, cls: Pair, /, *args: Pair, **kwargs: Pair) -> Pair:
    instance = cls[0](*args, **kwargs)
    record = _record(instance, cls[1])
    given = {id(pair) for pair in (*args, *kwargs.values())}
    for name, value in list(record.data.items()):
        if id(value) in given:
            record.set(name, *value)
    return record, cls[1]


def _make_dict(m: Machine, cls: Pair, /, *source: Pair, **named: Pair) -> Pair:
    return filled(m, Dict(), *source, **named)


def _make_tuple(m: Machine, cls: Pair, /, *args: Pair, **kwargs: Pair) -> Pair:
    given = {id(pair) for pair in (*args, *kwargs.values())}
    pairs = [
        each if id(each) in given else (boxed(each, cls[1]), cls[1])
        for each in cls[0](*args, **kwargs)
    ]
    box: Tuple = new_tuple([value for value, _ in pairs], tuple(label for _, label in pairs))
    box.kind = cls[0]
    return box, cls[1]


def _make_member(m: Machine, cls: Pair, value: Pair, /) -> Pair:
    copy, label = _copied(m, value)
    return cls[0](copy), join(cls[1], label)


def _namedtuple(
    m: Machine, /, typename: Pair, field_names: Pair, *, defaults: Pair = NOTHING
) -> Pair:
    m.spend(_STEPS_PER_CLASS)
    names, label = _copied(m, field_names)
    m.spend(10 * len(names))
    given, given_label = _copied(m, defaults)
    cls = collections.namedtuple(typename[0], names, defaults=given, module="plan")  # type: ignore[misc]
    return _made_by(cls, _make_tuple), join_all([label, typename[1], given_label])


def _validator(name: str) -> Call:
    def validate(m: Machine, cls: Pair, data: Pair, /) -> Pair:
        copy, label = _copied(m, data)
        label = join(label, cls[1])
        label = label.written if name.endswith("json") else label
        return boxed(getattr(cls[0], name)(copy), label), label

    return validate


CLASS_METHODS |= {name: _validator(name) for name in ("model_validate", "model_validate_json")}


def _json_schema(m: Machine, cls: Pair, /) -> Pair:
    m.spend(_STEPS_PER_CLASS + 100 * _parts(cls[0]))
    return boxed(cls[0].model_json_schema(), cls[1].written), cls[1].written


CLASS_METHODS["model_json_schema"] = _json_schema


def _changed(m: Machine, record: Pair, changes: Iterable[tuple[str, Pair]], pick: Label) -> Pair:
    """A shallow copy of a record, with other values in some of its fields."""
    old = record[0]
    opened(old)
    m.allocate(2 * BOX + 64 * len(old.data))
    new = Record(old.source, dict(old.data), old.rest, old.trusted)
    new.labels, new.exposed, new.inner = dict(old.labels or {}), TRUSTED, TRUSTED
    new.assigned, new.shared = old.assigned, False
    m.risked(None, pick)
    for name, pair in changes:
        if name not in new.data:
            raise Thrown(TypeError(f"{type_name(old)} has no field {name!r}"), pick.written)
        new.set(name, *pair)
        new.assigned = {name: None, **new.assigned}
    m.change(new, join(outer(*record), pick).choice)
    return new, record[1].choice


@method("model_copy", Record)
def _model_copy(m: Machine, self: Pair, /, *, update: Pair = NOTHING, deep: Pair = NOTHING) -> Pair:
    changes = Dict()
    if update[0] is not None:
        merge(m, changes, *update)
    pick = join_all([changes.shape, update[1], outer(*deep), *map(changes.key_label, changes)])
    m.reach([(self[0], rules.SHARE), (update[0], rules.SHARE)], pick.choice)
    if deep[0]:
        copy, label = _copied(m, self)
        self = boxed(copy, label), label
    pairs = [(key, (value, changes.label_of(key))) for key, value in changes.items()]
    return _changed(m, self, pairs, pick)


def _replace(m: Machine, record: Pair, /, **changes: Pair) -> Pair:
    if not dataclasses.is_dataclass(kind(record[0])):
        raise TypeError("replace() should be called on dataclass instances")
    pick = join_all(keyword(key)[1] for key in changes)
    m.reach([(record[0], rules.SHARE)], pick.choice)
    return _changed(m, record, changes.items(), pick)


def _cast(m: Machine, /, typ: Pair, val: Pair) -> Pair:
    return val


method("errors", ValidationError)(pure(ValidationError.errors))
method("error_count", ValidationError)(pure(ValidationError.error_count))


def _decorator_only(m: Machine, /, *args: Pair, **kwargs: Pair) -> Pair:
    raise TypeError("write @dataclass above the class")


_TYPING = {
    "Annotated": typing.Annotated,
    "Any": Any,
    "Callable": Any,
    "Dict": dict,
    "FrozenSet": frozenset,
    "Iterable": list,
    "Iterator": list,
    "List": list,
    "Literal": typing.Literal,
    "Mapping": dict,
    "NamedTuple": _NAMED_TUPLE,
    "Optional": typing.Optional,
    "cast": Builtin("cast", _cast),
    "Sequence": list,
    "Set": set,
    "Tuple": tuple,
    "TypedDict": typing_extensions.TypedDict,
    "Union": typing.Union,
}
module("typing", _TYPING)
module(
    "pydantic",
    {
        "BaseModel": BaseModel,
        "ValidationError": ValidationError,
    }
    | PYDANTIC,
)
module(
    "enum",
    {cls.__name__: cls for cls in _ENUMS} | {"auto": Builtin("auto", lambda m: (_AUTO, TRUSTED))},
)
module(
    "dataclasses",
    {
        "asdict": Builtin("asdict", asdict),
        "dataclass": Builtin("dataclass", _decorator_only),
        "field": DATACLASS_FIELD,
        "replace": Builtin("replace", _replace),
    },
)
module(
    "collections",
    {name: NAMES[name] for name in ("Counter", "OrderedDict", "defaultdict", "deque")}
    | {"namedtuple": Builtin("namedtuple", _namedtuple)},
)
for _name in ("typing", "pydantic", "enum", "dataclasses", "collections"):
    NAMES |= {key: value for key, value in MODULES[_name].members.items() if key != "replace"}
