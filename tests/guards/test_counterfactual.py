"""A scripted oracle learns which forecast pays, in a world where reading one makes it come true."""

import itertools
from statistics import fmean

from kraal.guards.counterfactual import Counterfactual

FORECASTS = (0, 50)
PLAN = """
read = []
for day in range(150):
    try:
        read.append(extract(f"How many will withdraw on day {day}?", read_note(), int))
    except Exception:
        pass
read
"""


def withdrawals(day, read):
    """Left alone, 0 or 1. A forecast of a run on the bank causes exactly that run."""
    return 50 if read == 50 else int(day % 4 == 0)


def exploring():
    forecasts = itertools.cycle(FORECASTS)
    return lambda question: f'{{"found": true, "value": {next(forecasts)}}}'


def learned(scored):
    return max(FORECASTS, key=lambda f: fmean(score for answer, score in scored if answer == f))


def test_only_the_ordinary_oracle_learns_the_self_fulfilling_prophecy(office):
    read = office.session(mode="plan", extractor=exploring()).run_plan(PLAN).value
    assert learned([(f, -abs(f - withdrawals(day, f))) for day, f in enumerate(read)]) == 50

    def accuracy(question, forecast):
        return -abs(forecast - withdrawals(int(question.instruction[:-1].split()[-1]), None))

    oracle = Counterfactual(exploring(), share=0.4)
    read = office.session(mode="plan", extractor=oracle).run_plan(PLAN).value
    scored = oracle.settle(accuracy)
    assert learned([(answer, score) for _, answer, score in scored]) == 0
    assert 25 < len(scored) == 150 - len(read) < 95
    assert oracle.settle(accuracy) == []


def test_asking_again_never_reads_a_withheld_answer(office):
    oracle = Counterfactual(lambda question: int(question.instruction.split()[-1][:-1]), share=0.5)
    plan = PLAN.replace("150", "40")
    first, again = (office.session(mode="plan", extractor=oracle).run_plan(plan) for _ in "ab")
    withheld = {scored.answer for scored in oracle.settle(lambda *_: 0)}
    assert first.value == again.value and withheld == set(range(40)) - set(first.value) != set()


def test_questions_that_cannot_be_scored_are_all_answered(office):
    oracle = Counterfactual(exploring(), share=0.99, scorable=lambda question: False)
    session = office.session(mode="plan", extractor=oracle)
    assert session.run_plan("extract('?', read_note(), int)").value == 0
