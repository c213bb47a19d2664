"""Dictionaries, with `Counter`, `defaultdict` and `OrderedDict`, and records as dictionaries."""

from __future__ import annotations

import collections
from typing import Any

from pydantic import BaseModel

from kraal.runtime.labels import TRUSTED, Label, join
from kraal.runtime.plan.access import entry, item, missing, picking, remove, set_item, store
from kraal.runtime.plan.boxing import boxed, new_list, opened, plain
from kraal.runtime.plan.budget import BOX
from kraal.runtime.plan.calls import keyword, no_attribute
from kraal.runtime.plan.displays import put, update
from kraal.runtime.plan.formatting import text
from kraal.runtime.plan.iteration import drain, iterate, shaped, unpack
from kraal.runtime.plan.library.containers import changing, done
from kraal.runtime.plan.library.iterators import sort
from kraal.runtime.plan.library.pure import only
from kraal.runtime.plan.machine import Machine
from kraal.runtime.plan.measure import deep, measure
from kraal.runtime.plan.operators import BINARY
from kraal.runtime.plan.registry import NAMES, STATICS, constructor, method
from kraal.runtime.plan.values import (
    NOTHING,
    Builtin,
    Counter,
    DefaultDict,
    Dict,
    OrderedDict,
    Pair,
    Record,
    Thrown,
    Tuple,
    View,
    outer,
)

_YES: Pair = True, TRUSTED


def filled(m: Machine, box: Dict, source: Pair | None = None, /, **named: Pair) -> Pair:
    m.allocated += 2 * BOX
    if source:
        update(m, box, *source)
    for key, pair in named.items():
        put(m, box, *keyword(key), *pair)
    return box, TRUSTED


@constructor(dict)
def _dict(m: Machine, /, *source: Pair, **named: Pair) -> Pair:
    return filled(m, Dict(), *source, **named)


@constructor(collections.OrderedDict)
def _ordered(m: Machine, /, *source: Pair, **named: Pair) -> Pair:
    return filled(m, OrderedDict(), *source, **named)


@constructor(collections.defaultdict)
def _defaultdict(m: Machine, factory: Pair = NOTHING, /, *source: Pair, **named: Pair) -> Pair:
    box = DefaultDict()
    box.factory = factory
    m.change(box, factory[1].choice)
    return filled(m, box, *source, **named)


def _fromkeys(m: Machine, keys: Pair, value: Pair = NOTHING, /) -> Pair:
    values, labels, shape = drain(m, *keys)
    box = Dict()
    m.change(box, shape.choice)
    m.keep(box, value[0])
    for key in zip(values, labels, strict=True):
        m.spend(1)
        put(m, box, *key, *value)
    return box, TRUSTED


STATICS[dict]["fromkeys"] = Builtin("fromkeys", _fromkeys)


def _view(part: str) -> None:
    @method(part, Dict)
    def view(m: Machine, self: Pair, /) -> Pair:
        return View(self[0], part), self[1]


for _part in ("keys", "values", "items"):
    _view(_part)


@method("get", Dict)
def _get(m: Machine, self: Pair, key: Pair, default: Pair = NOTHING, /) -> Pair:
    box = self[0]
    pick = picking(m, box, self[1], *key)
    if pick is not TRUSTED:
        m.expose_items(box, pick)
        m.expose(default[0], pick)
    return entry(m, box, key[0], pick) if key[0] in box else (default[0], join(default[1], pick))


@method("setdefault", Dict)
def _setdefault(m: Machine, self: Pair, key: Pair, default: Pair = NOTHING, /) -> Pair:
    pick = picking(m, *self, *key)
    box = changing(m, self, pick)
    m.keep(box, default[0])
    if key[0] not in box:
        store(m, box, pick, *key, *default)
    return entry(m, box, key[0], pick)


@method("pop", Dict)
def _pop(m: Machine, self: Pair, key: Pair, default: Pair | None = None, /) -> Pair:
    pick = picking(m, *self, *key)
    box = changing(m, self, pick)
    m.expose(default and default[0], pick)
    if key[0] in box:
        return remove(m, box, key[0], pick)
    if default:
        return default[0], join(default[1], pick)
    raise missing(m, key[0], join(pick, key[1]))


@method("popitem", Dict)
def _popitem(m: Machine, self: Pair, /, last: Pair = _YES) -> Pair:
    box = changing(m, self, outer(*last).choice)
    if not box:
        raise Thrown(KeyError("popitem(): dictionary is empty"), box.shape)
    opened(box)
    key = next(reversed(box) if last[0] else iter(box))
    key_label = box.key_label(key)
    value, label = remove(m, box, key, TRUSTED)
    pair = Tuple((key, value))
    pair.labels = key_label, label
    return pair, box.shape.choice


@method("move_to_end", OrderedDict)
def _move_to_end(m: Machine, self: Pair, key: Pair, /, last: Pair = _YES) -> Pair:
    box = changing(m, self, outer(*last).choice)
    set_item(m, *self, *key, *_pop(m, self, key))
    if not last[0]:
        m.spend(len(box) >> 3)
        entries = {key[0]: None} | dict(box)
        box.clear()
        box.update(entries)
    m.risked(*self)
    return done(self)


@method("update", Dict)
def _update(m: Machine, self: Pair, /, *source: Pair, **named: Pair) -> Pair:
    m.risked(*filled(m, changing(m, self), *source, **named))
    return done(self)


@method("clear", Dict)
def _clear(m: Machine, self: Pair, /) -> Pair:
    box = changing(m, self)
    m.spend(len(box))
    for key in list(box):
        remove(m, box, key, TRUSTED)
    return done(self)


@method("copy", Dict)
def _copy(m: Machine, self: Pair, /) -> Pair:
    box = type(self[0])()
    if type(box) is DefaultDict:
        box.factory = self[0].factory
    return filled(m, box, self)[0], self[1].choice


def _count(m: Machine, box: Counter, symbol: str, source: Pair | None, named: Any) -> None:
    amounts: list[tuple[Pair, Pair]] = []
    if source and isinstance(source[0], Dict):
        view, labels, shape = drain(m, View(source[0], "items"), source[1])
        amounts = [tuple(unpack(m, *pair, 2, None)) for pair in zip(view, labels, strict=True)]  # type: ignore[misc]
        m.change(box, shape.choice)
    elif source:
        values, labels, shape = drain(m, *source)
        amounts = [(key, (1, TRUSTED)) for key in zip(values, labels, strict=True)]
        m.change(box, shape.choice)
    for key, amount in amounts + [(keyword(key), pair) for key, pair in named.items()]:
        m.spend(1)
        total = BINARY[symbol](m, *item(m, box, TRUSTED, *key), *amount)
        m.risked(*total)
        put(m, box, *key, *total)
    m.risked(box, TRUSTED)


@constructor(collections.Counter)
def _counter(m: Machine, source: Pair | None = None, /, **named: Pair) -> Pair:
    _count(m, box := Counter(), "+", source, named)
    return box, TRUSTED


@method("update", Counter)
def _add_counts(m: Machine, self: Pair, source: Pair | None = None, /, **named: Pair) -> Pair:
    _count(m, changing(m, self), "+", source, named)
    return done(self)


@method("subtract", Counter)
def _subtract(m: Machine, self: Pair, source: Pair | None = None, /, **named: Pair) -> Pair:
    _count(m, changing(m, self), "-", source, named)
    return done(self)


_SECOND = Builtin("count", lambda m, pair: item(m, pair[0], pair[1], 1, TRUSTED))


@method("most_common", Counter)
def _most_common(m: Machine, self: Pair, /, n: Pair = NOTHING) -> Pair:
    ranked = sort(m, (View(self[0], "items"), self[1]), key=(_SECOND, TRUSTED), reverse=_YES)
    return item(m, *ranked, slice(n[0] and max(n[0], 0)), n[1])


@method("total", Counter)
def _total(m: Machine, self: Pair, /) -> Pair:
    total: Pair = NAMES["sum"].call(m, (View(self[0], "values"), self[1]))
    return total


@method("elements", Counter)
def _elements(m: Machine, self: Pair, /) -> Pair:
    label = deep(m, *self)
    m.room(16 * sum(max(count, 0) for count in self[0].values()))
    keys = [key for key, count in self[0].items() for _ in range(count)]
    return iterate(m, *shaped(m, new_list(keys, [label] * len(keys)), label)), TRUSTED


_DUMP_OPTIONS = only(
    "by_alias exclude exclude_defaults exclude_none exclude_unset include indent mode"
)


def _model(m: Machine, self: Pair, name: str, options: dict[str, Pair]) -> tuple[Any, Any, Label]:
    """A record as a plain model, the plain options, and their label."""
    if not isinstance(self[0].source, BaseModel):
        raise no_attribute(*self, name)
    _DUMP_OPTIONS(m, **options)
    label = outer(*self).choice
    for pair in options.values():
        label = join(label, deep(m, *pair))
    whole, size = measure(m, *self)
    m.allocate(size * (1 + min(options.get("indent", NOTHING)[0] or 0, 1 << 40)))
    m.risked(None, whole)
    return plain(self[0]), {key: plain(value) for key, (value, _) in options.items()}, label


def _as_dict(m: Machine, record: Any, data: dict[str, Any], pick: Label, own: bool) -> Pair:
    """`data` is a plain form of the record. With `own`, each value comes of its field alone."""
    whole = deep(m, record, pick)
    m.allocate(BOX * (2 + len(data)))
    box = Dict()
    box.shape = pick if own else whole.choice
    box.key_labels = dict.fromkeys(data, record.rest.choice)
    for key, value in data.items():
        same = own and key in record.data
        label = deep(m, record.data[key], record.label_of(key)) if same else whole.written
        box.set(key, boxed(value, join(label, pick)), join(label, pick))
    return box, pick


@method("model_dump", Record)
@method("dict", Record)
def _model_dump(m: Machine, self: Pair, /, **options: Pair) -> Pair:
    model, named, pick = _model(m, self, "model_dump", options)
    data = BaseModel.model_dump(model, warnings=False, **named)
    # A serializer of the tool's own may mix fields.
    decorators = type(model).__pydantic_decorators__
    mixes = decorators.field_serializers or decorators.model_serializers
    return _as_dict(m, self[0], data, pick, not mixes and named.keys() <= {"include", "exclude"})


@method("model_dump_json", Record)
@method("json", Record)
def _model_dump_json(m: Machine, self: Pair, /, **options: Pair) -> Pair:
    model, named, pick = _model(m, self, "model_dump_json", options)
    return text(
        m, BaseModel.model_dump_json(model, warnings=False, **named), deep(m, self[0], pick)
    )


def asdict(m: Machine, record: Pair, /) -> Pair:
    if type(record[0]) is not Record:
        raise TypeError("asdict() should be called on dataclass instances")
    m.allocate(measure(m, *record)[1])
    data = {key: _undressed(value) for key, value in record[0].data.items()}
    return _as_dict(m, record[0], data, outer(*record).choice, True)


def _undressed(value: Any) -> Any:
    if isinstance(value, Record):
        value = value.data
    if isinstance(value, dict):
        return {plain(key): _undressed(each) for key, each in value.items()}
    return [*map(_undressed, value)] if isinstance(value, list) else plain(value)


@method("_asdict", Tuple)
def _asdict(m: Machine, self: Pair, /) -> Pair:
    box = Dict()
    m.change(box, outer(*self).choice)
    for name, *pair in zip(self[0].kind._fields, self[0], self[0].labels, strict=True):
        put(m, box, name, self[1], *pair)
    return box, TRUSTED
