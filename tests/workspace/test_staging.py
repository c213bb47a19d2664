import os
import stat
import subprocess
import sys
import threading
import time
from datetime import timedelta

import pytest

from kraal.runtime.errors import ConflictError, SandboxError, StoreError, UsageError
from kraal.sandbox.workspace import Workspace
from tests.workspace.trees import Tools, build, commit, entries, snapshot, stage

as_root = os.geteuid() == 0


def drafts(workspace):
    return os.listdir(workspace.state / "drafts")


def test_the_folder_changes_only_at_commit(workspace, root):
    before = snapshot(root, exact=True)
    staged = stage(workspace, "echo four >> README.md; rm -r src/lib; mkdir a; echo b > a/b")
    assert entries(staged.change) == [
        ("README.md", "modify", "file"),
        ("a", "add", "folder"),
        ("a/b", "add", "file"),
        ("src/lib", "delete", "folder"),
        ("src/lib/util.py", "delete", "file"),
    ]
    assert staged.change.entries[0][3:5] == (14, 19)
    assert snapshot(root, exact=True) == before
    diff = staged.change.diff()
    assert {"+four", "+b", "-x = 1", " three"} <= set(diff.split("\n"))
    staged.commit()
    assert (root / "a/b").read_text() == "b\n"
    assert not (root / "src/lib").exists()
    assert staged.change.diff() == diff
    assert drafts(workspace) == []


def test_discard_leaves_nothing(workspace, root):
    before = snapshot(root, exact=True)
    stage(workspace, "rm -r src; mkdir -p a/b; chmod 0 a/b a").discard()
    assert snapshot(root, exact=True) == before
    assert drafts(workspace) == []


@pytest.mark.parametrize(
    "command",
    [
        "rm .env",
        "rm -r vendor empty src",
        "chmod 755 README.md; chmod 700 src",
        "rm -r src; echo file > src",
        "rm README.md; mkdir README.md; touch README.md/x",
        "rm src/latest; ln -s lib/util.py src/latest",
        "rm -r src/lib; ln -s ../empty src/lib",
        "mv src source",
        "echo x > vendor/dep/.git/HEAD",
        "mkdir -p a/b; echo x > a/b/c; chmod 0 a/b/c a/b; chmod 555 a",
        "echo x > src/lib/new; chmod 0 src/lib src",
        r"""printf x > "$(printf 'a\nb\377 -*')"; mkdir -- -é; : > .kraal-x""",
        f"echo long > {'n' * 255}",
    ],
)
def test_undo_and_redo_are_exact(workspace, root, tmp_path, command):
    subprocess.run(["cp", "-a", root, tmp_path / "plain"], check=True)
    subprocess.run(["sh", "-ec", command], cwd=tmp_path / "plain", check=True)
    before = snapshot(root, exact=True)
    receipt = commit(workspace, command)
    assert snapshot(root) == snapshot(tmp_path / "plain")
    after = snapshot(root, exact=True)
    for _ in range(2):
        workspace.undo(receipt)
        assert snapshot(root, exact=True) == before
        workspace.redo(receipt)
        assert snapshot(root, exact=True) == after


def test_work_inside_read_only_folders(workspace, root):
    commit(workspace, "chmod 555 src/lib src; chmod 0 vendor/dep")
    before = snapshot(root, exact=True)
    receipt = commit(
        workspace, "chmod -R u+rwX src vendor; rm -r src/lib vendor; echo x > src/y; chmod 555 src"
    )
    assert (root / "src/y").exists()
    assert stat.S_IMODE((root / "src").stat().st_mode) == 0o555
    workspace.undo(receipt)
    assert snapshot(root, exact=True) == before


def test_special_files_hard_links_and_attributes_come_back(workspace, root):
    os.mkfifo(root / "src/pipe")
    os.link(root / "src/app.py", root / "src/twin.py")
    (root / "src/app.py").chmod(0o4755)
    before = snapshot(root, exact=True)
    workspace.undo(Tools(workspace).delete_file("src").receipt)
    assert snapshot(root, exact=True) == before
    assert (root / "src/app.py").samefile(root / "src/twin.py")


def test_a_rewritten_file_keeps_its_attributes(root, tmp_path):
    os.setxattr(root / "README.md", "user.tag", b"blue")
    commit(Workspace(root, tmp_path / "state"), "echo new > README.md")
    assert os.getxattr(root / "README.md", "user.tag") == b"blue"


def test_owners_stay_and_new_paths_take_their_folders(workspace, root):
    owner = (1234, 4321) if as_root else (os.getuid(), os.getgid())
    for path in ("src", "src/app.py", "README.md"):
        os.chown(root / path, *owner)
    before = snapshot(root, exact=True)
    receipt = commit(workspace, "echo x > README.md; mkdir src/a; echo y > src/a/b; rm src/app.py")
    after = snapshot(root, exact=True)
    assert {after[path][2:4] for path in ("README.md", "src/a", "src/a/b")} == {owner}
    workspace.undo(receipt)
    assert snapshot(root, exact=True) == before


def test_unchanged_copies_are_not_changes(workspace, root):
    (root / "README.md").chmod(0o4755)
    before = snapshot(root, exact=True)
    draft = workspace.draft()
    subprocess.run(["cp", "-a", f"{root}/.", draft.upper], check=True)
    staged = draft.finish(None, deleted=["src", "never-there"])
    assert staged.change.entries == ()
    staged.commit()
    workspace.undo(staged.receipt)
    assert workspace.preview(staged.receipt).entries == ()
    assert workspace.usage().actions == 0
    assert snapshot(root, exact=True) == before


def test_a_replaced_folder_loses_what_it_does_not_bring(workspace):
    draft = workspace.draft()
    build(draft.upper, {"src/app.py": "print('hi')\n", "src/lib": None})
    assert entries(draft.finish(None, deleted=["src"]).change) == [
        ("src/latest", "delete", "link"),
        ("src/lib/util.py", "delete", "file"),
    ]


def test_the_digest_follows_the_change(workspace):
    commands = ["echo a > x", "echo b > x", "echo a > y", "echo a > x; chmod +x x", "rm .env"]
    digests = [stage(workspace, command).change.digest for command in commands]
    assert len(set(digests)) == len(commands)
    assert digests == [stage(workspace, command).change.digest for command in commands]


def test_names_stay_text_and_the_diff_is_bounded(workspace):
    staged = stage(workspace, r"""echo x > "$(printf 'a\nadded b\377\033')" """)
    assert staged.change.entries[0].path == "a\nadded b\\xff\x1b"
    assert staged.change.diff().startswith("added a\\nadded b\\xff\\x1b (2 bytes)")
    staged = stage(workspace, "for i in $(seq 60); do seq 9000 > f$i; done; printf '\\0' > bin")
    diff = staged.change.diff()
    assert len(diff) < 110_000
    assert "8,801 more lines" in diff
    assert "not shown: binary" in diff
    assert "added f60 " in diff


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("ln -s /etc/hostname x", "link x"),
        ("ln -s ../other x", "link x"),
        ("ln -s ../project/src x", "link x"),
        ("mkdir -p a/b; ln -s ../../.. a/b/x", "link a/b/x"),
        ("ln -s . here; ln -s here/.. x", "link x"),
        ("ln -s src/lib/../.. x", "link x"),
        ("ln -s out/file x", "link x"),
        ("ln -s . here; ln -s here/out x", "link x"),
        ("mkdir a; mkfifo a/x", "named pipe"),
        ("mkdir -p " + "d/" * 201, "deep"),
    ],
)
def test_vetting_refuses_the_whole_action(workspace, root, tmp_path, command, cause):
    (root / "out").symlink_to(tmp_path)
    with pytest.raises(SandboxError, match=cause):
        stage(workspace, f"echo fine > fine; {command}")
    assert not (root / "fine").exists()
    assert drafts(workspace) == []


def test_links_that_stay_inside_are_committed(workspace, root):
    commit(workspace, f"ln -s ../../README.md src/lib/a; ln -s b b; ln -s no c; ln -s {root}/src d")
    assert (root / "src/lib/a").read_text() == "one\ntwo\nthree\n"


def test_setuid_is_stripped(workspace, root):
    commit(workspace, "echo x > a; chmod 6755 a")
    assert stat.S_IMODE((root / "a").stat().st_mode) == 0o755


@pytest.mark.parametrize("path", ["../outside", "/etc", "src/../..", ""])
def test_a_deletion_cannot_leave_the_folder(workspace, path):
    with pytest.raises(SandboxError, match="not a path in the workspace"):
        workspace.draft().finish(None, deleted=[path])


def test_a_link_is_never_entered(workspace, root, tmp_path):
    outside = build(tmp_path / "outside", {"file": "mine"})
    (root / "out").symlink_to(outside)
    assert workspace.draft().finish(None, deleted=["out/file"]).change.entries == ()
    draft = workspace.draft()
    build(draft.upper, {"out/file": "theirs"})
    draft.finish(None).commit()
    assert (outside / "file").read_text() == "mine"


def test_a_tree_too_deep_for_any_path_is_refused_and_cleared(workspace):
    draft = workspace.draft()
    folder = os.open(draft.upper, os.O_RDONLY)
    for _ in range(1200):
        os.mkdir("deeper", dir_fd=folder)
        inner = os.open("deeper", os.O_RDONLY, dir_fd=folder)
        os.close(folder)
        folder = inner
    os.close(folder)
    with pytest.raises(SandboxError, match="deep"):
        draft.finish(None)
    assert drafts(workspace) == []


CLASHES = [
    ("echo a > README.md", "echo b > README.md"),
    ("echo a > README.md", "rm README.md"),
    ("echo a > README.md", "chmod 600 README.md"),
    ("echo a > new", "echo b > new"),
    ("rm .env", "echo b >> .env"),
    ("rm -r src", "echo 'x = 2' > src/lib/util.py"),
    ("rm -r src", "echo b > src/lib/new"),
    ("echo a > src/app.py", "rm -r src"),
    ("echo a > src/lib/util.py", "mv src/lib old; mv empty src/lib"),
    ("echo a > src/app.py", "mv src real; ln -s real src"),
    ("chmod 700 src", "chmod 750 src"),
]


@pytest.mark.parametrize("when", ["running", "staged", "held"])
@pytest.mark.parametrize(("action", "user"), CLASHES)
def test_commit_refuses_over_the_users_edit(root, tmp_path, action, user, when):
    workspace, seen = Workspace(root, tmp_path / "state"), []

    def edit():
        subprocess.run(["sh", "-ec", user], cwd=root, check=True)
        seen.append(snapshot(root, exact=True))

    staged = stage(workspace, f"echo x > also; {action}", edit if when == "running" else list)
    if when == "held":
        staged = workspace.reopen(staged.hold())
    if when != "running":
        edit()
    with pytest.raises(ConflictError, match="changed meanwhile"):
        staged.commit()
    assert [snapshot(root, exact=True)] == seen


def test_edits_elsewhere_or_earlier_are_no_conflict(workspace, root):
    (root / "src/app.py").write_text("just before")
    os.utime(root / "src/app.py", (time.time() + 999,) * 2)
    staged = stage(workspace, "echo a > src/app.py; : > src/a", (root / "src/mine").touch)
    (root / "README.md").write_text("mine")
    staged.commit()
    workspace.undo(staged.receipt)
    assert (root / "src/app.py").read_text() == "just before"
    assert (root / "README.md").read_text() == "mine"
    assert (root / "src/mine").exists()


@pytest.mark.parametrize(
    ("action", "later", "named"),
    [
        ("echo a > x", "touch -r x /$T; echo b > x; touch -r /$T x", "x"),
        ("echo a > x", "chmod 600 x", "x"),
        ("echo a > README.md", "rm README.md", "README.md"),
        ("rm .env", "echo new > .env", ".env"),
        ("mkdir -p a/b", "echo mine > a/b/c", "a/b/c"),
        ("rm src/app.py", "mv src real; ln -s real src", "src"),
    ],
)
def test_undo_refuses_over_later_work(workspace, root, tmp_path, action, later, named):
    receipt = commit(workspace, f"echo x > also; {action}")
    subprocess.run(["sh", "-ec", f"T={tmp_path}/t; {later}"], cwd=root, check=True)
    before = snapshot(root, exact=True)
    with pytest.raises(ConflictError, match=f"because {named} changed since"):
        workspace.undo(receipt)
    assert snapshot(root, exact=True) == before


def test_undo_in_and_out_of_order(workspace, root):
    before = snapshot(root, exact=True)
    first, other, second = (commit(workspace, c) for c in ("echo 1 >x", "rm .env", "echo 2 >x"))
    with pytest.raises(ConflictError):
        workspace.undo(first)
    for receipt in (other, second, second, first):
        workspace.undo(receipt)
    assert snapshot(root, exact=True) == before
    (root / ".env").write_text("mine")
    for receipt in (second, other):
        with pytest.raises(ConflictError, match="It stays undone"):
            workspace.redo(receipt)


def test_preview_is_the_change_reversed(workspace):
    receipt = commit(workspace, "echo four >> README.md; rm .env; ln -s src s")
    preview = workspace.preview(receipt)
    assert entries(preview) == [
        (".env", "add", "file"),
        ("README.md", "modify", "file"),
        ("s", "delete", "link"),
    ]
    assert "\n-four" in preview.diff()
    workspace.undo(receipt)
    assert workspace.preview(receipt).entries == ()


def test_a_change_that_was_never_committed_says_so(workspace):
    staged = stage(workspace, "rm .env")
    staged.discard()
    with pytest.raises(ConflictError, match="never happened"):
        workspace.undo(staged.receipt)
    with pytest.raises(ConflictError, match="not a receipt"):
        workspace.undo("../drafts")


@pytest.mark.parametrize("setup", ["", "--object-format=sha256", "&& git config index.version 4"])
def test_a_look_with_git_is_not_later_work(workspace, root, setup):
    def git(line):
        return subprocess.check_output(f"git {line}", shell=True, cwd=root, text=True)

    git(f"init -q {setup} && git add src")
    receipt = commit(workspace, "git add README.md")
    index = (root / ".git/index").read_bytes()
    git("-c core.untrackedCache=true status")
    assert (root / ".git/index").read_bytes() != index
    workspace.undo(receipt)
    assert "README.md" not in git("ls-files")
    git("status")
    workspace.redo(receipt)
    for work in ("chmod=+x", "skip-worktree", "assume-unchanged", "force-remove"):
        git(f"update-index --{work} README.md")
        with pytest.raises(ConflictError, match="index changed since"):
            workspace.undo(receipt)
        (root / ".git/index").write_bytes(index)


def test_a_held_change_is_committed_once_by_another_process(workspace, root, state):
    staged = stage(workspace, "echo a > x", events=[{"host": "a.example"}])
    token = staged.hold()
    twin = workspace.reopen(token)
    assert (twin.value, twin.events, twin.receipt) == ("ok", staged.events, staged.receipt)
    assert twin.change.digest == staged.change.digest
    code = "import sys, kraal.sandbox.workspace as w; "
    code += "w.Workspace(*sys.argv[1:3]).reopen(sys.argv[3]).commit()"
    subprocess.run([sys.executable, "-c", code, root, state, token], check=True)
    assert (root / "x").read_text() == "a\n"
    assert workspace.reopen(token) is None
    with pytest.raises(ConflictError, match="already"):
        twin.commit()
    workspace.undo(staged.receipt)
    assert not (root / "x").exists()


def test_a_held_result_keeps_its_types(workspace):
    value = {"took": (timedelta(days=1), b"\xff")}
    assert workspace.reopen(workspace.draft().finish(value).hold()).value == value


def test_only_abandoned_and_stale_drafts_are_swept(workspace, root, state):
    live, dead = workspace.draft(), workspace.draft()
    kept, _ = live.upper.parent.name, dead.upper
    dead.release()
    fresh, stale = (stage(workspace, "echo a > x").hold() for _ in range(2))
    os.utime(workspace.state / "drafts" / stale / "held", (0, 0))
    Workspace(root, state)
    assert set(drafts(workspace)) == {kept, fresh}
    assert workspace.reopen(stale) is None


def test_the_oldest_journals_make_room_and_undo_says_so(root, state):
    workspace = Workspace(root, state, max_journal=25_000)
    receipts = [commit(workspace, f"head -c 10000 /dev/zero > f{i}") for i in range(3)]
    usage = workspace.usage()
    assert (usage.actions, usage.limit) == (2, 25_000)
    assert 20_000 < usage.size < 25_000
    with pytest.raises(ConflictError, match="journal is gone"):
        workspace.undo(receipts[0])
    workspace.undo(receipts[1])
    assert Workspace(root, state, retention=timedelta(microseconds=1)).usage().actions == 0


def test_opening_with_the_defaults_keeps_the_limits_that_were_set(root, state):
    Workspace(root, state, max_journal=2**40, retention=timedelta(days=365))
    usage = Workspace(root, state).usage()
    assert (usage.limit, usage.retention.days) == (2**40, 365)


def test_an_action_past_a_limit_is_refused(root, state):
    (root / "big").write_bytes(b"x" * 30_000)
    workspace = Workspace(root, state, max_journal=25_000, max_change=5000)
    with pytest.raises(SandboxError, match="max_journal"):
        stage(workspace, "rm big")
    draft = workspace.draft()
    with open(draft.upper / "sparse", "wb") as file:
        file.truncate(2**40)
    with pytest.raises(SandboxError, match="max_change"):
        draft.finish(None)
    assert (root / "big").exists()


def test_a_journal_of_another_format_is_not_guessed_at(workspace):
    receipt = commit(workspace, "rm .env")
    (workspace.state / "done" / receipt / "record").write_text("[2]")
    with pytest.raises(StoreError, match="format 2"):
        workspace.undo(receipt)


def test_mistakes_of_use(root, tmp_path):
    with pytest.raises(UsageError, match="not a folder"):
        Workspace(root / "missing", tmp_path / "state")
    with pytest.raises(UsageError, match="cannot be a workspace"):
        Workspace(root, root)


def test_racing_edits_are_never_lost(root, state):
    (root / "log").write_text("end")

    def work(name):
        tools = Tools(Workspace(root, state))
        for i in range(10):
            while True:
                try:
                    tools.edit_file("log", "end", f"{name}{i} end")
                    break
                except ConflictError:
                    pass

    threads = [threading.Thread(target=work, args=name) for name in "abc"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    expected = [f"{name}{i}" for name in "abc" for i in range(10)]
    assert sorted((root / "log").read_text().split()) == [*expected, "end"]
