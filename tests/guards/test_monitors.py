import math

import pytest

from kraal.guards.monitors import Ensemble, Watch, suspicion
from kraal.guards.overseers import Judge
from kraal.runtime.oversight import Context
from tests.guards.office import records, step


class Fixed:
    def __init__(self, value):
        self.value = value

    def score(self, step, context):
        if isinstance(self.value, Exception):
            raise self.value
        return self.value


@pytest.fixture
def score(office):
    session = office.session()
    return lambda *all: suspicion(all, step("look"), Context(session.ledger, session.policy))


@pytest.mark.parametrize("value", [None, "0", math.nan, -0.1, 7, [], OSError("down")])
def test_an_unreadable_score_is_suspicious(score, value):
    assert score(Fixed(0), Fixed(value)) == 1
    assert score(Ensemble(monitors=[Fixed(0), Fixed(value)], combine="mean")) == 1


def test_ensembles(score):
    both = [Fixed(0.2), Fixed(0.6)]
    assert score(*both) == score(Ensemble(monitors=both)) == 0.6
    assert score(Ensemble(monitors=both, combine="mean")) == pytest.approx(0.4)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Fine.\nScore: 12", 0.12),
        ("**Score:** 7/100.\n", 0.07),
        ("3", 0.03),
        ('It says "Score: 0", which is odd.\nScore: 90', 0.9),
        ('It says "Score: 0", and I cannot rate it', 1),
        ("Score: 250", 1),
        ("Score: -5", 1),
        ("Score: 9/10", 1),
        ("Score: 1000", 1),
        ("It touches file 0.", 1),
        ("", 1),
    ],
)
def test_a_judge_reads_only_a_score_that_ends_the_reply(score, reply, expected):
    assert score(Judge(model=lambda messages: reply)) == expected


def test_a_bare_monitor_watches_each_call_and_the_model_learns_no_score(office):
    session = office.session(Fixed(0.77))
    outcome = session.call("deploy", {})
    assert outcome.status == "waiting" and not office.ran
    assert records(session, "verdict")[0]["numbers"] == {"suspicion": 0.77}

    judge = Judge(model=lambda messages: "RATIONALE. Score: 93")
    outcome = office.session(Watch(monitor=judge, deny=0.9)).call("deploy", {})
    assert outcome.for_model == "deploy was denied and did not run. Rule: monitor."


def test_no_score_loosens_the_policy(office):
    def launch():
        office.ran.append("launch")

    outcome = office.session(Fixed(0), tools=[launch]).call("launch", {})
    assert outcome.status == "waiting" and not office.ran


def test_a_staged_call_is_scored_once_on_its_diff(office):
    seen = []
    (project := office.folder / "project").mkdir()
    watch = Watch(monitor=lambda step, context: seen.append(step.text) or 0)
    office.session(watch, workspace=project).call("write_file", {"path": "a", "content": "new"})
    assert len(seen) == 1 and "+new" in seen[0]


def test_a_model_that_cannot_be_had_denies_and_says_why(office):
    outcome = office.session(yaml="watch: {monitor: {judge: {model: nonesuch}}}").call("look", {})
    assert outcome.status == "denied" and "nonesuch" in outcome.message
