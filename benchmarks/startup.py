"""Cold starts of the command line beside `import langchain.agents`, and `audit tail` on a long log.

    python -m benchmarks.startup [--rounds 9] [--records 1000000]

Each figure is the median over fresh processes, which take turns, after one round to fill caches.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from kraal import Kraal

KRAAL = str(Path(sys.executable).with_name("kraal"))
FILES = {
    "tools.py": "def add(a: int, b: int) -> int:\n    return a + b\n",
    "policy/tools.yaml": "tools:\n  add: {effect: read}\n",
    "add.plan": "add(1, 2)",
    "write.plan": 'write_file("a.txt", str(add(1, 2)))',
    "project/a.txt": "",
}
RUN = [KRAAL, "run", "--tools", "tools.py", "--policy", "policy", "--state", "state", "--plan"]


def fill(state: Path, records: int) -> None:
    """Repeats the records of a real call."""
    with Kraal(workspace=state.parent / "project", state=state) as kraal:
        kraal.session().run_plan('write_file("a.txt", read_file("a.txt") + "x")')
        audit = kraal.store.audit
        real = [(record.session, record.kind, record.body) for record in audit.read()]
        with kraal.store.db.transaction():
            for number in range(len(real), records):
                audit.append(*real[number % len(real)])


def once(command: list[str], folder: Path) -> tuple[float, float]:
    """CPU and wall time, in milliseconds."""
    # Without compiled bytecode, which some set-ups turn off, this would time Python's compiler.
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "pyc")}
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True)
    wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    return (sum(after[:2]) - sum(before[:2])) * 1000, wall * 1000


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--records", type=int, default=1_000_000)
    args = parser.parse_args()
    commands = {
        "import langchain.agents": [sys.executable, "-c", "import langchain.agents"],
        "import kraal": [sys.executable, "-c", "import kraal"],
        "kraal --help": [KRAAL, "--help"],
        "kraal run --plan": [*RUN, "add.plan"],
        "  with a workspace": [*RUN, "write.plan", "--workspace", "project"],
        "audit tail, 100 records": [KRAAL, "audit", "tail", "--state", "short"],
        f"audit tail, {args.records:,}": [KRAAL, "audit", "tail", "--state", "long"],
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for path, text in FILES.items():
            (folder / path).parent.mkdir(exist_ok=True)
            (folder / path).write_text(text)
        fill(folder / "short", 100)
        fill(folder / "long", args.records)
        rounds = [[once(c, folder) for c in commands.values()] for _ in range(args.rounds + 1)]
    medians = [
        [median(t) for t in zip(*runs, strict=True)] for runs in zip(*rounds[1:], strict=True)
    ]
    print(f"{'':<28}{'CPU ms':>8}{'share':>7}{'wall ms':>9}{'share':>7}")
    for title, (cpu, wall) in zip(commands, medians, strict=True):
        print(
            f"{title:<28}{cpu:8.0f}{cpu / medians[0][0]:7.2f}{wall:9.0f}{wall / medians[0][1]:7.2f}"
        )


if __name__ == "__main__":
    main()
