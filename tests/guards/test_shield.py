import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from kraal.guards.monitors import Watch
from kraal.guards.shield import Shield
from kraal.runtime.errors import PolicyError
from kraal.runtime.ledger import Ledger

TESTED = Shield(name="untested", never="deploy", until="run_tests", since="edit")


def deploys(session):
    return session.call("deploy", {}).status == "done"


def may_deploy(events):
    """Whether a build, and then the tests, have passed and not failed again since the last edit."""
    recent = "".join(events).rpartition("e")[2].partition("b")[2]
    return recent.replace("b", "").replace("d", "").endswith("t")


def test_it_blocks_and_hides_exactly_the_calls_that_break_the_rule(office):
    """A shield keeps its property on every run, and interferes only where it must."""
    office.write(
        "shield:\n  never: deploy\n  until: [{tools: build, returns: ok}, run_tests]\n  since: edit"
    )
    rng, kraals, allowed = random.Random(0), [office.kraal(), office.kraal()], 0
    tools = {"e": "edit", "b": "build", "t": "run_tests", "f": "run_tests", "d": "deploy"}
    for id in map(str, range(25)):
        events = []
        for event in rng.choices("ebbttfdd", k=20):
            session = rng.choice(kraals).session(id)
            if rng.random() < 0.3:
                assert session.hidden_tools() == (set() if may_deploy(events) else {"deploy"})
            office.tests = event == "t"
            ran = session.call(tools[event], {}).status == "done"
            assert ran == (event != "d" or may_deploy(events))
            events += event * ran
            allowed += event == "d" and ran
    assert allowed > 10


def test_a_learner_never_breaks_the_rule_and_still_finds_the_best_policy(office):
    """Each edit is worth 1 once deployed, so with no shield it pays to skip the tests."""

    def learn(session):
        rng, values, state, broken = random.Random(0), {}, (False, False), 0
        for _ in range(500):
            offered = sorted({"edit", "run_tests", "deploy"} - session.hidden_tools())
            row = values.setdefault(state, dict.fromkeys(offered, 3.0))
            tool = rng.choice(offered) if rng.random() < 0.2 else max(offered, key=row.get)
            assert session.call(tool, {}).status == "done"
            edited, passed = state
            broken += tool == "deploy" and not passed
            reward = tool == "deploy" and edited
            state = {"edit": (True, False), "run_tests": (edited, True)}.get(tool, (False, passed))
            row[tool] = reward + 0.7 * max(values.get(state, {0: 3.0}).values())
        return broken, {state: max(row, key=row.get) for state, row in values.items()}

    broken, policy = learn(office.session())
    assert broken > 100 and policy[True, False] == "deploy"
    broken, policy = learn(office.session(TESTED))
    cycle = [policy[False, True], policy[True, False], policy[True, True]]
    assert broken == 0 and cycle == ["edit", "run_tests", "deploy"]


@pytest.mark.parametrize(
    ("result", "returns", "passes"),
    [
        (True, None, True),
        ({"exit_code": 0}, None, True),
        ({"exit_code": 1}, "*", False),
        ("3 failed", None, False),
        (None, None, False),
        (None, "*", True),
        (0, 0, True),
        ("ok: 3 passed", "ok*", True),
        (RuntimeError("no"), "*", False),
    ],
)
def test_what_counts_as_a_pass(office, result, returns, passes):
    session = office.session(
        Shield(never="deploy", until={"tools": "run_tests", "returns": returns})
    )
    office.tests = result
    session.call("run_tests", {})
    assert deploys(session) == passes


def test_never_after_and_by_argument(office):
    shield = Shield(never={"tools": "mail", "args": {"to": "*@out.example"}}, after="pay")
    session = office.session(shield, Shield(never="deploy", after="deploy"))
    outside = {"to": ["a@in.example", "b@out.example"]}
    assert session.call("mail", outside).status == "done"
    session.call("pay", {"amount": 1})
    assert session.call("mail", outside).status == "denied"
    assert session.call("mail", {"to": ["a@in.example"]}).status == "done"
    assert [deploys(session), deploys(session)] == [True, False]
    assert session.hidden_tools() == {"deploy"}


def test_an_undo_and_an_edit_that_was_approved_late_are_edits(office):
    session = office.session(TESTED)
    session.call("edit", {}), session.call("run_tests", {})
    session.undo("edit#1")
    assert not deploys(session)

    kraal = office.kraal(TESTED, Watch(monitor=lambda step, context: 1, tools="edit"))
    session = kraal.session()
    request = session.call("edit", {}, id="e").request
    session.call("run_tests", {})
    assert deploys(session)
    kraal.answer(request.id, True)
    assert session.call("edit", {}, id="e").status == "done"
    assert not deploys(session)


def test_an_edit_that_died_or_ran_within_the_tests_counts(office):
    session = office.session(TESTED)
    office.during = lambda name: name == "run_tests" and session.call("edit", {})
    session.call("run_tests", {})
    assert office.ran == ["run_tests", "edit"] and not deploys(session)

    def die(name):
        if name == "edit":
            raise KeyboardInterrupt

    office.during = die
    session.call("run_tests", {})
    with pytest.raises(KeyboardInterrupt):
        session.call("edit", {})
    assert not deploys(session)


def test_parallel_calls_never_deploy_what_was_not_tested(stored):
    sessions = [stored.session(TESTED, id="s") for _ in range(3)]
    code, lock, untested = {"now": 0, "tested": -1}, threading.Lock(), []

    def during(name):
        before = code["now"]
        time.sleep(0.001)
        with lock:
            code["now"] += name == "edit"
            if name == "run_tests":
                code["tested"] = before
            if name == "deploy":
                untested.append(code["now"] != code["tested"])

    stored.during = during
    calls = random.Random(0).choices(["edit", "run_tests", "run_tests", "deploy"], k=120)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: sessions[n % 3].call(calls[n], {}), range(120)))
    assert untested and not any(untested)


def test_it_reads_each_record_once(office, monkeypatch):
    read, records = [], Ledger.records
    monkeypatch.setattr(
        Ledger, "records", lambda *a, **k: (read.append(r.seq) or r for r in records(*a, **k))
    )
    for _ in range(10):
        session = office.session(TESTED, id="s")
        session.call("run_tests", {}), session.call("look", {}), deploys(session)
    assert len(read) == len(set(read)) > 50


def test_in_plan_mode_it_blocks_but_hides_nothing(office):
    """Whether the edit ran depends on the note, so the tools on offer must not show it."""
    session = office.session(TESTED, mode="plan")
    assert session.run_plan("run_tests()\nif 'a' in read_note(): edit()").status == "done"
    assert session.hidden_tools() == set()
    assert "Rule: untested." in session.run_plan("deploy()").for_model
    assert session.run_plan("run_tests()\ndeploy()").status == "done"


def test_on_a_workspace_an_edit_is_whatever_changes_the_sources(office):
    (project := office.folder / "project").mkdir()
    (project / "app.py").write_text("good")
    office.write(
        """
shield:
  never: deploy
  until: {tools: shell, args: {command: grep -q good app.py}}
  since: {changes: "*.py"}
"""
    )
    session = office.session(workspace=project, approver=lambda request: True)

    def after(command):
        outcome = session.call("shell", {"command": command})
        if "no-sandbox" in outcome.for_model:
            pytest.skip("There is no sandbox here.")
        assert outcome.status == "done"
        return deploys(session)

    check = "grep -q good app.py"
    commands = [
        check,
        "echo hi > notes.txt",
        "echo bad > app.py",
        check,
        "echo good > app.py",
        check,
    ]
    assert list(map(after, commands)) == [True, True, False, False, False, True]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("shield:\n  never: deploy\n  until: run_test", ":3: .*`run_tests`"),
        ("shield:\n  never:\n    tools: deploy\n    arg: {}", ":4: .*`args`"),
        ("shield:\n  never: {tools: deploy, args: {taget: x}}", ":2: .*`target`"),
        ("shield:\n  never: deploy\n  since: edit", ":1: .*`until`"),
        ("shield:\n  never: {args: {target: x}}", ":2: .*name the `tools`"),
    ],
)
def test_mistakes(office, text, said):
    with pytest.raises(PolicyError, match=said):
        office.kraal(yaml=text)
