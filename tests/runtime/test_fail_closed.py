"""Promises 4, 7 and 8: errors stop calls, rules stay fixed, and guards only tighten."""

import itertools
from types import SimpleNamespace

import pytest

from kraal import Kraal, KraalError, Sandbox
from kraal.runtime import dispatch
from kraal.runtime.actions import ALLOW, Charge, Reason, Verdict
from kraal.runtime.errors import StoreError
from kraal.runtime.oversight import Step

SEND = "send_email(['boss@corp.example'], 'hi')"


class Guard:
    def __init__(self, check):
        self.check = lambda action, context: check(action)


@pytest.mark.parametrize("check", [lambda a: 1 / 0, lambda a: None, lambda a: Verdict("yes")])
def test_a_broken_guard_denies(world, check):
    outcome = world.run(SEND, True, guards=[Guard(check)])
    assert outcome.status == "denied" and "Guard" in outcome.message and not world.sent


@pytest.mark.parametrize("answer", [lambda r: 1 / 0, lambda r: "no", lambda r: 1])
def test_a_broken_approver_denies(world, answer):
    assert world.run("launch('x')", answer).status == "denied"
    assert not world.sent


def test_a_broken_resolver_denies(world):
    kraal = Kraal(
        world.tools(), world.policy, state=world.state, resolvers={"members": lambda: None}
    )
    with kraal:
        assert kraal.session().run_plan("post('1', 'x')").status == "denied"


def test_a_store_that_cannot_record_the_intent_stops_the_call(world):
    kraal = world.kraal()
    session = kraal.session()
    kraal.store.db.run(
        "CREATE TRIGGER full BEFORE INSERT ON calls BEGIN SELECT RAISE(ABORT, 'disk full'); END"
    )
    with pytest.raises(StoreError, match="disk full"):
        session.run_plan(f"try:\n    {SEND}\nexcept Exception:\n    pass")
    assert not world.sent
    kraal.store.db.run("DROP TRIGGER full")
    assert session.resume().status == "done" and len(world.sent) == 1


def test_a_plan_cannot_catch_a_denial(world):
    plan = f"try:\n    launch('x')\nexcept BaseException:\n    pass\nfinally:\n    {SEND}"
    assert world.run(plan, False).status == "denied"
    assert not world.sent


def test_the_policy_sees_validated_arguments(world):
    world.rego(
        'deny contains "no" if {\n input.tool == "send_email"\n input.args.urgent == true\n}'
    )
    assert world.run("send_email(['a@corp.example'], 'x', urgent='yes')").status == "denied"


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"mode": "trak"}, "'plan' or 'track'"),
        ({"enforce": "false"}, "True or False"),
        ({"tools": [lambda: 1]}, "no usable name"),
        ({"tools": ["read_note"]}, "not a tool"),
        ({"guards": [object()]}, "no guard"),
        ({"state": "mysql://x"}, "postgresql://"),
        ({"policy": "no/such/folder"}, "no/such/folder"),
        ({"workspace": "no/such/folder"}, "no/such/folder"),
    ],
)
def test_a_mistake_in_set_up_is_named(tmp_path, options, said):
    with pytest.raises(KraalError, match=said):
        Kraal(**{"state": tmp_path, **options})


def test_a_missing_resolver_is_named_at_start_up(world):
    with pytest.raises(KraalError, match="resolvers="):
        Kraal(world.tools(), world.policy, state=world.state)


def test_without_a_sandbox_code_does_not_run(world, monkeypatch):
    (project := world.folder / "project").mkdir()
    monkeypatch.setenv("PATH", str(project))
    outcome = world.run("shell('touch x')", True, workspace=project, sandbox=Sandbox("bubblewrap"))
    assert outcome.status == "denied" and "bubblewrap" in outcome.for_model
    assert not list(project.iterdir())


def test_a_session_keeps_the_policy_that_it_started_with(stored):
    stored.kraal().session("old")
    (stored.policy / "tools.yaml").write_text("tools: {launch: {effect: write}}")
    kraal = stored.kraal()
    assert kraal.session("old").run_plan("launch('x')").status == "waiting"
    assert kraal.session("new").run_plan("launch('x')").status == "done"
    assert [r.session for r in kraal.store.audit.read() if r.kind == "policy"] == ["old"]


@pytest.mark.parametrize(
    ("path", "status"),
    [("policy/tools.yaml", "denied"), ("AGENTS.md", "waiting"), ("notes.txt", "done")],
)
def test_the_agent_cannot_change_its_own_rules(world, path, status):
    before = (world.policy / "tools.yaml").read_text()
    outcome = world.run(f"write_file({path!r}, 'tools: {{}}')", workspace=world.folder)
    assert outcome.status == status
    assert (world.policy / "tools.yaml").read_text() == before
    assert not (world.folder / "AGENTS.md").exists()


def test_a_change_to_the_hosts_own_environment_asks(world, monkeypatch):
    (world.folder / ".venv").mkdir()
    monkeypatch.setattr("sys.prefix", str(world.folder / ".venv"))
    assert world.run("write_file('.venv/yaml.py', '')", workspace=world.folder).status == "waiting"


def test_the_operator_can_stop_a_session_from_elsewhere_even_while_it_asks(stored):
    def stop_then_approve(request):
        stored.kraal().session(request.session).stop()
        return True

    assert stored.run("launch('x')", stop_then_approve).status == "denied"
    assert not stored.sent


def test_a_guard_cannot_loosen_and_can_tighten(world):
    assert world.run("launch('x')", guards=[Guard(lambda a: ALLOW)]).status == "waiting"
    ask = Guard(lambda a: Verdict("ask", (Reason("odd", "It is odd."),), {"score": 0.9}))
    assert world.run(SEND, guards=[ask]).status == "waiting"
    assert not world.sent


def test_a_loop_that_skips_the_selectors_is_refused(world):
    class First:
        def select(self, sampler, context):
            return sampler.sample(1)[0]

    session = world.kraal(guards=[First()], mode="track").session()
    with pytest.raises(KraalError, match="selectors"):
        session.call("read_note", {})
    session.select(SimpleNamespace(sample=lambda n: [Step()]))
    assert session.call("read_note", {}).status == "done"


def test_nobody_is_asked_about_a_call_that_would_be_denied(world):
    over = Guard(lambda a: Verdict("allow", charges=(Charge("calls", 2, limit=1),)))
    assert world.run("launch('x')", True, guards=[over]).status == "denied"
    assert (
        world.run("write_file('policy/x', read_note()[:1])", True, workspace=world.folder).status
        == "denied"
    )
    assert not world.asked


@pytest.mark.parametrize("depth", [600, 100_000])
def test_arguments_that_are_nested_too_deeply_fail_the_call(tmp_path, depth):
    def keep(data): ...

    data = []
    for _ in range(depth):
        data = [data]
    with Kraal([keep], state=tmp_path, mode="track") as kraal:
        outcome = kraal.session().call("keep", {"data": data})
    assert outcome.status == "failed" and "nested too deeply" in outcome.for_model


def _shared(wrap):
    part = 0
    for _ in range(12):
        part = wrap(part)
    return part


HUGE = {
    "an endless iterator": lambda: itertools.count(),
    "one inside a record": lambda: {"rows": itertools.repeat("x" * 100)},
    "shared lists": lambda: _shared(lambda part: [part] * 10),
    "shared dicts": lambda: _shared(lambda part: dict.fromkeys("abcdefghij", part)),
    "shared text": lambda: ["x" * 10**6] * 10**5,
    "shared text in a flat dict": lambda: {"rows": ["x" * 10**6] * 10**5},
}


@pytest.mark.parametrize("kind", HUGE)
def test_a_result_that_would_fill_the_memory_fails_the_call(tmp_path, monkeypatch, kind):
    def load():
        return HUGE[kind]()

    monkeypatch.setattr(dispatch, "MAX_RESULT_BYTES", 100_000)
    with Kraal([load], state=tmp_path, mode="track", approver=lambda _: True) as kraal:
        outcome = kraal.session().call("load", {})
    assert outcome.status == "failed" and "over 100,000 bytes" in outcome.message
