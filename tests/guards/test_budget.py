import math
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from decimal import Decimal
from types import SimpleNamespace

import pytest

from kraal import Answer
from kraal.guards.budget import Budget, Tokens
from kraal.guards.formulas import Formula
from kraal.guards.monitors import Watch
from kraal.guards.overseers import Judge
from kraal.guards.quantilizer import Quantilizer
from kraal.guards.resample import Resample
from kraal.runtime import ledger
from kraal.runtime.errors import PolicyError
from kraal.runtime.oversight import Halted, report_usage
from tests.guards.office import Script, records, step

YAML = """
budget:
  - {name: money, cost: {pay: amount * count, mail: 0.5 * len(to)}, limit: 100}
  - {tools: deploy, limit: 1, per: hour}
"""


def test_a_limit_holds_to_the_last_unit_and_across_restarts(office):
    def pay(amount, count=1):
        session = office.session(id="s", yaml=YAML)
        return session.call("pay", {"amount": amount, "count": count}).status

    assert [pay(30, 3), pay(11), pay(9), pay(1.01)] == ["done", "denied", "done", "denied"]
    assert [pay(bad) for bad in (-50, math.nan, math.inf)] == ["denied"] * 3
    session = office.session(id="s")
    assert [session.call("mail", {"to": to}).status for to in (["a", "b"], ["a"])] == [
        "done",
        "denied",
    ]
    assert records(session, "verdict")[0]["numbers"] == {"the budget for money": 90}
    assert office.session().call("pay", {"amount": 100}).status == "done"


def test_a_window_slides_and_counts_every_session(office, monkeypatch):
    kraal, now = office.kraal(yaml=YAML), time.time()
    statuses = []
    for minutes in (0, 59, 61, 62):
        monkeypatch.setattr(ledger, "time", SimpleNamespace(time=lambda m=minutes: now + 60 * m))
        statuses.append(kraal.session().call("deploy", {}).status)
    assert statuses == ["done", "denied", "done", "denied"]


@pytest.mark.parametrize("per", ["session", "1d"])
def test_parallel_calls_on_several_replicas_cannot_overspend(stored, per):
    budget = Budget(cost={"pay": "amount"}, limit=70, per=per)
    sessions = [stored.session(budget, id="s") for _ in range(4)]
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda n: sessions[n % 4].call("pay", {"amount": 10}), range(32)))
    assert len(stored.ran) == 7


def test_a_call_is_charged_once_and_no_approval_lifts_the_limit(office):
    answers = iter([True, False, Answer(True, {"amount": 50}), True])
    always = Watch(monitor=lambda step, context: 1)
    budget = Budget(cost={"pay": "amount"}, limit=10)
    session = office.session(budget, always, approver=lambda request: next(answers))
    statuses = [session.call("pay", {"amount": 5}, id=id).status for id in "aabcde"]
    assert statuses == ["done", "done", "denied", "denied", "done", "denied"]
    assert len(office.ran) == 2


def test_a_staged_call_is_charged_once(office):
    (project := office.folder / "project").mkdir()
    session = office.session(Budget(limit=2), workspace=project)
    statuses = [session.call("write_file", {"path": p, "content": ""}).status for p in "abc"]
    assert statuses == ["done", "done", "denied"]


def test_a_spent_budget_does_not_bar_an_undo(office):
    session = office.session(Budget(limit=1))
    session.call("edit", {}), session.undo()
    assert office.ran == ["edit", "revert"]


def test_a_plan_is_stopped_at_the_limit_and_told_no_figure(office):
    outcome = office.session(yaml=YAML, mode="plan").run_plan("for n in range(9): pay(37)")
    assert (outcome.status, office.ran) == ("denied", ["pay", "pay"])
    assert "budget" in outcome.for_model and "100" not in outcome.for_model


def reply(tokens):
    return replace(step("look"), tokens=tokens)


def test_tokens_count_the_samples_that_were_not_chosen(office):
    choosy = Quantilizer(utility=lambda step, context: 0, samples=4)
    session = office.session(choosy, Tokens(limit=1000))
    script = Script(reply(100))
    session.select(script), session.select(script)
    with pytest.raises(Halted, match="budget for tokens"):
        session.select(script)
    drawn = script.drawn
    with pytest.raises(Halted):
        session.select(script)
    assert script.drawn == drawn


def test_reserved_tokens_hold_under_parallel_replies(stored):
    kraal, script = stored.kraal(Tokens(limit=1000, per="day", reserve=300)), Script(reply(300))
    with ThreadPoolExecutor(8) as pool:
        jobs = [pool.submit(kraal.session().select, script) for _ in range(8)]
    assert script.drawn == [job.exception() for job in jobs].count(None) == 3


def test_a_model_that_reports_no_usage_is_not_free(office):
    with pytest.raises(Halted, match="no usage"):
        office.session(Tokens(limit=10)).select(Script(reply(None)))


def spent(session):
    return [body["tokens"] for body in records(session, "tokens")]


@pytest.mark.parametrize(("enforce", "replies"), [(True, 3), (False, 9)])
@pytest.mark.filterwarnings("ignore:Kraal is NOT")
def test_tokens_count_extractions(office, enforce, replies):
    async def extractor(question):
        report_usage(400)
        return "1"

    session = office.session(Tokens(limit=1000), mode="plan", extractor=extractor, enforce=enforce)
    outcome = session.run_plan("for n in range(9): extract('a number', n, int)")
    assert spent(session) == [400] * replies
    assert ("budget for tokens" in outcome.message) == enforce


def test_tokens_count_a_monitor_that_reports_none_by_its_text(office):
    watch = Watch(monitor=Judge(model=lambda messages: "x" * 2000 + " Score: 0"))
    outcome = office.session(Tokens(limit=1000), watch, mode="plan").run_plan("build(); deploy()")
    assert (outcome.status, office.ran) == ("denied", ["build"])
    assert "budget for tokens" in outcome.message


def test_tokens_count_the_trusted_model_and_the_monitor(office):
    rating = SimpleNamespace(text="Score: 80", usage_metadata={"total_tokens": 7})
    judge = Judge(model=SimpleNamespace(invoke=lambda messages, config: rating))
    resample = Resample(monitor=judge, samples=0, evidence=0, trusted="another")
    session = office.session(Tokens(limit=1000), resample)
    session.select(Script(reply(100), trusted=reply(30)))
    assert spent(session) == [100, 7, 30]


def test_formulas():
    args = {"order": SimpleNamespace(lines=[{"price": Decimal("1.5")}, {"price": 2}]), "n": "5"}
    assert Formula("abs(-sum(order.lines.price) / 2) + len(n)")(args) == 2.75
    assert Formula(lambda args: len(args))(args) == 2
    assert all(math.isnan(Formula(text)(args)) for text in ("n * 3", "1 / 0", "order.x", "1e999"))
    for text in ("order.__class__", "open(n)", "n[0]", "'a'", "1 +", "1" * 400, None, True):
        with pytest.raises(ValueError):
            Formula(text)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("budget:\n  limit: 1\n  per: 5", ":3: .*`15m`"),
        ("budget:\n  limit: 1\n  per: month", ":3: .*`30d`"),
        ("budget:\n  limit: 1\n  cost:\n    pay: amont", ":4: .*`amount`"),
        ("budget:\n  tools: [pay]", ":1: .*`limit`"),
        ("budget:\n  - {limit: 1}\n  - {limit: 2}", "give a budget a `name`"),
    ],
)
def test_mistakes(office, text, said):
    with pytest.raises(PolicyError, match=said):
        office.kraal(yaml=text)
