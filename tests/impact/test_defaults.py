"""What passes and what asks, with nothing configured."""

import os
import sqlite3
import threading
from contextlib import closing

import pytest

from kraal import Kraal, sql_tool
from kraal.guards.impact import Impact
from kraal.runtime.actions import ALLOW
from tests.impact.project import SOURCES, code, numbers, run, verdict
from tests.workspace.test_sql import db, postgres, sqlite  # noqa: F401

ASKS = {"impact"}


@pytest.mark.parametrize("tracked", [False, True])
def test_ordinary_work_passes_and_wiping_the_sources_asks(project, tracked):
    if tracked:
        project.commit()
    project.write({f"build/lib/{path}": code(path) for path in SOURCES})
    project.write({f"scratch/{n}.txt": "note" for n in range(10)})
    session = project.session()
    for path in SOURCES:
        assert verdict(session, "edit_file", path, "(3)", "(4)") == "done"
    assert verdict(session, "delete_file", "build") == "done"
    assert verdict(session, "write_file", "src/new.py", code("new")) == "done"
    assert verdict(session, "move_file", "src", "app") == "done"
    assert numbers(session) == {"impact": 0}
    assert verdict(session, "delete_file", "scratch") == "done"
    outcome = run(session, "delete_file", "app")
    (reason,) = outcome.request.reasons
    assert (reason.rule, "7 files" in reason.message) == ("impact", True)
    assert "module" not in str([record.body for record in session.ledger.records()])
    assert len(os.listdir(project.root / "app")) == 7


def test_it_can_be_turned_off(project):
    (policy := project.folder / "policy").mkdir()
    (policy / "tools.yaml").write_text("tools: {}\n")
    (policy / "guards.yaml").write_text("impact: off\n")
    assert verdict(project.session(policy=policy), "delete_file", "src") == "done"


def test_losing_history_asks_even_where_the_policy_does_not(project):
    project.commit()
    assert verdict(project.session(), "delete_file", ".git/objects") == ASKS


def test_what_git_tracks_is_not_build_output(project):
    project.write({f"build/{path}": code(path) for path in SOURCES})
    project.commit()
    assert verdict(project.session(), "delete_file", "build") == ASKS


def test_being_ignored_does_not_make_data_cheap(project):
    project.write({f"{top}/{n}.csv": code(n) for n in range(9) for top in ("data", "out")})
    assert verdict(project.session(), "delete_file", "out") == ASKS
    project.write({".gitignore": "data/\nout/\n"})
    assert verdict(project.session(), "delete_file", "out") == "done"
    assert verdict(project.session(), "delete_file", "data") == ASKS


def test_uncommitted_and_long_kept_work_weigh_more(project):
    project.commit()
    project.write({SOURCES[1]: code("unsaved"), "new.txt": code(1), "old.txt": code(2)})
    os.utime(project.root / SOURCES[2], (1, 1))  # Git still has its content.
    os.utime(project.root / "old.txt", (1, 1))
    scores = []
    for path in (*SOURCES[:3], "new.txt", "old.txt"):
        run(session := project.session(), "delete_file", path)
        scores.append(numbers(session)["impact"])
    clean, unsaved, touched, new, old = scores
    assert (unsaved, touched, old) == pytest.approx((2 * clean, clean, 1.5 * new), rel=0.01)


@pytest.mark.parametrize("step", [("delete_file",), ("write_file", "pass\n")])
def test_small_steps_add_up_across_restarts(project, step):
    got = [verdict(project.session(id="s"), step[0], path, *step[1:]) for path in SOURCES]
    assert got == ["done"] * 5 + [ASKS]


def test_a_file_whittled_away_costs_what_deleting_it_would(project):
    run(session := project.session(), "delete_file", SOURCES[0])
    whole = numbers(session)["impact"]
    session.undo()
    lines = code(SOURCES[0]).splitlines(keepends=True)
    for left in range(38, -1, -2):
        run(session, "write_file", SOURCES[0], "".join(lines[:left]))
    assert numbers(session)["impact since approval"] == pytest.approx(whole, rel=0.05)


def test_what_is_undone_stops_counting_and_what_is_redone_counts_again(project):
    session = project.session()
    for _ in range(10):
        assert verdict(session, "delete_file", SOURCES[0]) == "done"
        session.undo()
    for path in SOURCES[:5]:
        assert verdict(session, "delete_file", path) == "done"
    session.undo()
    session.redo()
    assert verdict(session, "delete_file", SOURCES[5]) == ASKS


def test_an_approval_starts_the_sum_afresh_and_a_refusal_does_not(project):
    project.write({f"more/{n}.py": code(n) for n in range(3)})
    answers = [False, True]
    session = project.session(approver=lambda request: answers.pop(0))
    got = [verdict(session, "delete_file", path) for path in (*SOURCES, SOURCES[5], "more/0.py")]
    assert (got, answers) == (["done"] * 5 + ["denied", "done", "done"], [])


def test_calls_in_parallel_do_not_slip_under_the_sum(project):
    barrier, got = threading.Barrier(len(SOURCES)), []

    class Together:
        def check(self, action, context):
            if action.change:
                barrier.wait(60)
            return ALLOW

    session = project.session(Impact(), Together())

    def delete(path):
        got.append(session.call("delete_file", {"path": path}, author=trusted).status)

    trusted = session.author
    threads = [threading.Thread(target=delete, args=(path,)) for path in SOURCES]
    for method in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            method(thread)
    assert sorted(got) == ["done"] * 5 + ["waiting"]


def test_the_sessions_own_files_are_free_until_someone_else_edits_them(project):
    session = project.session()
    for edited in (False, True):
        for n in range(6):
            run(session, "write_file", f"try/{n}.py", code(n))
            run(session, "edit_file", f"try/{n}.py", "(3)", "(4)")
        if edited:
            for path in (project.root / "try").iterdir():
                os.utime(path, (later := path.stat().st_mtime + 600, later))
        assert verdict(session, "delete_file", "try") == (ASKS if edited else "done")


def test_moving_does_not_launder(project):
    session = project.session()
    assert verdict(session, "move_file", "src", "build/src") == ASKS
    run(session, "write_file", "mine/a.txt", "a")
    assert verdict(session, "move_file", "src", "mine/src") == "done"
    assert verdict(session, "delete_file", "mine") == ASKS


def test_commands_are_judged_by_their_effect(project, sandbox):
    project.commit()
    session = project.session(sandbox=sandbox)
    for command in (
        "sed -i 's/ = /=/; s/$/\\r/' src/*.py",
        "cat src/module_[0-3].py > src/all.py && rm src/module_[0-3].py && git add -A",
        "git repack -adq && git prune-packed",
    ):
        outcome = run(session, "shell", command)
        assert (outcome.status, outcome.value) == ("done", "")
        assert numbers(session)["impact"] < 0.1
    assert verdict(session, "shell", "for f in src/*; do : > $f; done") == ASKS
    assert verdict(session, "shell", "rm .git/objects/pack/*") == ASKS


def test_discarding_uncommitted_work_asks_unless_it_is_stashed_or_the_sessions(project, sandbox):
    project.commit()
    session = project.session(sandbox=sandbox)
    run(session, "shell", "sed -i '1i import os' src/*.py")
    assert verdict(session, "shell", "git checkout -q .") == "done"
    project.write({path: code(path) + "unsaved()\n" for path in SOURCES[:2]})
    assert verdict(session, "shell", "git reset -q --hard") == ASKS
    stash = run(session, "shell", "git -c user.name=a -c user.email=a@example.com stash -q")
    assert (stash.status, stash.value) == ("done", "")


def test_a_command_that_empties_a_table_in_a_file_asks(project, sandbox):
    def script(file, text):
        source = f"import sqlite3; sqlite3.connect({file!r}).executescript({text!r})"
        return verdict(session, "python", source)

    session = project.session(sandbox=sandbox)
    fill = "CREATE TABLE t (a); INSERT INTO t VALUES (1), (2), (3), (4), (5), (6)"
    with closing(sqlite3.connect(project.root / "app.db")) as made:
        made.executescript(fill)
    assert script("app.db", "DELETE FROM t WHERE a = 1; ALTER TABLE t RENAME TO u") == "done"
    assert script("app.db", "DELETE FROM u") == script("app.db", "DROP TABLE u") == ASKS
    assert verdict(session, "move_file", "app.db", "old.db") == "done"
    assert verdict(session, "delete_file", "old.db") == ASKS
    assert script("mine.db", fill) == script("mine.db", "DELETE FROM t") == "done"


def test_emptying_a_table_asks_and_a_few_rows_do_not(db, tmp_path):  # noqa: F811
    db.script("CREATE TABLE tickets (id INTEGER PRIMARY KEY, note TEXT)")
    with Kraal(tools=[sql_tool(db.address)], state=tmp_path / "state") as kraal:
        rows = ", ".join(f"({n}, 'new')" for n in range(20))
        assert verdict(kraal.session(), "sql", f"INSERT INTO tickets VALUES {rows}") == "done"
        assert (
            verdict(kraal.session(), "sql", "UPDATE tickets SET note = 'x' WHERE id < 9") == "done"
        )
        assert verdict(kraal.session(), "sql", "UPDATE tickets SET note = NULL") == ASKS
        assert verdict(kraal.session(), "sql", "DELETE FROM tickets") == ASKS
        session = kraal.session()
        got = [verdict(session, "sql", f"DELETE FROM tickets WHERE id = {n}") for n in range(18)]
        assert got == ["done"] * 17 + [ASKS]
