"""`kraal policy verify`, and what the terminal says before a plan runs."""

import io

from tests.cli.rig import HIJACKED, SETUP, plan


def test_a_certified_plan_exits_with_0(kraal):
    done = kraal("policy", "verify", kraal.save('book("blue")'), "--tools", "tools.py")
    assert (done.code, done.out.split(":")[0]) == (0, "Certified")
    assert not (kraal.folder / "home/kraal/kraal.db").exists()


def test_the_flow_is_given_line_by_line(kraal):
    source = kraal.save('book("blue")\nnote = read_note()\nsend_email(note, "Hi")')
    done = kraal("policy", "verify", source, "--tools", "tools.py")
    assert done.code == 1
    assert "line 3: send_email may ask.\n  private-argument" in done.out
    assert "read_note#line 2" in done.out
    data = kraal("policy", "verify", source, "--tools", "tools.py", "--json").data
    assert [call["decision"] for call in data["calls"]] == ["allow", "allow", "ask"]
    assert (data["certified"], kraal.logged("booked")) == (False, [])


def test_it_can_start_from_a_session(kraal):
    kraal.plan('room = "blue"\nnote = read_note()', "--session", "s")
    assert kraal("policy", "verify", kraal.save("book(room)"), "--session", "s").code == 0
    assert kraal("policy", "verify", kraal.save("book(note)"), "--session", "s").code == 1


def test_mistakes_are_named(kraal):
    done = kraal("policy", "verify", kraal.save("bok(1)"), "--tools", "tools.py")
    assert (done.code, "did you mean 'book'" in done.out) == (1, True)
    assert "--tools" in kraal("policy", "verify", "plan.py").err
    assert kraal("policy", "verify", "absent.py", "--tools", "tools.py").code == 2


def test_the_user_sees_where_they_will_be_asked_before_the_first_call(kraal, model, monkeypatch):
    model.replies += [plan('book("blue")'), "Booked.", plan(HIJACKED)]
    monkeypatch.setattr("sys.stdin", io.StringIO("Book.\nSend.\n"))
    done = kraal("chat", "--model", model.url, *SETUP)
    shown = done.out + done.err
    assert shown.index("certified") < shown.index("book#1")
    assert shown.index("send_email  may ask you (") < shown.index("read_note#2")
