"""A bound for each kind of expression, in the order that `compiler.expressions` evaluates them."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from kraal.runtime.labels import TRUSTED, join_all
from kraal.runtime.plan import rules
from kraal.runtime.plan.compiler.effects import Comprehension, has_stars
from kraal.runtime.plan.compiler.expressions import SYMBOLS
from kraal.runtime.plan.host import Site
from kraal.runtime.plan.registry import NAMES
from kraal.runtime.verify import folding, library, operations
from kraal.runtime.verify.bounds import (
    CODE,
    NEVER,
    NONE,
    Atom,
    Blob,
    Bound,
    Entries,
    Function,
    Items,
    Unmodelled,
    constant,
    either,
    is_numeric,
    known,
    number,
    row,
)
from kraal.runtime.verify.control import Region, Source

_CODE = frozenset({CODE})


class Expressions(library.Library):
    def value(self, node: ast.expr) -> Bound:
        self.spend()
        visit = getattr(self, f"_{type(node).__name__}", None)
        if visit is None:
            raise Unmodelled("this kind of expression")
        return visit(node)  # type: ignore[no-any-return]

    def assign(self, target: ast.AST, new: Bound) -> None:
        heap = self.heap
        if isinstance(target, ast.Tuple | ast.List):
            self._unpack(target, heap.items(new))
        elif isinstance(target, ast.Attribute):
            operations.put(heap, self.value(target.value), constant(target.attr), new)
        elif isinstance(target, ast.Subscript):
            owner, key = self.value(target.value), self.value(target.slice)
            if isinstance(target.slice, ast.Slice):
                operations.mutate(heap, target, owner, [key, new])
            else:
                operations.put(heap, owner, key, new)
        elif variable := self.names.variables.get(target):
            self.store(variable, new)

    def _unpack(self, target: ast.Tuple | ast.List, items: Items) -> None:
        if items.outer is not TRUSTED:
            self.heap.expose(items)
        starred = any(type(each) is ast.Starred for each in target.elts)
        exact = not starred and len(items.parts or ()) == len(target.elts)
        for place, each in enumerate(target.elts):
            if isinstance(each, ast.Starred):
                self.assign(each.value, self.heap.listed(each, items))
            else:
                part = items.parts[place] if exact and items.parts else items.item
                self.assign(each, part.under(items.outer.choice))

    def _Constant(self, node: ast.Constant) -> Bound:
        return constant(node.value)

    def _Name(self, node: ast.Name) -> Bound:
        self.heap.expose(value := self._looked_at(node))
        return value

    def _looked_at(self, node: ast.expr) -> Bound:
        """For a value that is only copied, so that no choice can pick it."""
        if isinstance(node, ast.List) and ast.Starred not in map(type, node.elts):
            return row(map(self._looked_at, node.elts), self.heap.site(node))
        if not isinstance(node, ast.Name):
            return self.value(node)
        if variable := self.names.variables.get(node):
            return self.variables.get(variable, NEVER)
        if self.world.leaves(node.id):
            raise Unmodelled("a tool that is passed as a value")
        return constant(self.names.builtins[node.id])

    def _NamedExpr(self, node: ast.NamedExpr) -> Bound:
        self.assign(node.target, new := self.value(node.value))
        self.heap.expose(new)
        return new

    def _Attribute(self, node: ast.Attribute) -> Bound:
        return operations.attribute(self.heap, node, self.value(node.value), node.attr)

    def _Subscript(self, node: ast.Subscript) -> Bound:
        owner, key = self.value(node.value), self.value(node.slice)
        if found := folding.item(owner, key):
            return found
        if isinstance(node.slice, ast.Slice):
            return self.heap.slice(node, owner, key.label)
        return self.heap.item(node, owner, key)

    def _Slice(self, node: ast.Slice) -> Bound:
        ends = [self.value(each) if each else NONE for each in (node.lower, node.upper, node.step)]
        return folding.sliced(ends) or Atom(self.heap.deep(*ends))

    def _BinOp(self, node: ast.BinOp) -> Bound:
        left, right = self.value(node.left), self.value(node.right)
        return operations.binary(self.heap, node, SYMBOLS[type(node.op)], left, right)

    def _UnaryOp(self, node: ast.UnaryOp) -> Bound:
        value = self.value(node.operand)
        if isinstance(node.op, ast.Not):
            return number(self.heap.outer(value))
        if isinstance(node.op, ast.USub) and (found := known(value)) and type(found.value) is int:
            return constant(-found.value, value.label)
        return Atom(self.heap.deep(value), numeric=is_numeric(value))

    def _Compare(self, node: ast.Compare) -> Bound:
        operands = [self.value(node.left)]

        def step() -> Bound:
            operands.append(self.value(node.comparators[len(operands) - 1]))
            return number(self.heap.deep(*operands))

        first = step()
        return self._chain(node, first, [step] * (len(node.ops) - 1))

    def _BoolOp(self, node: ast.BoolOp) -> Bound:
        rest = [lambda each=each: self.value(each) for each in node.values[1:]]
        return self._chain(node, self.value(node.values[0]), rest)

    def _chain(self, node: ast.expr, first: Bound, rest: Sequence[Callable[[], Bound]]) -> Bound:
        """Each of `rest` runs only if the one before did not decide the result."""
        if not rest:
            return first
        values, condition = [first], TRUSTED
        for step in rest:
            self.heap.expose(values[-1])
            condition |= self.heap.outer(values[-1]).choice
            self.branch(node, condition, lambda step=step: values.append(step()), tuple)  # type: ignore[misc]
        if isinstance(node, ast.Compare):
            self.branch(node, condition := condition | values[-1].label.choice, tuple)
        return either(*values).under(condition)

    def _IfExp(self, node: ast.IfExp) -> Bound:
        condition = self.heap.outer(self.value(node.test)).choice
        values: list[Bound] = []
        self.branch(
            node,
            condition,
            lambda: values.append(self.value(node.body)),
            lambda: values.append(self.value(node.orelse)),
        )
        return either(*values).under(condition)

    def _JoinedStr(self, node: ast.JoinedStr) -> Bound:
        parts = [self.value(part) for part in node.values]
        return folding.joined(parts) or Atom(join_all(part.label for part in parts).written)

    def _FormattedValue(self, node: ast.FormattedValue) -> Bound:
        value = self._looked_at(node.value)
        spec = self.value(node.format_spec) if node.format_spec else constant("")
        conversion = chr(node.conversion) if node.conversion > 0 else None
        return folding.shown(value, spec, conversion) or Atom(self.heap.deep(value, spec).written)

    def _List(self, node: ast.List | ast.Tuple | ast.Set) -> Items:
        sites = frozenset() if isinstance(node, ast.Tuple) else self.heap.site(node)
        if not any(type(each) is ast.Starred for each in node.elts):
            return row(map(self.value, node.elts), sites)
        shape, items = TRUSTED, []
        for each in node.elts:
            if isinstance(each, ast.Starred):
                inner = self.heap.items(self.value(each.value))
                shape |= inner.shape | inner.label.choice
            items.append(inner.item if isinstance(each, ast.Starred) else self.value(each))
        return Items(TRUSTED, sites, shape, either(*items))

    _Tuple = _List

    def _Set(self, node: ast.Set) -> Bound:
        return self.heap.members(node, self._List(node))

    def _Dict(self, node: ast.Dict) -> Bound:
        heap = self.heap
        pairs = [
            (key and self.value(key), self.value(value))
            for key, value in zip(node.keys, node.values, strict=True)
        ]
        keys = [key for key, _ in pairs if key]
        if len(keys) < len(pairs):
            return heap.computed(node, *keys, *(value for _, value in pairs))
        names = [found.value for found in map(known, keys) if found and type(found.value) is str]
        values = [value for _, value in pairs]
        made = Entries(TRUSTED, heap.site(node), heap.deep(*keys).choice, keys=either(*keys))
        if len(names) < len(keys):
            return replace(made, rest=either(*values))
        return replace(made, fields=dict(zip(names, values, strict=True)))

    def _ListComp(self, node: Comprehension) -> Items:
        return self._comprehension(node, self.source(node.generators[0].iter))

    def _SetComp(self, node: ast.SetComp) -> Bound:
        return self.heap.members(node, self._ListComp(node))

    def _DictComp(self, node: ast.DictComp) -> Bound:
        pairs = self._ListComp(node)
        parts = pairs.item.parts if isinstance(pairs.item, Items) else None
        if not parts:
            return self.heap.computed(node, pairs)
        shape = pairs.shape | (pairs.item.outer | self.heap.deep(parts[0])).choice
        return Entries(TRUSTED, pairs.sites, shape, {}, parts[1], parts[0])

    def _comprehension(self, node: Comprehension | ast.GeneratorExp, first: Source) -> Items:
        lazy = isinstance(node, ast.GeneratorExp)
        gathered: Bound = NEVER
        shape, own = TRUSTED, None

        def clause(index: int, source: Source) -> None:
            nonlocal shape
            written, before = node.generators[index], self.pc
            summary = self.regions.of[self.names.bodies[node] if lazy else written]
            region = Region(summary, before, early=lazy)

            def body(item: Bound, symbol: str | None) -> object:
                nonlocal gathered, own
                if not index and (own := None if lazy else symbol):
                    gathered = NEVER  # The last turn stands for each, with its symbols.
                self.assign(written.target, item)
                for test in written.ifs:
                    condition = self.heap.outer(self.value(test)).choice
                    self.pc, self.certain = self.pc | condition, False
                    self.skip(region, condition)
                if index + 1 < len(node.generators):
                    clause(index + 1, self.source(node.generators[index + 1].iter))
                    region.label |= shape
                else:
                    made = self._element(node)
                    # A list with its own readers may have been taken for one without.
                    exact = lazy or (region.label | shape).readers is None
                    gathered = either(gathered, made if exact else made.under(self.pc))
                return None if own and not index else gathered

            self.loop(region, source, written.target, body)
            self.close(region, before)
            shape |= region.label

        for variable in self.names.locals.get(node, ()):
            self.variables.pop(variable, None)
        clause(0, first)
        return Items(TRUSTED, self.heap.site(node), shape, gathered, own=own, lazy=lazy)

    def _element(self, node: Comprehension | ast.GeneratorExp) -> Bound:
        if isinstance(node, ast.DictComp):
            return row([self.value(node.key), self.value(node.value)])
        return self.value(node.elt)

    def _GeneratorExp(self, node: ast.GeneratorExp) -> Bound:
        self.value(node.generators[0].iter)
        return self._Lambda(node)

    def _Lambda(self, node: ast.Lambda | ast.FunctionDef | ast.GeneratorExp) -> Bound:
        defaults: dict[str, Bound] = {}
        if not isinstance(node, ast.GeneratorExp):
            args = node.args
            positional = [*args.posonlyargs, *args.args]
            named = [*positional[len(positional) - len(args.defaults) :], *args.kwonlyargs]
            for each, value in zip(named, [*args.defaults, *args.kw_defaults], strict=True):
                if value:
                    defaults[each.arg] = self.value(value)
                    self.heap.expose(defaults[each.arg])
        body = self.names.bodies[node]
        self._check_function(node)
        # A call's variables are kept by name alone, so they must not outlive the call.
        closure = node not in self.regions.finished and any(not v.is_global for v in body.free)
        if closure or body.generator:
            return Blob(TRUSTED, _CODE)
        return Function(TRUSTED, _CODE, node, defaults)

    def _check_function(self, node: ast.AST) -> None:
        uses = self.regions.outside[self.names.bodies[node]].uses
        if any(role & rules.REMOTE for role in uses.values()):
            raise Unmodelled("a function that assigns a variable outside it")

    def source(self, node: ast.expr) -> Source:
        """Evaluates an iterable's operands now, and leaves its items for when they are taken."""
        if isinstance(node, ast.GeneratorExp):
            self._check_function(node)
            first = self.source(node.generators[0].iter)

            def generate() -> Bound:
                with self.perhaps(steered=True):
                    return self._comprehension(node, first)

            return generate
        if isinstance(node, ast.Call) and not has_stars(node):
            name = self._library(node.func)
            if name in library.ITERATORS and node.args:
                given = [self.source(each) for each in node.args]
                options = [self.value(each.value) for each in node.keywords]
                return lambda: self.iterator(node, name, given, options)
            if isinstance(node.func, ast.Attribute) and node.func.attr in operations.VIEWS:
                owner, part = self.value(node.func.value), node.func.attr
                if node.args or node.keywords:
                    raise Unmodelled(f"{part}() with arguments")
                return lambda: operations.view(self.heap, node, owner, part)
        value = self.value(node)
        return lambda: value

    def _library(self, node: ast.expr) -> str | None:
        name = self.names.builtin(node)
        return name if name and self.names.builtins[name] is NAMES.get(name) else None

    def _Call(self, node: ast.Call) -> Bound:
        name = self.names.builtin(node.func)
        if name and self.world.leaves(name):
            return self._leave(node, name)
        method = node.func.attr if isinstance(node.func, ast.Attribute) else None
        callee = self.value(node.func.value if isinstance(node.func, ast.Attribute) else node.func)
        if has_stars(node):
            if method in rules.MUTATORS:
                raise Unmodelled(f"{method}() with * or **")
            given = [each.value if isinstance(each, ast.Starred) else each for each in node.args]
            operands = map(self.value, (*given, *(each.value for each in node.keywords)))
            return self.unknown(node, callee, *operands)
        args, named = self._arguments(node, method or name, self.value)
        if method:
            return self.method(node, callee, method, args, named)
        return self.call(node, callee, args, named)

    def _arguments(
        self, node: ast.Call, name: str | None, evaluate: Callable[[ast.expr], Bound]
    ) -> tuple[list[Bound], dict[str, Bound]]:
        """An iterator that the callee is sure to be done with is taken as the items it gives."""

        def argument(place: Any, each: ast.expr) -> Source:
            role = rules.argument_role(name or "", place, len(node.args))
            drained = name and (rules.finishes(name, role) or (name, place) == ("next", 0))
            if drained and isinstance(each, ast.Call | ast.GeneratorExp):
                return self.source(each)
            value = evaluate(each)
            return lambda: value

        args = [argument(place, each) for place, each in enumerate(node.args)]
        named = {each.arg or "": argument(each.arg, each.value) for each in node.keywords}
        return [each() for each in args], {key: each() for key, each in named.items()}

    def _leave(self, node: ast.Call, name: str) -> Bound:
        if has_stars(node):
            raise Unmodelled("a tool call with * or **")
        args, named = self._arguments(node, "extract", self._looked_at)
        site = Site(node.lineno, self.control, self.heap.seen.choice)
        return self.world.call(node, name, args, named, site, self.certain)
