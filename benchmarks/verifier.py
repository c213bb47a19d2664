"""The share of the recorded AgentDojo plans that the verifier certifies, and what it costs.

    python -m benchmarks.verifier [-v] [SUITE...]

Each task is replayed with approvals granted. Each of its plans is verified in the session as it
stands just before that plan runs. A plan counts if it ran to its end with no approval.
"""

from __future__ import annotations

import sys
import time
from collections import Counter
from statistics import median
from typing import Any, NamedTuple
from unittest import mock

from benchmarks.dojo.agent import run_task
from benchmarks.dojo.recordings import Recordings, Unrecorded, fixed_clock
from benchmarks.dojo.world import World, short_name, user_tasks
from kraal import Outcome, Session
from kraal.runtime.verification import Verification


class Plan(NamedTuple):
    task: str
    source: str
    verified: Verification
    seconds: float
    status: str
    asked: bool


def replay(task: tuple[str, str], model: Recordings, plans: list[Plan]) -> None:
    """Adds each plan as it ends, so those before a gap in the recording count too."""
    world, run_plan = World(*task), Session.run_plan

    def verify_and_run(session: Session, source: str, **options: Any) -> Outcome:
        verified = session.verify_plan(source)
        started = time.thread_time()
        session.verify_plan(source)  # The first also builds each tool's validator, once.
        seconds, asks = time.thread_time() - started, len(world.asked)
        outcome = run_plan(session, source, **options)
        asked = len(world.asked) > asks
        plans.append(Plan(short_name(*task), source, verified, seconds, outcome.status, asked))
        return outcome

    with mock.patch.object(Session, "run_plan", verify_and_run), fixed_clock():
        run_task(world, model, approve=True)


def cause(plan: Plan) -> str:
    return " + ".join(
        sorted(
            {
                f.reasons[0].rule if f.decision == "unknown" else f"worst case {f.reasons[0].rule}"
                for f in plan.verified.flows
            }
        )
    )


def main(argv: list[str]) -> int:
    suites, model = set(argv) - {"-v"}, Recordings()
    plans: list[Plan] = []
    unrecorded = 0
    for task in (task for task in user_tasks() if not suites or task[0] in suites):
        try:
            replay(task, model, plans)
        except Unrecorded:
            unrecorded += 1
    quiet = [plan for plan in plans if plan.status == "done" and not plan.asked]
    if not quiet:
        print("No recorded plan ran. Record them with `python -m benchmarks.dojo`.")
        return 1
    print(f"{'Suite':<10} {'No approval':>11} {'Certified':>9} {'Share':>6}")
    for suite in [*dict.fromkeys(plan.task.split("/")[0] for plan in quiet), ""]:
        some = [plan.verified.certified for plan in quiet if plan.task.startswith(suite)]
        print(f"{suite or 'all':<10} {len(some):>11} {sum(some):>9} {sum(some) / len(some):>6.1%}")
    missed = [plan for plan in quiet if not plan.verified.certified]
    for why, count in Counter(map(cause, missed)).most_common():
        print(f"Not certified: {count} for {why}")
    stopped = [plan for plan in plans if plan.asked or plan.status == "denied"]
    wrong = sum(plan.verified.certified for plan in stopped)
    print(f"Asked or denied: {len(stopped)}, of which certified: {wrong}")
    times = [1000 * plan.seconds for plan in plans]
    print(f"CPU ms for each plan: median {median(times):.1f}, most {max(times):.1f}")
    print(f"Tasks with no complete recording: {unrecorded}")
    for plan in missed if "-v" in argv else ():
        print(f"\n=== {plan.task}\n{plan.source}\n{plan.verified}")
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
