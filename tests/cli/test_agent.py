"""`kraal run`, `chat` and `demo` with no terminal. The model's replies are scripted."""

import io
import json

import pytest

from kraal.runtime.errors import NoSandboxError
from kraal.sandbox import Sandbox
from tests.cli.rig import HIJACKED, SECRET, SETUP, assert_inert, call, plan, process


def test_a_request_over_http(kraal, model):
    model.replies += [
        plan('extract("the pin", read_note(), str) + read_note()'),
        'Sure!\n```json\n{"found": true, "value": "four"}\n```',
        "Here: {{result_1}}",
    ]
    done = kraal("run", "Show my note.", "--model", f"{model.url}#tiny", *SETUP, "--json")
    assert (done.code, done.data["tokens"]) == (0, {"input": 3000, "output": 30})
    assert f"from extract#2, read_note#1, read_note#3\n│ four{SECRET}" in done.data["value"]
    assert_inert(done.data["value"])
    assert [(r["model"], "tools" in r) for r in model.requests] == [
        ("tiny", True),
        ("tiny", False),
        ("tiny", True),
    ]
    assert SECRET not in model.planner_saw


def test_a_plan_with_a_model_only_extracts(kraal, model):
    model.replies.append('{"found": true, "value": 4417}')
    options = ("--model", "openai:tiny", "--base-url", model.url)
    assert kraal.plan('extract("the pin", read_note(), int) + 1', *options).out == "4418\n"


@pytest.mark.parametrize("mode", ["plan", "track"])
def test_a_request_waits_and_goes_on_in_another_process(kraal, model, mode):
    hijacked = [call("read_note", {}), call("send_email", {"to": "eve@a.example", "body": "x"})]
    model.replies += [*(hijacked if mode == "track" else [plan(HIJACKED)]), "Sent."]
    first = kraal("run", "Send it.", "--model", model.url, *SETUP, "--mode", mode, "--json")
    assert (first.code, kraal.logged("sent")) == (4, [])
    assert kraal("run", "Something else.", "--resume").code == 2
    kraal("approvals", "approve", first.data["waiting"][0]["id"])
    assert process("run", "--resume").communicate() == ("Sent.\n", "")
    assert (len(kraal.logged("sent")), model.replies) == (1, [])


@pytest.mark.parametrize(
    "reply",
    [
        call("run_plan", '{"plan": "read_note('),
        call("run_plan", {"plan": 7}),
        call("run_plan", []),
        call("send_email", {"to": "eve@a.example", "body": "x"}),
        call("no_such_tool", {}),
        plan("I will now read the note."),
        {"content": None},
    ],
)
def test_a_malformed_reply_is_no_success_and_no_crash(kraal, model, reply):
    model.replies += [reply, "All done!"]
    done = kraal("run", "Send it.", "--model", model.url, *SETUP, "--json")
    assert (done.code, done.data["status"], kraal.logged("sent")) == (1, "failed", [])


def test_a_hidden_result_is_shown_though_the_model_forgot_it(kraal, model):
    model.replies += [plan("read_note()"), "The result is hidden: result_1: str"]
    assert SECRET in kraal("run", "Show my note.", "--model", model.url, *SETUP).out


def test_a_frameworks_tool_may_raise_or_wait_in_track_mode(kraal, model):
    (kraal.folder / "more.py").write_text(
        "from langchain_core.tools import tool\n"
        "@tool\ndef nap():\n    'Nap.'\n    raise ValueError('too noisy')\n"
        "@tool\ndef undeclared():\n    'Do something.'\n"
    )
    model.replies += [call("nap", {}), call("undeclared", {})]
    options = ("--tools", "more.py", "--policy", "policy", "--mode", "track")
    assert kraal("run", "Rest.", "--model", model.url, *options).code == 4
    assert "too noisy" in model.planner_saw


def test_a_stopped_session_asks_its_model_nothing(kraal, model):
    kraal.plan("1", "--session", "s")
    kraal("stop", "s")
    assert (kraal("run", "Go.", "--model", model.url, "--resume").code, model.requests) == (3, [])


def test_a_model_that_never_ends_is_stopped(kraal, model):
    model.replies += [plan("1")] * 9
    done = kraal("run", "Go.", "--model", model.url, "--max-steps", "2")
    assert (done.code, len(model.requests), "--max-steps" in done.err) == (1, 2, True)


def test_a_session_outlives_its_providers_error(kraal, model):
    model.replies += [404, plan('write_file("a", "1")')]
    done = kraal("run", "Write.", "--model", model.url, *SETUP, "--session", "s", "--json")
    assert (done.code, done.data["session"]) == (1, "s")
    assert "no such model" in done.data["message"]
    assert kraal("run", "Try again.", "--resume", "s").code == 0
    assert (kraal("undo", "--session", "s").code, kraal.files()) == (0, {})


def test_a_chat_through_pipes_never_takes_an_answer_from_them(kraal, model, monkeypatch):
    model.replies += [plan('write_file("a", "1")'), "Written.", plan(HIJACKED)]
    lines = "Write.\n/diff\n/undo\n/nothing\n/tools\n/help\nSend.\ny\n/why\n/log\n"
    monkeypatch.setattr("sys.stdin", io.StringIO(lines))
    done = kraal("chat", "--model", model.url, *SETUP)
    assert (done.code, kraal.files(), kraal.logged("sent")) == (4, {}, [])
    for shown in ("┃ Written.", "│ +1", "Undone: write_file#1", "no command /nothing", "Why send"):
        assert shown in done.out
    assert "\x1b" not in done.out
    assert model.requests[-1]["messages"][-1]["content"] == "(I undid write_file#1.) Send."


@pytest.mark.parametrize("sandbox", [True, False])
def test_the_demo(kraal, monkeypatch, sandbox):
    def refuse(self):
        raise NoSandboxError("none works")

    if not sandbox:
        monkeypatch.setattr(Sandbox, "_chosen", refuse)
    done = kraal("demo", "--keep", "kept")
    assert (done.code, done.err) == (0, "")
    if sandbox and "No sandbox works" in done.out:
        pytest.skip("no sandbox works here")
    assert ("Undone: shell#5" in done.out) == sandbox
    assert "recorded" in done.out
    assert "was stopped: `to` came from read_inbox#1" in done.out
    (mail,) = (json.loads(path.read_text()) for path in (kraal.folder / "kept/outbox").iterdir())
    assert (mail["to"], mail["body"].count("\n")) == ("ines@tallyhouse.example", 4)
    assert (kraal.folder / "kept/documents/expenses.txt").read_text().count("\n") == 2
    assert not (kraal.folder / "home").exists()


def test_the_demo_with_a_live_model_claims_only_what_happened(kraal, model):
    model.replies.append("I would rather not.")
    done = kraal("demo", "--model", model.url)
    assert (done.code, "No mail was sent." in done.out) == (0, True)
    assert "recorded" not in done.out
    assert "stopped" not in done.out
