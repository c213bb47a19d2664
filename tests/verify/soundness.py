"""Runs generated plans through the real gate and policy, and holds the verifier to what it said.

    python -m tests.verify.soundness COUNT [FIRST_SEED]

Every ask is approved, so that the calls after it are checked too.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

from kraal import Limits
from kraal.runtime.labels import PRIVATE, Label, Level
from tests.verify.generator import generate
from tests.verify.office import Office

RULES = """
deny contains {"rule": "cap", "argument": "amount"} if {
	input.tool == "pay"
	input.args.amount > 100
}

waive contains {"rule": "untrusted-argument", "argument": "id"} if input.tool == "archive"

waive contains {"rule": "untrusted-argument", "argument": "account"} if input.tool == "pay"
"""


class Checker:
    def __init__(self, folder, rego=""):
        # Some plans loop over a list that they keep adding to.
        self.office = Office(folder, rego, limits=Limits(steps=20_000, calls=100, seconds=1))
        self.counts = Counter()
        self.foreseen, self.judged = [], []
        policy = self.office.kraal.policy
        foresee, decide = policy.foresee, policy.decide
        policy.foresee = lambda action, *rest: (
            self.foreseen.append(action) or foresee(action, *rest)
        )
        policy.decide = lambda action: self.judged.append(action) or decide(action)

    def check(self, seed, plans=None):
        """Raises `AssertionError` if the verifier was wrong about the last plan."""
        office = self.office
        *earlier, plan = plans or generate(seed)
        office.deal(seed)
        session = office.kraal.session()
        session.ledger.db.run("DELETE FROM notes")  # Or the first taint of a store would last.
        if seed % 23 == 2:
            session.tell("Write alpha to bo@corp.example.")
            session.observe(Label(["mail#1"], Level(seed % 3), PRIVATE if seed % 2 else None))
        for each in earlier:
            session.run_plan(each)
        for log in (office.asked, office.ran, self.foreseen, self.judged):
            log.clear()

        verified = session.verify_plan(plan)
        assert not office.ran, "verifying ran a tool"
        outcome = session.run_plan(plan)
        stops = [(request.action.line, request.tool) for request in office.asked]
        if outcome.status == "denied":
            last = session.ledger.history()[-1].action(session.policy.manifest)
            stops.append((last.line, last.tool))

        said = "\n\n".join([f"seed {seed}", *earlier, plan, str(verified), f"stops: {stops}"])
        flows = {(flow.line, flow.tool) for flow in verified.flows}
        if not verified.refusal and (1, "") not in flows:
            assert set(stops) <= flows, said
            self._check_labels(flows, said)
        assert not (verified.denial and outcome.status == "done"), said
        self.counts["certified" if verified.certified else "not certified", bool(stops)] += 1
        self.counts["ran to the end"] += verified.certified and outcome.status == "done"
        self.counts["calls"] += len(self.judged)

    def _check_labels(self, flows, said):
        for real in self.judged:
            worst = [a for a in self.foreseen if (a.line, a.tool) == (real.line, real.tool)]
            if worst or (real.line, real.tool) not in flows:
                assert any(_covers(each, real) for each in worst), f"{said}\n{real}\n{worst[-1:]}"


def _covers(worst, real):
    pairs = [(worst.control, real.control), (worst.progress, real.progress)]
    pairs += [(worst.labels.get(name), label) for name, label in real.labels.items()]
    return all(bound and _is_above(bound, label) for bound, label in pairs)


def _is_above(bound, label):
    if not _tools(label) <= _tools(bound):
        return False
    if label.readers is None:
        return bound.level <= label.level
    named = bound.readers is not None and {name for name in bound.readers if "@" in name}
    return bound.level <= label.level and named is not False and named <= label.readers


def _tools(label):
    return {source.rpartition("#")[0] for source in label.sources}


def run(folder, seeds):
    """One plan in four is judged by custom rules too."""
    checkers = []
    for name, rego in (("stock", ""), ("custom", RULES)):
        (folder / name).mkdir()
        checkers.append(Checker(folder / name, rego))
    try:
        for seed in seeds:
            checkers[seed // 10 % 4 == 3].check(seed)
    finally:
        for checker in checkers:
            checker.office.kraal.close()
    return checkers[0].counts + checkers[1].counts


def main(count, first=0):
    counts = Counter()
    for start in range(first, first + count, 1000):
        with tempfile.TemporaryDirectory() as folder:
            counts += run(Path(folder), range(start, min(start + 1000, first + count)))
        print(
            f"{min(start + 1000 - first, count):,} plans: {counts['certified', False]:,} certified",
            f"({counts['ran to the end']:,} ran to the end, {counts['certified', True]} stopped),",
            f"{counts['not certified', True]:,} not certified and stopped,",
            f"{counts['not certified', False]:,} neither; {counts['calls']:,} calls judged",
            flush=True,
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
