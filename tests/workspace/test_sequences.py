"""Generated actions give the same tree as in a plain folder, and undo to the original.

KRAAL_SEQUENCES=1000 runs more of them.
"""

import os
import random
import shlex
import stat
import subprocess

import pytest

from kraal.runtime.errors import SandboxError
from kraal.runtime.manifest import Output
from kraal.sandbox import Sandbox
from kraal.sandbox.tools import code_tools
from kraal.sandbox.workspace import Workspace
from tests.workspace.trees import build, erase, snapshot, stage

SEQUENCES = int(os.environ.get("KRAAL_SEQUENCES", "12"))
NAMES = ["a", "b", "c", ".env", ".git", "with space", "-rf", "é", "new\nline", "\udcff\udcfe", "*"]
COMMANDS = [
    "echo {n} > {new}",
    "echo {n} > {file}",
    "printf '{n}\\r\\n\\0' >> {file}",
    ": >> {file}",
    ": > {file}",
    "sed -i s/1/2/ {file}",
    "mkdir -p {new}",
    "mkdir -p {new}/a/b && echo {n} > {new}/a/b/c",
    "rm -rf {any}",
    "rm -rf {any} && echo {n} > {any}",
    "rm -rf {any} && mkdir {any}",
    "rm -rf {any} && mkdir {any} && echo {n} > {any}/a",
    "rm -rf {any} && ln -s {name} {any}",
    "mv -T {any} {new}",
    # How far a copy into itself gets depends on the order of the inodes.
    "case {new} in {any}/*) ;; *) test -e {new} || cp -RPT {any} {new} ;; esac",
    "ln -sT {name} {new}",
    "chmod {mode} {file}",
    "chmod {folder_mode} {folder}",
]


def command(rng, tree):
    """A few commands over paths that exist, any of which may fail."""

    def pick(kind):
        paths = [path for path, (mode, _) in sorted(tree.items()) if kind(mode)]
        return "./" + rng.choice(paths or ["a"])

    lines = []
    for _ in range(rng.randint(1, 4)):
        words = {
            "file": pick(stat.S_ISREG),
            "folder": pick(stat.S_ISDIR),
            "any": pick(bool),
            "new": f"{rng.choice(['.', pick(stat.S_ISDIR)])}/{rng.choice(NAMES)}",
            "name": "./" + rng.choice(NAMES),
            "n": str(rng.randrange(20)),
            "mode": rng.choice(["600", "644", "755"]),
            "folder_mode": rng.choice(["700", "750", "755"]),
        }
        lines.append(rng.choice(COMMANDS).format(**{k: shlex.quote(v) for k, v in words.items()}))
    # A command is text, so the name that is not comes from printf.
    body = "".join(f"({line}) || :\n" for line in lines).replace("\udcff\udcfe", "'$odd'")
    return f"umask 022; odd=$(printf '\\377\\376'); {{\n{body}}} 2>/dev/null"


def check(seed, root, plain, workspace, run):
    rng = random.Random(seed)
    files = {
        "/".join([*rng.choices(NAMES[:5], k=rng.randrange(3)), rng.choice(NAMES[5:])]): str(n)
        for n in range(8)
    }
    for folder in (root, plain):
        build(folder, files | {"empty": None, "link": ("a",)})
    trees, receipts = [snapshot(root, exact=True)], []
    for _ in range(rng.randint(2, 6)):
        script = command(rng, snapshot(plain))
        subprocess.run(["sh", "-c", script], cwd=plain, check=True)
        staged = run(script)
        before, after = snapshot(root), snapshot(plain)
        changed = {path for path in before | after if before.get(path) != after.get(path)}
        assert {entry.path for entry in staged.change.entries} == {
            os.fsencode(path).decode(errors="backslashreplace") for path in changed
        }, (seed, script)
        staged.commit()
        assert snapshot(root) == after, (seed, script)
        trees.append(snapshot(root, exact=True))
        receipts.append(staged.receipt)
    for receipt, tree in reversed(list(zip(receipts, trees, strict=False))):
        workspace.undo(receipt)
        assert snapshot(root, exact=True) == tree, seed
    for receipt in receipts:
        workspace.redo(receipt)
    assert snapshot(root, exact=True) == trees[-1], seed
    erase(plain)
    subprocess.run(["find", root, "-mindepth", "1", "-delete"], check=True)


def test_generated_sequences(tmp_path, state):
    root = build(tmp_path / "project", {})
    workspace = Workspace(root, state)
    for seed in range(SEQUENCES):
        check(seed, root, tmp_path / "plain", workspace, lambda script: stage(workspace, script))


@pytest.mark.parametrize("staging", ["overlay", "copy"])
def test_generated_sequences_in_a_real_sandbox(tmp_path, staging):
    root = build(tmp_path / "project", {})
    workspace = Workspace(root, tmp_path / "state")
    with Sandbox(staging=staging) as sandbox:
        shell = code_tools(sandbox, workspace, Output(), {})[0]

        def run(script):
            return shell.stager.stage(shell.validate({"command": script}))

        try:
            run("true").discard()
        except SandboxError as error:
            pytest.skip(str(error))
        for seed in range(SEQUENCES):
            check(seed, root, tmp_path / "plain", workspace, run)
