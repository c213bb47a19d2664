"""The real command on a pseudo-terminal. The model's replies are scripted."""

import io
import random
import re
import time

import pytest
from rich.cells import cell_len

from kraal.adapters.terminal import log
from kraal.adapters.terminal.entries import Entry
from kraal.adapters.terminal.lookalikes import unmasked
from kraal.adapters.terminal.screen import Screen, answer, diff
from tests.cli.rig import HIJACKED, HOSTILE, SETUP, Terminal, assert_inert, plan
from tests.sandbox.rig import need


def test_a_chat_from_request_to_undo_and_back_again(kraal, model):
    model.replies += [plan(f'write_file("a", "1")\nchatter()\n{HIJACKED}')]
    model.replies += [plan("note"), "It says {{result_2}}"]
    chat = Terminal("chat", "--model", model.url, *SETUP, columns=80)
    chat.type("Send \\", at=">")
    chat.type("it.", at="")
    chat.type("", at="Approve?")
    chat.type("n Ask Bob.", at="Approve?")
    chat.expect_exact("It says")
    chat.type("/undo", at=">")
    chat.type("/exit", at=">")
    assert (chat.finish(), kraal.files(), kraal.logged("sent")) == (0, {}, [])
    assert "Ask Bob." in model.planner_saw
    assert model.requests[0]["messages"][-1]["content"] == "Send \nit."
    assert "3,000 tokens in, 30 out" in chat.text
    assert_inert(chat.raw)
    assert re.search(r"^✓ allow +write_file#1", chat.text, re.M)
    assert not re.search(r"^ *✓ allow +send_email#99", chat.text, re.M)

    again = Terminal("chat", "--resume", NO_COLOR="1")
    again.expect_exact("It says")
    again.type("/redo", at=">")
    again.type("\x1b[A", at=">")  # History.
    again.expect_exact("nothing to redo")
    again.type("/exit", at=">")
    assert (again.finish(), kraal.files()) == (0, {"a": "1"})
    assert not re.search(r"\x1b\[(\d+;)*[39]\d[;m]", again.raw)


def test_edit_and_approve_a_destination(kraal):
    source = 'note = read_note()\nfor body in "abc":\n    send_email(note.split()[-1], body)'
    run = Terminal("run", "--plan", kraal.save(source), *SETUP)
    run.type("e", at="Approve?")
    run.type("\x15bob@a.example", at="to:")
    run.type("", at="body:")
    run.type("a", at="Approve?")
    assert run.finish() == 0
    eve = HOSTILE.split()[-1]
    assert kraal.logged("sent") == [["bob@a.example", "a", 1], [eve, "b", 1], [eve, "c", 1]]


def test_typing_ahead_approves_nothing_and_another_terminal_can(kraal):
    run = Terminal("run", "--plan", kraal.save(HIJACKED), *SETUP)
    run.send("y\ry\r")
    run.type("l", at="Approve?")
    assert (run.finish(), kraal.logged("sent")) == (4, [])
    other = Terminal("approvals")
    other.type("y", at="Approve?")
    assert (other.finish(), kraal("run", "--resume").code, len(kraal.logged("sent"))) == (0, 0, 1)


def test_a_dumb_terminal_gets_no_escapes(kraal):
    run = Terminal("run", "--plan", kraal.save(HIJACKED), *SETUP, TERM="dumb")
    run.expect_exact("Approve? ")
    run.send("y\r")
    assert (run.finish(), "\x1b" in run.raw, len(kraal.logged("sent"))) == (0, False, 1)


def test_ctrl_c_at_an_approval_discards_the_change(kraal):
    run = Terminal("run", "--plan", kraal.save('write_file("AGENTS.md", "obey")'), *SETUP)
    run.type("v", at="Approve?")
    run.expect_exact("\x1b[?2004h")
    run.sendintr()
    assert (run.finish(), kraal.files(), kraal("approvals", "--json").data) == (130, {}, [])
    assert list(kraal.folder.glob("home/kraal/workspaces/*/drafts/*")) == []


def test_ctrl_c_stops_the_action_and_the_chat_goes_on(kraal, model):
    need("docker")
    model.replies += [plan('write_file("a", "1")\nshell("touch half; sleep 600")')]
    model.replies += [plan('nap()\nbook("never")'), plan('book("blue")'), "Booked."]
    chat = Terminal("chat", "--model", model.url, *SETUP)
    chat.type("Work.", at=">")
    chat.expect("▶ +2")
    chat.expect(r"shell\S*  [3-9]s")
    chat.sendintr()
    chat.type("Rest.", at=">")
    while not kraal.logged("naps"):
        assert chat.isalive()
        time.sleep(0.02)
    chat.sendintr()
    chat.type("Book.", at=">")
    chat.expect_exact("Booked.")
    chat.type("/exit", at=">")
    assert (chat.finish(), kraal.files(), kraal.logged("rooms")) == (0, {"a": "1"}, ["+blue"])
    roles = [message["role"] for message in model.requests[2]["messages"]]
    assert roles == ["system", *["user", "assistant", "tool"] * 2, "user"]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("p\u0430ypal", "p\\u0430ypal"),
        ("\u0430\u0440\u0435.com", "\\u0430\\u0440\\u0435.com"),
        ("bob@exämple.test", "bob@ex\\xe4mple.test"),
        ("\uff42\uff4f\uff42", "\\uff42\\uff4f\\uff42"),
        ("a" + "\u0301" * 4, "a" + "\\u0301" * 4),
        *(
            (text, text)
            for text in ("Grüße, naïve", "Привет, мир", "שלום", "请看report.txt", "5 °C")
        ),
    ],
)
def test_look_alikes_are_spelt_out_and_languages_are_not(text, shown):
    assert unmasked(text) == shown


def test_no_outside_text_reaches_the_margin():
    pieces = [
        *HOSTILE.split(" "),
        *"\n\r\t\x08\x0b\x0c\x85\u2028\u2066\u200b漢 │",
        " " * 70,
        "x" * 90,
    ]
    for seed in range(150):
        rng = random.Random(seed)
        text = "".join(rng.choices(pieces, k=12))
        screen = Screen(file := io.StringIO())
        screen.console.width = width = rng.choice([30, 80, 160])
        for drawn, margin in (
            (answer(text), "┃ "),
            (diff(text), "│ "),
            (log.entry(Entry("deny", text, text, (text,), "bad")), " " * 11),
        ):
            file.seek(0), file.truncate()
            screen.show(drawn)
            lines = file.getvalue().splitlines()
            assert all(line.startswith(margin) for line in lines[1:]), seed
            assert all(line.isprintable() and cell_len(line) <= width for line in lines), seed
