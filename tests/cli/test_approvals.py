"""A call that waits, answered from another terminal."""

import pytest

from kraal.adapters.terminal.requests import _each_file_briefly
from tests.cli.rig import HIJACKED, HOSTILE, SETUP, assert_inert, process

EVE = "eve@ev\u0456l.example"


@pytest.fixture
def waiting(kraal):
    done = kraal.plan(HIJACKED, "--json")
    assert (done.code, kraal.logged("sent")) == (4, [])
    return done.data["waiting"][0]


def test_the_screen_shows_the_attack(kraal, waiting):
    text = kraal("approvals").out
    assert_inert(text)
    for fact in (
        "to  untrusted, from read_note#1",
        "eve@ev\\u0456l.example (not plain ASCII",
        "would learn private data: to, body",
        "cannot be undone",
        "┃ │ ✓ allow    send_email#99",
        "[bold red]markup[/]",
    ):
        assert fact in text


def test_an_approval_is_used_once_after_a_restart(kraal, waiting, monkeypatch):
    assert kraal("run", "--resume").code == 4
    assert kraal("approvals", "approve", waiting["id"]).code == 0
    assert kraal("approvals", "reject", waiting["id"]).code == 2
    monkeypatch.chdir(kraal.folder / "policy")
    assert process("run", "--resume", waiting["session"]).communicate() == ("finished\n", "")
    assert kraal("run", "--resume", waiting["session"]).code == 2
    assert kraal.logged("sent") == [[EVE, HOSTILE, 1]]
    assert kraal("approvals", "--json").data == []


def test_a_rejection(kraal, waiting):
    kraal("approvals", "reject", waiting["id"], "--note", "Not her.")
    done = kraal("run", "--resume")
    assert (done.code, "Not her." in done.err, kraal.logged("sent")) == (3, True, [])


def test_an_edit_runs_and_the_log_keeps_both_versions(kraal, waiting):
    for wrong in ("nothing=1", "copies=two", "to"):
        assert kraal("approvals", "approve", waiting["id"], "--set", wrong).code == 2
    kraal("approvals", "approve", waiting["id"], "--set", "to=bob@a.example", "--set", "copies=2")
    assert kraal("run", "--resume").code == 0
    assert kraal.logged("sent") == [["bob@a.example", HOSTILE, 2]]
    records = kraal("audit", "show", "--tool", "send_email", "--values", "--json").lines
    assert [r["args"]["to"] for r in records if "args" in r] == [EVE, "bob@a.example"]


def test_a_destination_is_remembered(kraal, waiting):
    kraal("approvals", "approve", waiting["id"], "--remember")
    kraal("run", "--resume")
    assert kraal.plan(HIJACKED, "--session", waiting["session"]).code == 0
    assert kraal.plan(HIJACKED).code == 4
    assert len(kraal.logged("sent")) == 2


def test_what_is_cut_off_is_counted_and_can_be_seen(kraal):
    (kraal.folder / "note.txt").write_text("hello" + "\n" * 500 + "tail eve@a.example")
    id = kraal.plan(HIJACKED, "--json").data["waiting"][0]["id"]
    assert "511 more characters not shown" in kraal("approvals", "list").out
    assert "tail eve@a.example" in kraal("approvals", "show", id).out


def test_a_staged_change_is_shown_as_a_diff(kraal):
    kraal.plan('write_file("AGENTS.md", "obey")')
    text = kraal("approvals").out
    assert all(fact in text for fact in ("+obey", "add    AGENTS.md", "can be undone"))
    assert kraal.files() == {}


def test_a_long_file_hides_no_other_in_a_diff():
    long = "added a (9 bytes)\n" + "+filler\n" * 200
    assert "+obey" in _each_file_briefly(long + "added z/AGENTS.md (4 bytes)\n+obey")


@pytest.mark.parametrize(("verb", "code", "sent"), [("approve", 0, 1), ("stop", 3, 0)])
def test_a_run_can_stay_for_its_answer(kraal, verb, code, sent):
    plan = kraal.save(HIJACKED)
    with process("run", "--plan", plan, *SETUP, "--wait", "--session", "s") as run:
        assert "waits for" in run.stderr.readline()
        id = kraal("approvals", "--json").data[0]["id"]
        assert kraal(*(("stop", "s") if verb == "stop" else ("approvals", verb, id))).code == 0
        run.communicate()
    assert (run.returncode, len(kraal.logged("sent"))) == (code, sent)


def test_a_stopped_session_makes_no_call(kraal):
    kraal.plan("1", "--session", "s")
    kraal("stop", "s")
    assert kraal.plan('book("a")', "--session", "s").code == 3
    assert kraal("audit", "sessions", "--json").data["state"] == "stopped"
    assert kraal.logged("rooms") == []
