import os
import stat
import sys

import pytest

from kraal.runtime.errors import SandboxError
from kraal.runtime.manifest import Output
from kraal.sandbox.workspace import Workspace, file_tools, reading
from tests.workspace.trees import Tools, build, entries, snapshot, stage

COMPILED = f"src/__pycache__/app.{sys.implementation.cache_tag}.pyc"


def test_specs_let_outsiders_write_content_but_never_a_path(workspace):
    output = Output(readers="public")
    tools = {tool.name: tool for tool in file_tools(workspace, output)}
    assert {name: tool.spec.untrusted_ok for name, tool in tools.items() if tool.stager} == {
        "write_file": ("content",),
        "edit_file": ("old", "new"),
        "delete_file": (),
        "move_file": (),
    }
    for tool in tools.values():
        assert tool.spec.effect == ("write" if tool.stager else "read")
        assert (tool.spec.output, tool.spec.store) == (output, workspace.scope)
        assert tuple(tool.schema()["properties"]) == tool.parameters


def test_read(tools, root):
    assert tools.read_file("README.md") == "one\ntwo\nthree\n"
    assert tools.read_file("README.md", 2, 2) == "two\n"
    for path in (
        "src/latest",
        "/workspace/src/app.py",
        f"{root}/src/app.py",
        "empty/../src/app.py",
    ):
        assert tools.read_file(path) == "print('hi')\n"
    build(root, {"bom": b"\xef\xbb\xbfa\r\n", "latin": b"caf\xe9", "none": ""})
    assert [tools.read_file(name) for name in ("bom", "latin", "none")] == ["a\r\n", "caf\\xe9", ""]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (("read_file", "missing"), FileNotFoundError, "'missing'"),
        (("read_file", "src"), IsADirectoryError, "folder"),
        (("read_file", "pipe"), OSError, "regular"),
        (("read_file", "loop"), OSError, "links"),
        (("read_file", "binary"), ValueError, "not UTF-8"),
        (("read_file", "large"), ValueError, "start_line"),
        (("read_file", "README.md", 9), ValueError, "only 3 lines"),
        (("read_file", "a\0"), ValueError, "NUL"),
        (("list_files", "missing"), FileNotFoundError, "'missing'"),
        (("search", "("), ValueError, "regular expression"),
        (("search", "a", "missing"), FileNotFoundError, "'missing'"),
        (("write_file", "src", ""), IsADirectoryError, "folder"),
        (("write_file", ".", ""), IsADirectoryError, "folder"),
        (("write_file", "new/", ""), IsADirectoryError, "folder"),
        (("write_file", "README.md/x", ""), NotADirectoryError, "README.md is a file"),
        (("write_file", "n" * 300, ""), OSError, "too long"),
        (("edit_file", "README.md", "four", ""), ValueError, "not in README.md"),
        (("edit_file", "README.md", "t", ""), ValueError, "2 times"),
        (("edit_file", "README.md", "", "x"), ValueError, "empty"),
        (("delete_file", "missing"), FileNotFoundError, "'missing'"),
        (("delete_file", "src/.."), PermissionError, "workspace itself"),
        (("move_file", "README.md", ".env"), FileExistsError, "exists"),
        (("move_file", "src", "src/lib/a"), ValueError, "into itself"),
    ],
)
def test_errors_name_the_cause_and_not_the_host(tools, root, call, error, message):
    build(root, {"binary": b"\0", "loop": ("loop",), "large": "line\n" * 500_000})
    os.mkfifo(root / "pipe")
    with pytest.raises(error, match=message) as raised:
        getattr(tools, call[0])(*call[1:])
    assert str(root) not in str(raised.value)


def test_list(tools, root):
    assert tools.list_files() == [".env", ".gitignore", "README.md", "empty/", "src/", "vendor/"]
    assert tools.list_files("src") == ["src/app.py", "src/latest", "src/lib/"]
    for glob in ("*.py", "**/*.py", "src/**/*.py"):
        assert tools.list_files(glob=glob) == ["src/app.py", "src/lib/util.py"]
    assert tools.list_files("vendor", "*") == []
    assert tools.list_files("vendor/dep/.git", "*") == ["vendor/dep/.git/HEAD"]


def test_search(tools, root):
    build(root, {"binary": b"two\0", "many": "hit\n" * 500, "wide": "x" * 9999 + "needle"})
    assert tools.search("^t") == "README.md:2:two\nREADME.md:3:three"
    assert tools.search("abc$") == ".env:1:TOKEN=abc"
    assert tools.search(".", glob="util.py") == "src/lib/util.py:1:x = 1"
    assert tools.search("e", "README.md") == "README.md:1:one\nREADME.md:3:three"
    assert tools.search("^$", "README.md") == tools.search("refs/heads") == ""
    assert tools.search("hit").endswith("narrow the search)")
    assert tools.search("needle") == "wide:1:" + "x" * 100 + "needle"


def test_a_catastrophic_pattern_stops(tools, root, monkeypatch):
    monkeypatch.setattr(reading, "SEARCH_SECONDS", 0.05)
    (root / "a").write_text("a" * 5000 + "!")
    with pytest.raises(TimeoutError, match="Simplify"):
        tools.search(r"^(a|aa)+\1$")


def test_write(tools, root):
    (root / "src").chmod(0o700)
    staged = tools.write_file("src/a/b.txt", "é\r\n")
    assert entries(staged.change) == [("src/a", "add", "folder"), ("src/a/b.txt", "add", "file")]
    assert (root / "src/a/b.txt").read_bytes() == b"\xc3\xa9\r\n"
    assert entries(tools.write_file("src/latest", "x").change) == [("src/app.py", "modify", "file")]
    assert tools.write_file("src/app.py", "x").change.entries == ()
    tools.write_file(".env", "A=1")
    assert stat.S_IMODE((root / ".env").stat().st_mode) == 0o600


def test_a_hard_link_does_not_carry_a_write_outside(tools, root, tmp_path):
    os.link(root / "README.md", tmp_path / "outside")
    tools.write_file("README.md", "new")
    assert (tmp_path / "outside").read_text() == "one\ntwo\nthree\n"


def test_edit_keeps_the_rest_as_it_was_saved(tools, root):
    (root / "a").write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\ncaf\xe9 two")
    tools.edit_file("a", "one\ntwo", "1\n2")
    tools.edit_file("a", "two", "3\n4")
    assert (root / "a").read_bytes() == b"\xef\xbb\xbf1\r\n2\r\ncaf\xe9 3\r\n4"
    assert "2 occurrences" in tools.edit_file("README.md", "t", "T", replace_all=True).value


def test_move_and_delete(workspace, root):
    tools, before = Tools(workspace), snapshot(root, exact=True)
    done = [
        tools.delete_file("src/latest"),
        tools.move_file("src", "a/b"),
        tools.delete_file(".env"),
    ]
    assert tools.list_files("a", "*") == ["a/b/app.py", "a/b/lib/util.py"]
    assert not (root / "src").exists()
    for staged in reversed(done):
        workspace.undo(staged.receipt)
    assert snapshot(root, exact=True) == before


@pytest.mark.parametrize(
    "path", ["../outside/f", "out/f", "src/../out/../outside/f", "{}/f", "~/f"]
)
def test_no_path_leads_out(tools, root, tmp_path, path):
    outside = build(tmp_path / "outside", {"f": "secret"})
    (root / "out").symlink_to(outside)
    (root / "f").symlink_to(outside / "f")
    path = path.format(outside)
    for name, *args in [
        ("read_file", path),
        ("read_file", "f"),
        ("list_files", path),
        ("search", "s", path),
        ("write_file", path, "x"),
        ("write_file", "f", "x"),
        ("edit_file", path, "s", "x"),
        ("delete_file", path),
        ("move_file", path, "mine"),
        ("move_file", "README.md", path + "2"),
    ]:
        with pytest.raises(PermissionError, match="outside the workspace"):
            getattr(tools, name)(*args)
    assert tools.search("secret") == ""
    assert "out/f" not in tools.list_files(glob="*")


@pytest.fixture
def guarded(root):
    build(
        root,
        {
            "deploy/rules/tools.yaml": "secret",
            "deploy/rules/more.rego": ("../../shared.rego",),
            "shared.rego": "secret",
            "policy": ("deploy/rules",),
            "alias": ("deploy",),
        },
    )
    protected = {
        root / "policy": "policy",
        root / "later/state": "state",
        root / "src/app.py": "tools",
    }
    return Workspace(root, root.parent / "state", protected=protected)


@pytest.mark.parametrize(
    ("command", "marked"),
    [
        ("echo x > alias/rules/tools.yaml", {"deploy/rules/tools.yaml": "policy"}),
        ("echo x > policy/new.rego", {"deploy/rules/new.rego": "policy"}),
        ("echo x > shared.rego", {"shared.rego": "policy"}),
        ("rm policy; ln -s src policy", {"policy": "policy"}),
        ("chmod 777 deploy", {"deploy": "policy"}),
        ("ln -s policy/tools.yaml x", {"x": "policy"}),
        ("ln -s empty later", {"later": "state"}),
        ("mkdir -p later/state", {"later/state": "state"}),
        ("rm -r src", {"src": "tools", "src/app.py": "tools"}),
        ("mkdir src/app; : > src/app/__init__.py", {"src/app/__init__.py": "tools"}),
        (f"mkdir src/__pycache__; : > {COMPILED}", {COMPILED: "tools"}),
        ("echo x > deploy/rules2; echo x > src/b.py; rm alias", {}),
    ],
)
def test_protected_paths_are_marked_by_any_name(guarded, command, marked):
    found = stage(guarded, command).change.entries
    assert {entry.path: entry.protected for entry in found if entry.protected} == marked


def test_policy_and_state_are_out_of_reach(guarded, root):
    tools = Tools(guarded)
    for path in ("policy/tools.yaml", "alias/rules/tools.yaml", "shared.rego", "later/state/db"):
        with pytest.raises(PermissionError, match="off limits"):
            tools.read_file(path)
    assert tools.search("secret") == ""
    assert tools.list_files("deploy") == []
    for call in (("write_file", "policy/x", ""), ("move_file", "deploy", "mine")):
        staged = tools.stage(*call)
        assert "policy" in {entry.protected for entry in staged.change.entries}
        with pytest.raises(SandboxError, match="policy or state"):
            staged.commit()
    assert tools.edit_file("src/app.py", "hi", "ho").change.entries[0].protected == "tools"


def test_a_project_may_lie_in_the_folder_of_the_state(root, tmp_path):
    tools = Tools(Workspace(root, tmp_path / "journals", protected={tmp_path: "state"}))
    assert tools.write_file("a", "b").change.entries[0].protected is None


def test_journals_inside_the_workspace_protect_themselves(root):
    tools = Tools(Workspace(root, root / ".state"))
    tools.delete_file(".env")
    assert tools.search("TOKEN") == ""
    with pytest.raises(SandboxError, match="policy or state"):
        tools.delete_file(".state")
    with pytest.raises(PermissionError):
        tools.move_file(".state", "mine")
