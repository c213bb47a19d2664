"""The cases of `test_on_real_mounts`. Each runs in a process that may mount."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from kraal.runtime.errors import ConflictError, SandboxError
from kraal.sandbox.workspace import Workspace
from tests.workspace.trees import Tools, build, commit, finish, snapshot

FILES = {"a": "a" * 9000, "d/b": "b" * 9000, "d/e/c": "c"}


def mount(folder, kind="tmpfs", options="size=256k"):
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(["mount", "-t", kind, "-o", options, kind, folder], check=True)
    return folder


def fill(disk, spare):
    """Leave so many pages free."""
    with open(disk / "ballast", "wb", buffering=0) as file:
        with suppress(OSError):
            while True:
                file.write(b"x" * 4096)
        file.truncate(max(file.tell() - spare * 4096, 0))


def squeeze(disk, root, state):
    """Commit and undo with each amount of room, from none to enough."""
    workspace = Workspace(build(root, FILES), state)
    before, plain = snapshot(root, exact=True), snapshot(root)
    mode = plain["a"][0]
    after = {"a": (mode, b"A" * 9000), "f": (mode, b"f" * 9000)}
    outcomes = set()
    for spare in range(24):
        fill(disk, spare)
        try:
            with workspace.draft() as draft:
                staged = finish(draft, plain, after)
            staged.commit()
        except (SandboxError, OSError) as error:
            assert "No space" in str(error)
            outcomes.add("refused")
        else:
            assert snapshot(root) == after
            outcomes.add("committed")
            fill(disk, 0)
            with suppress(SandboxError):
                Workspace(root, state).undo(staged.receipt)
                outcomes.add("undone when full")
            assert snapshot(root) in (plain, after)
            os.unlink(disk / "ballast")
            workspace.undo(staged.receipt)
            Workspace(root, state, max_journal=1)
            Workspace(root, state, max_journal=2**20)
        assert snapshot(root, exact=True) == before
    assert outcomes >= {"refused", "committed"}
    return outcomes


def full_together(top):
    disk = mount(top / "disk")
    assert "undone when full" in squeeze(disk, disk / "project", disk / "state")


def full_workspace(top):
    disk = mount(top / "disk")
    squeeze(disk, disk / "project", top / "state")


def full_state(top):
    disk = mount(top / "disk")
    squeeze(disk, top / "project", disk / "state")


def image_layer(top):
    """As when Kraal itself runs in a container, and the project came with the image."""
    layers = build(mount(top / "layers", options="size=4m"), {"upper": None, "work": None})
    build(layers / "lower/project", FILES)
    options = f"lowerdir={layers}/lower,upperdir={layers}/upper,workdir={layers}/work,userxattr"
    merged = mount(top / "merged", "overlay", options)
    workspace = Workspace(merged / "project", merged / "state")
    before = snapshot(workspace.root, exact=True)
    receipt = commit(workspace, "rm -r d")
    assert list(snapshot(workspace.root)) == ["a"]
    workspace.undo(receipt)
    assert snapshot(workspace.root, exact=True) == before


def inner_mounts(top):
    root, outside = build(top / "project", FILES), build(top / "outside", {"g": "g"})
    (root / "d/bound").mkdir()
    subprocess.run(["mount", "--bind", outside, root / "d/bound"], check=True)
    workspace = Workspace(root, top / "state")
    before = snapshot(root, exact=True)
    receipt = commit(workspace, "echo 1 > a; echo 2 > d/bound/g")
    assert (outside / "g").read_text() == "2\n"
    workspace.undo(receipt)
    try:
        Tools(workspace).delete_file("d")
    except ConflictError as error:
        assert "mount point" in str(error)
    assert snapshot(root, exact=True) == before


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
