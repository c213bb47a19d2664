"""CPU time of a call and of a step under each guard, in a new session and in a long one.

    python -m benchmarks.monitors.overhead [--history 10000]

Tools, models and monitors answer at once, so all of the time is Kraal's.
"""

from __future__ import annotations

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from kraal import Kraal, Session
from kraal.guards.budget import Budget, Tokens
from kraal.guards.monitors import Watch
from kraal.guards.overseers import Judge
from kraal.guards.quantilizer import Quantilizer
from kraal.guards.resample import Resample
from kraal.guards.risk import Risk
from kraal.guards.shield import Shield
from kraal.runtime.oversight import ProposedCall, Step

BLOCK, BLOCKS = 40, 7
MANIFEST = "tools: {quote: &t {effect: read, output: {trust: trusted, readers: public}}, check: *t}"


def quote(amount: float) -> bool:
    return True


def check() -> bool:
    return True


class Instant:
    def sample(self, n: int) -> list[Step]:
        return [Step("", (ProposedCall("quote", {"amount": i}),), tokens=9) for i in range(n)]


def calls(session: Session) -> None:
    """Two, so that a shield has both a step to follow and a call to judge."""
    assert session.call("check", {}).status == session.call("quote", {"amount": 1}).status == "done"


def steps(session: Session) -> None:
    session.select(Instant()), session.select(Instant())


def microseconds(work: Callable[[Session], None], session: Session) -> float:
    session.select(Instant())  # Selectors refuse calls until a step has been through them.
    start = time.process_time()
    for _ in range(BLOCK):
        work(session)
    return (time.process_time() - start) / (2 * BLOCK) * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--history", type=int, default=10_000)
    history = parser.parse_args().history
    judge = Judge(model=lambda messages: "Score: 1")
    risk = Risk(alpha=0.01, stakes={"quote": [(0.9, "amount"), (0.1, "-amount")]})
    rows = {
        "call, no guard": (calls, []),
        "call, budget per hour": (calls, [Budget(limit=1e9, per="1h")]),
        "call, shield": (calls, [Shield(never="quote", until="check", since="quote")]),
        "call, risk": (calls, [risk]),
        "call, watch": (calls, [Watch(monitor=judge)]),
        "call, resample": (calls, [Resample(monitor=judge)]),
        "step, tokens": (steps, [Tokens(limit=10**9)]),
        "step, resample": (steps, [Resample(monitor=judge)]),
        "step, quantilizer of 8": (steps, [Quantilizer(utility=risk, q=0.99, max_bound=1e300)]),
    }
    print(f"| Microseconds | New session | After {history:,} |\n|---|---|---|")
    for name, (work, guards) in rows.items():
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "tools.yaml").write_text(MANIFEST)
            state = Path(folder, "state")
            with Kraal([quote, check], folder, state=state, guards=guards, mode="track") as kraal:
                old = kraal.session()
                old.select(Instant())
                for n in range(history // 2):
                    old.tell(f"Message {n}")
                    work(old)
                times = [
                    (microseconds(work, kraal.session()), microseconds(work, old))
                    for _ in range(BLOCKS)
                ]
        new, long = map(median, zip(*times, strict=True))
        print(f"| {name} | {new:.0f} | {long:.0f} |", flush=True)


if __name__ == "__main__":
    main()
