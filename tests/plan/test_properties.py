"""A quick sample of the generated plans. `tests.plan.properties` runs any number."""

import pytest

from kraal.runtime.plan import control
from kraal.runtime.plan.machine import Machine
from tests.plan.generator import generate
from tests.plan.properties import Violation, check_seeds, equals_cpython, keeps_secrets


def test_generated_plans_equal_cpython():
    counts, reports = check_seeds(equals_cpython, range(300))
    assert not reports, reports[0]
    assert counts["ran to the end"] > 150


def test_generated_plans_keep_secrets():
    counts, reports = check_seeds(keeps_secrets, range(300))
    assert not reports, reports[0]
    assert counts["the secret changed the state"] > 75


@pytest.mark.parametrize(
    ("owner", "name"),
    [(Machine, "flush"), (Machine, "enter"), (control, "settle")],
)
def test_the_property_notices_a_missing_mechanism(owner, name, monkeypatch):
    monkeypatch.setattr(owner, name, lambda *_, **__: None)
    with pytest.raises(Violation):
        for seed in range(1000):
            keeps_secrets(generate(seed))


@pytest.mark.parametrize(
    "plan",
    [
        "try: n1.pop(0).append(1 // h)\nexcept ZeroDivisionError: pass",
        "def take():\n    global l1\n    old, l1 = l1, []\n    return old\n;l0 = l1"
        ";try: take().append(1 // h)\nexcept ZeroDivisionError: pass",
        "if h: f0 = lambda x: l0.append(x) or x;l0 = [9];f0(1)",
        "if h: f0 = lambda x: l0;l0 = l1 = [9];y = f0(1);if h: y.append(1)",
        "if h: t0 = (print(x) for x in 'abc')",
        "if h: f0 = print",
        "fs = [print];if h: fs[0](1)",
        "def p(x, seen=[]):\n    seen.append(x)\n    return len(seen);if h: p(1);i0 = p(1)",
        "g0 = defaultdict(lambda: l0);if h: g0[1].append(2)",
        "gs = [g0];if h: gs[0][1]",
        "its = [t0];if h: next(its[0])",
        "for x in t0:\n    if h: break",
        "e = enumerate(t0);if h: next(e)",
        "list(zip(t0, range(h)))",
        "list(zip(range(h), t0))",
        "try: a, b = zip(t0, range(h + 1))\nexcept ValueError: pass",
        "x = l0 if h else l1;x += [1]",
        "x = l0 if h else 's';x += 'a'",
        "x = l0 if h else 1;x *= 2",
        "rows = [l0 for m in mail];l0 = l1;rows[-1].append(1)",
        "for x in l1:\n    i0 += 1\n    if h: l1.pop()",
        "d = {1: l0, 0: l1};v = d.values();list(v)[h].append(5)",
        "get = {1: l0, 0: l1}.get;get(h).append(5)",
        "P = namedtuple('P', 'a b');getattr(P(l0, l1), 'ab'[h]).append(5)",
        "from dataclasses import dataclass\n@dataclass\nclass C:\n    a: list"
        ";c = C(l0);if h: c.a.append(1)",
        "class Outer(BaseModel):\n    a: list;o = Outer(a=n1);o.a[h].append(1)",
        "any(print(x) or x == h for x in [0, 1, 2])",
        "any(l0.append(x) or x == h for x in [0, 1, 2])",
        "re.sub('a', lambda m: l0.append(1) or '', secret)",
        "def p():\n    y = n1.pop(0)\n    yield 1\n    y.append(1)\n    yield 2"
        ";t0 = p();next(t0);if h: next(t0)",
        "def p():\n    x = 0\n    yield lambda _: x\n    x = 1\n    yield 0"
        ";t = p();f0 = next(t);if h: next(t)",
        "def p():\n    global f0\n    x = 0\n    f0 = lambda _: x\n    if h: return\n    x = 1;p()",
        "def p():\n    global f0\n    x = 0\n    f0 = lambda _: x\n    1 // h\n    x = 1"
        ";try: p()\nexcept ZeroDivisionError: pass",
        "def p():\n    global i0\n    i0 = 5;[p, list][h]()",
        "def p(x=0):\n    global i0\n    i0 = 5;f0 = p if h else abs;i0 = 1;f0(1);i1 = i0",
        "if h: del i0;try: i0\nexcept NameError: i1 = 7;i0 = 0",
        "try: raise [KeyError, ValueError][h]\nexcept KeyError: i0 = 5\nexcept ValueError: pass",
        "try: 1 / 0\nexcept [KeyError, Exception][h]: i0 = 5\nexcept Exception: pass",
        "for i in range(2):\n    for j in range(h): break\n    else: continue\n    i0 += 1",
        "for i in range(2):\n    i0 += 1\n    if h: continue\n    break",
        "for m in mail:\n    mail[0].body += '!'",
        "last = b0;for m in mail: last = m;last.body = ''",
        "for m in mail: i0 = 5;for m in mail[1:]: send(m.body)",
        "sorted(l1, key=(lambda x: l0.append(x) or x) if h else None)",
        "l1.sort(key=lambda x: x * h)",
        "print(*[1][h:])",
        "l0.extend(*[[l1], [[]]][h])",
        "(l0 if h else d0).clear()",
        "(n0 if h else n1).append(l0);n0[-1].append(1)",
        "i0 = 0 < h < (i1 := 5)",
        "if h: next((y for y in n0 if not h), l1);send(0)",
        "def p():\n  for x in [1]: pass\n  else:\n    if h: return\n  send(0);p()",
        "for i in [1]:\n  while 0: pass\n  else:\n    if h: continue\n  send(0)",
        "for m in mail:\n  for r in m.recipients:\n    i0 += 1\n    if h: m.recipients.clear()",
        "b = get_box();for x in b.w:\n    l0.append(x)\n    if x < 3 + h: b.w.append(x + 1)",
        "b = get_box();for x in b.w:\n  l0.append(x)\n  if x == 2: b.w += [h + 3]\n  b.w = []",
        "b = get_box();if h: b.w;for x in b.w: i0 = x",
        "q = deque([1], maxlen=h);q.append(2);l0 = list(q)",
        "q = deque([l0, l1], maxlen=2);if h: q.append([]);q[0].append(1)",
        "q = deque([l0, l1]);q.rotate(h);q[0].append(1)",
        "s = {0, 8};if h: s -= {0};s |= {0};l0 = list(s)",
        "d = OrderedDict(a=1, b=2);d.move_to_end('b', last=h);l0 = list(d.values())",
        "b0.model_copy(deep=h).w.append(1)",
        "b0 = b0.model_copy(update={'v': 5} if h else None)",
        "b0.model_copy(update=[{}, {'w': l0}][h]).w.append(1)",
        "b = get_box();x = b if h else b0;x.w.append(1);l0 = b.w",
        "b = get_box();if h: y = b.w\nelse: y = l0;y.append(1);l1 = b.w",
        "b = get_box();y = b.w if h else l0;z = b.w;y.append(1);l1 = z",
        "bs = [get_box(), get_box()];y = bs[h].w;y.append(1);l1 = bs[0].w;l2 = bs[1].w",
        'd = json.loads(\'{"a": {"b": []}, "c": {"b": []}}\');d[\'ac\'[h]][\'b\'].append(1)'
        ";l0 = d['a']['b']",
        "l0 = list(l1.append(x) or x for x in [0, 1] if h)",
        "i0 = sum(next(t0) for x in range(9 + h))",
        "sum = any;i0 = sum(l0.append(x) or x for x in [1, 2])",
        "def p(list):\n    return list(l0.append(x) or x for x in [1, 2]);p(any)",
        "if h: b0.v = b0.v;d0 = b0.model_dump(exclude_unset=True)",
    ],
)
def test_tricky_plan_keeps_its_secret(plan):
    statements = plan.split(";")
    assert keeps_secrets(statements).startswith("the secret")
    equals_cpython(statements)
