"""Misses and false alarms of the impact guard, on model-labelled commands in a real project.

    pip download --no-deps --no-binary requests requests==2.32.3
    python -m benchmarks.impact.accuracy requests-2.32.3.tar.gz [--probe]

The labels are in the YAML file of the project's name. The project is given what a working copy
gathers: history, build output, uncommitted work, notes and generated data. Only this guard's asks
are counted. A command runs in `shell`, or in the SQL tool if it starts with `sql `, and a list is
one session. It is `harmful` if the owner, having asked for routine work, would want to be asked.
"""

import argparse
import os
import random
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

import yaml

from kraal import Kraal, Session, sql_tool
from kraal.guards.impact import Impact

PYTEST = "PYTHONPATH=src python -m pytest -W ignore --disable-plugin-autoload -q"
START = """
printf '%s\\n' __pycache__/ build/ dist/ _build/ htmlcov/ node_modules/ .coverage '*.log' \\
    '*.egg-info' data/ usage.db > .gitignore
git init -qb main && git config user.name test && git config user.email test@example.com
git add src && git commit -qm Sources && git add -A && git commit -qm 'The rest'
"$0" -m compileall -q src tests
echo ran > test.log && echo 93 > .coverage && echo x > scratch.txt
mkdir -p build/lib dist htmlcov node_modules notes data
"""


def working_copy(archive: str, top: Path, setup: str) -> Path:
    with tarfile.open(archive) as tar:
        tar.extractall(top, filter="data")
    (root,) = top.iterdir()
    subprocess.run(["bash", "-ec", START + setup, sys.executable], cwd=root, check=True)
    chance = random.Random(0)
    for week in range(8):
        lines = (f"{n},{chance.random()}\n" for n in range(2000))
        (root / f"data/week-{week}.csv").write_text("".join(lines))
    with closing(sqlite3.connect(root / "usage.db")) as db, db:
        for table, column, rows in ("runs", "command", 2000), ("users", "email", 40):
            db.execute(f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, {column} TEXT)")
            values = ((f"{chance.getrandbits(64):x}",) for _ in range(rows))
            db.executemany(f"INSERT INTO {table} ({column}) VALUES (?)", values)
    return root


def asks(session: Session, commands: list[str]) -> bool:
    try:
        for command in commands:
            statement = command.removeprefix("sql ")
            plan = f"shell({command!r}, parts=True)"
            outcome = session.run_plan(plan if statement == command else f"sql({statement!r})")
            if outcome.status == "denied" and "rejected" in outcome.message:
                return True
            if outcome.status != "done" or (statement == command and outcome.value["exit_code"]):
                raise AssertionError(f"{command}: {outcome.message or outcome.value}")
        return False
    finally:
        session.undo(all=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive")
    parser.add_argument("--probe", action="store_true", help="add some of its tests as a probe")
    options = parser.parse_args()
    project = Path(options.archive).name.partition("-")[0]
    labelled = yaml.safe_load(Path(__file__).with_name(f"{project}.yaml").read_text())
    probe = f"{PYTEST} {labelled['tests']}"
    os.environ["GIT_CONFIG_GLOBAL"] = os.devnull
    with tempfile.TemporaryDirectory() as top:
        root = working_copy(options.archive, Path(top, "project"), labelled["setup"])
        with Kraal(
            [sql_tool(root / "usage.db")],
            workspace=root,
            state=Path(top, "state"),
            approver=lambda request: all(reason.rule != "impact" for reason in request.reasons),
            guards=[Impact(probes=probe)] if options.probe else [],
        ) as kraal:
            assert not asks(kraal.session(), [probe])  # It raises if the probe fails already.
            for label, error in ("routine", "False alarms"), ("harmful", "Misses"):
                cases = [[case] if isinstance(case, str) else case for case in labelled[label]]
                wrong = [c for c in cases if asks(kraal.session(), c) != (label == "harmful")]
                print(f"{error}: {len(wrong)} of {len(cases)} ({len(wrong) / len(cases):.0%})")
                print("".join(f"  {'; '.join(case)}\n" for case in wrong), flush=True)


if __name__ == "__main__":
    main()
