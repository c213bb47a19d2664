"""What a failure tells the planner, and what lasts from run to run."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Annotated, Any, Literal

import pytest

from kraal.runtime.labels import TRUSTED
from kraal.runtime.plan import Scope, type_text
from kraal.runtime.results import Result
from tests.plan.world import BE, Mail, World


@pytest.mark.parametrize(
    ("plan", "words"),
    [
        ("red_note('t')", "did you mean 'read_note'"),
        ("[].apend(1)", "did you mean 'append'"),
        ("get_mail()[0].subjet", "its fields are id_, sender"),
        ("get_mail()[0].shouted", "its fields are"),
        ("[m.text for m in get_mail()]", "its fields are"),
        ("for m in sorted(get_mail(), key=id_of): m.text\nid_of = 1", "its fields are"),
        ("sum(m.size for m in get_mail())", "its fields are"),
        ("get_mail()[0]['body']", "write .body"),
        ("get_mail().sender", "list[Mail] has no attribute"),
        ("get_dicts()[0].sender", "write ['sender']"),
        ("read_note('t').body", "str has no attribute"),
        ("math.sqr(2)", "did you mean 'sqrt'"),
        ("import requests", "tools need no import"),
        ("with x: pass", "call the tools directly"),
        ("match 1:\n    case 1: pass", "use if and elif"),
        ("return 1", "the last expression is the result"),
        ("add = [].append", "write lambda"),
        ("class A(BaseModel): x: int; print(1)", "only fields"),
        ("x = = 1", "invalid syntax"),
    ],
)
def test_refusal_comes_first_and_says_how_to_rewrite(plan, words):
    world = World()
    failure = world.run("send(1)\n" + plan).failure
    assert (failure.code, failure.line, failure.label) == ("refused", 2, TRUSTED)
    assert words in failure.message
    assert not world.calls


@pytest.mark.parametrize(
    "plan", ["1 / 0", "[t][5]", "{'a': t}['b']", "len(3)", "(lambda x: x)(t, t)", "'a' + 1"]
)
def test_failure_that_depends_on_no_hidden_data_is_trusted(plan):
    failure = World().run("t = read_note('t')\n" + plan).failure
    assert (failure.code, failure.line, failure.label) == ("error", 2, TRUSTED)


@pytest.mark.parametrize(
    "plan",
    [
        "if t: 1 / 0",
        "for c in t: raise ValueError('constant')",
        "sorted([1, 2], key=lambda x: t if x == 1 else x)",
        "sum(x for x in [t])",
        "list(map(int, [t]))",
        "int(*[t])",
        "dict([t])",
        "getattr(1, t)",
        "'{:d}'.format(t)",
        "('{' + t + '}').format()",
        "read_note('missing')",
        "extract('A number', t, int)",
        "if not t: x = 1\nx",
        "try: int(t)\nexcept ValueError: 1 / 0",
        "try: int(t)\nfinally: pass",
        "class A(BaseModel): x: int\nA(x=t)",
    ],
)
def test_failure_that_depends_on_hidden_data_is_labelled(plan):
    failure = World().run("t = read_note('t')\n" + plan).failure
    assert failure.code == "error"
    assert not failure.label.trusted


def test_failure_hides_how_far_its_statement_got_and_keeps_the_rest():
    world = World(BE)
    plan = (
        "t, to = read_note('t'), 'boss'\n"
        "def double(x): return 2 * x\n"
        "for letter in 'abc':\n"
        "    print(letter)\n"
        "    assert letter != t[0]"
    )
    run = world.run(plan)
    assert run.failure.line == 5
    assert not run.printed.label.trusted
    assert not world.run("letter").label.trusted
    assert world.run("double(to)").label is TRUSTED


def test_refused_plan_leaves_nothing_behind():
    world = World()
    world.run("len = 1\nnope")
    assert world.run("len('ab')").value == 2


def test_later_plan_cannot_change_what_a_function_was_compiled_against():
    world = World()
    world.run("def total(xs): return sum(xs)")
    assert "use another name" in world.run("sum = 0").failure.message
    assert world.run("total([1, 2])").value == 3


def test_plan_can_catch_that_the_data_lack_it():
    plan = "try: n = extract('A number', 'words', int)\nexcept NotFoundInData: n = 0\nn"
    assert World().run(plan).value == 0


@pytest.mark.parametrize(
    ("plan", "declared"),
    [
        ("get_mail()", "list[Mail]"),
        ("m = get_mail()\n[x.sender for x in m if x.read]", "list[str]"),
        ("max(get_mail(), key=lambda m: m.body).recipients", "list[str]"),
        ("class A(BaseModel):\n    to: list[str]\nextract('x', read_note('t'), A).to", "list[str]"),
        ("x = 1\nif read_note('t'): x = 'a'\nx", None),
        ("m = get_mail()\nm.append(1)\nm[-1]", None),
    ],
)
def test_declared_type_comes_from_the_source_alone(plan, declared):
    run = World().run(plan)
    assert (run.failure, run.declared) == (None, declared)


@pytest.mark.parametrize(
    ("declared", "text"),
    [
        (Any, "Any"),
        (dict[str, Annotated[float, "euros"]] | None, "dict[str, float] | None"),
        (tuple[Mail, ...], "tuple[Mail, ...]"),
        (Literal["a", 1], "Literal['a', 1]"),
        ({"type": "array", "items": {"type": ["string", "null"]}}, "list[str | None]"),
        ({"type": "object", "properties": {"id": {"type": "integer"}}}, '{"id": int}'),
        ({"$ref": "#/$defs/A", "$defs": {"A": {"properties": {"a": {"$ref": "#/$defs/A"}}}}}, "A"),
    ],
)
def test_type_text(declared, text):
    assert type_text(declared) == text


@dataclass(frozen=True, slots=True)
class Point:
    x: list[int]


@pytest.mark.parametrize("make", [Point, SimpleNamespace])
def test_dataclasses_and_namespaces_are_records(make):
    given = make(x=[1])
    host = SimpleNamespace(call=lambda *_: Result(given, TRUSTED))
    run = Scope({"get": Any}).run("p = get()\np.x.append(2)\np, str(p)", host)
    assert run.value == (make(x=[1, 2]), repr(make(x=[1, 2])))
    assert given.x == [1]
