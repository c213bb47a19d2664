"""Bounds for calls that stay inside the plan.

Any function or method may be given the bound of `Heap.computed`. The rules here are for those that
only pick, so that an id or a sender that passes through them stays selected.
"""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace

from kraal.runtime.labels import TRUSTED, Label
from kraal.runtime.plan import rules
from kraal.runtime.plan.calls import static
from kraal.runtime.plan.registry import METHODS, NAMES, STATICS
from kraal.runtime.plan.values import Box, Builtin
from kraal.runtime.verify import folding, operations
from kraal.runtime.verify.bounds import (
    NEVER,
    NONE,
    RESTLESS,
    Atom,
    Blob,
    Bound,
    Class,
    Entries,
    Function,
    Items,
    constant,
    either,
    is_numeric,
    known,
    number,
    row,
)
from kraal.runtime.verify.control import Control, Source

Named = Mapping[str, Bound]

ITERATORS = ("enumerate", "filter", "iter", "map", "reversed", "zip")

_OF_NUMBERS = ("abs", "round")
_OF_TIME = frozenset(
    {"astimezone", "date", "isoweekday", "replace", "time", "timestamp", "total_seconds", "weekday"}
)
_MAKE_TIME = [each for cls in (dt.date, dt.datetime, dt.time) for each in STATICS[cls].values()]
_OF_TEXT = frozenset(METHODS[str]).difference(
    *(table for cls, table in METHODS.items() if issubclass(cls, Box))
) | {"count", "index"}


class Library(Control):
    def invoke(self, function: Function, args: Sequence[Bound], named: Named) -> Bound:
        raise NotImplementedError

    def unknown(self, site: Hashable, *operands: Bound) -> Bound:
        """What a call of anything may give."""
        return self.heap.computed(site, Blob(TRUSTED, frozenset({RESTLESS})), *operands)

    def call(self, site: Hashable, callee: Bound, args: Sequence[Bound], named: Named) -> Bound:
        if isinstance(callee, Function):
            return self.invoke(callee, args, named)
        found = known(callee)
        if not found:
            made = self.heap.computed if isinstance(callee, Class) else self.unknown
            return made(site, callee, *args, *named.values())
        function = found.value
        foldable = isinstance(function, Builtin | type)
        if foldable and (folded := folding.call(callee, None, args, named)):
            return folded
        name = function.name if isinstance(function, Builtin) else getattr(function, "__name__", "")
        operands = (callee, *args, *named.values())
        if name in rules.LAZY:
            return self.unknown(site, *operands)
        if (isinstance(function, type) and function in rules.NOT_TEXT) or function in _MAKE_TIME:
            return number(self.heap.deep(*operands))
        if function is NAMES.get(name) and args:
            result = self._built_in(site, name, args, named, callee.label.choice)
            if result:
                return result.under(callee.label.choice)
        if function is NAMES.get(name) and name in rules.SCALAR:
            return Atom(self.heap.deep(*operands).written)
        if function is NAMES.get(name) and name in ("list", "set", "dict") and not operands[1:]:
            empty = Entries if name == "dict" else Items
            return empty(callee.label.choice, self.heap.site(site))
        return self.heap.computed(
            site, *operands, keeps=function is not self.names.builtins["print"]
        )

    def _built_in(
        self, site: Hashable, name: str, args: Sequence[Bound], named: Named, pick: Label
    ) -> Bound | None:
        heap, first = self.heap, args[0]
        if name == "len":
            return number(heap.outer(first))
        if name in ("all", "any", "hasattr", "isinstance"):
            return number(heap.deep(*args))
        if name in _OF_NUMBERS and all(map(is_numeric, (*args, *named.values()))):
            return number(heap.deep(*args, *named.values()))
        if name not in ("list", "max", "min", "next", "set", "sorted", "sum", "tuple"):
            return None
        extreme = name in ("max", "min")
        items = row(args) if extreme and len(args) > 1 else heap.items(first)
        heap.expose(items)
        if name == "list" and items.own and not items.lazy and pick is TRUSTED:
            same = items.positional or items.label is TRUSTED
            return replace(items, sites=heap.site(site)) if same else heap.listed(site, items)
        if name in ("list", "tuple"):
            return heap.listed(site, items)
        if name == "set":
            return heap.members(site, items)
        if name == "sum":
            terms = (heap.picked(items), *args[1:], *named.values())
            return number(heap.deep(*terms)) if all(map(is_numeric, terms)) else None
        if name == "next":
            return either(items.item, *args[1:]).under(items.outer.choice)
        order = self._order(site, items, named, pick)
        if extreme:
            return either(items.item, named.get("default", NEVER)).under(order)
        return heap.listed(site, items, order)

    def _order(self, site: Hashable, items: Items, named: Named, pick: Label) -> Label:
        """The label of which item comes where."""
        heap, key = self.heap, named.get("key", NONE)
        keys = item = heap.picked(items).under(key.label.choice | pick)
        if key != NONE:
            keys = self._called_back(lambda: self.call((site, "key"), key, [item], {}))
        # The key may be `None` after all, and then the items are compared whole.
        return (heap.deep(keys, item, named.get("reverse", NONE)) | items.outer).choice

    def _called_back(self, compute: Callable[[], Bound]) -> Bound:
        """All that library code may get from the plan's own, which it runs any number of times."""
        found: list[Bound] = [NEVER]

        def turn() -> Bound:
            found[0] = either(found[0], compute())
            return found[0]

        with self.perhaps(steered=True):
            self.repeat(turn)
        return found[0]

    def iterator(
        self, site: Hashable, name: str, given: Sequence[Source], options: Sequence[Bound]
    ) -> Bound:
        """The items of one of `ITERATORS`, which is not kept."""
        heap = self.heap
        if name in ("filter", "map", "zip"):
            return self._called_back(lambda: self._together(site, name, given, options))
        items, *others = (each() for each in given)
        items = heap.items(items)
        item, label = items.item, items.label.choice
        if name == "enumerate":
            count = number(heap.deep(*others, *options) | items.outer.choice)
            item = row([count, item]).under(item.label.choice if items.own else TRUSTED)
        return Items(label, shape=items.shape | label, item=item, own=items.own, lazy=True)

    def _together(
        self, site: Hashable, name: str, given: Sequence[Source], options: Sequence[Bound]
    ) -> Bound:
        heap, operands = self.heap, [each() for each in given]
        callee = NONE if name == "zip" else operands.pop(0)
        sources = [heap.items(each) for each in operands]
        shape = heap.deep(*options) | callee.label.choice
        for source in sources:
            heap.expose(source)
            shape |= source.outer
        items = [source.item.under(shape.choice) for source in sources]
        item = row(items) if name == "zip" else self.call(site, callee, items, {})
        if name == "filter":
            shape |= heap.deep(item, *items).choice
            item = either(*items)
        return Items(TRUSTED, shape=shape, item=item, lazy=True)

    def method(
        self, site: Hashable, owner: Bound, name: str, args: Sequence[Bound], named: Named
    ) -> Bound:
        heap, operands = self.heap, (owner, *args, *named.values())
        if name in rules.MUTATORS:
            return self._mutator(site, owner, name, args, named)
        if found := known(owner):
            if isinstance(member := static(found.value, name), Builtin | type):
                return self.call(site, constant(member, owner.label), args, named)
            if folded := folding.call(owner, name, args, named):
                return folded
        if name in rules.LAZY:
            return self.unknown(site, *operands)
        owner = heap.now(owner)
        if name == "get" and isinstance(owner, Entries) and len(args) in (1, 2):
            pick = (owner.outer | heap.deep(args[0])).choice
            return either(heap.item(site, owner, args[0]), *args[1:] or [NONE]).under(pick)
        if name in _OF_TIME and is_numeric(owner):
            return number(heap.deep(*operands))
        return heap.computed(site, *operands, keeps=name not in _OF_TEXT)

    def _mutator(
        self, site: Hashable, owner: Bound, name: str, args: Sequence[Bound], named: Named
    ) -> Bound:
        heap, is_list = self.heap, isinstance(owner, Items)
        if name == "append" and len(args) == 1:
            operations.put(heap, owner, new=args[0])
        elif name == "extend" and is_list and len(args) == 1:
            operations.extend(heap, owner, args[0])
        elif name == "add" and len(args) == 1:
            label = heap.deep(args[0])
            heap.change(owner, operations.writing(heap, owner) | label, args[0].under(label))
        elif name == "sort" and is_list:
            pick = operations.writing(heap, owner)
            heap.change(owner, self._order(site, heap.items(owner), named, pick))
        else:
            return operations.mutate(heap, site, owner, [*args, *named.values()])
        return NONE.under(heap.now(owner).label.choice)
