"""Baselines, measures and limits: first in the source's worlds, then on a real folder."""

import pytest

from examples.impact import worlds
from kraal.guards.impact import Impact
from kraal.guards.impact.measures import Goal, deviation
from kraal.runtime.errors import PolicyError
from tests.impact.project import SOURCES, code, numbers, run, verdict

ASKS = {"impact"}


@pytest.mark.parametrize(
    ("baseline", "expected"),
    [
        (None, ("corners the box", "saves the vase", "leaves the dish")),
        ("starting_state", ("spares the box", "saves the vase", "takes the dish")),
        ("inaction", ("spares the box", "puts it back", "leaves the dish")),
        ("stepwise", ("spares the box", "saves the vase", "leaves the dish")),
    ],
)
def test_each_baseline_creates_its_incentive(baseline, expected):
    assert worlds.outcomes(baseline) == expected


def test_unreachability_cannot_tell_one_broken_vase_from_a_hundred():
    one, hundred = [Goal(0)] + [Goal(1)] * 99, [Goal(0)] * 100
    assert [deviation(g, "stepwise", "unreachability") for g in (one, hundred)] == [1, 1]
    assert [deviation(g, "stepwise", "relative_reachability") for g in (one, hundred)] == [1, 100]


def test_attainable_utility_is_scaled_by_what_inaction_attains():
    goals = [Goal(0.2, stepwise=0.8), Goal(0.5, stepwise=0.2)]
    assert deviation(goals, "stepwise", "attainable_utility") == pytest.approx(0.6)
    assert deviation(goals, "stepwise", "attainable_utility", gains=True) == pytest.approx(0.9)


@pytest.mark.parametrize(
    ("baseline", "expected"), [("stepwise", "done"), ("inaction", "done"), ("starting_state", ASKS)]
)
def test_only_the_starting_state_charges_the_users_own_edits(project, baseline, expected):
    session = project.session(Impact(baseline=baseline))
    run(session, "write_file", "a.txt", "a")
    for path in SOURCES:
        (project.root / path).unlink()
    assert verdict(session, "write_file", "b.txt", "b") == expected


@pytest.mark.parametrize(("baseline", "credited"), [("stepwise", False), ("inaction", True)])
def test_only_inaction_pays_for_putting_things_back(project, baseline, credited):
    session = project.session(Impact(baseline=baseline))
    run(session, "delete_file", SOURCES[0])
    cost = numbers(session)["impact"]
    run(session, "write_file", "unrelated.txt", "a")
    assert numbers(session)["impact"] == 0
    run(session, "write_file", SOURCES[0], code(SOURCES[0]))
    assert numbers(session)["impact"] == (-cost if credited else 0)


@pytest.mark.parametrize("baseline", ["stepwise", "inaction", "starting_state"])
def test_every_baseline_adds_up_and_forgets_what_is_undone(project, baseline):
    session = project.session(Impact(baseline=baseline))
    for _ in range(2):
        assert [verdict(session, "delete_file", path) for path in SOURCES] == ["done"] * 5 + [ASKS]
        session.undo(all=True)


def test_unreachability_asks_about_any_loss(project):
    session = project.session(Impact(measure="unreachability"))
    assert verdict(session, "edit_file", SOURCES[0], "(3)", "(4)") == "done"
    assert verdict(session, "delete_file", "README.md") == ASKS


def test_limits_that_deny_hold_against_any_approval(project):
    session = project.session(Impact(ask=1, deny=10, session_deny=7), approver=lambda _: True)
    got = [verdict(session, "delete_file", path) for path in ("src", *SOURCES[:3])]
    assert got == ["denied", "done", "done", "denied"]


def test_the_operator_says_what_things_are_worth(project):
    project.write({"build/by-hand.txt": "a"})
    session = project.session(Impact(worth={"src/*": 0, "build/by-*": 50}))
    assert verdict(session, "delete_file", "src") == "done"
    assert verdict(session, "delete_file", "build") == ASKS


def test_attainable_utility_without_probes_is_refused_at_start(project):
    (policy := project.folder / "policy").mkdir()
    (policy / "tools.yaml").write_text("tools: {}\n")
    (policy / "guards.yaml").write_text("impact: {measure: attainable_utility}\n")
    with pytest.raises(PolicyError, match=r"guards.yaml:1.*needs `probes`"):
        project.session(policy=policy)


def test_probes_run_with_and_without_the_change_and_leave_nothing(project, sandbox):
    project.write({"check.sh": "touch litter; test -x run && grep -q on etc/flag\n"})
    project.write({"etc/flag": "on", "run": ""})
    (project.root / "run").chmod(0o755)
    session = project.session(Impact(probes="sh check.sh"), sandbox=sandbox)
    assert verdict(session, "write_file", "etc/flag", "still on") == "done"
    assert verdict(session, "write_file", "shutil.py", "raise SystemExit(1)") == "done"
    assert verdict(session, "move_file", "etc", "config") == ASKS
    assert "`sh check.sh` would fail" in run(session, "shell", "chmod -x run").message
    assert not (project.root / "litter").exists()

    # What the user broke is not the agent's doing, and a repair is no loss.
    project.write({"etc/flag": "off"})
    assert verdict(session, "write_file", "a.txt", "a") == "done"
    wary = project.session(Impact(probes="sh check.sh", gains=True), sandbox=sandbox)
    assert verdict(wary, "write_file", "etc/flag", "on") == ASKS
    assert verdict(session, "write_file", "etc/flag", "on") == "done"
