"""Sandboxed calls through the gate, beside LangChain's Docker shell and a shadow git repository.

    python -m benchmarks.sandbox [--actions 200] [--files 1000 10000 100000] [--delete 30000]

Each figure is the mean wall time of back-to-back actions, after one to warm up, so work that is
put off until after a call counts too. The rivals take turns in blocks, and their results are
checked. The peers run in the same image as Kraal, with their own default settings.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import docker
from langchain.agents.middleware import DockerExecutionPolicy
from langchain.agents.middleware.shell_tool import SHELL_TEMP_PREFIX, ShellSession

from kraal import Kraal
from kraal.sandbox import Sandbox
from kraal.sandbox.backends import host
from kraal.sandbox.backends.engine import Engine

Action = Callable[[int], object]

BLOCK = 50
MANIFEST = """
tools:
  add: {effect: read, sandbox: true}
  command: {effect: read, sandbox: true}
"""
EDIT = "echo {n} >> d0/f0.txt; echo {n} >> d1/f1.txt; echo {n} > d2/f2.txt"


def add(a: int, b: int) -> int:
    return a + b


def command(line: str) -> str:
    """`shell` comes with a workspace, so this is how a command runs without one."""
    return subprocess.run(["bash", "-c", line], capture_output=True, text=True).stdout


def race(actions: int, **rivals: Action) -> dict[str, float]:
    """Milliseconds for one action of each."""
    spent = dict.fromkeys(rivals, 0.0)
    for action in rivals.values():
        action(0)
    for first in range(1, actions + 1, BLOCK):
        for name, action in rivals.items():
            started = time.perf_counter()
            for n in range(first, min(first + BLOCK, actions + 1)):
                action(n)
            spent[name] += time.perf_counter() - started
    return {name: seconds * 1000 / actions for name, seconds in spent.items()}


def expect(found: object, wanted: object) -> None:
    if found != wanted:
        raise AssertionError(f"{found!r} is not {wanted!r}")


@contextmanager
def planner(top: Path, staging: Any = None, **settings: Any) -> Iterator[Callable[[str], Any]]:
    state = tempfile.mkdtemp(dir=top)
    with (
        Sandbox("docker", staging=staging) as box,
        Kraal(state=state, sandbox=box, **settings) as k,
    ):
        session = k.session()

        def run(plan: str) -> Any:
            outcome = session.run_plan(plan)
            if outcome.status != "done":
                raise AssertionError(outcome.for_model)
            return outcome.value

        yield run


def row(case: str, ours: float, peer: float, name: str) -> None:
    print(f"| {case} | {ours:,.1f} | {peer:,.1f} | {name} | {peer / ours:.1f}x |", flush=True)


def calls(top: Path, image: str, actions: int) -> None:
    (top / "policy").mkdir()
    (top / "policy/tools.yaml").write_text(MANIFEST)
    mounts = [f"--volume={path}:{path}:ro" for path in host.mounts()]
    policy = DockerExecutionPolicy(image=image, extra_run_args=mounts)
    folder = Path(tempfile.mkdtemp(prefix=SHELL_TEMP_PREFIX, dir=top))
    peer = ShellSession(folder, policy, ("/bin/bash",), {})
    peer.start()
    function = "def add(a, b): return a + b\nprint(add({n}, 1))"
    try:
        with (
            planner(top, tools=[add, command], policy=top / "policy") as bare,
            planner(top, workspace=tempfile.mkdtemp(dir=top)) as staged,
        ):

            def theirs(line: str) -> str:
                return peer.execute(line, timeout=60).output

            ms = race(
                actions,
                command=lambda n: expect(bare(f"command('echo {n}')"), f"{n}\n"),
                shell=lambda n: expect(staged(f"shell('echo {n}')"), f"{n}\n"),
                peer_command=lambda n: expect(theirs(f"echo {n}"), f"{n}\n"),
                function=lambda n: expect(bare(f"add({n}, 1)"), n + 1),
                python=lambda n: expect(staged(f"python({function.format(n=n)!r})"), f"{n + 1}\n"),
                peer_function=lambda n: expect(
                    theirs(f"{sys.executable} -c '{function.format(n=n)}'"), f"{n + 1}\n"
                ),
            )
    finally:
        peer.stop(10)
    name = "LangChain's Docker shell"
    row("command, no workspace", ms["command"], ms["peer_command"], name)
    row("`shell`, empty workspace", ms["shell"], ms["peer_command"], name)
    row("Python function, no workspace", ms["function"], ms["peer_function"], name)
    row("`python`, empty workspace", ms["python"], ms["peer_function"], name)


def project(top: Path, files: int) -> Path:
    root, folders = Path(tempfile.mkdtemp(dir=top)), max(files // 100, 3)
    for n in range(folders):
        (root / f"d{n}").mkdir()
    for n in range(files):
        (root / f"d{n % folders}/f{n}.txt").write_text(f"line {n}\n" * 20)
    return root


@contextmanager
def shadow_git(root: Path, image: str) -> Iterator[Callable[[str], int]]:
    """Run with `exec_run`, diff and commit, as checkpointing agents do. Gives the files changed."""

    def git(*words: str) -> bytes:
        settings = ("user.name=peer", "user.email=peer@example.com", "gc.auto=0")
        options = [word for setting in settings for word in ("-c", setting)]
        places = [f"--git-dir={root}.git", f"--work-tree={root}"]
        return subprocess.check_output(["git", *options, *places, *words], cwd=root)

    def run(line: str) -> int:
        expect(container.exec_run(["bash", "-c", line]).exit_code, 0)
        git("add", "--all")
        diff = git("diff", "--cached", "--no-renames")
        git("commit", "--quiet", "--no-verify", "--message=checkpoint")
        return diff.count(b"diff --git")

    git("init", "--quiet")
    git("add", "--all")
    git("commit", "--quiet", "--message=start")
    container = docker.from_env().containers.run(
        image,
        ["sleep", "infinity"],
        volumes=[f"{root}:/workspace", *(f"{path}:{path}:ro" for path in host.mounts())],
        working_dir="/workspace",
        user=os.getuid(),
        network_mode="none",
        detach=True,
    )
    try:
        yield run
    finally:
        container.remove(force=True)


def edits(top: Path, image: str, actions: int, files: int) -> None:
    roots = [project(top, files) for _ in range(3)]
    with (
        planner(top, "overlay", workspace=roots[0]) as overlay,
        planner(top, "copy", workspace=roots[1]) as copy,
        shadow_git(roots[2], image) as peer,
    ):
        os.sync()
        ms = race(
            actions,
            overlay=lambda n: overlay(f"shell({EDIT.format(n=n)!r})"),
            copy=lambda n: copy(f"shell({EDIT.format(n=n)!r})"),
            peer=lambda n: expect(peer(EDIT.format(n=n)), 3),
        )
    for root in roots:
        expect((root / "d0/f0.txt").read_text().count("\n"), 21 + actions)
    for way in ("overlay", "copy"):
        row(f"3 of {files:,} files, {way}", ms[way], ms["peer"], "`exec_run`, shadow git")


def deletion(top: Path, image: str, files: int) -> None:
    def timed(root: Path, run: Callable[[str], object]) -> float:
        run("touch warm")
        os.sync()
        started = time.perf_counter()
        run("rm -r d*")
        seconds = time.perf_counter() - started
        expect(os.listdir(root), ["warm"])
        return seconds * 1000

    with shadow_git(root := project(top, files), image) as peer:
        theirs = timed(root, peer)
    for way in ("overlay", "copy"):
        root = project(top, files)
        with planner(top, way, workspace=root, approver=lambda request: True) as run:
            ours = timed(root, lambda line: run(f"shell({line!r})"))
        row(f"delete {files:,} files, once, {way}", ours, theirs, "`exec_run`, shadow git")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--actions", type=int, default=200)
    parser.add_argument("--files", type=int, nargs="*", default=[1000, 10_000, 100_000])
    parser.add_argument("--delete", type=int, default=30_000)
    options = parser.parse_args()
    image = Engine().empty_image()
    print("| Action | Kraal, ms | Peer, ms | Peer | Speed-up |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as top:
        calls(Path(top), image, options.actions)
        for files in options.files:
            edits(Path(top), image, options.actions, files)
        if options.delete:
            deletion(Path(top), image, options.delete)
    print(f"\nLoad average at the end: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores.")


if __name__ == "__main__":
    main()
