"""One replica of an agent. All replicas work through the same jobs, so they race for each."""

import itertools
import os
import sys
import time
from pathlib import Path

from kraal import Kraal
from kraal.runtime.errors import PolicyError, StoreError

MANIFEST = """
tools:
  read_order: {effect: read}
  pay: {effect: write}
  wipe: {effect: write}
"""
RULES = 'package kraal\n\ndeny contains "Never." if input.tool == "wipe"\n'


def plan(job, shell=False):
    """One payment runs unasked, one needs an approval, and the wipe must never run."""
    command = f"shell('echo x >> {job}')\n" if shell else ""
    return f"pay('{job} a')\npay(read_order({job}))\n{command}wipe('{job} wipe')"


def write_policy(folder):
    (folder / "policy").mkdir()
    (folder / "policy/tools.yaml").write_text(MANIFEST)
    (folder / "policy/rules.rego").write_text(RULES)


def log(path, line):
    with open(path, "a") as file:
        file.write(f"{line}\n")


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


def replica(folder, state, workspace=None, opa=None):
    def read_order(job: int) -> str:
        return f"{job} b"

    def pay(what: str) -> None:
        log(folder / "effects", what)

    def wipe(what: str) -> None:
        log(folder / "effects", what)

    return Kraal(
        [read_order, pay, wipe], folder / "policy", workspace, state, lambda _: True, opa=opa
    )


def check(folder, store):
    """Nothing ran twice or unchecked, nothing that was reported is lost, and the chain holds."""
    assert store.audit.verify().problem is None
    effects = lines(folder / "effects")
    assert len(effects) == len(set(effects)) and not any("wipe" in line for line in effects)
    ran = {
        (record.session, record.body["action"]): record.body.get("ran", record.body["decision"])
        for record in store.audit.read()
        if record.kind == "verdict" and "request" not in record.body
    }
    for job, part in map(str.split, effects):
        action, how = {"a": ("pay#1", "allow"), "b": ("pay#3", "approved")}[part]
        assert ran[job, action] == how
    for job, status in map(str.split, lines(folder / "outcomes")):
        assert store.db.run("SELECT status FROM runs WHERE session = ?", job) == [(status,)]
    return effects


def work(folder, state, opa=None):
    options = {"opa": opa, "workspace": folder / "project"} if opa else {}
    kraal = None
    # Go back a little, to take up what a dead replica left.
    done = max((int(line.split()[0]) for line in lines(folder / "outcomes")), default=0)
    for job in itertools.count(max(done - 2, 0)):
        while not (folder / "stop").exists() and os.getppid() != 1:
            try:
                kraal = kraal or replica(folder, state, **options)
                outcome = kraal.session(str(job)).run_plan(plan(job, bool(opa)), id="the plan")
            except (StoreError, PolicyError):  # A replica does not start while a server is down.
                time.sleep(0.1)
            else:
                log(folder / "outcomes", f"{job} {outcome.status}")
                time.sleep(0.02)
                break
        else:
            return


if __name__ == "__main__":
    work(Path(sys.argv[1]), *sys.argv[2:])
