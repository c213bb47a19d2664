"""Promise 6 at the level of a session. The journal's own exactness is tested with the workspace."""

import pytest

from kraal import KraalError
from kraal.runtime.errors import ConflictError


@pytest.fixture
def project(world):
    (folder := world.folder / "project").mkdir()
    return folder


def names(project):
    return sorted(path.name for path in project.iterdir())


def write(*paths):
    return "\n".join(f"write_file({path!r}, 'x')" for path in paths)


def test_undo_and_redo_step_by_step_after_a_restart(world, project):
    world.kraal(workspace=project).session("s").run_plan(write("a", "b") + "\nread_file('a')")
    session = world.kraal(workspace=project).session("s")
    assert session.undo().undone == ["write_file#2"] and names(project) == ["a"]
    assert session.undo().undone == ["write_file#1"] and names(project) == []
    assert str(session.undo()) == "There is nothing to undo."
    assert [session.redo(), session.redo()] == ["write_file#1", "write_file#2"]
    assert names(project) == ["a", "b"]
    with pytest.raises(KraalError, match="nothing to redo"):
        session.redo()


def test_undo_by_action_back_to_a_step_and_all(world, project):
    session = world.kraal(workspace=project).session()
    session.run_plan(write("a", "b", "c", "d", "e"))
    session.undo("write_file#2")
    assert names(project) == ["a", "c", "d", "e"]
    preview = session.undo(to="3", preview=True)
    assert [c.entries[0].path for c in preview.changes.values()] == ["e", "d"]
    assert len(names(project)) == 4
    session.undo(to="write_file#3")
    assert names(project) == ["a", "c"]
    session.undo(all=True)
    assert names(project) == []
    with pytest.raises(KraalError, match="no action that can be undone"):
        session.undo("write_file#2")


def test_an_irreversible_action_is_named_and_not_skipped(world, project):
    session = world.kraal(workspace=project).session()
    session.run_plan(write("a") + "\nsend_email(['a@corp.example'], 'x')")
    assert list(session.undo().irreversible) == ["send_email#2"] and names(project) == ["a"]
    assert session.undo().undone == ["write_file#1"]
    assert "send_email#2" in str(session.undo(all=True))


def test_an_action_cut_off_before_its_commit_is_not_called_undone(world, project):
    kraal = world.kraal(workspace=project)
    session = kraal.session()
    session.run_plan(write("a"))
    staged = kraal.tools["write_file"].stager.stage({"path": "b", "content": "x"})
    (call,) = session.ledger.history()
    with kraal.store.db.transaction():
        session.ledger.save(
            call._replace(number=0, key="2", state="started", receipt=staged.receipt)
        )
    staged.discard()
    assert str(session.undo()) == "Never took effect: write_file#2"
    assert session.undo().undone == ["write_file#1"]


def test_later_work_is_not_destroyed(world, project):
    session = world.kraal(workspace=project).session()
    session.run_plan(write("a", "b"))
    (project / "a").write_text("mine")
    with pytest.raises(ConflictError, match=r"(?s)write_file#1 was not.*Undone: write_file#2"):
        session.undo(all=True)
    assert (project / "a").read_text() == "mine"


def test_a_compensating_call_reverses_a_tool_once(world):
    session = world.kraal().session()
    session.run_plan("book('lunch')")
    assert session.undo().undone == ["book#1"] and world.booked == []
    assert not session.undo(all=True).undone


def test_a_compensating_call_passes_the_gate_and_may_be_tried_again(world):
    world.rego('ask contains "sure?" if input.tool == "cancel"')
    answers = iter([False, True])
    session = world.kraal(lambda _: next(answers)).session()
    session.run_plan("book('lunch')")
    with pytest.raises(ConflictError, match="rejected"):
        session.undo()
    assert world.booked == ["lunch"]
    assert session.undo().undone == ["book#1"] and world.booked == []
