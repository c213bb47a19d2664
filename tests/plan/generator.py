"""Random plans that mostly run to their end, rich in aliases, closures and implicit flows.

Each variable keeps one type, which its first letter tells. `generate(seed)` always gives the same
plan. It calls only the tools of `tests.plan.world.World`.
"""

import random
import re

PRELUDE = """\
i0, i1, i2 = 0, 1, 2
s0, s1 = "a", "be"
l0 = [1, 2]
l1 = [3, 0, 1]
l2 = [5]
n0 = [[4], [6, 7]]
n1 = [l2, [8]]
d0 = {"a": 1, "be": 2}
d1 = {"a": 0}
g0 = defaultdict(list)
e0 = {1, 2}
b0 = get_box()
t0 = iter([1, 2, 3, 4])
f0 = lambda x: x + 1
f1 = abs
h = int(read_note("n"))
secret = read_note("t")
public = int(read_note("public"))
mail = get_mail()
"""

VARIABLES = {
    "I": ["i0", "i1", "i2"],
    "S": ["s0", "s1"],
    "L": ["l0", "l1", "l2"],
    "N": ["n0", "n1"],
    "D": ["d0", "d1"],
    "G": ["g0"],
    "E": ["e0"],
    "B": ["b0"],
    "T": ["t0"],
    "F": ["f0", "f1"],
    "M": ["mail[0]"],
}

# In a template, `$I` is an expression of a type and `@I` a variable of it. `$C` is a condition.
# `$I:x` is an expression that may also use the whole number x. `$*` is a block.
_LEAVES = {
    "I": ["0", "1", "2", "h", "public"],
    "S": ['"a"', '"be"', '"alpha"', "secret"],
    "L": ["[]", "[1, 0]"],
    "N": ["[[1], [2]]"],
    "D": ["{}", '{"alpha": 3}'],
    "C": ["h", "not h", "h", 'secret == "alpha"', "public", "True", "@I", "@L", "@M.read"],
    "E": ["{0}"],
    "T": ["iter(@L)"],
}
_EXPRESSIONS = {
    "I": """($I + $I) ; ($I - $I) ; ($I * $I % 7) ; (6 // $I) ; len($L) ; len($S)
        len($D) ; len($E)
        $L[$I % 2] ; $L[0] ; $L[-1] ; $D[$S] ; $D.get($S, $I) ; ($I if $C else $I) ; ($I or $I)
        ($I and $I) ; sum($L) ; sum($I:x for x in $L if $C:x) ; max($L, default=$I) ; min($I, $I)
        max($L + [0], key=$F) ; $F($I) ; $F($I) ; $F(*$L[:1]) ; next($T, $I) ; next($T) ; $B.v
        $L.pop() ; $L.count($I) ; $L.index($I) ; $D.pop($S, $I) ; $D.setdefault($S, $I) ; int($S)
        int($C) ; len($G) ; len(mail) ; len($M.body) ; int($M.id_) ; $S.find($S) ; Counter($L)[$I]
        len($N) ; sum($D.values()) ; sum($T) ; (lambda x, y=$I: $I:x + y)($I)""",
    "S": """($S + $S)[:6] ; $S.upper() ; $S[:$I] ; $S[0] ; str($I) ; f"{@I}{@L}"[:9] ; $M.sender
        ($S if $C else $S) ; "".join(str(x) for x in $L)[:5] ; ["a", "be"][$I % 2] ; $M.subject
        ("%s" % $I) ; "{}".format($I) ; json.dumps($D)[:8] ; re.sub("a", $S, $S)[:6]
        max($D, key=@D.get, default="a") ; next(iter($D), "be")""",
    "L": """[$I, $I] ; [$I] ; ($L + $L)[:4] ; $L[$I:] ; list($L) ; $L.copy() ; sorted($L) ; $N[0]
        sorted($L, key=$F) ; $N[$I % 2] ; $N[-1] ; ($L if $C else $L)
        (@L if $C else @L) ; ($L or $L)
        [$I:x for x in $L] ; [x for x in $L if $C:x] ; [x for y in $N for x in y][:4] ; $G[$I % 2]
        list(map($F, $L)) ; list(filter($F, $L)) ; list($T) ; list($D.values())
        $B.w ; [*$L, $I][:4]
        max($N, key=len, default=$L) ; $N.pop() ; $G.get($I, $L) ; sorted($E) ; list(range($I % 3))
        [x + y for x, y in zip($L, $T)] ; [x for x, y in enumerate($L)] ; ($L * ($I % 2))
        [len(m.body) for m in mail if $C] ; next(iter($N), $L) ; (lambda: @L)() ; sum($N, [])[:4]
        list($I:x for x in $T if $C:x) ; sorted($I:x for x in $L)
        list(reversed($L)) ; sorted($N, key=sum)[0] ; next((y for y in $N if $C), @L)""",
    "N": """[$L, $L] ; [@L, @L] ; ($N if $C else $N) ; [y for y in $N if $C] ; sorted($N, key=len)
        $N[$I % 2:] ; list($G.values()) ; [$L for x in $L] ; list(filter(None, $N))""",
    "D": """{$S: $I} ; {**$D, $S: $I} ; dict($D) ; ($D if $C else $D) ; ($D | $D) ; dict(**$D)
        {k: $I:x for k, x in $D.items() if $C:x} ; dict(zip("ab", $L)) ; $D.copy()""",
    "E": "set($L) ; ($E | $E) ; ($E - $E) ; ($E if $C else $E) ; {$I:x for x in $L}",
    "B": """Box(v=$I, w=$L) ; ($B if $C else $B) ; get_box() ; [$B, get_box()][$I % 2]
        max([$B, $B], key=lambda b: b.v)""",
    "T": """iter($L) ; ($I:x for x in $L[:3]) ; (x for x in $T if $C:x) ; map($F, $L[:3])
        filter($F, $L[:3]) ; ($T if $C else $T) ; reversed($L) ; (x for x, y in zip($T, $L))""",
    "F": """(lambda x: $I:x) ; ($F if $C else $F) ; [$F, $F][$I % 2] ; (lambda x: @L.append(x) or x)
        @L.count""",
    "M": "mail[$I % 2] ; max(mail, key=lambda m: len(m.body)) ; [m for m in mail if not m.read][0]",
    "C": """($I < $I) ; ($I == $I) ; ($S == $S) ; ($I in $L) ; ($S in $D) ; ($I in $E) ; (not $C)
        ($C and $C) ; ($C or $C) ; any($C:x for x in $L) ; all($L) ; ($L == $L) ; (@L is @L)
        ($I < $I <= $I) ; ($S in $S) ; ($I in $T) ; any($T) ; bool($L)
        isinstance($I or $S, int)""",
}
_SIMPLE = """@I = $I ; @I = $I ; @I = 7 ; @S = $S ; @L = $L ; @L = $L ; @L = @L
        @N = $N ; @D = $D ; @E = $E
    @B = $B ; @T = $T ; @F = $F ; @I += $I ; @S += $S[:1] ; @L += $L[:1]
        @E |= $E ; @I, @I = $I, $I
    @I, *@L = $L ; @L, @L = $N ; @L.append($I) ; @L.append(9) ; $L.append($I) ; @L.extend($L[:2])
    @L[$I % 2] = $I ; @L[0] = $I ; $L[0] = $I ; @L[:1] = $L[:2] ; @L.insert($I, $I) ; @L.sort()
    @L.sort(key=abs, reverse=bool($C)) ; @L.reverse() ; @L.remove($I) ; $L.clear() ; del @L[:$I]
    @N.append($L) ; @N[0] = $L ; @N[$I % 2].append($I) ; @N[0] += [$I] ; @N.reverse() ; @D[$S] = $I
    @D["a"] += $I ; @D.update($D) ; del @D[$S] ; $D["z"] = $I ; @G[$I % 2].append($I) ; @G[0] = $L
    @E.add($I) ; @E.discard($I) ; @B.v = $I ; @B.w = $L ; $B.w.append($I) ; $M.body = $S ; $F($I)
    next(@T, 0) ; print($I) ; print("here") ; print(*$L) ; send($I) ; send($L, to=$S) ; send(0)
    send($M.sender, $M.body) ; assert $C ; read_note($S) ; @I = (i0 := $I) + $I"""
_COMPOUND = [
    *["if $C:\n$*"] * 5,
    *["if $C:\n$*\nelse:\n$*"] * 2,
    "if $C:\n$*\nelif $C:\n$*\nelse:\n$*",
    "for x# in $L[:3]:\n$*loop:I=x#",
    "for x# in range($I % 3):\n$*loop:I=x#",
    "for x# in (0, 1):\n$*loop:I=x#\nelse:\n$*",
    "for y# in $N[:2]:\n$*loop:L=y#",
    "for x#, _ in zip($T, 'ab'):\n$*loop:I=x#",
    "for k#, x# in list($D.items()):\n$*loop:S=k#",
    "for m# in mail:\n$*loop:M=m#",
    "for x#, m# in enumerate([m for m in mail if not m.read]):\n$*loop:M=m#",
    "w# = 0\nwhile w# < 2 and $C:\n    w# += 1\n$*loop",
    *["try:\n$*try\nexcept Exception:\n$*try"] * 3,
    "try:\n$*try\nexcept (KeyError, ValueError) as error:\n    @S = type(error).__name__\n"
    "else:\n$*try",
    "try:\n$*try\nfinally:\n$*finally",
    "try:\n    if $C:\n        raise ValueError($I)\n$*try\nexcept ValueError:\n$*try",
    "z# = []\nif $C:\n    z#.append($I)\n@L = z#",
]
_DEFINITIONS = [
    "def p#(x#):\n$!\n$*def:I=x#\n    return $I\n@F = p#",
    "def p#(y#):\n$!\n$*def:L=y#\n    return 0\nif $C:\n    p#($L)",
    "def p#(x#):\n$!\n$*def:I=x#\n    return 1\n@I = p#($I)",
    "def p#(y#):\n$!\n    for x# in y#[:3]:\n    $*gen:I=x#\n        yield $I\n@T = p#($L)",
    "def p#():\n$!\n    yield 1\n$*gen\n    yield $I\n$*gen\n@T = p#()",
    "def p#(x#):\n    if x# <= 0:\n        return $I\n    return p#(x# - 1) + 1\n@I = p#($I % 3)",
    "def p#(x#):\n    def q(x):\n        nonlocal x#\n        if $C:\n            x# += x\n"
    "        return x#\n    return q\n@F = p#($I)",
    "def p#(y#):\n    def q(x):\n        y#.append(x)\n        return len(y#)\n"
    "    return q\n@F = p#($L)",
]
_GLOBALS = "global " + ", ".join(name for kind in "ISLNDEBTF" for name in VARIABLES[kind])
_HOLE = re.compile(r"^( *)\$\*(\w*)(?::(\w)=(\w+))?|\$!|\$(\w)(?::(x)\b)?|@(\w)", re.MULTILINE)


def _options(text):
    return [each.strip() for each in re.split(r" ; |\n", text)]


_EXPRESSIONS = {kind: _options(text) for kind, text in _EXPRESSIONS.items()}
_SIMPLE = _options(_SIMPLE)


class _Writer:
    def __init__(self, seed):
        self.random, self.count = random.Random(seed), 0
        # Few kinds of thing in one plan make it likelier that two of them meet.
        self.simple = self.random.sample(_SIMPLE, self.random.choice([6, 15, len(_SIMPLE)]))

    def fill(self, template, depth, names, inside):
        def hole(found):
            indent, block, bound_kind, bound, kind, number, variable = found.groups()
            if found[0] == "$!":
                return f"    {_GLOBALS}"
            if variable:
                return self.random.choice(names[variable])
            if kind:
                known = names | {"I": [*names["I"], number, number]} if number else names
                return self.expression(kind, depth - 1, known)
            known = names | {bound_kind: [*names[bound_kind], bound, bound]} if bound else names
            lines = self.block(known, _entered(inside, block)).splitlines()
            return "\n".join(f"{indent}    {line}" for line in lines)

        return _HOLE.sub(hole, template)

    def expression(self, kind, depth, names):
        if depth > 0 and kind in _EXPRESSIONS and self.random.random() < 0.5:
            return self.fill(self.random.choice(_EXPRESSIONS[kind]), depth, names, ())
        if kind in names and (kind not in _LEAVES or self.random.random() < 0.65):
            return self.random.choice(names[kind])
        return self.fill(self.random.choice(_LEAVES[kind]), 0, names, ())

    def block(self, names, inside):
        return "\n".join(self.statement(names, inside) for _ in range(self.random.randint(1, 2)))

    def statement(self, names, inside):
        roll = self.random.random()
        jumps = ["break", "continue"] if "loop" in inside else []
        if "finally" not in inside:
            jumps += ["return $I"] if "def" in inside else ["return"] if "gen" in inside else []
        if jumps and roll < 0.2:
            template = f"if $C:\n    {self.random.choice(jumps)}" if roll > 0.02 else jumps[0]
        elif roll > 0.9 and len(inside) < 2 and not {"def", "gen"} & set(inside):
            template = self.random.choice(_DEFINITIONS)
        elif roll > 0.5 + 0.12 * len(inside) and len(inside) < 3:
            template = self.random.choice(_COMPOUND)
        else:
            template = self.random.choice(self.simple)
        self.count += 1
        return self.fill(template.replace("#", str(self.count)), 3, names, inside)


def _entered(inside, block):
    if block in ("def", "gen", "finally"):
        inside = tuple("" if each == "loop" else each for each in inside)
    return (*inside, block)


def generate(seed):
    """The statements that follow `PRELUDE`, each with all that is nested in it."""
    writer = _Writer(seed)
    statements = [writer.statement(VARIABLES, ()) for _ in range(writer.random.randint(2, 7))]
    guarded = "try:\n{}\nexcept Exception:\n    pass"
    statements = [
        guarded.format("\n".join(f"    {line}" for line in each.splitlines()))
        if writer.random.random() < 0.2
        else each
        for each in statements
    ]
    model = "class Box(BaseModel):\n    v: int\n    w: list[int]"
    return [model, *statements] if any("Box(" in each for each in statements) else statements
