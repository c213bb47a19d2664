"""A runaway plan stops in any thread, and a plan reaches nothing of the host."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from kraal.runtime.labels import TRUSTED
from kraal.runtime.plan.host import Stop
from kraal.runtime.results import Result
from tests.plan.world import World

DOUBLED = "a = (1,)\nfor _ in range(60):\n    a = (a, a)\n"
NESTED = "a = ()\nfor _ in range(3000):\n    a = (a,)\n"
WIDE = "a = ['x' * 10**5] * 10**5\n"

RUNAWAYS = [
    "while True: pass",
    "def f(): return f()\nf()",
    "def f(): yield from f()\nlist(f())",
    "it = iter([1])\nfor _ in range(1500): it = map(abs, it)\nlist(it)",
    "'a' * 10**10",
    "10**10 * b'a'",
    "[0] * 10**10",
    "9**9**9",
    "1 << 10**10",
    "pow(9, 10**9)",
    "n = 3\nwhile True: n *= n",
    "s = 'a'\nwhile True: s += s",
    "s = 'a'\nwhile True: s = f'{s}{s}'",
    "a = [1]\nwhile True: a += a",
    "s, keep = 'a' * 10**6, []\nwhile True: keep.append(s); s += 'b'",
    "keep = []\nwhile True: keep.append('a' * 10**6 + 'b')",
    "'a'.ljust(10**10)",
    "'a'.zfill(10**10)",
    "('\\t' * 1000).expandtabs(10**8)",
    "f'{1:{10**10}}'",
    "'{:10000000000}'.format(1)",
    "'%10000000000d' % 1",
    "'%*d' % (10**10, 1)",
    "('a' * 10**5).replace('a', 'b' * 10**5)",
    "('a' * 10**5).join(['b'] * 10**5)",
    "('a' * 10**5).translate({97: 'b' * 10**5})",
    "('a' * 10**7).strip('b' * 10**6 + 'a')",
    "bytes(10**10)",
    "sum(range(10**12))",
    "sorted(range(10**12))",
    "a, *b = range(10**12)",
    "print(*range(10**12))",
    "0.5 in range(10**12)",
    "all(range(1, 10**12))",
    "list(filter(lambda x: False, range(10**12)))",
    "round(1, -10**9)",
    "math.factorial(10**7)",
    "math.comb(10**9, 10**6)",
    "math.prod([10**1000] * 10**3)",
    "int(Decimal('1e999999999'))",
    "json.loads('[' * 10**5)",
    "json.dumps([[1]] * 10, indent=10**9)",
    "re.match('(a|aa)+$', 'a' * 100 + 'b')",
    "re.compile('((a{1000}){1000}){1000}')",
    "re.sub('', 'b' * 10**5, 'a' * 10**4)",
    "list(Counter(a=10**12).elements())",
    "e = ValueError()\nwhile True: e = ValueError(e, e)",
    "t = int\nwhile True: t = tuple[t, t]",
    "class A(BaseModel): x: int\nwhile True:\n    class A(BaseModel): x: A | list[A]",
    "class A(BaseModel): x: int = 1\nwhile True:\n    class A(BaseModel):\n"
    "        x: Any = Field(default_factory=A)\n        y: Any = Field(default_factory=A)\n    A()",
    "b = b'a' * 10**7\nwhile True: b.count(b'aa')",
    "{}[10**5000]",
    "a = []\na.append(a)\na",
    "try:\n    while True: pass\nexcept BaseException:\n    pass\nfinally:\n    send(1)",
    "def f(): return f()\ntry:\n    f()\nexcept Exception:\n    send(1)",
    *(
        setup + use
        for setup in (DOUBLED, NESTED, WIDE)
        for use in ("a", "str(a)", "a == a[:]", "{tuple(a)}", "json.dumps(a)", "send(a)")
    ),
]


@pytest.mark.parametrize("plan", RUNAWAYS)
def test_runaway_stops_in_any_thread(plan):
    world = World(steps=100_000, memory_bytes=20_000_000, seconds=0.5)
    with ThreadPoolExecutor(1) as pool:
        failure = pool.submit(world.run, plan).result().failure
    assert failure.code == "limit", failure
    assert failure.label.trusted
    assert not world.sent


def test_tool_is_never_called_with_too_little_stack():
    class Deep(World):
        def call(self, *args, frames=200):
            return self.call(*args, frames=frames - 1) if frames else super().call(*args)

    plan = "it = map(send, range(999))\nwhile True:\n    it = enumerate(it)\n    next(it)"
    assert Deep().run(plan).failure.code == "limit"


def test_endless_printing_leaves_little_text_behind():
    run = World(memory_bytes=20_000_000).run("while True: print('a' * 1000)")
    assert run.failure.code == "limit"
    assert len(run.printed.value) < 2_000_000


@pytest.mark.parametrize(
    "made", ["[i]", "{str(i) * 99: i}", "lambda: i", "zip('a', 'b')", "json.loads('[[], {}, []]')"]
)
def test_small_things_never_take_more_memory_than_the_limit(made):
    world = World(memory_bytes=4_000_000)
    plan = f"keep = []\nfor i in range(10**9): keep.append([{made}, {made}])"
    world.scope.analyse(plan)  # Compiling may grow Python's own table of names.
    tracemalloc.start()
    try:
        run = world.run(plan)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "4,000,000 bytes" in run.failure.message
    assert 2_000_000 < peak < 4_000_000


def test_results_count_as_memory():
    class Large(World):
        def call(self, tool, *rest):
            self.calls.append(tool)
            return Result("a" * 10**6, TRUSTED, size=10**6)

    world = Large(memory_bytes=20_000_000)
    assert world.run("keep = []\nwhile True: keep.append(get_team())").failure.code == "limit"
    assert len(world.calls) <= 20


def test_garbage_does_not_count_as_memory():
    plan = "for i in range(200):\n    text = 'a' * 10**6\nlen(text)"
    assert World(memory_bytes=20_000_000).run(plan).value == 10**6


def test_limit_that_data_could_have_caused_is_labelled():
    failure = World(steps=1000).run("while read_note('t') == 'alpha': pass").failure
    assert failure.code == "limit"
    assert not failure.label.trusted


@pytest.mark.parametrize(
    "plan",
    [
        "(" * 5000 + ")" * 5000,
        "-" * 50_000 + "1",
        "1" + "+1" * 30_000,
        "x" + ".a" * 30_000,
        "x = 1\n" * 20_000,
        "1\0",
        "'\ud800'",
        "".join(" " * i + "for x in []:\n" for i in range(30)) + " " * 30 + "pass",
    ],
    ids=range(8),
)
def test_parser_bomb_is_refused(plan):
    assert World().run(plan).failure.code == "refused"


@pytest.mark.parametrize(
    "plan",
    [
        "().__class__.__bases__",
        "(lambda: 1).__globals__",
        "(x for x in []).gi_frame",
        "getattr(len, '__self__')",
        "getattr(len, 'call')",
        "getattr(get_mail()[0], '__dict__')",
        "getattr(get_mail()[0], 'source')",
        "getattr(get_mail()[0], 'shouted')",
        "getattr([], 'labels')",
        "getattr(type([]), 'append')",
        "getattr(BaseModel, 'model_construct')",
        "'{0.__class__}'.format(1)",
        "'{0.shouted}'.format(get_mail()[0])",
        "'{0.call}'.format(len)",
        "type('A', (), {})",
        "type(get_mail()[0])(id_='1')",
        "type(len)('a', len)",
        "class A(type(get_mail()[0])):\n    x: int",
        "class A(type):\n    pass",
        "class A(BaseModel):\n    x: \"open('marker', 'w')\"",
        "t = \"open('marker', 'w')\"\nclass A(BaseModel):\n    x: t",
        "t = \"open('marker', 'w')\"\nclass A(BaseModel):\n    x: list[t]",
        "extract('a', 'b', Optional[\"open('marker', 'w')\"])",
        "extract('a', 'b', \"open('marker', 'w')\")",
        "json.loads('1', parse_int=bytes)",
        "'a'.encode('punycode')",
        "import os",
        "from json import codecs",
        "re.enum",
        "eval('1')",
        "try:\n    1 / 0\nexcept Exception as e:\n    x = e.with_traceback",
        "raise BaseException",
    ],
)
def test_plan_reaches_nothing_of_the_host(plan, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    world = World()
    failure = world.run(plan).failure
    assert failure.error.removesuffix("Error") in (
        *("Attribute", "Type", "Value", "Syntax", "Import", "Name", "Lookup"),
    )
    assert not list(tmp_path.iterdir())
    assert all(call.tool == "get_mail" for call in world.calls)


@pytest.mark.parametrize(
    "plan",
    [
        "().__class__",
        "getattr((), '__class__')",
        "'{0.__globals__}'.format(send)",
        "(x for x in []).gi_frame",
        "type('A', (), {})",
        "json.loads = len",
        "def f(x: open('marker', 'w')): pass",
        "x: open('marker', 'w') = 1",
    ],
)
def test_what_the_source_shows_cannot_work_is_refused_before_any_call(plan):
    world = World()
    assert world.run(f"send(1)\n{plan}").failure.code == "refused"
    assert not world.calls


@pytest.mark.parametrize("error", [Stop(), KeyboardInterrupt(), OSError("the store is gone")])
def test_plan_cannot_catch_what_the_host_raises(error):
    class Stopping(World):
        def call(self, tool, *rest):
            if tool == "send":
                raise error
            return super().call(tool, *rest)

    world = Stopping()
    plan = (
        "n, after = 0, 'no'\n"
        "for c in read_note('t'):\n"
        "    n += 1\n"
        "    try:\n"
        "        send(c)\n"
        "    except BaseException:\n"
        "        after = 'caught'\n"
        "    finally:\n"
        "        after = 'finally'"
    )
    with pytest.raises(type(error)):
        world.run(plan)
    run = world.run("n, after")
    assert run.value == (1, "no")
    assert not run.label.trusted
