"""Each builtin that custom Rego may call, on odd values: WebAssembly against a real OPA server."""

import os
import random
from itertools import product

import pytest

from kraal.policies import builtins, facts
from kraal.policies.compiler import SUPPORT, to_wasm
from kraal.policies.embedded import Embedded
from kraal.policies.program import Aborted
from kraal.policies.server import Server
from kraal.runtime.errors import PolicyError
from tests.policies.helpers import need_opa

ROUNDS = int(os.environ.get("KRAAL_FUZZ", "1"))
PIECES = [
    *"abAB/.,-* \n\r\t\0\x1f\x7f\\\"'%$()[]{}?|^",
    *"éÉßİ\u0131\u017f\u212aǅ\x85\xa0\u2028\u200b\ufeff\ufffd\ud800😀",
]
NUMBERS = [0, 1, -1, 2, 3, 7, 10, 100, 0.1, 0.5, -0.5, 1.5, 2.5, -2.5, 1e-7, 5e-324, 1000.01]
NUMBERS += [2**31, -(2**31) - 1, 2**32 + 1, 2**53, -(2**53), 2**53 - 1, 1e15 + 0.5, -0.0, 1.0]
SPECIAL = {
    "glob.match": [*"ab/.,-!()$+\n", "*", "**", "?", "{a,b}", "[a-b]", "[!a]", "\\*", "{", "["],
    "regex.match": [*"ab.*+?|^$()é\n", "(?i)", "(?s)", "(?m)", r"\b", r"\s", r"\w", "[^a]", "k"],
    "sprintf": ["%s", "%v", "%d", "%%", "%", "a", "é\n", "%5s"],
    "to_number": [*"0012.-e+ ", "999999999"],
}
ADDRESSES = ["10.0.0.0/8", "10.1.2.3", "10.1.2.3/32", "0.0.0.0/0", "11.0.0.1", "010.0.0.1", "::1"]
ADDRESSES += ["10.0.0.0/7", "10.0.0.256", "10.0.0.1/33", "10.0.0.1\n", "10.9.9.9/16"]
# s: string, p: pattern, n: number, l: list of one of those, S: set, o: object, d: delimiters.
SHAPES = {
    "nn ss": "gt gte lt lte",
    "nn": "plus mul rem div numbers.range",
    "nn SS": "minus",
    "n": "abs round ceil floor",
    "l S s o": "sum count sort max min",
    "p n": "to_number",
    "SS": "and or",
    "U": "union intersection",
    "s": "lower upper trim_space",
    "ss sl lS": "strings.any_prefix_match strings.any_suffix_match",
    "sss": "replace",
    "snn": "substring",
    "sl sS": "concat",
    "pl": "sprintf",
    "ps": "regex.match",
    "pds": "glob.match",
    "ii": "net.cidr_contains",
    "osn oln": "object.get",
    "o": "object.keys",
    "ll": "array.concat",
    "lnn": "array.slice",
}
COMPARISONS = {
    "equal": "a == b",
    "neq": "a != b",
    "member": "a in b",
    "walk": "{p | walk(a, [p, _])}",
}


def value(rng, kind, name):
    def text(pieces):
        return "".join(rng.choices(pieces, k=rng.choice([0, 1, 1, 2, 3, 6])))

    def some(kinds):
        kind = rng.choice(kinds)
        return [value(rng, kind, name) for _ in range(rng.randrange(4))]

    if rng.random() < 0.03:
        kind = rng.choice("snloS-")
    return {
        "s": lambda: text(rng.choice([PIECES, "ab/.\n", rng.sample(PIECES, 2)])),
        "p": lambda: text(SPECIAL.get(name, PIECES)),
        "n": lambda: rng.choice(
            NUMBERS[:8] if name == "numbers.range" else rng.choice([NUMBERS, NUMBERS[:8]])
        ),
        "l": lambda: some("ssn"),
        "S": lambda: {"set": some("ssn")},
        "U": lambda: {"sets": [some("n") for _ in range(rng.randrange(3))]},
        "o": lambda: {text("ab"): value(rng, rng.choice("sno"), name) for _ in range(2)},
        "d": lambda: rng.choice([None, [], ["/"], ["/", "."], ["-", "^"], ["ab"]]),
        "i": lambda: rng.choice(ADDRESSES),
        "-": lambda: rng.choice([None, True]),
    }[kind]()


@pytest.fixture(scope="module")
def engines(server):
    need_opa()
    used = {name: [] for name in builtins.CHECKED}
    calls = {n: f"{n}({', '.join('abc'[: b.arity])})" for n, b in builtins.CHECKED.items()}
    calls[builtins.KEYWORD] = "checked_contains(a, b)"
    checked = (SUPPORT / "custom.rego").read_text() + "results := []\n" + builtins.checks(used)
    checked += "\n".join(
        f'run("{name}", [a, b, c]) := {call}' for name, call in (calls | COMPARISONS).items()
    )
    checked += f"""
        revived(v) := {{x | some x in v.set}} if v.set
        else := {{{{x | some x in s}} | some s in v.sets}} if v.sets
        else := v
        outcome := r if {{
            arguments := [revived(v) | some v in input.values]
            r := run(input.name, arguments){builtins.replacements(used)}
        }}
    """
    main = "package kraal.main\nverdict := [data.kraal.custom.outcome]"
    modules = {"custom.rego": checked, "main.rego": main}
    return Embedded(to_wasm(modules)), Server(server, modules)


def outcome(engine, name, values):
    values = [facts._plain(v, "") for v in [*values, None, None][:3]]
    try:
        [result] = engine.evaluate(facts.encode({"name": name, "values": values}))
    except (Aborted, PolicyError):
        return "error"
    unordered = name in ("and", "or", "minus", "union", "intersection", "object.keys", "walk")
    return sorted(result, key=canonical) if unordered and isinstance(result, list) else [result]


def canonical(value):
    if isinstance(value, dict):
        return canonical(sorted(value.items()))
    return str([canonical(v) for v in value]) if isinstance(value, list | tuple) else repr(value)


@pytest.mark.parametrize("name", [*builtins.CHECKED, *COMPARISONS])
def test_engines_agree(engines, name):
    rng = random.Random(name)
    shapes = next((s for s, names in SHAPES.items() if name in names.split()), "ss")
    shapes = "ss nn nl sl sS oo ll" if name in COMPARISONS else shapes
    results, differences = [], []
    for _ in range(40 * ROUNDS):
        values = [value(rng, kind, name) for kind in rng.choice(shapes.split())]
        embedded, remote = (outcome(engine, name, values) for engine in engines)
        results.append(embedded)
        if embedded != remote:
            differences.append(ascii((values, embedded, remote)))
    assert not differences, "\n".join(sorted(differences, key=len)[:5])
    assert any(result != "error" for result in results)


def test_glob_means_what_it_does_in_opa(engines, server):
    native = "package kraal.main\nverdict := [glob.match(a, b, c) | [a, b, c] := input.values]"
    plain = Server(server, {"main.rego": native})
    patterns = ["/etc/**", "*.txt", "**.txt", "/a/*/c", "?.(1)$", "{a,b}/[a-c]*", "[!a]+", r"\*"]
    texts = ["/etc/x\ny", "a.txt", "a/\n.txt", "/a/b/c", "/a/b/b/c", "a.(1)$", "b/cd", "b+", "*"]
    for values in product(patterns, [None, [], ["/"]], texts):
        assert outcome(engines[0], "glob.match", values) == outcome(plain, "", values), values


@pytest.mark.parametrize("name", ["lower", "upper", "trim_space"])
def test_engines_agree_on_every_character(engines, name):
    points = [c for c in range(1, 0x1F000) if not 0xD800 <= c < 0xE000]
    if name == "trim_space":
        samples = [chr(c) for c in points if chr(c).isspace() or c in (0x180E, 0x200B, 0xFEFF)]
    else:
        # Each block on its own, since a block with letters that are too new is refused.
        samples = ["".join(map(chr, points[i : i + 1024])) for i in range(0, len(points), 1024)]
        samples = [s for s in samples if s.lower() != s.upper()]
        samples = [s[i : i + 64] for s in samples for i in range(0, 1024, 64)]
    for text in samples:
        embedded, remote = (outcome(engine, name, [text]) for engine in engines)
        assert embedded == remote
