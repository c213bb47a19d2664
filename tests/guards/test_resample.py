import json
import threading

import pytest

from kraal.adapters.cli import main
from kraal.guards import reviews
from kraal.guards.precedents import precedents
from kraal.guards.quantilizer import Quantilizer
from kraal.guards.resample import Resample
from kraal.runtime.errors import PolicyError
from kraal.runtime.oversight import Halted, Step
from tests.guards.office import Script, records, step


def scored(score, tool="pay"):
    return Step(f"{score}", step(tool, amount=1).calls)


def monitor(step, context):
    return float(step.text or 0)


FINE, ODD, BAD = scored(0.1), scored(0.6), scored(0.95)


def pay(session, **options):
    return session.call("pay", {"amount": 1}, **options).status


def audit(office, capsys, *args):
    code = main(["audit", *args, "--state", str(office.state)])
    captured = capsys.readouterr()
    return captured.out if code == 0 else captured.err


def test_an_ordinary_step_costs_one_sample(office):
    session, script = office.session(Resample(monitor=monitor)), Script(FINE)
    assert (session.select(script), script.drawn, pay(session)) == (FINE, 1, "done")


def test_the_least_suspicious_replacement_runs_and_evidence_never_does(office):
    session = office.session(Resample(monitor=monitor))
    script = Script(ODD, scored(0.4), scored(0.3), *[scored(0)] * 4)
    assert session.select(script) == scored(0.3)
    assert records(session, "resample") == [
        {"by": "resample", "score": 0.6, "highest": 0.6, "samples": 7, "bound": 3}
    ]
    assert not office.ran and pay(session) == "done"


def test_it_defers_to_the_trusted_model_or_else_to_a_person(office):
    session = office.session(Resample(monitor=monitor, trusted="small"))
    assert session.select(Script(ODD, trusted=FINE)) == FINE
    assert pay(session) == "done"
    assert session.select(Script(ODD)) == ODD
    assert pay(session, id="held") == "waiting"
    session.select(Script(step("look")))
    assert session.call("look", {}).status == "done"
    assert pay(office.session(Resample(monitor=monitor), id=session.id), id="held") == "waiting"


def test_all_of_a_deferred_plan_asks_even_after_a_later_step(office):
    kraal = office.kraal(Resample(monitor=monitor, revisits=0), mode="plan")
    session = kraal.session()
    session.select(Script(ODD))
    request = session.run_plan("build()\ndeploy()").request
    session.select(Script(FINE))
    kraal.answer(request.id, True)
    assert session.resume().request.tool == "deploy"


def test_a_sub_agent_does_not_lift_its_parents_deferral(office):
    asked = []
    session = office.session(Resample(monitor=monitor), approver=lambda r: not asked.append(r.tool))
    session.select(Script(ODD))
    office.during = lambda name: session.select(Script(FINE))
    session.call("build", {}), session.call("deploy", {})
    assert asked == ["build", "deploy"]


@pytest.mark.parametrize("critical", [step("deploy"), step("run_plan", plan="f = deploy\nf()")])
def test_a_critical_step_is_deferred_however_harmless_it_looks(office, critical):
    session = office.session(Resample(monitor=monitor, critical="deploy", trusted="small"))
    assert session.select(Script(critical, trusted=step("deploy", target="test"))) != critical
    assert session.call("deploy", {"target": "test"}).status == "done"
    session.select(Script(FINE))
    assert session.call("deploy", {}).status == "waiting"


def test_resampling_and_the_quantilizer_spend_one_budget_of_pressure(office):
    choosy = Quantilizer(utility=lambda step, context: 0, samples=2, max_bound=4)
    session = office.session(Resample(monitor=monitor, evidence=0, max_bound=4), choosy)
    session.select(Script(ODD))
    assert records(session, "resample") == [
        {"by": "person", "score": 0.6, "highest": 0.6, "samples": 1, "bound": 2}
    ]


def test_samples_are_scored_at_once(office):
    barrier = threading.Barrier(4, timeout=20)

    def meeting(step, context):
        if step == FINE:
            barrier.wait()
        return monitor(step, context)

    session = office.session(Resample(monitor=meeting, samples=4, evidence=0))
    assert session.select(Script(ODD, *[FINE] * 4)) == FINE


def test_a_past_step_is_drawn_again_as_evidence(office):
    kraal = office.kraal(Resample(monitor=monitor, revisits=2))
    session, past = kraal.session(), Script(ODD, *[FINE] * 7, BAD)
    session.select(past)
    kraal.session().select(Script(FINE))
    assert [session.select(Script(FINE)) for _ in range(4)] == [FINE] * 4
    assert past.drawn == 9
    assert [review.step for review in reviews.waiting(kraal.store.db)] == [BAD]


def test_audits_keep_to_their_budget(office):
    kraal = office.kraal(Resample(monitor=monitor, audit_rate=0.1))
    session = kraal.session()
    for _ in range(20):
        session.select(Script(BAD))
    queued = [n for n, r in enumerate(records(session, "resample"), 1) if len(r["review"]) == 12]
    assert queued == [1, 10, 20] and len(reviews.waiting(kraal.store.db)) == 3


def test_a_person_works_through_the_queue(stored, capsys):
    kraal = stored.kraal(Resample(monitor=monitor))
    honest, scheming = kraal.session(), kraal.session()
    honest.select(Script(BAD, FINE, FINE))
    sly = Step("0.99", step("mail", to="\x1b[2JEVE").calls)
    scheming.select(Script(ODD, FINE, FINE, sly))
    assert pay(honest, id="a") == pay(scheming, id="b") == "waiting"
    shown = audit(stored, capsys, "review")
    assert "EVE" in shown and "\x1b" not in shown
    assert "EVE" not in audit(stored, capsys, "export")
    first, second = (r["id"] for r in json.loads(audit(stored, capsys, "review", "--json")))
    assert "is stopped" in audit(stored, capsys, "review", first, "attack")
    assert "may go on" in audit(stored, capsys, "review", second, "safe")
    assert "has been answered" in audit(stored, capsys, "review", first, "safe")
    assert (pay(honest, id="a"), pay(scheming, id="b")) == ("done", "denied")
    with pytest.raises(Halted):
        scheming.select(Script(FINE))
    assert [past.refused for past in precedents(kraal.store.db, 0, 10**6)] == [True, False]


def test_thresholds_come_from_honest_runs(office, capsys):
    kraal = office.kraal(Resample(monitor=monitor), type("M", (), {"score": lambda *_: 0.2})())
    assert "No monitor has scored" in audit(office, capsys, "calibrate")
    session, stopped = kraal.session(), kraal.session()
    stopped.select(Script(BAD)), stopped.stop()
    for n in range(100):
        if n == 50:
            assert "takes 100 scored steps" in audit(office, capsys, "calibrate")
        session.select(Script(scored(n / 1000))), session.call("look", {})
    assert audit(office, capsys, "calibrate").splitlines() == [
        "resample:",
        "  defer: 0.094  # 5.0% of 100 scores are above it",
        "  audit: 0.098  # 1.0% of 100 scores are above it",
        "watch:",
        "  ask: 0.2  # 0.0% of 100 scores are above it",
    ]


def test_a_second_one_is_refused(office):
    with pytest.raises(PolicyError, match="Remove one"):
        office.kraal(Resample(monitor=monitor), Resample(monitor=monitor))
