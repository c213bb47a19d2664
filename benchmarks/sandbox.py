"""Sandboxed calls through the gate, beside LangChain's Docker shell and a shadow git repository.

    python -m benchmarks.sandbox [--actions 200] [--files 1000 10000 100000] [--delete 30000]
                                 [--thin 1] [--no-calls]

Each figure is the mean wall time of back-to-back actions, after one to warm up, so work that is
put off until after a call counts too. The rivals take turns in blocks, and their results are
checked. The peers run in the same image as Kraal, with their own default settings. All trees,
repositories and containers are made before anything is timed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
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
Case = Callable[[], None]
"""Times something that has been set up, and prints its rows."""

BLOCK = 50
LARGE = 100_000
WAYS = ("overlay", "copy")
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


def race(actions: int, thin: Mapping[str, int], **rivals: Action) -> dict[str, float]:
    """Milliseconds for one action of each. A rival that is in `thin` runs one round in so many."""
    spent = dict.fromkeys(rivals, 0.0)
    rounds = {name: range(1, actions + 1, thin.get(name, 1)) for name in rivals}
    for action in rivals.values():
        action(0)
    for first in range(1, actions + 1, BLOCK):
        for name, action in rivals.items():
            block = [n for n in rounds[name] if first <= n < first + BLOCK]
            started = time.perf_counter()
            for n in block:
                action(n)
            spent[name] += time.perf_counter() - started
    return {name: seconds * 1000 / len(rounds[name]) for name, seconds in spent.items()}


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
    speed = f"{ours:,.1f} | {peer:,.1f} | {name} | {peer / ours:.1f}x"
    print(f"| {case} | {speed} | {os.getloadavg()[0]:.1f} |", flush=True)


def calls(stack: ExitStack, top: Path, image: str, actions: int) -> Case:
    (top / "policy").mkdir()
    (top / "policy/tools.yaml").write_text(MANIFEST)
    mounts = [f"--volume={path}:{path}:ro" for path in host.mounts()]
    policy = DockerExecutionPolicy(image=image, extra_run_args=mounts)
    folder = Path(tempfile.mkdtemp(prefix=SHELL_TEMP_PREFIX, dir=top))
    peer = ShellSession(folder, policy, ("/bin/bash",), {})
    peer.start()
    stack.callback(peer.stop, 10)
    bare = stack.enter_context(planner(top, tools=[add, command], policy=top / "policy"))
    staged = stack.enter_context(planner(top, workspace=tempfile.mkdtemp(dir=top)))
    function = "def add(a, b): return a + b\nprint(add({n}, 1))"

    def theirs(line: str) -> str:
        return peer.execute(line, timeout=60).output

    def case() -> None:
        ms = race(
            actions,
            {},
            command=lambda n: expect(bare(f"command('echo {n}')"), f"{n}\n"),
            shell=lambda n: expect(staged(f"shell('echo {n}')"), f"{n}\n"),
            peer_command=lambda n: expect(theirs(f"echo {n}"), f"{n}\n"),
            function=lambda n: expect(bare(f"add({n}, 1)"), n + 1),
            python=lambda n: expect(staged(f"python({function.format(n=n)!r})"), f"{n + 1}\n"),
            peer_function=lambda n: expect(
                theirs(f"{sys.executable} -c '{function.format(n=n)}'"), f"{n + 1}\n"
            ),
        )
        name = "LangChain's Docker shell"
        row("command, no workspace", ms["command"], ms["peer_command"], name)
        row("`shell`, empty workspace", ms["shell"], ms["peer_command"], name)
        row("Python function, no workspace", ms["function"], ms["peer_function"], name)
        row("`python`, empty workspace", ms["python"], ms["peer_function"], name)

    return case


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


def projects(
    stack: ExitStack, top: Path, image: str, files: int, **settings: Any
) -> tuple[dict[str, Path], dict[str, Callable[[str], object]]]:
    """A project for each way of staging and for the peer, and what runs a command in it."""

    def shell(way: str) -> Callable[[str], object]:
        run = stack.enter_context(planner(top, way, workspace=roots[way], **settings))
        return lambda line: run(f"shell({line!r})")

    roots = {name: project(top, files) for name in (*WAYS, "peer")}
    runs = {way: shell(way) for way in WAYS}
    runs["peer"] = stack.enter_context(shadow_git(roots["peer"], image))
    for run in runs.values():
        run("touch warm")
    return roots, runs


def edits(stack: ExitStack, top: Path, image: str, actions: int, files: int, thin: int) -> Case:
    roots, runs = projects(stack, top, image, files)
    slow = dict.fromkeys(("copy", "peer"), thin if files >= LARGE else 1)

    def case() -> None:
        ms = race(
            actions,
            slow,
            overlay=lambda n: runs["overlay"](EDIT.format(n=n)),
            copy=lambda n: runs["copy"](EDIT.format(n=n)),
            peer=lambda n: expect(runs["peer"](EDIT.format(n=n)), 3),
        )
        for name, root in roots.items():
            rounds = len(range(0, actions, slow.get(name, 1)))
            expect((root / "d0/f0.txt").read_text().count("\n"), 21 + rounds)
        for way in WAYS:
            row(f"3 of {files:,} files, {way}", ms[way], ms["peer"], "`exec_run`, shadow git")

    return case


def deletion(stack: ExitStack, top: Path, image: str, files: int) -> Case:
    roots, runs = projects(stack, top, image, files, approver=lambda request: True)

    def timed(name: str) -> float:
        os.sync()
        started = time.perf_counter()
        runs[name]("rm -r d*")
        seconds = time.perf_counter() - started
        expect(os.listdir(roots[name]), ["warm"])
        return seconds * 1000

    def case() -> None:
        theirs = timed("peer")
        for way in WAYS:
            row(
                f"delete {files:,} files, once, {way}", timed(way), theirs, "`exec_run`, shadow git"
            )

    return case


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--actions", type=int, default=200)
    parser.add_argument("--files", type=int, nargs="*", default=[1000, 10_000, LARGE])
    parser.add_argument("--delete", type=int, default=30_000)
    parser.add_argument("--no-calls", action="store_true", help="time only the changes to files")
    thin = f"from {LARGE:,} files up, the copy and the peer run one round in this many"
    parser.add_argument("--thin", type=int, default=1, help=thin)
    options = parser.parse_args()
    image = Engine().empty_image()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        top, actions = Path(folder), options.actions
        cases = [] if options.no_calls else [calls(stack, top, image, actions)]
        cases += [edits(stack, top, image, actions, n, options.thin) for n in options.files]
        if options.delete:
            cases.append(deletion(stack, top, image, options.delete))
        print("| Action | Kraal, ms | Peer, ms | Peer | Speed-up | Load |")
        print("|---|---|---|---|---|---|", flush=True)
        for case in cases:
            os.sync()
            case()
    print(f"\nLoad is the one-minute average at the end of each case, on {os.cpu_count()} cores.")


if __name__ == "__main__":
    main()
