"""Compiles expressions, to one line for each operation."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Sequence
from typing import Any

from kraal.runtime.plan import rules
from kraal.runtime.plan.compiler.effects import Comprehension
from kraal.runtime.plan.compiler.names import Variable
from kraal.runtime.plan.compiler.sugar import at
from kraal.runtime.plan.compiler.syntax import Refused
from kraal.runtime.plan.compiler.writer import NONE, Operand, Writer
from kraal.runtime.plan.operators import BINARY, MAX_BITS

SYMBOLS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.LShift: "<<",
    ast.RShift: ">>",
    ast.BitOr: "|",
    ast.BitAnd: "&",
    ast.BitXor: "^",
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
}


def pairs(operands: Sequence[Operand]) -> str:
    return "".join(f"({each}), " for each in operands)


def _columns(operands: Sequence[Operand]) -> list[str]:
    """Their values, and their labels."""
    return ["".join(f"{each[i]}, " for each in operands) for i in range(2)]


# Newer Pythons build the set there, which gives it another order.
_FOLDS_OUTERMOST = frozenset({0}) in compile("[_ for _ in {0}]", "", "eval").co_consts


def _folded(node: ast.expr) -> frozenset[Any] | None:
    """The constant that CPython makes of a set of numbers, whose order then shows."""
    if not isinstance(node, ast.Set):
        return None
    for each in node.elts:
        number = each.operand if isinstance(each, ast.UnaryOp) else each
        value: Any = getattr(number, "value", None)
        if type(value) not in (int, float, bool) or abs(value) > 1 << 64:
            return None
    loop = at(node, ast.For(ast.Name("_", ast.Store()), node, [ast.Pass()], []))
    code = compile(ast.Module([loop], []), "<plan>", "exec")
    return next((each for each in code.co_consts if type(each) is frozenset), None)


class Expressions(Writer):
    def value(self, node: ast.expr) -> Operand:
        visit = getattr(self, f"_{type(node).__name__}", None)
        if visit is None:
            raise Refused(node, "this kind of expression is not supported here")
        outer, self.line = self.line, node.lineno
        result: Operand = visit(node)
        self.line = outer
        return result

    def assign(self, target: ast.expr, new: Operand) -> None:
        if isinstance(target, ast.Name):
            self.store(target, new)
        elif isinstance(target, ast.Attribute):
            name = f", {self.constant(target.attr)}"
            self.apply("set_attribute", self.value(target.value), new, extra=name)
        elif isinstance(target, ast.Subscript):
            self.apply("set_item", self.value(target.value), self.value(target.slice), new)
        elif isinstance(target, (ast.Tuple, ast.List)):
            self._unpack(target.elts, new)
        else:
            raise Refused(target, "a starred target must be in a list or tuple, and alone there")

    def _unpack(self, targets: list[ast.expr], new: Operand) -> None:
        star = next((i for i, each in enumerate(targets) if type(each) is ast.Starred), None)
        counts = (len(targets), None) if star is None else (star, len(targets) - star - 1)
        parts = [self.operand() for _ in targets]
        self.emit(f"[{pairs(parts)}] = unpack(m, {new}, {counts[0]}, {counts[1]})", new)
        for place, (target, part) in enumerate(zip(targets, parts, strict=True)):
            self.assign(target.value if place == star else target, part)  # type: ignore[attr-defined]

    def store(self, node: ast.AST, new: Operand) -> None:
        variable = self.names.variables.get(node)
        if variable is None:
            return
        cell = self.cell(variable)
        if variable.owner is self.body:
            self.emit(f"{cell}.value = {new.value}; {cell}.label = {new.label}")
            self.bound.add(variable)
        else:
            self.emit(f"assign_remote(m, {cell}, {new})")
        if variable.captured:
            self.emit(f"if {cell}.watch: m.rewatch({cell})")

    def load(self, variable: Variable) -> Operand:
        cell = self.cell(variable)
        steady = variable.owner is self.body and not variable.remote and not variable.volatile
        if steady and variable in self.bound:
            return Operand(f"{cell}.value", f"{cell}.label")
        self.bound.add(variable)
        local = variable.owner is self.body and not variable.is_global
        return self.compute(f"load({cell}, {self.constant(variable.name)}, {local})")

    def _Constant(self, node: ast.Constant) -> Operand:
        if isinstance(node.value, complex):
            raise Refused(node, "complex numbers are not supported")
        if isinstance(node.value, int) and node.value.bit_length() > MAX_BITS:
            raise Refused(node, f"a number has more than {MAX_BITS:,} bits")
        return Operand(self.constant(node.value), "T")

    def _Name(self, node: ast.Name) -> Operand:
        if variable := self.names.variables.get(node):
            return self.load(variable)
        return Operand(self.constant(self.names.builtins[node.id]), "T")

    def _NamedExpr(self, node: ast.NamedExpr) -> Operand:
        self.store(node.target, new := self.value(node.value))
        return new

    def _Attribute(self, node: ast.Attribute) -> Operand:
        return self.apply(
            "attribute", self.value(node.value), extra=f", {self.constant(node.attr)}"
        )

    def _Subscript(self, node: ast.Subscript) -> Operand:
        return self.apply("item", self.value(node.value), self.value(node.slice))

    def _Slice(self, node: ast.Slice) -> Operand:
        a, b, c = (
            self.value(each) if each else NONE for each in (node.lower, node.upper, node.step)
        )
        return self.apply("sliced", a, b, c)

    def _BinOp(self, node: ast.BinOp) -> Operand:
        return self.binary(node.op, self.value(node.left), self.value(node.right))

    def binary(self, op: ast.operator, left: Operand, right: Operand) -> Operand:
        return self.apply(self.constant(BINARY[SYMBOLS[type(op)]]), left, right)

    def _UnaryOp(self, node: ast.UnaryOp) -> Operand:
        if isinstance(node.op, ast.Not):
            return self.compute(f"negation({self.value(node.operand)})")
        apply = self.constant(_OPERATORS[type(node.op)])
        return self.apply("unary", self.value(node.operand), extra=f", {apply}")

    def _compare(self, op: ast.cmpop, left: Operand, right: Operand) -> Operand:
        if isinstance(op, (ast.Is, ast.IsNot)):
            return self.compute(f"identical({left}, {right}, {type(op) is ast.Is})")
        if isinstance(op, (ast.In, ast.NotIn)):
            return self.apply("contains", left, right, extra=f", {type(op) is ast.In}")
        return self.apply("compare", left, right, extra=f", {self.constant(_OPERATORS[type(op)])}")

    def _Compare(self, node: ast.Compare) -> Operand:
        left = self.value(node.left)
        rest = zip(node.ops, node.comparators, strict=True)

        def step() -> Operand:
            nonlocal left
            op, right = next(rest)
            before, left = left, self.value(right)
            return self._compare(op, before, left)

        first = step()
        return (
            first if len(node.ops) == 1 else self._chain(node, first, [step] * (len(node.ops) - 1))
        )

    def _BoolOp(self, node: ast.BoolOp) -> Operand:
        rest = [lambda each=each: self.value(each) for each in node.values[1:]]
        return self._chain(node, self.value(node.values[0]), rest)  # type: ignore[arg-type]

    def _chain(self, node: ast.expr, first: Operand, rest: list[Callable[[], Operand]]) -> Operand:
        """Each of `rest` runs only if the one before did not decide the result."""
        effects = self.effects(self.regions.of[node])
        pc, condition, result = self.name(), self.name(), self.operand()
        test = f"if {'not ' if isinstance(getattr(node, 'op', None), ast.Or) else ''}{result.value}"
        decide = f"branch(m, {result}, {self.constant(effects)}, cells)"
        kept = isinstance(node, ast.BoolOp) and node not in self.regions.looked_at
        keep = f"; m.expose({result.value}, {condition})" if kept else ""
        self.emit(f"{pc} = m.pc; {result} = {first}; {condition} = {decide}{keep}")
        for step in rest:
            with self.under(test):
                self.emit(f"{result} = {step()}")
                if step is not rest[-1] or isinstance(node, ast.Compare):
                    self.emit(f"{condition} = join({condition}, {decide}){keep}")
        return self._rejoin(result, effects, pc, condition)

    def _rejoin(self, result: Operand, effects: rules.Effects, pc: str, condition: str) -> Operand:
        self.settle(effects, condition)
        self.emit(f"m.pc = {pc}; {result.label} = join({result.label}, {condition})")
        return result

    def settle(self, effects: rules.Effects, condition: str) -> None:
        if effects.assigned:
            self.emit(f"settle({effects.assigned}, cells, {condition})")

    def branch(self, node: ast.If | ast.IfExp) -> tuple[Operand, rules.Effects, str, str]:
        test, effects = self.value(node.test), self.effects(self.regions.of[node])
        pc, condition = self.name(), self.name()
        self.emit(f"{pc} = m.pc; {condition} = branch(m, {test}, {self.constant(effects)}, cells)")
        return test, effects, pc, condition

    def _IfExp(self, node: ast.IfExp) -> Operand:
        test, *region = self.branch(node)
        result = self.operand()
        for header, side in ((f"if {test.value}", node.body), ("else", node.orelse)):
            with self.under(header):
                self.emit(f"{result} = {self.value(side)}")
        return self._rejoin(result, *region)  # type: ignore[arg-type]

    def _JoinedStr(self, node: ast.JoinedStr) -> Operand:
        values, labels = _columns([self.value(part) for part in node.values])
        return self.compute(f"concatenate(m, ({values}), ({labels}))")

    def _FormattedValue(self, node: ast.FormattedValue) -> Operand:
        value = self.value(node.value)
        if not node.format_spec and node.conversion < 0:
            return self.apply("show", value)
        spec = self.value(node.format_spec) if node.format_spec else Operand("''", "T")
        conversion = self.constant(chr(node.conversion) if node.conversion > 0 else None)
        return self.apply("show", value, spec, extra=f", {conversion}")

    def _row(self, cls: str, items: Sequence[Operand], brackets: str) -> Operand:
        values, labels = _columns(items)
        box = self.made(f"{cls}(({values}))")
        self.emit(f"{box.value}.labels = {brackets[0]}{labels}{brackets[1]}")
        return box

    def _List(self, node: ast.List | ast.Tuple | ast.Set) -> Operand:
        if not any(type(each) is ast.Starred for each in node.elts):
            return self._row("List", [*map(self.value, node.elts)], "[]")
        box = self._row("List", [], "[]")
        for each in node.elts:
            if isinstance(each, ast.Starred):
                items = self.value(each.value)
            else:
                items = self._row("List", [self.value(each)], "[]")
            self.emit(f"extend(m, {box.value}, {items})", items)
        return box

    def _Tuple(self, node: ast.Tuple) -> Operand:
        if any(type(each) is ast.Starred for each in node.elts):
            return self.apply("tupled", self._List(node))
        return self._row("Tuple", [*map(self.value, node.elts)], "()")

    def _Set(self, node: ast.Set) -> Operand:
        if (items := _folded(node)) and len(node.elts) > 2:
            return Operand(self.compute(f"constant_set(m, {self.constant(items)})").value, "T")
        return self._fresh("new_set", self._List(node))

    def iterable(self, node: ast.expr) -> Operand:
        """What a `for` goes over."""
        if items := _folded(node):
            node = at(node, ast.Tuple([ast.Constant(each) for each in items], ast.Load()))
        return self.value(node)

    def outermost(self, node: ast.expr) -> Operand:
        """What the first `for` of a comprehension goes over."""
        return self.iterable(node) if _FOLDS_OUTERMOST else self.value(node)

    def _fresh(self, helper: str, items: Operand) -> Operand:
        return Operand(self.apply(helper, items).value, "T")

    def _Dict(self, node: ast.Dict) -> Operand:
        box = self.made("Dict()")
        for key, value in zip(node.keys, node.values, strict=True):
            given = [self.value(key), self.value(value)] if key else [self.value(value)]
            arguments = ", ".join(map(str, given))
            self.compute(f"{'put' if key else 'merge'}(m, {box.value}, {arguments})", given[0])
        return box

    def _ListComp(self, node: Comprehension) -> Operand:
        items = self.outermost(node.generators[0].iter)
        for variable in self.names.locals[node]:
            self.emit(f"cells[{self.index[variable]}] = {self.cell(variable)} = Cell()")
        loop = self.name()
        if node in self.names.drained:
            with self.under("try"):
                self._clause(node, 0, f"start({items})", items, loop)
            with self.under("except Exception as error"):
                self.emit("raise out_of_generator(m, error) from None")
        else:
            self._clause(node, 0, f"start({items})", items, loop)
        return self.made(f"{loop}.gathered()")

    def turns(self, node: ast.expr) -> tuple[str, Operand]:
        """The call of a `Loop` that goes over an expression, and what it is given."""
        if isinstance(node, ast.Attribute):
            owner = self.value(node.value)
            return f"over_field({owner}, {self.constant(node.attr)})", owner
        items = self.iterable(node)
        return f"over({items})", items

    def _clause(
        self, node: Comprehension, index: int, turns: str, items: Operand, outermost: str
    ) -> None:
        clause = node.generators[index]
        effects = self.constant(self.effects(self.regions.of[clause], clause.target))
        loop, item = self.name() if index else outermost, self.operand()
        self.emit(f"{loop} = {'Loop' if index else 'Comprehension'}(m, {effects}, cells)")
        with self.under(f"for {item} in {loop}.{turns}", items):
            self.assign(clause.target, item)
            for test in clause.ifs:
                if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
                    self.emit(f"if {loop}.passes({self.value(test.operand)}): continue")
                else:
                    self.emit(f"if not {loop}.passes({self.value(test)}): continue")
            if index + 1 < len(node.generators):
                self._clause(
                    node, index + 1, *self.turns(node.generators[index + 1].iter), outermost
                )
            elif isinstance(node, ast.DictComp):
                entry = self._row("Tuple", [self.value(node.key), self.value(node.value)], "()")
                self.emit(f"{outermost}.add({entry})")
            else:
                self.emit(f"{outermost}.add({self.value(node.elt)})")
        if index:
            self.emit(f"{outermost}.absorb({loop})")

    def _SetComp(self, node: ast.SetComp) -> Operand:
        return self._fresh("new_set", self._ListComp(node))

    def _DictComp(self, node: ast.DictComp) -> Operand:
        return self._fresh("new_dict", self._ListComp(node))
