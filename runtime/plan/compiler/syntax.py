"""Parsing, and the syntax that is refused."""

from __future__ import annotations

import ast
import re
import threading
import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from types import FrameType, GeneratorType, TracebackType

from kraal.runtime.plan.host import Limits

_CONSTRAINED = ("confloat", "conint", "conlist", "constr")
_DATACLASS_OPTIONS = ("frozen", "kw_only", "order", "slots")
_NO_TYPE = "an annotation must be a type, such as str or list[str]"
_SPECIAL_ATTRIBUTES = ("__name__", "_asdict", "_fields", "_replace")
_INTERNALS = frozenset(
    name
    for cls in (FrameType, GeneratorType, TracebackType)
    for name in vars(cls)
    if name.startswith(("f_", "gi_", "tb_"))
)
_FORMAT_ATTRIBUTE = re.compile(r"\{[^{}:!_]*\.(_\w*)")
_FILENAME = "<plan>"
# Before Python 3.11.8 the parser's count of depth was shared between threads.
_parsing = threading.Lock()
warnings.filterwarnings("ignore", module=_FILENAME)

UNSUPPORTED: dict[type[ast.AST], str] = {
    ast.AsyncFunctionDef: "async is not supported; write a plain def",
    ast.AsyncFor: "async is not supported; write a plain for",
    ast.AsyncWith: "with is not supported; call the tools directly",
    ast.Await: "await is not supported; call the tool like a plain function",
    ast.With: "with is not supported; call the tools directly",
    ast.Match: "match is not supported; use if and elif",
    ast.TryStar: "except* is not supported; use except",
    ast.MatMult: "the @ operator is not supported",
    ast.Yield: "yield is supported only as a statement of its own",
    ast.YieldFrom: "yield from is supported only as a statement of its own",
}


class Refused(Exception):
    """The plan cannot run. The message depends only on its source and the declared types."""

    def __init__(self, where: ast.AST | int | None, message: str, error: str = "SyntaxError"):
        self.line: int | None = getattr(where, "lineno", where if type(where) is int else None)
        self.message, self.error = message, error


def parse(source: str, limits: Limits) -> ast.Module:
    if (
        len(source) > limits.source_bytes
        or len(source.encode(errors="replace")) > limits.source_bytes
    ):
        raise Refused(None, f"the plan is longer than {limits.source_bytes:,} bytes; split it")
    try:
        with _parsing:
            return ast.parse(source.removeprefix("\ufeff"), _FILENAME)
    except SyntaxError as error:
        raise Refused(error.lineno, error.msg, type(error).__name__) from None
    except ValueError:
        raise Refused(None, "the plan has a character that Python does not allow") from None
    except (RecursionError, MemoryError):
        raise too_nested(None) from None


def too_nested(where: ast.AST | None) -> Refused:
    return Refused(where, "the plan is nested too deeply; use variables for the parts")


def suggestion(name: str, known: Iterable[str]) -> str:
    close = get_close_matches(name, sorted(known), n=1)
    return f"; did you mean {close[0]!r}?" if close else ""


def check_attribute(node: ast.AST, name: str) -> None:
    if (name.startswith("_") and name not in _SPECIAL_ATTRIBUTES) or name in _INTERNALS:
        message = f"{name} is not available; a plan reaches only data fields and methods"
        raise Refused(node, message, "AttributeError")


def check_call(node: ast.Call) -> None:
    match node:
        case ast.Call(ast.Name("getattr"), [_, ast.Constant(str(name))]):
            check_attribute(node, name)
        case ast.Call(ast.Attribute(ast.Constant(str(template)), "format")):
            for name in _FORMAT_ATTRIBUTE.findall(template.replace("{{", "")):
                check_attribute(node, name)
        case ast.Call(ast.Name("type"), [_, _, _]):
            raise Refused(node, "type takes one value; write a class statement", "TypeError")


def dataclass_options(node: ast.ClassDef) -> dict[str, bool] | None:
    """None if it is no dataclass."""
    options = None
    for decorator in node.decorator_list:
        called = decorator if isinstance(decorator, ast.Call) else ast.Call(decorator, [], [])
        options = {str(each.arg): getattr(each.value, "value", None) for each in called.keywords}
        if (
            ast.unparse(called.func).split(".")[-1] != "dataclass"
            or called.args
            or any(k not in _DATACLASS_OPTIONS or type(v) is not bool for k, v in options.items())
        ):
            raise Refused(node, "the only class decorator is a plain @dataclass")
    return options  # type: ignore[return-value]


def check_hint(node: ast.expr | None) -> None:
    """The annotation of a variable or a parameter is not run, so it must have nothing to run."""
    for part in ast.walk(node) if node else ():
        if isinstance(part, (ast.Call, ast.NamedExpr)):
            called = ast.unparse(getattr(part, "func", part)).split(".")[-1]
            if called not in ("Field", *_CONSTRAINED):
                raise Refused(node, _NO_TYPE)


def annotation(node: ast.expr, limits: Limits) -> ast.expr:
    """Check that a field's annotation is a type. One in quotes becomes the type that it spells."""
    match node:
        case ast.Constant(value=str(text)):
            match parse(text.strip(), limits).body:
                case [ast.Expr(value=inner)]:
                    for part in ast.walk(inner):
                        ast.copy_location(part, node)
                    return annotation(inner, limits)
        case ast.Name() | ast.Attribute(value=ast.Name()) | ast.Constant():
            return node
        case ast.BinOp(op=ast.BitOr()):
            node.left, node.right = annotation(node.left, limits), annotation(node.right, limits)
            return node
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)) if name in _CONSTRAINED:
            return node
        case ast.Tuple():
            node.elts = [annotation(each, limits) for each in node.elts]
            return node
        case ast.Subscript(value=ast.Name(id=name) | ast.Attribute(attr=name)):
            if name == "Annotated" and isinstance(node.slice, ast.Tuple) and node.slice.elts:
                node.slice.elts[0] = annotation(node.slice.elts[0], limits)
            elif name != "Literal":
                node.slice = annotation(node.slice, limits)
            return node
    raise Refused(node, _NO_TYPE)
