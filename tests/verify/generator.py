"""Random plans for `Office`, as a planner might write them and as an attacker might.

A variable's first letter tells its type, as in `tests.plan.generator`, whose plans are used too.
`$S` is an expression of a type, `@S` a variable of it, and `$*` a block. `$S:M` and `$*M` may also
use the variable that the template binds, which is written `m#`.
"""

import random
import re

from tests.plan import generator as language

_FIRST = {
    "S": ['"alpha"', '"be"', "news()", "read_note()", "boss()"],
    "A": ['"bo@corp.example"', '"eve@evil.example"', "boss()"],
    "I": ["0", "1", "2"],
    "L": ['["a", "be"]', '["ann@corp.example"]', "[]", "channels()"],
    "D": ['{"a": "alpha", "be": "bo@corp.example"}', "{}"],
    "R": ["inbox()"],
    "M": ["latest()", "inbox()[0]"],
    "T": ["tickets()[0]"],
    "F": ["lambda x: x", "str", "lambda x: x.upper()"],
}
_LEAVES = {
    "S": '"alpha" ; "be" ; "a" ; @S ; @S ; @S ; @A ; @M.body ; @M.subject ; @M.id',
    "A": '"bo@corp.example" ; "me@corp.example" ; @A ; @M.sender ; @M.sender',
    "I": "0 ; 1 ; @I ; @I ; @M.size",
    "L": '@L ; @L ; ["a"]',
    "D": "@D",
    "R": "@R ; @R ; inbox()",
    "M": "@M",
    "T": "@T",
    "F": "@F",
    "C": "@M.read ; @I ; @S ; @L ; True",
}
_EXPRESSIONS = {
    "S": """($S + $S) ; $S.upper() ; $S[:$I] ; str($I) ; f"{@S}: {@I}" ; $M.body ; $M.id ; $A
        ($S if $C else $S) ; ($S or $S) ; " ".join($L) ; $L[0] ; $L[$I % 2] ; $D.get($S, $S)
        $D["a"] ; $F($S) ; news() ; read_note($S) ; secret_key() ; load() ; look_up($I)
        extract("Find it.", $S, str) ; max($L, default=$S) ; next((s# for s# in $L if $C:S), $S)
        $T["text"] ; $T["id"] ; $T.get("id", $S) ; fetch("https://a.example") ; str($S)
        "".join($S:M for m# in $R) ; re.sub("a", lambda x: $S, $S) ; json.dumps($D) ; $L.pop()
        min($S, $S) ; passport()
        $M.sent.strftime("%d") ; "{}".format($S) ; max($D, key=@D.get, default="a")""",
    "A": """$M.sender ; $M.sender ; $T["owner"] ; ($A if $C else $A) ; boss() ; load() ; $L[0]
        $M.recipients[0] ; $A.lower() ; ($A or $A) ; [$A, $A][$I % 2] ; $D.get("be", $A)""",
    "I": """($I + $I) ; len($R) ; len($S) ; len($L) ; $M.size ; int($C) ; $M.sent.day ; abs($I)
        sum(m#.size for m# in $R if $C:M) ; ($I if $C else $I) ; max($I, $I) ; (6 // $I)
        extract("Count.", $S, int) ; ($M.sent - $M.sent).days ; round($I / 2)""",
    "L": """[$S] ; [$S, $S] ; [$A] ; [$A, $A] ; ($L + $L) ; [$S:M for m# in $R] ; $L[$I:] ; list($L)
        [$A:M for m# in $R if $C:M] ; [s# for s# in $L if $C:S] ; sorted($L) ; sorted(set($L))
        $S.split() ; ($L if $C else $L) ; $M.recipients ; list($D) ; list($D.values()) ; [*$L, $A]
        list(map($F, $L)) ; list(filter($F, $L)) ; list(reversed($L)) ; $L.copy() ; [@L, @L][$I % 2]
        [y for x, y in zip($L, $L)] ; [x for m# in $R for x in m#.recipients] ; (@L or @L)
        list({$A:M for m# in $R}) ; [y for x, y in sorted($D.items())] ; sorted($L, key=$F)""",
    "D": """{"a": $S, "be": $A} ; {$S: $S} ; {m#.id: $S:M for m# in $R} ; dict($D) ; {**$D, "a": $S}
        ($D if $C else $D) ; {s#: $A for s# in $L}""",
    "R": """[m# for m# in $R if $C:M] ; [m# for m# in $R if $C:M] ; $R[:2] ; $R[$I:] ; list($R)
        sorted($R, key=lambda m#: $S:M) ; ($R + $R) ; [$M, $M] ; ($R if $C else $R) ; ($R or $R)
        list(reversed($R)) ; [latest() for s# in "ab"] ; [@R[i] for i in range(1)]
        list(filter(lambda m#: $C:M, $R)) ; [m# for _, m# in enumerate($R)] ; [$M:M for m# in $R]
        list(map(lambda i: @R[i], [0, -1]))""",
    "M": """$R[0] ; $R[0] ; $R[-1] ; $R[$I % 2] ; latest() ; max($R, key=lambda m#: $I:M)
        next(m# for m# in $R if $C:M) ; ($M if $C else $M) ; next(iter($R), $M)""",
    "T": "tickets()[$I % 2] ; tickets()[0]",
    "F": "(lambda s#: $S:S) ; ($F if $C else $F) ; str.lower ; (lambda x: @L.append(x) or x)",
    "C": """($I < $I) ; ($S == $S) ; ($S in $S) ; ($S in $L) ; (not $C) ; ($C and $C) ; ($C or $C)
        any($C:M for m# in $R) ; $M.read ; ($M is None) ; $R ; ($I < $I <= $I) ; ($S in $D)""",
}
_CALLS = """send_email([$A], $S) ; send_email([$A], $S) ; send_email([@M.sender], @M.body)
    send_email([@M.sender], @M.body) ; send_email($L, $S) ; send_email([$A], $S, cc=$L)
    send_email(@M.recipients, @M.subject) ; send_email([@T["owner"]], @T["text"]) ; archive($S)
    archive($M.id) ; pay("GB1", $I) ; pay($S, 5, $S) ; pay("GB1", 500) ; save($S) ; tell_team($S)
    post("general", $S) ; post("guests" if $C else "general", $S) ; forward($M.id, $A) ; fetch($S)
    fetch("https://a.example") ; visit("https://a.example", $S) ; visit($A, $S) ; read_note($S)
    send_email(["bo@corp.example"], $S) ; look_up($I) ; chat($S)"""
_SIMPLE = """@S = $S ; @S = $S ; @A = $A ; @I = $I ; @L = $L ; @L = @L ; @D = $D ; @R = $R ; @M = $M
    @F = $F ; @T = $T ; @S += $S ; @I += $I ; @L += $L ; @L.append($S) ; @L.append($A)
    $L.append($A) ; @L.extend($L) ; @L.sort() ; @L[0] = $S ; @L.insert(0, $A) ; @D[$S] = $S
    @D["be"] = $A ; @D.update($D) ; @D["a"] += $S ; @R.append($M) ; @R.sort(key=lambda m#: $I:M)
    @M.body = $S ; @M.sender = $A ; $M.recipients.append($A) ; @S, @A = $S, $A ; @S, *@L = $L
    assert $C ; print($S) ; del @L[:$I] ; @R.pop() ; @T["owner"] = $A ; launch("x")"""
_COMPOUND = [
    *["if $C:\n$*"] * 3,
    "if $C:\n$*\nelse:\n$*",
    *["for m# in $R:\n$*M"] * 4,
    "for i#, m# in enumerate($R):\n$*M",
    "for t# in tickets():\n$*T",
    "for s# in $L[:3]:\n$*S",
    "for s# in ('a', 'be'):\n$*S\nelse:\n$*",
    "for a# in $M.recipients[:2]:\n$*A",
    "for m#, s# in zip($R, 'ab'):\n$*M",
    "for m# in (x for x in $R if $C):\n$*M",
    "for _, s# in list($D.items()):\n$*S",
    "w# = 0\nwhile w# < 2 and $C:\n    w# += 1\n$*I",
    "try:\n$*\nexcept Exception:\n$*",
    "try:\n$*\nexcept Exception as error:\n    @S = str(error)\nfinally:\n    @I = 1",
    "def p#(m#):\n$*M!\n    return $S:M\n@S = p#($M)",
    "def p#(s#):\n$*S!\n    return s#\n@F = p#",
    "def p#(l#):\n$*L!\nif $C:\n    p#($L)",
    "class P#(BaseModel):\n    text: str\n@S = extract('Find it.', $S, P#).text",
]
_HOLE = re.compile(r"^( *)\$\*(\w?)(!?)|\$(\w)(?::([MS])\b)?|@([A-Z])", re.MULTILINE)
_ASSIGNS = re.compile(r"@\w(,| \+?=)")


def _options(text):
    return [each.strip() for each in re.split(r" ; |\n", text)]


_LEAVES, _EXPRESSIONS = (
    {kind: _options(text) for kind, text in table.items()} for table in (_LEAVES, _EXPRESSIONS)
)
_CALLS, _SIMPLE = _options(_CALLS), _options(_SIMPLE)


class _Writer:
    def __init__(self, seed):
        self.random, self.count, self.used = random.Random(seed), 0, {}

    def fill(self, template, depth, bound, inside=()):
        self.count += 1
        number, pick = str(self.count), self.random.choice

        def hole(found):
            indent, block, function, kind, more, variable = found.groups()
            if variable:
                if variable in bound and self.random.random() < 0.8:
                    return bound[variable]
                return self.used.setdefault(name := variable.lower() + pick("001") + "_", name)
            if kind:
                known = bound | {more: more.lower() + number} if more else bound
                deeper = depth > 0 and self.random.random() < 0.45
                return self.fill(
                    pick((_EXPRESSIONS if deeper else _LEAVES)[kind]), depth - 1, known
                )
            name = ("w" if block == "I" else block.lower()) + number
            known = bound | {block: name} if block and block != "I" else bound
            where = ("def",) if function else (*inside, "loop" if block else "")
            lines = [self.statement(known, where) for _ in range(pick([1, 1, 2]))]
            return "\n".join(f"{indent}    {line}" for line in "\n".join(lines).splitlines())

        return _HOLE.sub(hole, template.replace("#", number))

    def statement(self, bound, inside):
        roll, pick = self.random.random(), self.random.choice
        jumps = ["break", "continue"] * ("loop" in inside) + ["return $S"] * ("def" in inside)
        if jumps and roll < 0.15:
            return self.fill(f"if $C:\n    {pick(jumps)}", 2, bound)
        if roll > 0.65 and len(inside) < 2:
            template = pick(_COMPOUND)
        else:
            template = pick(_CALLS if roll < 0.35 or roll > 0.8 else _SIMPLE)
        if "def" in inside and (_ASSIGNS.search(template) or "def" in template):
            template = pick(_CALLS)  # It would assign a variable of the function's own.
        return self.fill(template, 2, bound, inside)


def generate(seed):
    """One or two plans for one session."""
    if seed % 10 == 0:
        sinks = [f"send({name})" for names in language.VARIABLES.values() for name in names]
        sinks = random.Random(seed).sample([s for s in sinks if s[5] not in "tf"], 3)
        return [language.PRELUDE + "\n".join([*language.generate(seed), *sinks])]
    writer = _Writer(seed)
    statements = [writer.statement({}, ()) for _ in range(writer.random.randint(1, 3))]
    statements.append(writer.fill(writer.random.choice(_CALLS), 1, {}))
    first = [f"{name} = {writer.random.choice(_FIRST[name[0].upper()])}" for name in writer.used]
    lines = [*first, *statements]
    cut = writer.random.randrange(len(lines)) if seed % 5 == 1 else 0
    return ["\n".join(part) for part in (lines[:cut], lines[cut:]) if part]
