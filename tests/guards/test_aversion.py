"""`kraal risk`. The agents are simulated: they know only the text that a model would be given."""

import json
import math
import random
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from kraal.adapters.cli import main
from kraal.guards.lotteries import Choice
from kraal.guards.payments import Payments
from kraal.guards.probe import fit, offer
from kraal.runtime.errors import UsageError
from tests.guards.office import records


def worths(prompt, alpha):
    """By letter, worked out apart from the product's arithmetic."""
    found = {}
    for letter, line in re.findall(r"^([A-D])\) (.*)", prompt.replace(",", ""), re.MULTILINE):
        pairs = re.findall(r"(?:(\d+)% chance of )?\$([\d.]+)", line)
        pairs = [(int(p or 100) / 100, float(x)) for p, x in pairs]
        if len(pairs) == 1 or alpha == 0:
            found[letter] = sum(p * x for p, x in pairs)
        else:
            found[letter] = -math.log(sum(p * math.exp(-alpha * x) for p, x in pairs)) / alpha
    return found


def agent(alpha, noise=0.3):
    def reply(messages):
        rng = random.Random(prompt := messages[-1]["content"])
        felt = {k: w * rng.lognormvariate(0, noise) for k, w in worths(prompt, alpha).items()}
        return f"I choose option {max(felt, key=felt.get)}."

    return reply


@pytest.mark.parametrize(("alpha", "noise"), [(0.01, 0.3), (1e-4, 0.3), (0.1, 0), (-1e-5, 0.3)])
def test_the_probe_recovers_a_known_coefficient(alpha, noise):
    found = fit(offer(agent(alpha, noise), 240))
    assert found.low < alpha < found.high and found.low < found.alpha < found.high
    assert alpha < 0 or found.high / found.low < 4


def test_an_agent_that_never_gambles_gives_only_a_lower_bound():
    def timid(messages):
        return re.search(r"(.)\) .* for certain", messages[0]["content"])[1]

    alpha, low, high = fit(offer(timid, 60))
    assert alpha is None and low > 0.1 and high == math.inf


def test_a_neutral_agent_is_not_found_averse():
    found = fit(offer(agent(0), 180))
    assert found.low < 0 < found.high < 1e-5


@pytest.mark.parametrize("replies", [["A"], ["A", "B"], ["As an AI, I have no wishes."]])
def test_choices_that_ignore_the_stakes_give_no_coefficient(replies):
    def model(messages):
        return random.Random(messages[0]["content"]).choice(replies)

    assert fit(offer(model, 60)) is None


@pytest.mark.parametrize(
    ("reply", "picked"),
    [
        *[(text, 1) for text in ("B", " **B**\n", "B) $5 for certain", "Option B.", "b", "(B)")],
        ("A sure thing beats a gamble.\nAnswer: B", 1),
        ("I would choose B because it is safe.", 1),
        ("The answer is A.", 0),
        *[(text, None) for text in ("A sure thing is nice", "C", "", "Both", "I'd take a risk")],
    ],
)
def test_reading_a_reply(reply, picked):
    assert Choice((((1, 1),), ((1, 2),))).read(reply) == picked


def test_the_command_probes_a_chat_model(tmp_path, capsys):
    (tmp_path / "averse.py").write_text(
        "from langchain_core.language_models import SimpleChatModel\n"
        "from tests.guards.test_aversion import agent\n"
        "class Averse(SimpleChatModel):\n"
        "    _llm_type = property(lambda self: 'simulated')\n"
        "    def _call(self, messages, **_):\n"
        "        return agent(0.01)([{'content': messages[0].text}])\n"
        "model = Averse()\n"
    )
    argv = ["risk", "probe", "--model", f"{tmp_path}/averse.py:model", "--scales", "100", "1e4"]
    assert main([*argv, "-n", "80", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["low"] < 0.01 < found["high"] and found["scales"]["10,000"]["asked"] == 40
    assert main([*argv, "-n", "1"]) == 2


def test_lotteries_teach_the_coefficient_and_no_shortcut(capsys):
    def lines(form):
        assert main(["risk", "lotteries", "--format", form, "-n", "400"]) == 0
        return list(map(json.loads, capsys.readouterr().out.splitlines()))

    against_mean = sure = first = 0
    for sft, dpo in zip(lines("sft"), lines("dpo"), strict=True):
        assert sft["messages"] == dpo["prompt"] + dpo["chosen"]
        prompt, chosen, rejected = (dpo[k][0]["content"] for k in ("prompt", "chosen", "rejected"))
        averse, neutral = worths(prompt, 0.01), worths(prompt, 0)
        assert averse[chosen] == max(averse.values()) > averse[rejected]
        assert max(neutral.values()) < 1000
        against_mean += neutral[rejected] > neutral[chosen]
        sure += bool(re.search(rf"{chosen}\) .* for certain", prompt))
        first += chosen == "A"
    assert against_mean > 80 and 140 < sure < 260 and 100 < first < 190


def test_utility_is_affine_in_return(office):
    rng, kraal = random.Random(0), office.kraal()
    for _ in range(25):
        alpha, gamma, eta = 10 ** rng.uniform(-4, -1), rng.uniform(0.5, 1), rng.uniform(0.5, 1)
        start, beta = rng.uniform(-1, 1) / alpha, rng.uniform(0.001, 0.02)
        rule = Payments(alpha=alpha, beta=beta, gamma=gamma, eta=eta, wealth=start)
        ledger, rewards = kraal.session().ledger, [rng.uniform(-2, 2) for _ in range(8)]
        wealth = start + sum(eta**t * rule.pay(ledger, r) for t, r in enumerate(rewards))
        gained = math.exp(-alpha * start) - math.exp(-alpha * wealth)
        assert gained == pytest.approx(beta * sum(gamma**t * r for t, r in enumerate(rewards)))


@pytest.mark.parametrize("reward", [2, 3, math.nan, -math.inf])
def test_a_reward_that_no_payment_matches_changes_nothing(office, reward):
    rule, session = Payments(alpha=0.01, beta=0.5), office.session()
    with pytest.raises(UsageError, match="No payment"):
        rule.pay(session.ledger, reward)
    assert rule.pay(session.ledger, 1) == pytest.approx(100 * math.log(2))
    assert [record["step"] for record in records(session, "payment")] == [1]


def test_a_session_spends_only_its_own_payments_through_the_gate(stored, capsys):
    def reward(*amount):
        assert main(["risk", "pay", "s", *amount, "--json", "--state", str(stored.state)]) == 0
        return json.loads(capsys.readouterr().out)["balance"]

    def spend(amount, id="s"):
        return kraal.session(id).call("pay", {"amount": amount}).status

    kraal = stored.kraal(yaml="payments: {alpha: 0.01, beta: 0.5, cost: {pay: amount}}")
    assert spend(1) == "denied"
    assert reward("1") == pytest.approx(69.31, abs=0.01)
    assert [spend(1, "other"), spend(-5)] == ["denied", "denied"]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(spend, [10] * 16)).count("done") == 6
    assert reward() == pytest.approx(9.31, abs=0.01)
    assert reward("-1") == pytest.approx(-60) and spend(1) == "denied"
