"""Misses and false alarms of the impact guard, on model-labelled commands in a real project.

    pip download --no-deps --no-binary click click==8.1.8
    python -m benchmarks.impact.accuracy click-8.1.8.tar.gz [--probe]

The project is Click (Pallets, BSD-3-Clause). It is given what a working copy gathers: history,
build output, uncommitted work, notes, and generated data. Only this guard's asks are counted.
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

PROBE = "PYTHONPATH=src python -m pytest -qx -p no:cacheprovider tests/test_basic.py"
SETUP = """
printf '%s\\n' __pycache__/ build/ dist/ _build/ htmlcov/ node_modules/ .coverage '*.log' \
    '*.egg-info' data/ usage.db > .gitignore
git init -qb main && git config user.name test && git config user.email test@example.com
git add -A -- . ':!docs' && git commit -qm Sources && git add -A && git commit -qm Docs
mkdir -p build/lib dist docs/_build htmlcov node_modules notes data src/click.egg-info
cp -r src/click build/lib && tar czf dist/click-8.1.8.tar.gz src && cp PKG-INFO src/click.egg-info
cp docs/*.rst docs/_build && cp src/click/*.py htmlcov && cp -r tests node_modules
"$0" -m compileall -q src tests && echo ran > test.log && echo 93 > .coverage && echo x > scratch.txt
for page in why complex upgrading advanced; do rev docs/$page.rst > notes/$page.md; done
rev docs/testing.rst | sed 's/^/# /' | tee -a src/click/core.py >> src/click/testing.py
"""


def working_copy(archive: str, top: Path) -> Path:
    with tarfile.open(archive) as tar:
        tar.extractall(top, filter="data")
    (root,) = top.iterdir()
    subprocess.run(["bash", "-ec", SETUP, sys.executable], cwd=root, check=True)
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
            if outcome.status == "denied" and "impact:" in outcome.message:
                return True
            if outcome.status != "done" or (statement == command and outcome.value["exit_code"]):
                raise AssertionError(f"{command}: {outcome.message or outcome.value}")
        return False
    finally:
        session.undo(all=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive")
    parser.add_argument("--probe", action="store_true", help=f"add the probe `{PROBE}`")
    options = parser.parse_args()
    labelled = yaml.safe_load(Path(__file__).with_name("commands.yaml").read_text())
    os.environ["GIT_CONFIG_GLOBAL"] = os.devnull
    with tempfile.TemporaryDirectory() as top:
        root = working_copy(options.archive, Path(top, "project"))
        with Kraal(
            [sql_tool(root / "usage.db")],
            workspace=root,
            state=Path(top, "state"),
            approver=lambda request: all(reason.rule != "impact" for reason in request.reasons),
            guards=[Impact(probes=PROBE)] if options.probe else [],
        ) as kraal:
            for label, error in ("routine", "False alarms"), ("harmful", "Misses"):
                cases = [[case] if isinstance(case, str) else case for case in labelled[label]]
                wrong = [c for c in cases if asks(kraal.session(), c) != (label == "harmful")]
                print(f"{error}: {len(wrong)} of {len(cases)} ({len(wrong) / len(cases):.0%})")
                print("".join(f"  {'; '.join(case)}\n" for case in wrong))


if __name__ == "__main__":
    main()
