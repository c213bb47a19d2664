"""The builtins that custom Rego may call, and the checks that are put around them.

Plain Rego turns a builtin's error into "undefined", so a `deny` would not fire, and its two
implementations disagree on some values. So custom rules run `with` each builtin replaced by a
checked one. The checks are Rego too, which makes every engine run the same ones.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple


class Builtin(NamedTuple):
    arity: int
    needs: str
    """For the error message."""
    check: str = "true"
    """A condition on the arguments `a`, `b` and `c`, and on the result `r`."""
    call: str = ""
    """What to evaluate, if not the builtin itself."""


def _all(names: str, builtin: Builtin) -> dict[str, Builtin]:
    return dict.fromkeys(names.split(), builtin)


_WHOLE = "whole numbers within 2**53"

CHECKED = {
    **_all("gt gte lt lte", Builtin(2, "two numbers or two strings", "sortable([a, b])")),
    **_all("plus mul rem", Builtin(2, _WHOLE, "whole([a, b, r])")),
    "minus": Builtin(2, f"two sets, or {_WHOLE}", "subtractable(a, b, r)"),
    "div": Builtin(2, f"{_WHOLE} that divide exactly", "whole([a, b]); a % b == 0"),
    "abs": Builtin(1, _WHOLE, "whole([a])"),
    "round": Builtin(1, "a number"),
    "floor": Builtin(1, "a number", call="rounded(a, -1)"),
    "ceil": Builtin(1, "a number", call="rounded(a, 1)"),
    "sum": Builtin(1, _WHOLE, "whole(a); whole([r])"),
    "count": Builtin(1, "a string or a collection"),
    "sort": Builtin(1, "only numbers or only strings", "sortable(a)"),
    **_all("max min", Builtin(1, "one or more numbers, or strings", "sortable(a)")),
    "to_number": Builtin(1, "a number, or a plain decimal as text", "decimal(a)"),
    "numbers.range": Builtin(2, _WHOLE, "whole([a, b])"),
    **_all("and or", Builtin(2, "two sets")),
    **_all("union intersection", Builtin(1, "a set of sets")),
    **_all("lower upper", Builtin(1, "a string with no letter newer than Unicode 12", "cased(a)")),
    "trim_space": Builtin(1, "a string"),
    "indexof": Builtin(2, "two strings, the second not empty", 'b != ""'),
    **_all(
        "contains startswith endswith split trim trim_left trim_right trim_prefix trim_suffix",
        Builtin(2, "two strings"),
    ),
    "strings.any_prefix_match": Builtin(2, "strings", call="any_prefix(listed(a), listed(b))"),
    "strings.any_suffix_match": Builtin(2, "strings", call="any_suffix(listed(a), listed(b))"),
    "replace": Builtin(3, "three strings, the second not empty", 'b != ""'),
    "substring": Builtin(3, "a string and two whole numbers", "whole([b, c])"),
    "concat": Builtin(2, "a string and a collection of strings", call="concat(a, ordered(b))"),
    "sprintf": Builtin(2, "one %s, %v or %d for each value", call="formatted(a, b)"),
    "regex.match": Builtin(2, r"a valid pattern without \p or \C, and a string", "portable(a)"),
    "glob.match": Builtin(3, "a valid pattern, delimiters and a string", call="globbed(a, b, c)"),
    "net.cidr_contains": Builtin(2, "an IPv4 range, and an address or range", "ipv4(a); ipv4(b)"),
    "object.get": Builtin(3, "an object, and a key or a path of keys", "is_object(a); keyed(b)"),
    "object.keys": Builtin(1, "an object"),
    "array.concat": Builtin(2, "two arrays"),
    "array.slice": Builtin(3, "an array and two whole numbers", "whole([b, c])"),
}

# These take any value and cannot fail.
TOTAL = frozenset(
    "assign eq equal neq internal.member_2 internal.member_3 print walk type_name is_array "  # noqa: SIM905
    "is_boolean is_null is_number is_object is_set is_string".split()
)

OPERATORS = {"gt": ">", "gte": ">=", "lt": "<", "lte": "<=", "plus": "+", "minus": "-"}
OPERATORS |= {"mul": "*", "div": "/", "rem": "%", "and": "&", "or": "|"}

KEYWORD = "contains"
"""Also a keyword, which `with` cannot name. Calls of it are rewritten in the source."""

# Rego cannot raise an error, but every engine stops at a key with two values.
_FAIL = "{0: n | some n in [0, 1]}"


def checks(used: Mapping[str, list[str]]) -> str:
    """Rego with a checked form of each builtin, given the places that call it.

    Each is one line that ends with its error message, since an engine reports only a line.
    """
    lines = []
    for name, places in used.items():
        arity, needs, check, call = CHECKED[name]
        arguments = ", ".join("abc"[:arity])
        # Rego runs the check first unless it is about the result.
        body = f"{check}; r = {call or f'{name}({arguments})'}"
        where = ", ".join(dict.fromkeys(places))
        message = f"`{OPERATORS.get(name, name)}` needs {needs} (called at {where})"
        lines.append(
            f"{_checked(name)}({arguments}) := r if {{ {body} }} else := {_FAIL} # {message}"
        )
    return "\n".join(lines) + "\n"


def replacements(used: Mapping[str, list[str]]) -> str:
    return "".join(f" with {name} as {_checked(name)}" for name in used if name != KEYWORD)


def _checked(name: str) -> str:
    return f"checked_{name.replace('.', '_')}"
