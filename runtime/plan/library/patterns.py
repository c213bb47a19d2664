"""The `re` module, on the `regex` package, which can be given a timeout."""

from __future__ import annotations

import re
import sys
import warnings
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import islice
from re import _parser  # type: ignore[attr-defined]
from typing import Any

from kraal.runtime.labels import TRUSTED, Label, join, join_all
from kraal.runtime.plan import rules
from kraal.runtime.plan.boxing import boxed
from kraal.runtime.plan.budget import LimitExceeded
from kraal.runtime.plan.calls import call_back
from kraal.runtime.plan.formatting import text
from kraal.runtime.plan.iteration import iterate
from kraal.runtime.plan.library.general import exception
from kraal.runtime.plan.library.iterators import ZERO
from kraal.runtime.plan.library.pure import pure, pure_functions
from kraal.runtime.plan.machine import Machine
from kraal.runtime.plan.measure import deep
from kraal.runtime.plan.operators import result
from kraal.runtime.plan.registry import ATTRIBUTES, Call, method, module
from kraal.runtime.plan.values import Builtin, Pair, Token, posing_as

_FLAGS = "A ASCII I IGNORECASE M MULTILINE S DOTALL U UNICODE X VERBOSE NOFLAG".split()  # noqa: SIM905
# `regex` writes out each counted repeat when it compiles, and that cannot be timed out.
_MAX_SIZE = 20_000
_SYNTAX = r"\\N\{|\\.|\(\?#[^)]*\)|(?P<set>\[\^?\]?(?:\\.|[^\]\\])*+\])|\{(?!\d*,?\d*\})"
_END: Pair = sys.maxsize, TRUSTED
_WORD = r"\p{L}\p{N}_"
_IN_SET = {
    r"\w": _WORD,
    r"\W": r"\p{M}\p{S}\p{Z}\p{C}\p{Pd}\p{Ps}\p{Pe}\p{Pi}\p{Pf}\p{Po}"
    r"\u203f\u2040\u2054\ufe33\ufe34\ufe4d-\ufe4f\uff3f",
}
_ALONE = {
    r"\w": f"[{_WORD}]",
    r"\W": f"[^{_WORD}]",
    r"\b": f"(?:(?<=[{_WORD}])(?![{_WORD}])|(?<![{_WORD}])(?=[{_WORD}]))",
}
warnings.filterwarnings("ignore", "Possible (nested )?set", FutureWarning, r"kraal\.runtime\.plan")


@posing_as(re.Pattern)
class Pattern(Token):
    def __init__(self, pattern: str, compiled: Any) -> None:
        self.pattern, self.compiled, self.groups = pattern, compiled, compiled.groups

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pattern) and self.pattern == other.pattern

    def __repr__(self) -> str:
        return f"re.compile({self.pattern!r})"


@posing_as(re.Match)
class Match(Token):
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, found: Any) -> None:
        self.found, self.string = found, found.string
        self.lastindex, self.lastgroup = found.lastindex, found.lastgroup

    def __repr__(self) -> str:
        return f"<re.Match object; span={self.found.span()}, match={self.found[0]!r:.50}>"


def _size(parsed: Any) -> int:
    if isinstance(parsed, tuple) and len(parsed) == 2 and "_REPEAT" in str(parsed[0])[-7:]:
        least, _, body = parsed[1]
        return int(least + 1) * _size(body)
    if isinstance(parsed, (tuple, list, _parser.SubPattern)):
        return max(1, sum(map(_size, parsed)) - isinstance(parsed, tuple))
    return 1


def _respelt(source: str, flags: int) -> str:
    """The same pattern for `regex`, which has other word characters and more syntax."""
    unicode = not flags & re.ASCII and "(?a" not in source
    # `regex` reads "[" in a set as the start of a class, and "{" as that of a fuzzy match.
    in_set = (_IN_SET if unicode else {}) | {"[": r"\["}
    alone = (_ALONE if unicode else {}) | {"{": r"\{"}

    def respell(found: re.Match[str]) -> str:
        if not found["set"]:
            return alone.get(found[0], found[0])
        return "[" + re.sub(r"(?s)\\.|\[", lambda part: in_set.get(part[0], part[0]), found[0][1:])

    comment = r"|#[^\n]*" if flags & re.VERBOSE else ""
    return re.sub(_SYNTAX + comment, respell, source, flags=re.DOTALL)


@lru_cache(maxsize=128)
def _compile(source: str, flags: int) -> Pattern:
    import regex

    # Python's parser gives Python's errors, and keeps out the syntax that only `regex` has.
    parsed = _parser.parse(source, flags) if len(source) <= _MAX_SIZE else None
    if parsed is None or _size(parsed) > _MAX_SIZE:
        raise LimitExceeded("a regular expression is too large")
    theirs = sum(getattr(regex, name) for name in "AIMSUX" if flags & getattr(re, name))
    try:
        spelt = _respelt(source, parsed.state.flags)
        return Pattern(source, regex.compile(spelt, theirs, cache_pattern=False))
    except regex.error as error:
        raise re.error(str(error)) from None


def _pattern(source: Any, flags: Any = 0) -> Pattern:
    if isinstance(source, Pattern):
        return source
    if not isinstance(source, str) or not isinstance(flags, int):
        raise TypeError("first argument must be string or compiled pattern")
    return _compile(source, flags & ~re.DEBUG.value)


def _timed(m: Machine, search: Callable[..., Any], *args: Any) -> Any:
    try:
        return search(*args, timeout=m.seconds_left())
    except TimeoutError:
        raise m.too_slow() from None


def _matches(m: Machine, pattern: Pattern, string: Any, count: int = 0, *span: Any) -> list[Any]:
    found = []
    try:
        for match in islice(_timed(m, pattern.compiled.finditer, string, *span), count or None):
            m.spend(1)
            m.allocate(256 + sum(end - start for start, end in match.regs))
            found.append(match)
    except TimeoutError:
        raise m.too_slow() from None
    return found


def _label(m: Machine, pairs: Iterable[Pair]) -> Label:
    return join_all(deep(m, *pair) for pair in pairs).written


def _searching(name: str) -> tuple[Call, Call]:
    """The module's function, which takes flags, and the method, which takes where to look."""

    def search(m: Machine, pattern: Pair, string: Pair, flags: Pair, *span: Pair) -> Pair:
        label = _label(m, (pattern, string, flags, *span))
        compiled = _pattern(pattern[0], flags[0])
        places = [min(max(place, 0), len(string[0])) for place, _ in span]
        if not name.startswith("find"):
            found = _timed(m, getattr(compiled.compiled, name), string[0], *places)
            return found and Match(found), label
        found = _matches(m, compiled, string[0], 0, *places)
        if name == "finditer":
            return iterate(m, boxed([*map(Match, found)], label), label), label
        groups = [match.groups("") or (match[0],) for match in found]
        return result(m, [each[0] if len(each) == 1 else each for each in groups], label)

    def function(m: Machine, /, pattern: Pair, string: Pair, flags: Pair = ZERO) -> Pair:
        return search(m, pattern, string, flags)

    def on_pattern(
        m: Machine, self: Pair, /, string: Pair, pos: Pair = ZERO, endpos: Pair = _END
    ) -> Pair:
        return search(m, self, string, ZERO, pos, endpos)

    return function, on_pattern


def _split(
    m: Machine, /, pattern: Pair, string: Pair, maxsplit: Pair = ZERO, flags: Pair = ZERO
) -> Pair:
    label = _label(m, (pattern, string, maxsplit, flags))
    parts: list[str | None] = []
    start = 0
    for match in _matches(m, _pattern(pattern[0], flags[0]), string[0], maxsplit[0]):
        parts += string[0][start : match.start()], *match.groups()
        start = match.end()
    return result(m, [*parts, string[0][start:]], label)


def _subn(
    m: Machine, /, pattern: Pair, repl: Pair, string: Pair, count: Pair = ZERO, flags: Pair = ZERO
) -> tuple[str, int, Label]:
    label = pick = _label(m, (pattern, repl, string, count, flags))
    m.reach([(repl[0], rules.RUN)], pick.choice)
    found = _matches(m, _pattern(pattern[0], flags[0]), string[0], count[0])
    parts: list[str] = []
    start = size = 0
    for match in found:
        if isinstance(repl[0], str):
            m.room(repl[0].count("\\") * max(end - start for start, end in match.regs))
            new = _expand(match, repl[0])
        else:
            new, each = call_back(m, repl, pick.choice, (Match(match), pick))
            label = join(label, each)
        parts += string[0][start : match.start()], new
        start = match.end()
        m.room(size := size + len(new))
    made, label = text(m, "".join([*parts, string[0][start:]]), label)
    return made, len(found), label


def _expand(match: Any, template: str) -> Any:
    import regex

    try:
        return match.expand(template) if "\\" in template else template
    except (regex.error, IndexError) as error:
        raise re.error(str(error)) from None


def _sub(m: Machine, /, *args: Pair, **kwargs: Pair) -> Pair:
    made, _, label = _subn(m, *args, **kwargs)
    return made, label


def _sub_and_count(m: Machine, /, *args: Pair, **kwargs: Pair) -> Pair:
    made, count, label = _subn(m, *args, **kwargs)
    return result(m, (made, count), label)


def _on_match(name: str) -> None:
    def apply(match: Match, *args: Any, **kwargs: Any) -> Any:
        return getattr(match.found, name)(*args, **kwargs)

    def guard(m: Machine, match: Match, *args: Any, **kwargs: Any) -> None:
        regs = match.found.regs
        m.allocate(max(end - start for start, end in regs) * max(len(args), len(regs)))

    method(name, Match)(pure(apply, guard))


_CALLS: dict[str, Call] = {"split": _split, "sub": _sub, "subn": _sub_and_count}
for _name, _call in _CALLS.items():
    method(_name, Pattern)(_call)
for _name in ("search", "match", "fullmatch", "findall", "finditer"):
    _CALLS[_name], _call = _searching(_name)
    method(_name, Pattern)(_call)
for _name in ("group", "groups", "groupdict", "start", "end", "span"):
    _on_match(_name)
ATTRIBUTES[Pattern] = frozenset({"groups", "pattern"})
ATTRIBUTES[Match] = frozenset({"lastgroup", "lastindex", "string"})
module(
    "re",
    {name: Builtin(name, call) for name, call in _CALLS.items()}
    | {name: int(getattr(re, name)) for name in _FLAGS}
    | pure_functions(re, "escape")
    | {
        "compile": Builtin("compile", pure(lambda pattern, flags=0: _pattern(pattern, flags))),
        "error": exception(re.error),
        "Pattern": Pattern,
        "Match": Match,
    },
)
