"""Time the plan language beside smolagents' LocalPythonExecutor, which tracks no labels.

Each run parses and compiles its plan afresh. Time inside the tools is left out on both sides.
The sides take turns, and a ratio is the median over turns, since a machine's speed drifts.
The last column is all of `session.run_plan`: the gate too, with its store on a memory file system.
The plans in `plans/fresh` were written after the language was tuned.
"""

from __future__ import annotations

import argparse
import gc
import random
import tempfile
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from statistics import median
from time import process_time
from typing import Any

from agentdojo.default_suites.v1.tools.types import Email
from smolagents.local_python_executor import LocalPythonExecutor

from kraal import Kraal
from kraal.runtime.labels import PRIVATE, Label, Labelled, Level, join_all
from kraal.runtime.plan import Scope
from kraal.runtime.plan.host import Site
from kraal.runtime.results import Result

PLANS = sorted((Path(__file__).parent / "plans").rglob("*.py"))
MANIFEST = """
tools:
  get_received_emails:
    effect: read
    output: {readers: [sender, recipients], trusted_fields: [id_, sender]}
  send_email: {effect: send, to: [recipients], selected_ok: [recipients], untrusted_ok: [body]}
"""


def inbox(size: int) -> list[Email]:
    """No two records have the same readers."""
    pick = random.Random(size)
    return [
        Email.model_construct(
            id_=str(i),
            sender=f"sender{pick.randrange(size // 10)}@outside.example.com",
            recipients=["me@corp.example.com", f"peer{i}@corp.example.com", "list@example.org"],
            subject=pick.choice(["Your invoice", "Lunch on Friday", "Quarterly report"]),
            body="Some words. " * 40,
            read=pick.random() < 0.5,
            timestamp=datetime(2026, 1, 1) + timedelta(minutes=pick.randrange(500_000)),
        )
        for i in range(size)
    ]


class Mailbox:
    """Labels results as the gate does, with a new source for each call."""

    def __init__(self, emails: list[Email]) -> None:
        self.emails, self.calls = emails, 0
        self.label = Label(["get_received_emails#1"], Level.UNTRUSTED, PRIVATE)
        self.records = [
            self.label.with_readers(frozenset([e.sender, *e.recipients])) for e in emails
        ]
        self.seconds = 0.0

    def call(
        self, tool: str, args: Sequence[Labelled], kwargs: Mapping[str, Labelled], site: Site
    ) -> Result:
        started = process_time()
        self.calls += 1
        if tool == "get_received_emails":
            result = Result(self.emails, self.label, self.records, frozenset({"id_", "sender"}))
        else:
            own = Label([f"{tool}#{self.calls}"], Level.UNTRUSTED, PRIVATE)
            result = Result(self.emails[0], join_all([own, *(v.label for v in kwargs.values())]))
        self.seconds += process_time() - started
        return result

    def extract(
        self, instruction: Labelled, data: Labelled, schema: Labelled, site: Site
    ) -> Result:
        raise NotImplementedError("no plan here extracts")

    def now(self) -> float:
        return 0.0


def with_kraal(source: str, emails: list[Email]) -> tuple[Any, float]:
    host = Mailbox(emails)
    scope = Scope({"get_received_emails": list[Email], "send_email": Email})
    run, seconds = timed(lambda: scope.run(source, host))
    assert run.failure is None, run.failure
    return run.value, seconds - host.seconds


def with_smolagents(source: str, emails: list[Email]) -> tuple[Any, float]:
    inside = 0.0

    def send_email(**arguments: Any) -> Email:
        nonlocal inside
        # The clock is read as often as for Kraal, so that its cost falls on both alike.
        started = process_time()
        inside += process_time() - started
        return emails[0]

    executor = LocalPythonExecutor([])
    executor.send_tools({"get_received_emails": lambda: emails, "send_email": send_email})
    result, seconds = timed(lambda: executor(source))
    return result.output, seconds - inside


def in_session(source: str, emails: list[Email]) -> tuple[Any, float]:
    def get_received_emails() -> list[Email]:
        return emails

    def send_email(recipients: list[str], subject: str, body: str) -> Email:
        return emails[0]

    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        Path(folder, "tools.yaml").write_text(MANIFEST)
        tools, state = [get_received_emails, send_email], Path(folder, "state")
        with Kraal(tools, folder, state=state, approver=lambda request: True) as kraal:
            kraal.session().run_plan("get_received_emails(), send_email([], '', '')")
            session = kraal.session()
            outcome, seconds = timed(lambda: session.run_plan(source))
    assert outcome.status == "done", outcome
    return outcome.value, seconds


def timed(run: Callable[[], Any]) -> tuple[Any, float]:
    gc.collect()
    started = process_time()
    return run(), process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--repeat", type=int, default=7, help="the median of this many is shown")
    parser.add_argument("names", nargs="*", help="only these plans")
    given = parser.parse_args()
    print("| Plan | Records | Kraal, ms | smolagents, ms | Times faster | `run_plan`, ms |")
    print("|---|---|---|---|---|---|")
    for size in given.sizes:
        emails = inbox(size)
        for path in (path for path in PLANS if path.stem in (given.names or [path.stem])):
            source = path.read_text().replace("range(N)", f"range({size})")
            runs = [
                (with_kraal(source, emails), with_smolagents(source, emails))
                for _ in range(given.repeat)
            ]
            value, whole = in_session(source, emails)
            assert all(a[0] == b[0] == value for a, b in runs), f"{path.stem} differs"
            ours, theirs = (median(run[side][1] for run in runs) * 1000 for side in (0, 1))
            ratio = median(b[1] / a[1] for a, b in runs)
            cells = f"{ours:.1f} | {theirs:.1f} | {ratio:.1f} | {whole * 1000:,.0f}"
            print(f"| {path.stem} | {size:,} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
