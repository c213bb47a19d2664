"""The values of a running plan.

Every value travels with a label that says which value it is. For an atom (a number, text, a date,
a class) that is all. A `Box` holds other values, and keeps their labels itself, so that aliases
share them. Containers extend Python's own, which then compare and print them.
"""

from __future__ import annotations

import collections
import copy
import operator
from collections.abc import Callable, Iterable, Mapping
from collections.abc import Iterator as Steps
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, TypeVar

from kraal.runtime.labels import TRUSTED, Label, join
from kraal.runtime.plan.rules import Effects

Pair = tuple[Any, Label]
Step = tuple[Any, Label, Label]
"""An item, its label, and the condition under which a loop gets to see it."""

UNBOUND: Any = object()
NOTHING: Pair = None, TRUSTED
_UNASSIGNED: Mapping[str, Any] = MappingProxyType({})
_T = TypeVar("_T", bound=type)


class Cell:
    """A variable."""

    __slots__ = ("label", "value", "watch")

    def __init__(self, value: Any = UNBOUND, label: Label = TRUSTED) -> None:
        self.value, self.label = value, label
        self.watch: tuple[int, Label] | None = None
        """The roles that it has in code which may run at any time, and under what condition."""


class Box:
    if not TYPE_CHECKING:  # Its subclasses have the room, which mypy cannot tell.
        __slots__ = ()
    kind: type = object
    """What `type()` says."""
    shape: Label = TRUSTED
    """Covers how many items it has, and which is where. It never falls."""
    exposed: Label = TRUSTED
    """The conditions that decided whether some other reference leads here."""
    inner: Label = TRUSTED
    """All of its children are exposed to this."""
    active = False
    """Whether reading it may change it, or run code."""
    borrows = False
    """Whether it hands out only what is inside its children, never them."""
    code: Code | None = None
    measured: tuple[int, int, Label, int, int] | None = None
    nested = False
    """Whether it is part of another box's `measured`."""

    def children(self) -> Iterable[Any]:
        return ()


@dataclass(slots=True, eq=False)
class Code:
    effects: Effects
    cells: list[Cell]
    escapes: bool = True
    """False for a generator that is done with when the call that was given it returns."""


def posing_as(kind: type) -> Callable[[_T], _T]:
    """Python's own error messages then name the type that the plan knows."""

    def rename(cls: _T) -> _T:
        cls.kind = kind  # type: ignore[attr-defined]
        cls.__name__ = cls.__qualname__ = kind.__name__
        return cls

    return rename


class Row(Box):
    labels: Any
    own = False
    """Whether each item's label also covers its being here, so that a loop can skip `shape`."""
    origin: Label | None = None
    """If it is as a tool gave it, so that an index can skip `shape` too: the label it came with."""

    def children(self) -> Iterable[Any]:
        return self  # type: ignore[return-value]


@posing_as(list)
class List(Row, list[Any]):
    labels: list[Label]


@posing_as(collections.deque)
class Deque(List):
    maxlen: int | None = None

    def __repr__(self) -> str:
        return repr(collections.deque(self, self.maxlen))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Deque) and super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other


@posing_as(tuple)
class Tuple(Row, tuple[Any, ...]):
    labels: tuple[Label, ...]

    def __repr__(self) -> str:
        return super().__repr__() if self.kind is tuple else repr(self.kind(*self))


class Fields(Box):
    """Values by key. Those of a tool's result are boxed only when the plan first gets to them."""

    __slots__ = ()
    data: dict[Any, Any]
    labels: dict[Any, Label] | None = None
    rest: Label = TRUSTED
    """The label of the keys and values that have none of their own."""
    trusted: frozenset[str] = frozenset()
    lazy = False
    deferred: Callable[[Any, Label], None] | None = None
    """Exposes a value to `inner` as it is boxed, if that rose while the value had no box."""

    def label_of(self, key: Any) -> Label:
        if self.labels and (label := self.labels.get(key)):
            return label
        return self.rest.choice if key in self.trusted else self.rest

    def set(self, key: Any, value: Any, label: Label) -> None:
        self.data[key] = value
        if self.labels is None:
            self.labels = {}
        self.labels[key] = label


@posing_as(dict)
class Dict(Fields, dict[Any, Any]):
    key_labels: dict[Any, Label] | None = None

    @property
    def data(self) -> dict[Any, Any]:  # type: ignore[override]
        return self

    def children(self) -> Iterable[Any]:
        return self.values()

    def key_label(self, key: Any) -> Label:
        if self.key_labels and (label := self.key_labels.get(key)):
            return label
        return self.rest.choice if key in self.trusted else self.rest


@posing_as(collections.Counter)
class Counter(Dict):
    def __repr__(self) -> str:
        return repr(collections.Counter(dict(self)))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Counter):
            return super().__eq__(other)
        return collections.Counter(dict(self)) == collections.Counter(dict(other))

    def __ne__(self, other: object) -> bool:
        return not self == other


@posing_as(collections.OrderedDict)
class OrderedDict(Dict):
    def __repr__(self) -> str:
        return repr(collections.OrderedDict(self))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, OrderedDict):
            return super().__eq__(other)
        return list(self.items()) == list(other.items())

    def __ne__(self, other: object) -> bool:
        return not self == other


@posing_as(collections.defaultdict)
class DefaultDict(Dict):
    active = True
    factory: Pair = NOTHING

    def children(self) -> Iterable[Any]:
        return (*self.values(), self.factory[0])

    def __repr__(self) -> str:
        return f"defaultdict({self.factory[0]!r}, {super().__repr__()})"


class Record(Fields):
    """A pydantic model, a dataclass instance or a namespace: only its data fields exist."""

    # A result has one for each of its records, and with slots they take half the time to make.
    __slots__ = (
        *("__weakref__", "assigned", "data", "deferred", "exposed", "inner", "labels", "lazy"),
        *("measured", "nested", "rest", "shape", "shared", "source", "trusted"),
    )
    assigned: Mapping[str, Any]
    """The fields that the plan has assigned, each with the value that it had at first."""

    def __init__(
        self, source: Any, data: dict[str, Any], label: Label, trusted: frozenset[str]
    ) -> None:
        """`source` is never changed. `data` may be its dictionary, until the plan must write."""
        self.source, self.data = source, data
        self.rest, self.trusted = label, trusted
        self.exposed = self.inner = label.choice
        self.shape, self.assigned = TRUSTED, _UNASSIGNED
        self.shared = self.lazy = True
        self.labels = self.deferred = self.measured = None
        self.nested = False

    @property
    def kind(self) -> type:  # type: ignore[override]
        return type(self.source)

    def children(self) -> Iterable[Any]:
        return self.data.values()

    def own_data(self) -> dict[str, Any]:
        if self.shared:
            self.data, self.shared = dict(self.data), False
        return self.data

    def holding(self, data: dict[str, Any]) -> Any:
        """A copy of the source with other values, made without running any of its class's code."""
        copy: Any = type(self.source).__new__(type(self.source))  # type: ignore[call-overload]
        put = object.__setattr__
        if hasattr(copy, "__pydantic_validator__"):
            extra = self.source.__pydantic_extra__
            put(copy, "__pydantic_extra__", extra and {key: data.pop(key) for key in extra})
            put(copy, "__pydantic_fields_set__", {*self.source.model_fields_set, *self.assigned})
            private = self.source.__pydantic_private__
            put(copy, "__pydantic_private__", private and dict(private))
            put(copy, "__dict__", data)
        else:
            for key, value in data.items():
                put(copy, key, value)
        return copy

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Record):
            return NotImplemented
        return type(self.source) is type(other.source) and self.data == other.data

    def __hash__(self) -> int:
        if not is_frozen(self.source):
            raise TypeError(f"unhashable type: {type_name(self)!r}")
        return hash(tuple(self.data.values()))

    def __lt__(self, other: Any) -> Any:
        return self._in_order(operator.lt, other)

    def __le__(self, other: Any) -> Any:
        return self._in_order(operator.le, other)

    def _in_order(self, compare: Callable[[Any, Any], Any], other: Any) -> Any:
        options = getattr(self.source, "__dataclass_params__", None)
        if not (options and options.order and kind(other) is kind(self)):
            return NotImplemented
        return compare([*self.data.values()], [*other.data.values()])

    def __repr__(self) -> str:
        return self._text(repr)

    def __str__(self) -> str:
        return self._text(str)

    def _text(self, show: Callable[[Any], str]) -> str:
        # The class's own text is not used: it could hold an address, or what is no data field.
        pairs = [f"{key}={value!r}" for key, value in self.data.items()]
        if show is str and hasattr(self.source, "__pydantic_validator__"):
            return " ".join(pairs)
        name = type(self.source).__name__
        return f"{'namespace' if name == 'SimpleNamespace' else name}({', '.join(pairs)})"


def hashes_alike(item: Any) -> bool:
    """Whether its hash is the same in every process."""
    if isinstance(item, (Tuple, FrozenSet)):
        return all(map(hashes_alike, item))
    return type(item) in (int, bool, float, Decimal) and item == item


def _on_items(compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def method(self: Members, other: Any) -> Any:
        if not isinstance(other, (Members, View)):
            return NotImplemented
        return compare(self.native, other.native)

    return method


class Members(Box):
    """A set. Its `shape` covers its items too, since they are all that it is.

    Python's order depends on all that happened to a set, so Python's own set goes through it all.
    """

    def __init__(self, native: Any, repeatable: bool) -> None:
        """`repeatable` says that only items that `hashes_alike` ever had a part in its order."""
        self.native, self.repeatable = native, repeatable

    def __iter__(self) -> Steps[Any]:
        items: Iterable[Any] = self.native
        if self.repeatable:
            return iter(items)
        return iter(sorted(items, key=None if set(map(type, items)) in ({str}, {int}) else repr))

    def __len__(self) -> int:
        return len(self.native)

    def __contains__(self, item: Any) -> bool:
        return item in self.native

    def __repr__(self) -> str:
        text = "{" + ", ".join(map(repr, self)) + "}" if self else ""
        return text if text and self.kind is set else f"{self.kind.__name__}({text})"

    __eq__ = _on_items(operator.eq)
    __lt__, __le__ = _on_items(operator.lt), _on_items(operator.le)


@posing_as(set)
class Set(Members):
    pass


@posing_as(frozenset)
class FrozenSet(Members):
    def __hash__(self) -> int:
        return hash(self.native)


class View(Box):
    """The live keys, values or items of a dictionary."""

    borrows = True

    def __init__(self, of: Dict, part: str) -> None:
        self.of, self.part = of, part
        self.native = getattr(dict, part)(of)
        self.kind = type(self.native)

    @property
    def shape(self) -> Label:  # type: ignore[override]
        return self.of.shape

    def children(self) -> Iterable[Any]:
        return (self.of,)

    def __len__(self) -> int:
        return len(self.of)

    def __repr__(self) -> str:
        return repr(self.native)

    def __eq__(self, other: object) -> bool:
        return bool(self.native == (other.native if isinstance(other, (View, Members)) else other))


class Opaque(Box):
    """It cannot be hashed, since a set of them would be ordered by their addresses."""

    active = True
    name: str
    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        return f"<{self.name}>"


class Iterator(Opaque):
    """Its `shape` covers how many steps it has taken, and whether there is another."""

    borrows = True
    steps: Steps[Step]

    def __init__(self, name: str, shape: Label, sources: tuple[Any, ...] = ()) -> None:
        self.name, self.shape, self.sources = name, shape, sources

    def children(self) -> Iterable[Any]:
        return self.sources


class Method(Opaque):
    """A method taken as a value, as in `key=prices.get`."""

    borrows = True

    def __init__(self, receiver: Pair, method: str) -> None:
        self.receiver, self.method, self.name = receiver, method, f"method {method}"

    def children(self) -> Iterable[Any]:
        return (self.receiver[0],)


class Function(Opaque):
    """A callable that has effects."""

    def __init__(self, name: str, call: Callable[..., Pair], code: Code) -> None:
        self.name, self.call, self.code = f"function {name}", call, code


class Token:
    """An atom that means something only inside a plan. It leaves as its `repr`."""


class Builtin(Token):
    """A function of the library, or a tool. `call` takes the machine and then pairs."""

    def __init__(self, name: str, call: Callable[..., Pair]) -> None:
        self.name, self.call = name, call

    def __repr__(self) -> str:
        return f"<built-in function {self.name}>"


class Fresh(Token):
    """A `default_factory` that gives a constant."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __call__(self) -> Any:
        return copy.deepcopy(self.value)

    def __repr__(self) -> str:
        return f"<lambda: {self.value!r}>"


class Module(Token):
    def __init__(self, name: str, members: dict[str, Any]) -> None:
        self.name, self.members = name, members

    def __repr__(self) -> str:
        return f"<module {self.name!r}>"


class Thrown(Exception):
    """An exception of the plan, on its way through the host's frames."""

    def __init__(self, error: BaseException, label: Label) -> None:
        self.error, self.label = error, label
        self.line: int | None = None


def outer(value: Any, label: Label) -> Label:
    """The label of a value's type, length and truth."""
    return join(label, value.shape) if isinstance(value, Box) else label


def kind(value: Any) -> type:
    return value.kind if isinstance(value, Box) else type(value)


def type_name(value: Any) -> str:
    return value.name.split()[0] if isinstance(value, Opaque) else kind(value).__name__


def is_frozen(record: Any) -> bool:
    if options := getattr(record, "__dataclass_params__", None):
        return bool(options.frozen)
    return bool(getattr(type(record), "model_config", {}).get("frozen"))


def is_enum(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, Enum)
