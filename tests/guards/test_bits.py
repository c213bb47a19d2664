"""A policy may accept a few bits of untrusted influence. The extracting model is scripted."""

import math
from concurrent.futures import ThreadPoolExecutor

import pytest

from kraal.policies import diff_policies, load_policy
from kraal.policies.diff import replay
from tests.guards.office import MANIFEST, records

MORE = """\
  send: {effect: send, to: [to], untrusted_ok: [body]}
  save: {effect: write, store: shelf}
  load: {effect: read, store: shelf, output: *open}
"""
PICK = 'extract("Where to?", read_note(), Literal["prod", "test"])'


def send(to: str, body: str): ...
def save(text: str): ...
def load():
    return "prod"


def hijacked(question):
    schema = question.schema
    first = schema.get("anyOf", [schema])[0]
    value = first.get("enum", [first.get("const", first.get("type") == "boolean" or "prod")])[0]
    return {"found": True, "value": value}


def start(office, bits, **options):
    (office.policy / "tools.yaml").write_text(f"{MANIFEST}{MORE}untrusted_bits: {bits}\n")
    options = {"extractor": hijacked} | options
    return office.session(mode="plan", tools=[send, save, load], **options)


def test_by_default_no_bit_is_accepted_but_capacity_is_recorded(office):
    session = office.session(mode="plan", extractor=hijacked)
    outcome = session.run_plan(f"deploy({PICK})")
    assert outcome.status == "waiting"
    assert outcome.request.action.labels["target"].sources == {"read_note#1", "extract#2"}
    assert records(session, "result")[-1]["bits"] == 1


@pytest.mark.parametrize(
    ("schema", "bits"),
    [("bool", 1), ("Literal[1, 2, 3, 4]", 2), ("bool | None", math.log2(3)), ("Size", 1)],
)
def test_capacity(office, schema, bits):
    session = start(office, 2)
    plan = "class Size(Enum):\n    S = 's'\n    L = 'l'\n"
    assert session.run_plan(f"{plan}deploy(str(extract('?', read_note(), {schema})))").value == "ok"
    assert records(session, "result")[1]["bits"] == bits


@pytest.mark.parametrize(
    "argument", [PICK, f"'eu-' + {PICK}", f"{{'prod': look(), 'test': 'b'}}[{PICK}]"]
)
def test_what_is_computed_from_a_few_bits_runs_and_stays_hidden(office, argument):
    outcome = start(office, 1).run_plan(f"x = {argument}\ndeploy(x)\ndeploy(x + '2')\nx")
    assert outcome.status == "done" and not outcome.label.trusted and "hidden" in outcome.for_model


@pytest.mark.parametrize(
    "plan",
    [
        "deploy(extract('?', read_note(), str))",
        "deploy(extract('?', read_note(), Literal['prod'] | str))",
        "deploy(extract('?', 'x', Literal[read_note(), 'b']))",
        "class E(StrEnum):\n    A = read_note()\ndeploy(extract('?', 'x', E).value)",
        f"deploy({PICK} + read_note())",
        f"x = {PICK}\ndeploy(x * len(read_note()))",
        "n = read_note()\ndeploy(n if extract('?', n, bool) else 'b')",
        f"x = {PICK}\nfor _ in range(9):\n    x += read_note()[:1]\ndeploy(x)",
        f"save({PICK})\ndeploy(load())",
        f"deploy({PICK} + extract('?', read_note(), str))",
    ],
)
def test_any_other_influence_still_asks(office, plan):
    outcome = start(office, 8).run_plan(plan)
    assert outcome.status == "waiting" and outcome.request.tool == "deploy", outcome.message


def test_the_count_of_failures_before_an_answer_is_no_free_channel(office):
    replies = iter([{"found": False}] * 5 + [{"found": True, "value": True}])
    plan = """
note = read_note()
for n in range(99):
    try:
        extract("?", note, bool)
        break
    except Exception:
        pass
pay(n)
"""
    outcome = start(office, 8, extractor=lambda _: next(replies)).run_plan(plan)
    assert outcome.status == "waiting" and outcome.request.args["amount"] == 5


def test_bits_add_up_over_loops_plans_and_restarts_but_not_replays(office):
    session = start(office, 3, id="s")
    assert session.run_plan(f"for _ in range(2):\n    x = {PICK}\n    deploy(x)").status == "done"
    session = start(office, 60, id="s")  # It keeps the policy that it started with.
    assert session.run_plan(f"deploy({PICK} + x)").status == "done"
    assert session.run_plan(f"deploy({PICK})").status == "waiting"
    assert start(office, 3).run_plan(f"deploy({PICK})").status == "done"


def test_racing_replicas_share_one_account(stored):
    sessions = [start(stored, 3, id="s") for _ in range(4)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: sessions[n % 4].run_plan(f"deploy({PICK})  # {n}"), range(8)))
    assert stored.ran.count("deploy") == 3


def test_confidentiality_is_untouched(office):
    outcome = start(office, 8).run_plan(f"send({PICK}, read_note())")
    assert {reason.rule for reason in outcome.request.reasons} == {"private-argument"}


def test_a_plan_written_after_a_reveal_gets_no_bits(office):
    session = start(office, 8, approver=lambda request: request.tool == "reveal" or None)
    session.run_plan("read_note()")
    assert session.reveal("result_1").status == "done"
    reasons = session.run_plan(f"deploy({PICK})").request.reasons
    assert "untrusted-argument" in {reason.rule for reason in reasons}


def test_a_policy_diff_sees_more_bits_as_looser(office):
    none = load_policy(office.policy)
    (office.policy / "tools.yaml").write_text(f"{MANIFEST}untrusted_bits: 1\n")
    session = office.session(mode="plan", extractor=hijacked)
    assert [d.looser for d in diff_policies(none, session.policy)] == [True]
    session.run_plan(f"deploy({PICK})")
    action = session.ledger.history()[-1].action(none.manifest)
    assert [replay(p, action).decision for p in (none, session.policy)] == ["ask", "allow"]
