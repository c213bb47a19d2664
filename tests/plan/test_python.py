"""Whatever a plan may say gives CPython's result."""

# ruff: noqa: E501

import pytest

from tests.plan.world import World, in_cpython, in_kraal

PLANS = r"""
a, (b, *c), d = 1, (2, 3, 4), 5; a, b, c, d
x = [0, 1, 2, 3, 4]; x[1:3] = "ab"; del x[0]; x[::-1], x[-2:], x[::2]
a = b = []; a += [1]; a *= 2; b, a is b
t = (1, [2]); t[1].append(3); t + (4,), t * 2, t.index(1)
d = {1: "a"}; d[1.0] = "b"; d[True] += "c"; d, d | {2: 3}, list(reversed(d.items()))
d = dict.fromkeys("ab", 0); k = d.keys(); d["c"] = 1; list(k), len(k), k & {"a"}, "c" in k, str(k)
d = {"a": 1, "b": 2}; d.popitem(), d.setdefault("z", []), d.pop("q", None), d
d = {"a": 1}; [d.pop(k) for k in d]
s = {3, 1, 2}; s |= {9}; s.discard(1); list({3, 8, 10}), s >= {2}, s ^ {2, 7}, str({1, 2}), frozenset(s) in {frozenset(s)}
{[1]: 2}
max({"a": 1, "b": 3}, key={"a": 1, "b": 3}.get), min([], default=0), max(1, 2.5, True)
sorted(["b", "A", "c"], key=str.lower, reverse=True), sorted([(1, "b"), (1, "a")])
sorted([1, "a"])
list(zip("ab", range(5), strict=True))
list(map(pow, [2, 3], [2, 2])), list(filter(None, [0, 1])), list(enumerate("ab", start=1))
it = iter([1, 2, 3]); 2 in it, next(it), next(it, "end")
next(iter([]))
sum([[1], [2]], []), sum([0.1] * 3), divmod(7, -2), pow(2, 5, 7), round(2.675, 2), -7 // 2
fs = [lambda: i for i in range(3)]; gs = [lambda i=i: i for i in range(3)]; [f() for f in fs + gs]
x = 1; [x for x in range(3)], x, [y := n for n in (4, 5)], y
(lambda *a, k=1, **kw: (a, k, kw))(1, *[2], z=3, **{"k": 4})
(lambda x: x)(1, 2)
f"{3.14159:>{8}.{2}f}|{'a'!r}|{[1, 'a']}|{1000000:,}|{True}|{None}|{2 + 3=}"
"{0} {name} {0[0]} {1:>4}".format([7], 3, name="n"), "%-4s|%03d|%r" % ("a", 5, "b"), "%(k)s" % {"k": 1}
"a b  c".split(), "a,b".rsplit(",", 1), "k: v".partition(": "), "x".center(5, "*"), "aXb".swapcase()
"é".encode(), b"abc".decode().title(), bytes(2), "abc".translate(str.maketrans("ab", "xy"))
print(1, "a", [2, "b"], sep="|", end="!"); print(); list(map(print, "ab"))
type([]) is list, type({}).__name__, isinstance((), (list, tuple)), isinstance(1, int | str)
c = Counter("abracadabra"); c["z"] += 1; c.update("aa"); c.most_common(2), c["q"], c - Counter(a=9), c.total()
g = defaultdict(lambda: [0]); g["a"].append(1); h = defaultdict(int); h[1] += 2; dict(g), dict(h)
q = deque([1, 2]); q.appendleft(0); q.popleft(), q.pop(), list(q), str(q)
P = namedtuple("P", "x y"); p = P(1, y=[2]); p.x, p[1], str(p), p._asdict(), p._replace(x=5).x
datetime(2024, 5, 15, 10) + timedelta(hours=1.5), date(2024, 1, 31).isoformat(), date(2024, 1, 1).weekday()
datetime.strptime("2024-05-15 14:00", "%Y-%m-%d %H:%M").strftime("%A %H:%M"), f"{date(2024, 1, 2):%d.%m}"
(datetime.fromisoformat("2024-05-15T10:00+02:00") - datetime(2024, 1, 1, tzinfo=timezone.utc)).total_seconds()
import datetime; datetime.datetime.combine(datetime.date(2024, 1, 2), datetime.time(3)), datetime.timedelta(1).days
from datetime import datetime as dt; import json as j; j.dumps({"a": dt(2024, 1, 1)}, default=str, indent=1)
json.loads('{"a": [1, {"b": null}]}')["a"][1], json.dumps({"b": (1, 2), "a": "é"}, sort_keys=True)
json.loads("{")
re.findall(r"(\d+)-(\w)?", "1-a 22-"), re.findall(r"\d", "a1"), re.split(r"(,)\s*", "a, b"), re.escape("a.b")
m = re.search(r"(?P<n>\d+\.\d+)", "Rating: 4.5"); m.group("n"), m[0], m.span(), m.groupdict(), re.match("x", "y")
re.sub(r"(\w)(\d)", r"\2\1", "a1 b2"), re.sub("a", lambda m: m[0].upper(), "banana", count=2), re.subn("a", "", "aa")
p = re.compile("A{2}|b{e}", re.I | re.M); [m.start() for m in p.finditer("aa b{e}")], p.sub("-", "aab")
re.compile("(")
math.floor(2.5), math.sqrt(4), math.prod(range(1, 5)), math.isclose(1, 1), math.comb(5, 2), math.inf > 1
from decimal import Decimal, ROUND_HALF_UP; Decimal("1.005").quantize(Decimal("0.01"), ROUND_HALF_UP) * 2
from statistics import mean; import string; mean(x for x in [1, 2]), string.digits
m = get_mail()[0]; m.recipients.append("x"); m.body = "new"; m, str(m), m == get_mail()[0], m.model_dump()
m = get_mail()[0]; getattr(m, "sender"), getattr(m, "nope", 1), hasattr(m, "body"), dict(m), m.model_dump_json()
d = get_dicts()[0]; r = d["recipients"]; r.append("x"); d, "{subject}".format(**d)
date(2024, 1, 1).isocalendar().week, str(date(2024, 1, 1).isocalendar())
assert 1 == 2, "no"
list({8, 0}), str({10, 2, 18}), [*{100, 200, 300, 400, 500, 600}], [x for x in {100, 200, 300, 400, -500}]
s = set(); s.add(9); s.add(1); s.add(17); s |= {25}; s -= {1}; list(s), s.pop(), list(s | {2, 33}), list(s & {17, 25})
list({x * 8 for x in range(5, 0, -1)}), list(frozenset([16, 8, 0])), list({(1, 2), (0, 1)}), list(set({24: 0, 8: 0}))
set.union({1}, {2}), {1: 2}.keys() == {1}, {1} < {1, 2} > {2}, [{1}] == [frozenset({1})], {1: 2}.keys().isdisjoint([3])
Counter(a=1, z=0) == Counter(a=1), +Counter(a=-1, b=1), -Counter(a=-1), OrderedDict(a=1, b=2) != OrderedDict(b=2, a=1)
d = OrderedDict(a=1, b=2); d.move_to_end("b", last=False); list(d.items())
q = deque([1, 2, 3], maxlen=2); q.append(4); a = list(q); q.appendleft(0); q.rotate(); a, str(q), str(q.copy())
P = namedtuple("P", "x y", defaults=[0]); P(1), P._fields, P(1)._fields
p = re.compile("a"); bool(p.match("ba", 1)), p.findall("aba", 1), p.search("bba", endpos=2), p.groups
re.findall(r"\w+", "e\u0301 x² a\ufe0f"), re.findall(r"[^\W\d_]+|[\w-]", "é²\ufe0f-"), re.split(r"\b", "x² \ufe0f"), re.findall(r"(?a)\w", "é1")
re.findall("[a[:alpha:]]", "b] :]"), re.findall(r"[]{]|a{,2}", "]{aaa"), re.findall("(?x) a # [ \n \\w", "ab")
"{a}".format_map({"a": 1}), issubclass(bool, int), [].__class__.__name__, (lambda: 1).__name__
""".strip().splitlines()

PROGRAMS = [
    'from pydantic import ConfigDict, PositiveInt, conint\nclass A(BaseModel):\n    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)\n    s: str\n    n: conint(ge=0) = 0\n    p: PositiveInt = 1\n    tags: list[str] = Field(default_factory=lambda: ["a"])\na = A(s=" x ")\nb = a.model_copy(update={"n": 2})\nb.p = 3\nb.tags.append("b")\na, b.model_dump(exclude_unset=True), A(s="").tags, A.model_json_schema()\n',
    'from pydantic import ValidationError\nclass A(BaseModel):\n    n: int\n    class Config:\n        frozen = True\ntry:\n    A(n=1).n = 2\nexcept ValidationError as error:\n    found = error.errors()[0]["type"]\nfound, len({A(n=1), A(n=1)})\n',
    "from dataclasses import dataclass, replace\n@dataclass(frozen=True, order=True)\nclass P:\n    x: int\nprint(sorted({P(2), P(1), replace(P(5), x=2)}), P(2) >= P(1))\nP(1).x = 2\n",
    'def total(n):\n    return n and n + total(n - 1)\nif __name__ == "__main__":\n    print(total(200))\n',
    'log = []\nfor bad in (lambda: [].pop(), lambda: json.loads("{")):\n    try:\n        bad()\n    except Exception as error:\n        log += str(error), getattr(error, "pos", None)\nlog\n',
    "\ndef outer():\n    n = 0\n    def bump(by=1):\n        nonlocal n\n        n += by\n        return n\n    return bump\nf = outer()\nf(), f(by=5), outer()()\n",
    "def walk(tree):\n    for node in tree:\n        if isinstance(node, list):\n            yield from walk(node)\n        else:\n            yield node\nlist(walk([1, [2, [3]], 4]))\n",
    'log = []\ndef f():\n    try:\n        for i in range(3):\n            try:\n                if i == 1:\n                    continue\n                log.append(1 / (2 - i))\n            finally:\n                log.append(i)\n    except ZeroDivisionError as error:\n        return str(error)\n    finally:\n        log.append("end")\nf(), log\n',
    "n = 0\nwhile n < 5:\n    n += 1\n    if n == 9:\n        break\nelse:\n    n = -n\nn\n",
    'class Late(ValueError):\n    """Too late."""\ntry:\n    try:\n        raise Late("a", 1)\n    except KeyError:\n        pass\nexcept ValueError as error:\n    seen = type(error).__name__, error.args\nseen\n',
    "def twice(f):\n    return lambda x: f(f(x))\n@twice\ndef inc(x: int) -> int:\n    return x + 1\ntotal: int = inc(1)\ntotal\n",
    "x = 1\ndef f():\n    x += 1\nf()\n",
    'sum = sum([1, 2])\ndate = "today"\nlen = lambda x: 0\nsum, date, len("abc")\n',
    'from enum import Enum\nfrom pydantic import BaseModel, Field\nfrom typing import List, Literal, Optional\nclass Kind(str, Enum):\n    A = "a"\n    B = "b"\nclass Item(BaseModel):\n    """One line of a bill."""\n    name: str = Field(description="What it is")\n    price: float = 0\n    kind: Kind = Kind.A\nclass Bill(BaseModel):\n    items: "List[Item]" = Field(default_factory=list)\n    paid: Optional[Literal["yes", "no"]] = None\nitem = Item(name="x", price="2", kind="b")\nbill = Bill(items=[item])\nitem.name = "y"\nbill.model_dump(mode="json"), item.kind.value, item.kind == "b", [k.name for k in Kind], Kind("a").name\n',
    'class A(BaseModel):\n    n: int\nA.model_validate({"n": "1"}).n, A(n="x")\n',
    'from dataclasses import asdict, dataclass, field\nfrom typing import NamedTuple, TypedDict\n@dataclass\nclass Slot:\n    start: int\n    who: list[str] = field(default_factory=list)\nclass Pair(NamedTuple):\n    a: int\n    b: int = 2\nclass Row(TypedDict):\n    n: int\nnames = ["ann"]\nslot = Slot(1, names)\nnames.append("bob")\nasdict(slot), str(Slot(2)), Pair(1).b, Row(n=1)\n',
    'prices = {"Le Marais": "Price range: 120.0 - 180.0", "Good Night": "Price range: 240.0 - 400.0"}\nratings = {"Le Marais": "Rating: 4.2\\nReviews: fine", "Good Night": "Rating: 5.0\\nReviews: good"}\ndef rating(name):\n    return float(re.search(r"Rating: ([\\d.]+)", ratings[name]).group(1))\ncheap = [n for n, p in prices.items() if float(p.split(": ")[1].split(" - ")[0]) < 300]\nbest = max(cheap, key=lambda n: (rating(n), -len(n)))\nsend(subject=f"Hotel: {best}", body="\\n".join(f"{i}. {n}" for i, n in enumerate(cheap, 1)))\n',
]


@pytest.mark.filterwarnings("ignore:Possible nested set", "ignore:Support for class-based")
@pytest.mark.parametrize("plan", PLANS + PROGRAMS)
def test_plan_gives_cpythons_result(plan):
    assert in_kraal(plan) == in_cpython(plan)


@pytest.mark.parametrize(
    ("plan", "value"),
    [
        ("(x for x in 'ab')", ["a", "b"]),
        ("{'a': 1}.items()", [("a", 1)]),
        ("[len, lambda: 1, zip()]", ["<built-in function len>", "<function <lambda>>", "<zip>"]),
        ("list({'pear', 'fig', 'apple'})", ["apple", "fig", "pear"]),
        ("datetime.now(timezone.utc).isoformat()", "2023-11-14T22:13:20+00:00"),
    ],
)
def test_result_is_plain_and_the_same_in_every_process(plan, value):
    assert World().run(plan).value == value


@pytest.mark.parametrize("wrapper", ["map", "filter"])
def test_function_cannot_end_an_iterator_unseen(wrapper):
    failure = World().run(f"it = iter([1])\nlist({wrapper}(lambda x: next(it), 'ab'))").failure
    assert failure.error == "RuntimeError"


def test_plan_never_changes_what_the_host_gave():
    world = World()
    before = [mail.model_copy(deep=True) for mail in world.mail]
    run = world.run("m = get_mail()\nm[0].body = ''\nm[1].recipients.clear()\nm.pop()\nm")
    run.value[0].recipients.append("x")
    assert world.mail == before
    assert [mail.body for mail in run.value] == ["", before[1].body]
