"""A real process is killed, or its disk fails, at each thing that it does to the disk in turn."""

import errno
import itertools
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from kraal.runtime.errors import ConflictError, SandboxError
from kraal.sandbox.workspace import Workspace
from tests.workspace.trees import commit, snapshot, stage

ACTION = """
    echo new > README.md; rm -r vendor; mkdir -p a/b; echo c > a/b/c; chmod 555 a
    rm src/latest; ln -s lib src/latest; chmod 500 src
"""
WRITES = {"os.rename", "os.chmod", "os.mkdir", "os.remove", "os.rmdir", "os.symlink", "open"}


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def fail():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def interrupted(work, step, how=kill):
    """Run `work` in a child that suffers `how` at its write number `step`. Gives how it ended."""
    if child := os.fork():
        return {-9: "killed", 0: "finished", 1: "refused", 2: "coped"}[
            os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        ]
    count, code = itertools.count(), 3

    def hook(event, args):
        reading = event == "open" and not args[2] & os.O_CREAT
        probing = event == "os.rename" and os.path.basename(args[0]) == os.path.basename(args[1])
        probing = probing and ".kraal-" in args[0]
        if event in WRITES and not reading and not probing and next(count) == step:
            how()

    try:
        sys.addaudithook(hook)
        work()
        code = 2 * (next(count) > step)
    except SandboxError:
        code = 1
    finally:
        os._exit(code)


def clean(workspace):
    return not os.listdir(workspace.state / "pending") and not os.listdir(
        workspace.state / "drafts"
    )


@pytest.mark.parametrize("how", [kill, fail])
def test_an_interrupted_commit_happened_or_never_did(workspace, root, state, how):
    before, outcomes = snapshot(root, exact=True), set()
    receipt = commit(workspace, ACTION)
    after = snapshot(root)
    workspace.undo(receipt)
    for step in itertools.count():
        staged = stage(workspace, ACTION)
        ended = interrupted(staged.commit, step, how)
        if ended == "refused":
            assert snapshot(root, exact=True) == before
        staged.discard()
        reopened = Workspace(root, state)
        assert clean(reopened)
        if happened := snapshot(root) == after:
            reopened.undo(staged.receipt)
        else:
            with pytest.raises(ConflictError, match="never happened"):
                reopened.undo(staged.receipt)
        assert ended == "killed" or happened == (ended != "refused")
        assert snapshot(root, exact=True) == before
        if ended == "finished":
            break
        outcomes.add(happened)
    assert outcomes == {True, False}


@pytest.mark.parametrize("how", [kill, fail])
@pytest.mark.parametrize(("verb", "back"), [("undo", "redo"), ("redo", "undo")])
def test_an_interrupted_undo_or_redo_can_be_run_again(workspace, root, verb, back, how):
    receipt = commit(workspace, ACTION)
    getattr(workspace, verb)(receipt)
    end = snapshot(root, exact=True)
    getattr(workspace, back)(receipt)
    start = snapshot(root, exact=True)
    for step in itertools.count():
        ended = interrupted(lambda: getattr(workspace, verb)(receipt), step, how)
        workspace.usage()  # A process that was already running recovers too.
        expected = {"killed": [start, end], "refused": [start]}.get(ended, [end])
        assert snapshot(root, exact=True) in expected
        getattr(workspace, verb)(receipt)
        assert snapshot(root, exact=True) == end
        getattr(workspace, back)(receipt)
        if ended == "finished":
            break
    assert step > 10


def half_committed(workspace, root, action=ACTION):
    """Kill a commit when its last new tree has just come in."""
    for step in itertools.count():
        staged = stage(workspace, f"{action}\necho z > z")
        assert interrupted(staged.commit, step) == "killed"
        staged.discard()
        if (root / "z").exists():
            break
        workspace.usage()
    return step


def test_recovery_can_be_killed_too(workspace, root, state):
    before = snapshot(root, exact=True)
    last = half_committed(workspace, root)
    for step in itertools.count():
        ended = interrupted(lambda: Workspace(root, state), step)
        assert clean(Workspace(root, state))
        assert snapshot(root, exact=True) == before
        if ended == "finished":
            break
        staged = stage(workspace, f"{ACTION}\necho z > z")
        interrupted(staged.commit, last)
        staged.discard()
    assert step > 10


def test_recovery_keeps_what_the_user_wrote_after_the_crash(workspace, root, state):
    half_committed(workspace, root, "echo new > README.md; rm -r vendor src/lib/util.py")
    user = "echo mine > README.md; mkdir vendor; echo also > vendor/f; mv src/lib src/moved"
    subprocess.run(["sh", "-ec", user], cwd=root, check=True)
    assert clean(Workspace(root, state))
    assert (root / "README.md").read_text() == "mine\n"
    assert (root / "vendor/f").read_text() == "also\n"
    assert (root / "vendor/dep/.git/HEAD").exists()
    assert [path.read_text() for path in root.glob("README.md.recovered-*")] == [
        "one\ntwo\nthree\n"
    ]
    assert b"x = 1\n" in {content for _, content in snapshot(root).values()}
    assert not (root / "z").exists()


@pytest.mark.parametrize(
    "case", ["full_together", "full_workspace", "full_state", "image_layer", "inner_mounts"]
)
def test_on_real_mounts(tmp_path, case):
    """In a mount namespace of its own, so that no mount outlives the test."""
    unshare = ["unshare", "--map-root-user", "--mount"]
    if sys.platform != "linux" or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("mounting needs user namespaces")
    script = [sys.executable, "-m", "tests.workspace.mounts", case, tmp_path]
    subprocess.run([*unshare, *script], check=True, cwd=Path(__file__).parents[2])


def test_a_save_between_the_check_and_the_rename_is_kept(workspace, root, monkeypatch):
    staged, rename = stage(workspace, "echo new > README.md; rm .env"), os.rename

    def save_first(source, target):
        if source == f"{root}/README.md":
            Path(source).write_text("mine")
        rename(source, target)

    monkeypatch.setattr(os, "rename", save_first)
    with pytest.raises(ConflictError, match="just saved"):
        staged.commit()
    assert (root / "README.md").read_text() == "mine"
    assert (root / ".env").exists()
