"""The tools as a plan calls them, with the stock policy."""

import pytest

from kraal import Kraal, sql_tool
from tests.workspace.test_sql import db, postgres, postgres_url, sqlite  # noqa: F401
from tests.workspace.trees import build, snapshot


def test_files_change_and_undo(root, tmp_path):
    before = snapshot(root, exact=True)
    with Kraal(workspace=root, state=tmp_path / "state") as kraal:
        session = kraal.session()
        plan = 'write_file("a/b", read_file("README.md"))\ndelete_file("src")\nread_file("a/b")'
        outcome = session.run_plan(plan)
        assert (outcome.value, outcome.label.trusted) == ("one\ntwo\nthree\n", False)
        assert session.run_plan('write_file(read_file(".gitignore"), "x")').status == "waiting"
        session.undo()
        session.undo()
    assert snapshot(root, exact=True) == before


@pytest.mark.parametrize(
    "plan",
    [
        'write_file("policy/tools.yaml", "")',
        'edit_file("policy/tools.yaml", "tools", "x")',
        'delete_file("policy")',
        'move_file("README.md", "policy/x.rego")',
    ],
)
def test_a_change_to_the_policy_is_denied(root, tmp_path, plan):
    before = snapshot(build(root, {"policy/tools.yaml": "tools: {}\n"}))
    options = {"policy": root / "policy", "state": tmp_path / "state", "approver": lambda _: True}
    with Kraal(workspace=root, **options) as kraal:
        assert kraal.session().run_plan(plan).status == "denied"
    assert snapshot(root) == before


def test_rows_change_only_once_approved_and_undo(db, tmp_path):  # noqa: F811
    before, seen = db.dump(), []

    def approver(request):
        seen.append(db.dump())
        return len(seen) > 1

    mark = "?" if db.dialect == "sqlite" else "$1"
    plan = f"""
name = sql("SELECT name FROM people ORDER BY id")[0]["name"]
sql("DELETE FROM people WHERE name = {mark}", [name])
"""
    with Kraal(tools=[sql_tool(db.address)], state=tmp_path / "state", approver=approver) as kraal:
        assert kraal.session().run_plan(plan).status == "denied"
        session = kraal.session()
        assert session.run_plan(plan).value == [{"rows_changed": 5}]
        assert seen == [before, before]
        assert db.dump() != before
        session.undo()
    assert db.dump() == before
