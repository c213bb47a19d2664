"""Labels are precise as well as sound."""

import pytest

from kraal.runtime.labels import PRIVATE, TRUSTED, Label, Labelled, Level
from tests.plan.world import ALPHA, BE, World

SETUP = "t = read_note('t')\nh = t == 'alpha'\nmail = get_mail()\n"
ANN = frozenset({"ann@x.example", "me@x.example"})

TRUSTED_RESULTS = [
    "[t, 'a'][1]",
    "{'a': t, 'b': 1}['b']",
    "len([t, t])",
    "x = t\nx = 1\nx",
    "a, b = t, 1\nb",
    "[k for k in {'a': t}]",
    "a, b = [1], [2]\nif h: a.append(3)\nb",
    "team = ['ann']\nif h: send(team)\nfor m in mail: m.body += '!'\nteam",
    "a, b = [1], [2]\nx = a if h else b\na",
    "cfg, by = {'to': ['ann']}, {}\nfor m in mail: by.setdefault(m.sender, []).append(1)\ncfg",
    "a, out = [1], []\ndef add(x): out.append(x)\nif h: add(1)\na",
    "def first(a, b): return a\nfirst(1, t)",
    "class P(BaseModel):\n    a: str\n    b: str\nP(a=t, b='x').b",
    "try: n = int(t)\nexcept ValueError: n = 0\nx = 1\nx",
    "try: n = int('x')\nexcept ValueError: n = 0\nn",
    "n = 0\nfor x in [t, t]: n += 1\nn",
]
SELECTED_RESULTS = [
    "'a' if h else 'b'",
    "['a', 'b'][h]",
    "{'alpha': 'x'}.get(t, 'y')",
    "(1 if h else 2) * 10 + 1",
    "date(2024, 1, 1) + timedelta(days=1 if h else 2)",
    "n = 0\nfor c in t: n += 1\nn",
    "mail[0].sender",
    "str(mail[0].id_)",
    "get_dicts()[0]['sender']",
    "get_dicts()[0].get('id_')",
    "mail[0].model_dump()['sender']",
    "[m.sender for m in mail if t in m.body]",
    "[m for m in mail if not m.read][0].sender",
    "sorted(mail, key=lambda m: m.body)[-1].sender",
    "max(mail, key=lambda m: len(m.body)).id_",
    "next(m for m in mail if 'Pay' in m.body).sender",
    "list(filter(lambda m: m.read, mail))[0].sender",
    "sorted({m.sender for m in mail})",
    "list({m.sender: m.body for m in mail})",
    "out = []\nfor m in mail:\n    if m.read: out.append(m)\n[m.sender for m in out]",
    "a, b = [1], [2]\nx = a if h else b\nx.append(3)\nb",
    "a = [1]\nif not h: a.append(2)\nif h: a.append(2)\na",
    "x = 0\ntry:\n    int(t)\n    x = 1\nexcept ValueError: pass\nx",
    "x = 0\ntry: read_note('t')\nexcept KeyError: x = 1\nx",
]
UNTRUSTED_RESULTS = [
    "mail[0].body",
    "mail[0].sender + '.evil'",
    "mail[0].sender[1:]",
    "f'{mail[0].id_}'",
    "'abc'[h]",
    "chr(97 if h else 98)",
    "''.join({'a': 'a'}.get(c, 'b') for c in t)",
    "''.join(['a' for c in t])",
    "s = ''\nfor c in t:\n    if c == 'a': s += 'a'\n    else: s += 'b'\ns",
    "list(dict(**{t: 1}))[0]",
    "(lambda **named: list(named)[0])(**{t: 1})",
    "class A(BaseModel):\n    x: str = t\nA().x",
    "class A(BaseModel):\n    x: str = t\ntype(A(x=''))().x",
    "extract('Copy it', 'alpha', Literal['alpha', t])",
]


@pytest.mark.parametrize("notes", [ALPHA, BE], ids=["alpha", "be"])
@pytest.mark.parametrize(
    ("plan", "level"),
    [(plan, Level.TRUSTED) for plan in TRUSTED_RESULTS]
    + [(plan, Level.SELECTED) for plan in SELECTED_RESULTS]
    + [(plan, Level.UNTRUSTED) for plan in UNTRUSTED_RESULTS],
)
def test_level(plan, level, notes):
    run = World(notes).run(SETUP + plan)
    assert run.failure is None
    assert run.label.level is level


def sent(plan):
    world = World()
    assert world.run(SETUP + plan).failure is None
    return world.sent


@pytest.mark.parametrize(
    "plan",
    [
        "if h: send(['boss'])",
        "if h:\n    to = ['boss']\n    to.append('cy')\n    send(to)",
        "for c in t:\n    to = 'bo' + 'ss'\n    send(to)",
        "def tell(to): send(to)\nif h: tell('boss')",
        "def tell():\n    if not h: return\n    send('boss')\ntell()",
        "for i in range(2):\n    if not h: continue\n    send('boss')",
        "h and send('boss')",
        "try: int(t)\nexcept ValueError: send('boss')",
        "try:\n    len(t) / len(t)\n    send('boss')\nexcept ZeroDivisionError: pass",
        "(send if h else print)('boss')",
        "list(map(lambda c: send('boss'), t))",
    ],
)
def test_condition_goes_in_control_and_not_in_arguments(plan):
    call = sent(plan)[-1]
    assert call.args[0].label is TRUSTED
    assert not call.site.control.trusted
    assert call.site.control.readers == PRIVATE


def test_control_ends_where_branches_join_and_progress_does_not():
    world = World()
    world.run("send(0)\nif read_note('t') == 'be': raise ValueError\nsend(1)")
    world.run("x = read_note('n')")
    world.run("send(2)\n1 / int(x)\nsend(3)")
    assert all(call.site.control is TRUSTED for call in world.sent)
    assert [call.site.progress.trusted for call in world.sent] == [True, False, True, False]


@pytest.mark.parametrize(
    "plan",
    [
        "def f(i, s):\n    if i == len(t): send(s)\n    else: f(i + 1, s + 'a')\nf(0, '')",
        "s = ''\nfor c in t:\n    s += 'a'\n    send(s)",
        "s = ''\nwhile len(s) < len(t):\n    s += 'a'\n    send(s)",
        "s = ['']\nfor c in t:\n    s[0] += 'a'\n    send(s[0])",
        "s = ''\ndef add():\n    global s\n    s += 'a'\n    send(s)\nfor c in t: add()",
    ],
)
def test_text_cannot_be_spelt_under_a_condition(plan):
    assert sent(plan)[-1].args[0].label.level is Level.UNTRUSTED


@pytest.mark.parametrize(
    "plan",
    [
        "for e in mail: send([e.sender], e.body)",
        "for e in get_dicts(): send([e['sender']], e['body'])",
        "n = 0\nfor e in mail:\n    n += 1\n    if 'Pay' in e.body and not e.read:\n"
        "        send([e.sender], f'Re: {e.body}')",
        "for e in mail:\n    if e.read: continue\n    to = []\n    to.append(e.sender)\n"
        "    send(to, e.body)",
        "for i, e in enumerate(mail): send([e.sender], e.body)",
        "for e in mail[:2]: send([e.sender], e.body)",
        "for e in [m for m in mail if not m.read]: send([e.sender], e.body)",
        "def reply(e): send([e.sender], e.body)\nfor e in mail: reply(e)",
        "for e in mail:\n    try: send([e.sender], e.body)\n    except Exception: pass",
        "groups = {}\nfor e in mail:\n    groups.setdefault(e.sender, []).append(e.id_)\n"
        "    send([e.sender], e.body)",
    ],
)
def test_record_keeps_its_own_readers_in_a_loop(plan):
    calls = sent(plan)
    assert len(calls) > 1
    for call in calls:
        to, body = call.args
        readers = {*to.value, "me@x.example"}
        assert to.label.readers == body.label.readers == call.site.control.readers == readers
        assert (to.label.level, body.label.level) == (Level.SELECTED, Level.UNTRUSTED)


@pytest.mark.parametrize(
    ("plan", "readers"),
    [
        ("mail[0].body", ANN),
        ("mail[0].body + mail[1].body", {"me@x.example"}),
        ("len(mail)", PRIVATE),
        ("[m for m in mail if not m.read][0].body", PRIVATE),
        ("n = 0\nfor m in mail: n += 1\nn", PRIVATE),
        ("for m in mail: pass\nm.body", PRIVATE),
        ("for i, m in enumerate(mail): send(i)\ni", PRIVATE),
        ("(mail if len(mail) > 1 else [])[0].body", PRIVATE),
        ("if len(mail) > 9: mail[0].body = ''\nmail[0].body", PRIVATE),
    ],
)
def test_readers(plan, readers):
    assert World().run(SETUP + plan).label.readers == readers


def test_printed_text_covers_what_was_not_printed():
    world = World()
    assert world.run(SETUP + "print(1)").printed == ("1\n", TRUSTED)
    assert not world.run("if not h: print(1)").printed.label.trusted
    assert world.run("print(2)").printed == ("2\n", TRUSTED)


def test_handle_keeps_its_fine_labels():
    world = World()
    world.run("{'note': read_note('t'), 'mail': get_mail(), 'n': 1}")
    world.scope.keep("result_1")
    assert world.run("result_1['n']").label is TRUSTED
    assert world.run("result_1['mail'][0].body").label.readers == ANN


def test_bound_value_has_its_label_throughout():
    world, label = World(), Label(["user#1"], Level.UNTRUSTED, PRIVATE)
    world.scope.bind("given", Labelled({"a": ["x"]}, label))
    assert world.run("given['a'][0]").label is label


def test_labels_do_not_grow_with_the_number_of_calls():
    class Numbering(World):
        def call(self, tool, args, kwargs, site):
            result = super().call(tool, args, kwargs, site)
            return type(result)(1, Label([f"{tool}#{len(self.calls)}"], Level.UNTRUSTED))

    run = Numbering().run("sum(send() for _ in range(100))")
    assert run.label.sources == {"send#*"}
