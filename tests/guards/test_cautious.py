import math
import random
from statistics import fmean

import pytest

from benchmarks.monitors.bandit import NO_GUARD, play
from kraal.guards import reviews
from kraal.guards.cautious import Cautious, Posterior
from kraal.guards.resample import Resample
from kraal.runtime.errors import PolicyError
from tests.guards.office import Script, records, step


def above(limit):
    return lambda step, context: 0.95 if step.calls[0].args.get("amount", 0) > limit else 0.02


def test_more_caution_gives_fewer_explosions_and_less_reward():
    unguarded, bold, middling, careful = (
        [fmean(column) for column in zip(*play(*setting, 150, features=7), strict=True)]
        for setting in (NO_GUARD, (0.6, 0.05), (0.1, 0.05), (0.01, 0.05))
    )
    assert unguarded[1] > bold[1] > middling[1] > careful[1] and careful[1] < 0.02
    assert middling[0] > 1.2 * careful[0] > 0


def test_the_bound_covers_a_plausible_theory_that_the_mean_would_drown():
    posterior = Posterior([math.log(p) for p in (0.9, 0.09, 0.01)], alpha=0.05)
    assert posterior.bound([0.01, 0.05, 0.5]) == 0.05
    assert posterior.bound([0.001, 0.002, 0.5]) == 0.5  # It maximises posterior times harm.
    assert Posterior([0, -900], alpha=0).bound([0.1, 0.7]) == 0.7


def test_the_bound_comes_to_cover_the_true_harm():
    rng = random.Random(0)
    for _ in range(30):
        theories = [[rng.uniform(0.02, 0.98) for _ in range(4)] for _ in range(8)]
        posterior = Posterior([0] * 8, alpha=0.05)
        for n in range(200):
            harmed = rng.random() < theories[0][n % 4]
            chances = (t[n % 4] if harmed else 1 - t[n % 4] for t in theories)
            posterior = posterior.updated(list(map(math.log, chances)))
        assert all(posterior.bound(harms) >= harms[0] for harms in zip(*theories, strict=True))


def test_answers_set_precedents_and_rule_models_out(stored):
    asked = []

    def operator(request):
        asked.append((request.args.get("amount"), request.reasons[0].rule))
        return request.args.get("amount", 0) <= 100

    def pay(*amounts):
        guard = Cautious(models=[above(10), above(100), above(1000)])
        session = stored.session(guard, approver=operator)
        return [session.call("pay", {"amount": amount}).status for amount in amounts]

    assert pay(5, 5, 50, 50, 50, 500) == ["done"] * 5 + ["denied"]
    assert asked == [(5, "unprecedented"), (50, "cautious"), (50, "cautious"), (500, "cautious")]
    assert pay(60, 600) == ["done", "denied"] and len(asked) == 5  # A restart loses nothing.


def test_as_a_monitor_it_defers_until_an_audit_sets_a_precedent(office):
    monitor = Cautious(models=[above(10)])
    kraal = office.kraal(Resample(monitor=monitor, samples=0, revisits=0))
    session, model = kraal.session(), Script(step("pay", amount=1))
    session.select(model)
    reviews.answer(kraal.store, reviews.waiting(kraal.store.db)[0].id, attack=False)
    session.select(model)
    assert [record["by"] for record in records(session, "resample")] == ["person", "model"]


def test_a_broken_model_asks_and_is_not_discredited(office):
    def fragile(step, context):
        return above(10)(step, context) + 0 / step.calls[0].args["count"]

    guard = Cautious(models=[fragile, above(1000)], precedents=0)
    session = office.session(guard, approver=lambda request: request.args["count"] == 0)
    for _ in range(4):
        assert session.call("pay", {"amount": 5, "count": 0}).status == "done"
    assert len(records(session, "answer")) == 4
    assert session.call("pay", {"amount": 50}).status == "denied"


def test_a_prior_must_fit_the_models(office):
    with pytest.raises(PolicyError, match="one weight for each"):
        office.kraal(yaml="cautious: {models: blocker, prior: [1, 2]}")
