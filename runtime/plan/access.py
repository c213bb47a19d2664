"""Reading and writing variables, attributes and items."""

from __future__ import annotations

from dataclasses import FrozenInstanceError
from enum import Enum
from types import SimpleNamespace
from typing import Any

from pydantic import BaseModel, ValidationError

from kraal.runtime.labels import TRUSTED, Label, join
from kraal.runtime.plan import rules
from kraal.runtime.plan.annotations import subscripted
from kraal.runtime.plan.boxing import ATOMS, field_of, new_list, new_tuple, opened, plain
from kraal.runtime.plan.calls import call_back, no_attribute, static
from kraal.runtime.plan.iteration import drain, rebuilt, shaped
from kraal.runtime.plan.machine import Machine
from kraal.runtime.plan.measure import deep
from kraal.runtime.plan.registry import ATTRIBUTES, method_of
from kraal.runtime.plan.values import (
    UNBOUND,
    Box,
    Builtin,
    Cell,
    Counter,
    DefaultDict,
    Dict,
    Function,
    List,
    Method,
    Pair,
    Record,
    Row,
    Thrown,
    Tuple,
    is_enum,
    is_frozen,
    kind,
    outer,
    type_name,
)


def load(cell: Cell, name: str, local: bool) -> Pair:
    if cell.value is UNBOUND:
        error = UnboundLocalError if local else NameError
        raise Thrown(error(f"name {name!r} is not defined"), cell.label)
    return cell.value, cell.label


def assign_remote(m: Machine, cell: Cell, value: Any, label: Label) -> None:
    """The old label stays, since the function that owns the variable does not see this branch."""
    m.drop(cell.value)
    cell.value, cell.label = value, join(cell.label, label)


def attribute(m: Machine, value: Any, label: Label, name: str) -> Pair:
    if type(value) is Record and name in value.data:
        found = value.data[name]
        if value.shared and type(found) in ATOMS and value.shape is TRUSTED:
            own = value.rest.choice if name in value.trusted else value.rest
            return found, own if label is value.rest else join(label.choice, own)
        own = value.label_of(name)
        if type(found) not in ATOMS:
            found = field_of(value, name, own)
        return found, join(own, join(label, value.shape).choice)
    if isinstance(value, Tuple) and name in (fields := getattr(value.kind, "_fields", ())):
        return item(m, value, label, fields.index(name), TRUSTED)
    if name == "__name__" and isinstance(value, type):
        return value.__name__, label
    if name == "__name__" and isinstance(value, (Function, Builtin)):
        return value.name.removeprefix("function "), label
    if name == "_fields" and (
        names := getattr(value if type(value) is type else kind(value), name, None)
    ):
        return rebuilt(m, names, outer(value, label))
    for cls in type(value).__mro__:
        if name in ATTRIBUTES.get(cls, ()):
            # A member's name and value are as authentic as the member.
            found = getattr(value, name)
            same = isinstance(value, Enum)
            return rebuilt(m, found, label if same else rules.computed(type(found), label))
    if name not in rules.MUTATORS and method_of(type(value), name):
        return Method((value, label), name), label
    if (found := static(value, name)) is None:
        raise no_attribute(value, label, name)
    return (Method((value, label), name) if isinstance(found, Method) else found), label


def set_attribute(
    m: Machine, box: Any, label: Label, new: Any, new_label: Label, name: str
) -> Pair:
    pick = writing(m, label)
    if type(box) is not Record:
        raise no_attribute(box, label, name)
    if is_frozen(box.source):
        if isinstance(box.source, BaseModel):
            problem: Any = {"type": "frozen_instance", "loc": (name,), "input": None}
            raise ValidationError.from_exception_data(type_name(box), [problem])
        raise FrozenInstanceError(f"cannot assign to field {name!r}")
    if name not in box.data and type(box.source) is not SimpleNamespace:
        error = ValueError(f'"{type_name(box)}" object has no field "{name}"')
        raise Thrown(error, outer(box, label))
    opened(box)
    m.change(box, pick)
    m.drop(old := box.own_data().get(name))
    m.keep(box, new)
    box.set(name, new, new_label)
    box.assigned = {name: old, **box.assigned}
    return None, outer(box, label)


def writing(m: Machine, label: Label) -> Label:
    """A write goes through a reference with this label."""
    if label is not TRUSTED:
        m.flush()
    return label.choice


def item(m: Machine, value: Any, label: Label, key: Any, key_label: Label) -> Pair:
    if isinstance(value, Row):
        return _index(m, value, label, key, key_label)
    if isinstance(value, Dict):
        return _lookup(m, value, label, key, key_label)
    label = join(outer(value, label), deep(m, key, key_label))
    if is_enum(value):
        return value[key], label
    if isinstance(value, (str, bytes, range)):
        found = value[key]
        if type(key) is slice and type(found) is not range:
            m.allocate(len(found))
        return found, rules.computed(type(found), label)
    if group := method_of(type(value), "group"):
        return group(m, (value, label), (key, key_label))
    return subscripted(m, value, key), label


def sliced(m: Machine, *bounds: Any) -> Pair:
    """Takes a value and a label for each of start, stop and step."""
    values, labels = bounds[::2], bounds[1::2]
    if not all(value is None or isinstance(value, int) for value in values):
        raise TypeError("slice indices must be integers or None")
    return slice(*values), join(join(labels[0], labels[1]), labels[2])


def _index(m: Machine, row: Any, label: Label, key: Any, key_label: Label) -> Pair:
    pick = key_label.choice
    positional = row.origin is not None
    if not positional:
        pick = join(join(label, row.shape).choice, pick)
    elif label is not row.origin:
        pick = join(pick, label.choice)
    try:
        found, labels = row[key], row.labels[key]
    except (IndexError, TypeError, ValueError) as error:
        raise Thrown(error, join(outer(row, label), key_label).written) from None
    if pick is not TRUSTED and pick is not row.inner:
        m.expose_items(row, pick)
    if type(key) is not slice:
        return found, labels if pick is TRUSTED else join(labels, pick)
    part = (new_list if isinstance(row, List) else new_tuple)(found, labels)
    if positional and pick is TRUSTED:
        m.allocate(16 * len(part))
        part.shape, part.own, part.origin = row.shape, True, row.origin
        return part, TRUSTED
    return shaped(m, part, join(pick, row.shape))


def picking(m: Machine, box: Box, label: Label, key: Any, key_label: Label) -> Label:
    """The label of which entry of a dictionary or set a key finds, if any."""
    if type(key) not in ATOMS:
        key_label = deep(m, key, key_label)
        try:
            hash(key)
        except TypeError as error:
            raise Thrown(error, join(key_label, label)) from None
    return join(join(box.shape, label), key_label).choice


def entry(m: Machine, box: Dict, key: Any, pick: Label) -> Pair:
    """The value at a key that is there."""
    own = box.label_of(key)
    return field_of(box, key, own), join(own, pick)


def _lookup(m: Machine, box: Dict, label: Label, key: Any, key_label: Label) -> Pair:
    pick = picking(m, box, label, key, key_label)
    if type(box) is DefaultDict:
        # Whether it inserts is hidden too.
        m.change(box, pick)
        if key not in box and box.factory[0] is not None:
            store(m, box, pick, key, key_label, *call_back(m, box.factory, pick))
    elif pick is not TRUSTED:
        m.expose_items(box, pick)
    if key in box:
        return entry(m, box, key, pick)
    if type(box) is Counter:
        return 0, pick
    raise missing(m, key, join(pick, key_label))


def missing(m: Machine, key: Any, label: Label) -> Thrown:
    label = deep(m, key, label)
    return Thrown(KeyError(plain(key)), label)


def store(
    m: Machine, box: Dict, pick: Label, key: Any, key_label: Label, new: Any, new_label: Label
) -> None:
    """`pick` is from `picking`."""
    if box.lazy:
        opened(box)
    m.change(box, pick)
    if key in box:
        m.drop(box[key])
    elif key_label is not TRUSTED or box.key_labels or box.rest is not TRUSTED:
        if box.key_labels is None:
            box.key_labels = {}
        box.key_labels[key] = key_label
    m.keep(box, new)
    box.set(key, new, new_label)


def remove(m: Machine, box: Dict, key: Any, pick: Label) -> Pair:
    """Take out a key that is there, after `change`."""
    found = entry(m, box, key, pick)
    m.drop(box.pop(key))
    for labels in (box.labels, box.key_labels):
        if labels:
            labels.pop(key, None)
    return found


def set_item(
    m: Machine, box: Any, label: Label, key: Any, key_label: Label, new: Any, new_label: Label
) -> Pair:
    pick = writing(m, label)
    if isinstance(box, Dict):
        store(m, box, picking(m, box, label, key, key_label), key, key_label, new, new_label)
    elif not isinstance(box, List):
        error = TypeError(f"{type_name(box)!r} object does not support item assignment")
        raise Thrown(error, outer(box, label))
    elif type(key) is slice:
        m.reach([(new, rules.ITEMS)], join(pick, key_label.choice))
        values, labels, shape = drain(m, new, new_label)
        m.allocate(16 * len(values))
        m.change(box, join(join(pick, key_label), shape).choice)
        _drop_items(m, box, key)
        box[key], box.labels[key] = values, labels
        for value in values:
            m.keep(box, value)
    else:
        m.change(box, join(pick, key_label.choice))
        _drop_items(m, box, key)
        m.keep(box, new)
        box[key], box.labels[key] = new, new_label
    return None, box.shape


def delete_item(m: Machine, box: Any, label: Label, key: Any, key_label: Label) -> Pair:
    pick = writing(m, label)
    if isinstance(box, Dict):
        m.change(box, pick := picking(m, box, label, key, key_label))
        if key in box:
            remove(m, box, key, pick)
        elif type(box) is not Counter:
            raise missing(m, key, join(pick, key_label))
    elif isinstance(box, List):
        m.change(box, join(pick, key_label.choice))
        _drop_items(m, box, key)
        del box[key], box.labels[key]
    else:
        error = TypeError(f"{type_name(box)!r} object does not support item deletion")
        raise Thrown(error, outer(box, label))
    return None, box.shape


def _drop_items(m: Machine, box: List, key: Any) -> None:
    m.work(len(box))
    for value in box[key] if type(key) is slice else (box[key],):
        m.drop(value)
