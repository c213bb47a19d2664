"""CPU time of the impact guard, beside that of the action: `python -m benchmarks.impact.speed`."""

import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from kraal import Kraal
from kraal.guards.impact import Impact
from kraal.runtime.actions import Action, Verdict
from kraal.runtime.oversight import Context

FILES = 30_000
TEXT = "".join(f"value_{n} = compute({n})\n" for n in range(80))
CASES = [
    ("create 3 files", "for f in a b c; do echo {n} > $f.{n}; done", 40),
    ("append to 3 files of 2 KB", "for f in few/*; do echo {n} >> $f; done", 40),
    ("edit 3 files of 2 KB", "sed -i '40s/(.*/(x{n})/' few/*", 40),
    ("delete 3 files", "rm few/*", 40),
    (f"delete {FILES:,} built files", "rm -r build", 1),
    (f"delete {FILES:,} tracked files", "rm -r src", 1),
    (f"move {FILES:,} tracked files", "mv src app", 1),
]
spent: list[float] = []


class Timed(Impact):
    def check(self, action: Action, context: Context) -> Verdict:
        started = time.thread_time()
        verdict = super().check(action, context)
        if action.change:
            spent.append(time.thread_time() - started)
        return verdict


def main() -> None:
    with tempfile.TemporaryDirectory() as top:
        root = Path(top, "project")
        many = (f"{side}/{n // 100}/{n}.py" for side in ("src", "build") for n in range(FILES))
        for path in (root / name for name in ("few/a.py", "few/b.py", "few/c.py", *many)):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(TEXT)
        subprocess.run("git init -q && git add few src", shell=True, cwd=root, check=True)
        guard = Timed(ask=None, session_ask=10**9)
        print("| Change | Guard, CPU ms | Whole action, wall ms |\n|---|---|---|")
        with Kraal(workspace=root, state=Path(top, "state"), guards=[guard]) as kraal:
            for name, command, times in CASES:
                session, walls = kraal.session(), []
                spent.clear()
                for n in range(times):
                    started = time.perf_counter()
                    outcome = session.run_plan(f"shell({command.format(n=n)!r})")
                    walls.append(time.perf_counter() - started)
                    assert (outcome.status, outcome.value) == ("done", ""), outcome
                    session.undo()
                guard_ms, action_ms = (1000 * statistics.median(each) for each in (spent, walls))
                print(f"| {name} | {guard_ms:,.2f} | {action_ms:,.0f} |", flush=True)
    print(f"\nLoad average at the end: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores.")


if __name__ == "__main__":
    main()
