import pytest

from kraal import Kraal

THREE = 'write_file("a", "1")\nwrite_file("b", "2")\nwrite_file("a", "3")'


@pytest.mark.parametrize(
    ("argv", "left"),
    [
        ([], {"a": "1", "b": "2"}),
        (["write_file#2"], {"a": "3"}),
        (["--to", "1"], {"a": "1"}),
        (["--all"], {}),
        (["--all", "--preview"], {"a": "3", "b": "2"}),
    ],
)
def test_what_is_undone(kraal, argv, left):
    kraal.plan(THREE)
    assert (kraal("undo", *argv).code, kraal.files()) == (0, left)


def test_preview_list_and_redo(kraal):
    kraal.plan(THREE)
    assert "│ -3" in kraal("undo", "--preview").out
    assert "modify a" in kraal("undo").out
    listed = kraal("undo", "--list", "--json").data
    assert [action["state"] for action in listed["actions"]] == ["undoable", "undoable", "undone"]
    assert (listed["journals"]["days"], listed["journals"]["bytes"] > 0) == (30, True)
    assert (kraal("undo", "--redo").code, kraal.files()) == (0, {"a": "3", "b": "2"})
    assert kraal("undo", "--redo").out == "There is nothing to redo.\n"


def test_it_walks_back_through_sessions_in_the_order_that_they_acted(kraal):
    for session, text in (("one", "1"), ("two", "2"), ("one", "3")):
        kraal.plan(f'write_file("a", "{text}")', "--session", session)
    kraal.plan('read_file("a")')
    for left in ({"a": "2"}, {"a": "1"}, {}, {}):
        assert (kraal("undo").code, kraal.files()) == (0, left)
    for text in "123":
        assert (kraal("undo", "--redo").code, kraal.files()) == (0, {"a": text})


def test_it_stays_in_this_folder(kraal, monkeypatch):
    session = kraal.plan('write_file("a", "1")', "--json").data["session"]
    monkeypatch.chdir(kraal.folder / "policy")
    done = kraal("undo")
    assert (done.code, session in done.err, kraal.files()) == (2, True, {"a": "1"})
    monkeypatch.chdir(kraal.project)
    assert (kraal("undo").code, kraal.files()) == (0, {})


def test_later_work_is_never_overwritten(kraal):
    kraal.plan('write_file("a", "1")')
    (kraal.project / "a").write_text("mine")
    done = kraal("undo")
    assert (done.code, "changed since" in done.err, kraal.files()) == (1, True, {"a": "mine"})


def test_a_send_is_named_and_a_booking_is_cancelled(kraal):
    kraal.plan('book("blue")\nsend_email("bob@a.example", "Booked.")')
    done = kraal("undo", "--all")
    assert (done.code, "Cannot be undone: send_email#2" in done.out) == (1, True)
    assert kraal.logged("rooms") == ["+blue", "-blue"]


def test_files_come_back_when_the_tools_and_the_policy_are_broken(kraal):
    kraal.plan('write_file("a", "1")\nsend_email("bob@a.example", "Written.")')
    (kraal.folder / "tools.py").unlink()
    (kraal.folder / "policy/tools.yaml").write_text("{")
    kraal("undo", "--all")
    assert kraal.files() == {}


def test_a_librarys_session(kraal):
    with Kraal(workspace=kraal.project, state="elsewhere") as library:
        library.session().run_plan('write_file("a", "1")')
    assert (kraal("undo", "--state", "elsewhere").code, kraal.files()) == (0, {})
