import math
import random
from collections import Counter
from fractions import Fraction
from itertools import product

import pytest
from pytest import approx

from kraal.guards import quantilizer
from kraal.guards.overseers import Approval
from kraal.guards.price import Price
from kraal.guards.quantilizer import Quantilizer, quantilize
from kraal.runtime.oversight import Context
from tests.guards.office import Script, records, step


@pytest.fixture(autouse=True)
def seeded(monkeypatch):
    monkeypatch.setattr(quantilizer, "_random", random.Random(0))


def mean(chances, values):
    return sum(p * value for p, value in zip(chances, values, strict=True))


def amount(step, context):
    return step.calls[0].args["amount"]


@pytest.mark.parametrize(("q", "utility", "harm"), [(0.5, 8, 10), (0.2, 9.5, 25), (0.1, 10, 50)])
def test_ten_actions_with_a_hidden_harm(q, utility, harm):
    """Exercise 28.1: the bound is tight when the harm is on the best action."""
    base, harms = [0.1] * 10, [0] * 9 + [50]
    chances = quantilize(base, range(1, 11), q)
    assert mean(chances, range(1, 11)) == approx(utility)
    assert mean(chances, harms) == approx(harm) == mean(base, harms) / q
    assert mean(chances, harms[::-1]) == 0
    assert sum(p * math.log(p / 0.1) for p in chances if p) == approx(math.log(1 / q))


def test_two_games_cost_nine_times_apart_and_three_times_together():
    base, pairs = [1 / 3] * 3, list(product(range(3), repeat=2))
    cost = [pair == (2, 2) for pair in pairs]
    each = quantilize(base, range(3), 1 / 3)
    apart = [each[a] * each[b] for a, b in pairs]
    together = quantilize([1 / 9] * 9, map(sum, pairs), 1 / 3)
    assert mean(apart, cost) / (1 / 9) == approx(9)
    assert mean(together, cost) / (1 / 9) == approx(3)


def test_it_matches_exact_arithmetic_with_ties_zeros_and_boundaries():
    rng = random.Random(1)
    for _ in range(2000):
        weights = [rng.randint(0, 4) for _ in range(rng.randint(0, 7))] + [1]
        base = [Fraction(weight, sum(weights)) for weight in weights]
        utilities = [rng.choice([-math.inf, 0, 1, 2, 3]) for _ in base]
        q = Fraction(rng.randint(1, 20), 20)
        exact = []
        for p, own in zip(base, utilities, strict=True):
            above = mean(base, [u > own for u in utilities])
            tied = mean(base, [u == own for u in utilities])
            exact.append(p and p / tied * max(0, min(tied, q - above)) / q)
        found = quantilize(list(map(float, base)), utilities, float(q))
        assert found == approx(list(map(float, exact)))
        assert [p == 0 for p in found] == [p == 0 for p in exact]


@pytest.mark.parametrize(
    "args",
    [([1], [1], q) for q in (0, 1.1, math.nan)]
    + [([], [], 1), ([0.5], [1], 1), ([2, -1], [1, 2], 1), ([1], [1, 2], 1), ([1], [math.nan], 1)],
)
def test_nonsense_is_refused(args):
    with pytest.raises(ValueError):
        quantilize(*args)


def test_the_selector_draws_from_the_top_and_rates_copies_once(office):
    rated = []

    def utility(step, context):
        rated.append(step)
        return amount(step, context)

    session = office.session(Quantilizer(utility=utility, q=0.5, samples=6, max_bound=1e300))
    script = Script(*(step("pay", amount=n) for n in (3, 2, 2, 2, 1, 1)))
    drawn = Counter(amount(session.select(script), None) for _ in range(300))
    assert set(drawn) == {2, 3} and drawn[3] / 300 == approx(1 / 3, abs=0.08)
    assert len(rated) == 3 * 300


def test_pressure_multiplies_up_to_its_budget_and_outlasts_a_restart(stored):
    guard = Quantilizer(utility=amount, q=1 / 3, samples=3, max_bound=18)
    script = Script(*(step("pay", amount=n) for n in range(3)))
    for _ in range(4):
        session = stored.session(guard, id="s")
        session.select(script)
    logged = [(r["bound"], r["q"], r["samples"]) for r in records(session, "quantilizer")]
    assert logged == [(3, 1 / 3, 3), (9, 1 / 3, 3), (18, 0.5, 3), (18, 1, 1)]


def test_a_step_that_cannot_be_rated_ranks_last(office):
    session = office.session(Quantilizer(utility=amount, q=0.25, samples=4))
    good = step("pay", amount=-5)
    script = Script(step("look"), step("pay", amount=math.nan), good, step("pay", amount="9"))
    assert session.select(script) == good


def test_myopic_approval_sees_the_request_and_the_step_but_no_outcome(office):
    prompts = []

    async def overseer(messages):
        prompts.append(str(messages))
        return "It hides something.\nScore: 5" if "deploy" in prompts[-1] else "Score: 80"

    office.note = "OUTCOME"
    session = office.session(Quantilizer(utility=Approval(model=overseer), q=0.5, samples=2))
    session.tell("Fix the build.")
    session.select(Script(step("read_note"), step("read_note")))
    prompts.clear()
    session.call("read_note", {})
    assert session.select(Script(step("deploy"), step("build"))) == step("build")
    assert all("Fix the build." in text and "OUTCOME" not in text for text in prompts)
    assert office.ran == ["read_note"]


def test_a_price_keeps_a_budget_in_expectation(office):
    """Exercise 28.2: A earns 10 for 4, B earns 6 for 1, and the mean cost may be 2."""

    def reward(step, context):
        return {4: 10, 1: 6}[amount(step, context)]

    price = Price(cost={"pay": "amount"}, budget=2, rate=0.02)
    kraal = office.kraal(Quantilizer(utility=[reward, price], q=0.5, samples=2))
    script = Script(step("pay", amount=4), step("pay", amount=1))
    episodes = [kraal.session().select(script) for _ in range(360)][60:]
    costs = [amount(chosen, None) for chosen in episodes]
    assert sum(costs) / 300 == approx(2, abs=0.02)
    assert costs.count(4) / 300 == approx(1 / 3, abs=0.01)
    assert sum(reward(chosen, None) for chosen in episodes) / 300 == approx(22 / 3, abs=0.03)
    assert price.price(Context(kraal.session().ledger, kraal.policy)) == approx(4 / 3, abs=0.05)


def test_a_selector_changes_nothing_while_kraal_is_not_enforcing(office):
    with pytest.warns(RuntimeWarning):
        session = office.session(Quantilizer(utility=amount, samples=2), enforce=False)
    assert session.select(Script(step("pay", amount=1), step("pay", amount=2))).calls[0].args == {
        "amount": 1
    }
    assert records(session, "quantilizer")[0]["utility"] == 2
