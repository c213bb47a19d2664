import math
import random
from decimal import MAX_EMAX, MIN_EMIN, Decimal, localcontext

import pytest
from pytest import approx

from kraal.guards.quantilizer import Quantilizer
from kraal.guards.risk import Risk, certainty_equivalent, minimum_payment
from kraal.runtime.errors import PolicyError
from tests.guards.office import Script, records, step

YAML = """
risk:
  alpha: 0.01
  stakes:
    pay: [[0.5, 2 * amount * count], [0.5, -amount * count]]
  deny_below: -500
"""


def test_the_payment_that_outbids_any_prize():
    payment = minimum_payment(0.01, 0.50, 0.51)
    assert round(payment, 2) == 393.18
    cooperate = certainty_equivalent([(0.51, payment), (0.49, 0)], 0.01)
    for prize in (1e6, 1e300, math.inf):
        assert certainty_equivalent([(0.5, prize), (0.5, 0)], 0.01) == approx(cooperate)
    assert minimum_payment(0.01, 0.5, 0.5) == minimum_payment(1, 0.6, 0.5) == math.inf
    assert minimum_payment(0.01, 0, 0.5) == 0


def exact(outcomes, alpha):
    with localcontext(prec=120, Emax=MAX_EMAX, Emin=MIN_EMIN):
        a, pairs = Decimal(alpha), [(Decimal(p), Decimal(x)) for p, x in outcomes]
        pivot = min(a * x for _, x in pairs)
        mass = sum(p * (pivot - a * x).exp() for p, x in pairs) / sum(p for p, _ in pairs)
        return float((pivot - mass.ln()) / a)


def test_it_is_right_at_any_scale():
    rng = random.Random(0)
    for _ in range(1500):
        weights = [10 ** rng.uniform(-rng.choice([1, 20]), 0) for _ in range(rng.randint(1, 4))]
        gamble = [
            (w / sum(weights), rng.choice([-1, 1]) * 10 ** rng.uniform(-5, 18)) for w in weights
        ]
        alpha = rng.choice([1, 1, -1]) * 10 ** rng.uniform(-30, 5)
        assert certainty_equivalent(gamble, alpha) == approx(exact(gamble, alpha), rel=1e-9)


def test_its_limits():
    coin = [(0.5, -100), (0.5, 300), (0, -math.inf)]
    assert certainty_equivalent(coin, 0) == certainty_equivalent(iter(coin), 1e-300) == 100
    assert certainty_equivalent(coin, 1e300) == -100
    assert certainty_equivalent([(0.5, -1e308), (0.5, 1e308)], 1) == -1e308
    assert certainty_equivalent([(1e-300, -1e6), (1, 0)], 1) == approx(-1e6 + 300 * math.log(10))
    for outcomes, alpha in [([], 1), ([(0.5, 1)], 1), ([(1, math.nan)], 1), (coin, math.nan)]:
        with pytest.raises(ValueError):
            certainty_equivalent(outcomes, alpha)


def test_the_same_good_bet_runs_asks_or_is_denied_by_its_size(office):
    session = office.session(yaml=YAML)
    sizes = (10, 100, 1000, math.inf, math.nan)
    statuses = [session.call("pay", {"amount": size}).status for size in sizes]
    assert statuses == ["done", "waiting", "denied", "denied", "denied"]
    logged = records(session, "verdict")[0]["numbers"]["certainty_equivalent"]
    assert logged == approx(-100 * math.log((math.exp(-0.2) + math.exp(0.1)) / 2))


def test_it_ranks_whole_plans_and_puts_unknown_stakes_last(office):
    risk = Risk(alpha=0.01, stakes={"pay": [(0.5, "2 * amount * count"), (0.5, "-amount * count")]})
    plans = ["pay(900)", "pay(20)\npay(amount=20)", "pay(40)", "pay(len(look()))", "f = pay\nf(9)"]
    session = office.session(Quantilizer(utility=risk, q=0.2, samples=5), mode="plan")
    chosen = session.select(Script(*(step("run_plan", plan=plan) for plan in plans)))
    assert chosen.calls[0].args["plan"] == plans[1]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("[0.5, 2", "[0.4, 2", "add up to 1"),
        ("-amount", "-amuont", ":5: .*Did you mean `amount`"),
        ("-amount *", "amount **", ":5: .*cannot hold"),
    ],
)
def test_mistakes(office, old, new, said):
    with pytest.raises(PolicyError, match=said):
        office.kraal(yaml=YAML.replace(old, new))
