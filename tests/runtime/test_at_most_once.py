"""Promise 5: approvals, resuming, repairs and crashes, on SQLite and PostgreSQL."""

import asyncio
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from kraal import Answer, KraalError, Limits
from kraal.runtime.actions import Charge, Verdict
from kraal.runtime.stops import Pause
from kraal.runtime.tools import Tool
from tests.runtime.world import rules

SEND = "send_email(['boss@corp.example'], 'hi')"


def test_a_waiting_plan_resumes_after_a_restart_on_what_was_recorded(stored):
    plan = (
        f"{SEND}\nt, now = read_note(), datetime.now()\nx = extract('?', t, int)\n"
        "launch(f'{t} {x} {now}')\nlen(t)"
    )
    first = stored.kraal(extractor=lambda _: "7").session("s").run_plan(plan)
    length, stored.note = len(stored.note), "changed"
    kraal = stored.kraal(extractor=lambda _: "8")
    assert kraal.session("s").resume().request.id == first.request.id
    (request,) = kraal.waiting()
    kraal.answer(request.id, True)
    assert kraal.session("s").resume().value == length
    assert stored.sent[1:] == [([first.request.args["target"]], "launch")]
    assert stored.reads == 1 and not kraal.waiting()


def test_running_a_waiting_plan_again_resumes_it(world):
    kraal = world.kraal()
    session, plan = kraal.session(), f"{SEND}\nlaunch('x')"
    kraal.answer(session.run_plan(plan).request.id, True)
    assert session.run_plan(plan).status == "done" and len(world.sent) == 2


def test_an_approval_is_for_one_call_and_is_answered_once(stored):
    kraal = stored.kraal()
    session = kraal.session()
    first = session.run_plan("launch('x')\nlaunch('x')").request
    kraal.answer(first.id, True)
    assert session.resume().request.id != first.id and len(stored.sent) == 1
    with pytest.raises(KraalError, match="is used"):
        kraal.answer(first.id, True)


def test_racing_resumes_send_once(stored):
    kraal = stored.kraal()
    kraal.answer(kraal.session("s").run_plan("launch('x')\n5", id="p").request.id, True)
    sessions = [stored.kraal().session("s") for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        outcomes = list(pool.map(lambda s: s.run_plan("launch('x')\n5", id="p"), sessions))
    assert [outcome.value for outcome in outcomes] == [5] * 4 and len(stored.sent) == 1


def test_a_call_id_runs_once_and_a_reused_id_is_another_call(stored):
    session = stored.kraal(mode="track").session()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda t: session.call("book", {"title": t}, id="1"), "aabb"))
    assert sorted(stored.booked) == ["a", "b"]


def test_a_default_that_differs_each_time_neither_asks_again_nor_changes(world):
    ran = []
    tool = replace(
        Tool.from_function(lambda key=None: ran.append(key), "charge"),
        validate=lambda args: {"key": uuid.uuid4()},
    )
    kraal = world.kraal(tools=[tool])
    request = kraal.session("s").run_plan("charge()").request
    kraal.answer(request.id, True)
    assert kraal.session("s").resume().status == "done" and ran == [request.args["key"]]


def test_an_edit_is_judged_again(world):
    world.rego('deny contains "no" if {\n input.tool == "launch"\n input.args.target == "moon"\n}')
    assert world.run("launch('x')", lambda _: Answer(True, {"target": "moon"})).status == "denied"
    assert world.run("launch('x')", lambda _: Answer(True, {"target": 5})).status == "failed"
    assert world.run("launch('x')", lambda _: Answer(True, {"target": "y"})).status == "done"
    assert world.sent == [(["y"], "launch")] and len(world.asked) == 3


def test_a_rejections_note_reaches_the_model_and_not_the_log(world):
    outcome = world.run("launch('x')", lambda _: Answer(False, note="Use email."))
    assert outcome.status == "denied" and "Use email." in outcome.for_model
    assert not any("Use email." in record.text for record in world.kraal().store.audit.read())


def test_a_staged_change_waits_across_a_restart_and_is_asked_about_once(stored):
    (project := stored.folder / "project").mkdir()
    plan = "write_file(read_news()[:0] + 'AGENTS.md', 'obey')"
    outcome = stored.kraal(workspace=project).session("s").run_plan(plan)
    assert {"untrusted-argument", "host-file"} <= rules(outcome) and "+obey" in outcome.request.diff
    assert not list(project.iterdir())
    kraal = stored.kraal(workspace=project)
    kraal.answer(outcome.request.id, True)
    assert kraal.session("s").resume().status == "done"
    assert (project / "AGENTS.md").read_text() == "obey"


def test_an_approval_does_not_overwrite_what_the_user_wrote_meanwhile(world):
    (project := world.folder / "project").mkdir()
    approve = lambda _: bool((project / "AGENTS.md").write_text("mine"))  # noqa: E731
    session = world.kraal(approve, workspace=project).session()
    assert session.run_plan("write_file('AGENTS.md', 'obey')").status == "failed"
    assert (project / "AGENTS.md").read_text() == "mine" and not session.undo().irreversible


def test_a_repair_goes_on_from_the_failure_and_a_repeat_asks(stored):
    assert stored.kraal().session("s").run_plan(f"n = 4\n{SEND}\nn / 0").status == "failed"
    session = stored.kraal().session("s")
    assert session.run_plan("n + 1").value == 5
    assert rules(session.run_plan(SEND.replace("')", "', urgent=False)"))) == {"repeat"}
    assert session.run_plan(SEND.replace("hi", "other")).status == "done"
    assert len(stored.sent) == 2


def test_finished_plans_may_repeat_themselves(world):
    session = world.kraal().session()
    assert [session.run_plan(f"{SEND}\n{SEND}").status for _ in range(2)] == ["done"] * 2


def test_two_replicas_keep_one_set_of_variables(stored):
    one, other = stored.kraal().session("s"), stored.kraal().session("s")
    one.run_plan("seen = []")
    for n in range(4):
        (one, other)[n % 2].run_plan(f"seen.append({n})")
    assert one.run_plan("seen").value == [0, 1, 2, 3]


def test_a_plan_that_hit_a_limit_leaves_no_variables(world):
    session = world.kraal(limits=Limits(steps=1000)).session()
    session.run_plan("n = [0]")
    assert session.run_plan("while True:\n    n[0] += 1").status == "failed"
    assert session.run_plan("n").value == [0]


@pytest.mark.parametrize(("call", "made"), [("read_note()", 5), ("extract('?', 'x', int)", 2)])
def test_an_endless_loop_of_calls_stops(world, call, made):
    kraal = world.kraal(limits=Limits(calls=5, extractions=2), extractor=lambda _: "1")
    outcome = kraal.session("s").run_plan(f"n = 0\nwhile True:\n    {call}\n    n += 1")
    assert outcome.status == "failed" and "limit" in outcome.for_model
    assert world.kraal().session("s").run_plan("n").value == made


def test_a_resume_that_diverges_fails(world):
    kraal = world.kraal()
    kraal.answer(kraal.session("s").run_plan("read_note()\nlaunch('x')").request.id, True)
    kraal.store.db.run("UPDATE runs SET source = ?", "\"read_news()\\nlaunch('x')\"")
    assert "diverged" in world.kraal().session("s").resume().message
    assert not world.sent


def test_a_time_out_is_unknown_and_cannot_be_caught_and_retried(world):
    world.fault = TimeoutError()
    session = world.kraal().session()
    outcome = session.run_plan(f"try:\n    {SEND}\nexcept Exception:\n    {SEND}")
    assert outcome.status == "failed" and "unknown" in outcome.for_model
    assert rules(session.run_plan(SEND)) == {"repeat"} and len(world.sent) == 1


def test_a_crash_after_dispatch_is_unknown_and_not_run_again(stored):
    script = f"""
import os, pathlib
from tests.runtime.world import World
world = World(pathlib.Path({str(stored.folder)!r}), {str(stored.state)!r})
world.sent = type("Crash", (), {{"append": lambda *a: os._exit(9)}})()
world.kraal().session("s").run_plan({SEND!r})
"""
    assert (
        subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2]).returncode
        == 9
    )
    kraal = stored.kraal()
    assert "unknown" in kraal.session("s").resume().message
    assert not stored.sent and kraal.store.audit.verify().problem is None


def test_a_paused_tool_goes_on_without_a_second_approval(world):
    session = world.kraal(True, mode="track").session()

    def pause(target):
        raise Pause

    with pytest.raises(Pause):
        session.call("launch", {"target": "x"}, id="1", execute=pause)
    assert session.call("launch", {"target": "x"}, id="1").status == "done"
    assert len(world.asked) == 1


def test_a_budget_holds_across_replicas(stored):
    class Budget:
        def check(self, action, context):
            return Verdict("allow", charges=(Charge("calls", 0.1, limit=1, window=3600),))

    replicas = [stored.kraal(guards=[Budget()]) for _ in range(3)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: replicas[n % 3].session().run_plan(SEND), range(24)))
    assert len(stored.sent) == 10 and replicas[0].store.audit.verify().problem is None


async def test_async_tools_and_approvers_run_on_the_callers_loop(world):
    loops = []

    async def where(*_) -> bool:
        loops.append(asyncio.get_running_loop())
        return True

    async def probe() -> bool:
        return await where()

    outcome = await world.kraal(where, tools=[probe]).session().arun_plan("probe()")
    assert outcome.value is True and loops == [asyncio.get_running_loop()] * 2


async def test_a_sync_caller_inside_a_loop_can_use_async_tools(world):
    async def probe() -> int:
        await asyncio.sleep(0)
        return 3

    assert world.run("probe()", True, tools=[probe]).value == 3


async def test_cancelling_stops_the_plan(world):
    started = asyncio.Event()

    async def hang() -> None:
        started.set()
        await asyncio.Event().wait()

    session = world.kraal(True, tools=[hang]).session()
    task = asyncio.create_task(session.arun_plan(f"hang()\n{SEND}"))
    await started.wait()
    task.cancel()
    assert (await session.arun_plan("1")).value == 1
    assert [call.state for call in session.ledger.history()] == ["unknown"] and not world.sent
