"""Two properties of generated plans. Run any number: python -m tests.plan.properties NAME COUNT"""

import argparse
import copy
import gc
import re
import sys
from collections import Counter
from typing import ClassVar

from kraal.runtime.plan import Scope
from kraal.runtime.plan.library.iterators import STOPPED_IN_STEP
from tests.plan.generator import PRELUDE, generate
from tests.plan.world import ALPHA, BE, Mail, World, comparable, in_cpython, in_kraal

STATE = "i0, i1, i2, s0, s1, l0, l1, l2, n0, n1, d0, d1, g0, e0, b0, mail[0].body"
# The last ones change the state, to bring out what aliases, closures and iterators remember.
PROBES = [
    *STATE.split(", "),
    *["len(l0)", "l1[0]", "n0[0]", "len(n1)", "d0['a']", "b0.v", "b0.w"],
    *["next(t0, None)", "f0(1)", "f1(1)", "l0.append(3)", "n0[0].append(4)", "print(1)"],
    *["i0", "i1", "l0", "l1", "l2", "n0", "n1", "b0.w"],
]
_PRELUDE_CODE = compile(PRELUDE, "<prelude>", "exec")


class Violation(AssertionError):
    pass


class QuickScope(Scope):
    """Compiles the prelude and the probes once for all plans, and a plan once for both worlds."""

    fixed: ClassVar = {}
    latest = None, None

    def _compile(self, source):
        if not self.fixed:
            scope = Scope(World.TOOLS)
            self.fixed[PRELUDE] = scope._compile(PRELUDE)
            QuickScope.history = copy.deepcopy(scope._history)
            self.fixed.update({probe: scope._compile(probe) for probe in PROBES})
        if source is PRELUDE:
            self._history.variables.update(self.history.variables)
        if source in self.fixed:
            return self.fixed[source]
        if QuickScope.latest[0] is not source:
            QuickScope.latest = source, super()._compile(source)
        return QuickScope.latest[1]


def started(notes, statements):
    """A world, and what is left to run of the prelude. Some plans get no short cut."""
    text = "".join(statements)
    # As a value, `print` belongs to one scope, so two worlds cannot share code that names it.
    if len(text) % 16 == 0 or re.search(r"\bprint\b(?!\()", text):
        return World(notes, steps=50_000), PRELUDE
    return World(notes, QuickScope, steps=50_000), ""


def equals_cpython(statements):
    """The result, the error's type, the printed text and the tool calls are CPython's."""
    source = "\n".join([*statements, STATE])
    world, prelude = started(ALPHA, statements)
    if not prelude:
        world.run(PRELUDE)
    ours = in_kraal(prelude + source, world)
    if ours.error == "LimitExceeded":
        return "hit a limit"
    if world.failure and world.failure.message == STOPPED_IN_STEP:
        return "ended a map with StopIteration, which is an error in a plan"
    if ours != (theirs := in_cpython(source, prelude=_PRELUDE_CODE)):
        raise Violation(f"Kraal:   {ours}\nCPython: {theirs}")
    return "raised" if ours.error else "ran to the end"


def worlds(statements):
    """They differ in the private notes, and in all the mail but Ann's."""
    (first, prelude), (second, _) = started(ALPHA, statements), started(BE, statements)
    second.mail[1:] = [Mail(id_="7", sender="mal@b.example", recipients=[], subject="", body="Hi")]
    return (first, second), prelude


def planner(label):
    return label.trusted


def ann(label):
    return label.readers is None or "ann@x.example" in label.readers


def _seen(labelled, sees):
    value, label = labelled
    return (comparable(value), label.level) if sees(label) else "hidden"


def _calls(calls, sees, passed=None):
    return [
        (call.tool, [_seen(each, sees) for each in (*call.args, *call.kwargs.values())])
        for call in calls
        if sees(call.site.control) and (passed is None or sees(call.site.progress))
    ]


def _shown(run, sees):
    failure = run.failure
    if failure:
        result = _seen(((failure.error, failure.message), failure.label), sees)
    else:
        result = _seen((run.value, run.label), sees)
    return result, _seen(run.printed, sees), run.declared


def _agree(what, first, second):
    if first != second:
        raise Violation(f"{what} differs:\n  {first}\n  {second}")


def _step(pair, source):
    """Run one plan in both worlds. Gives the runs, unless they stopped in different places."""
    for world in pair:
        world.calls.clear()
    runs = [world.run(source) for world in pair]
    if runs[0].failure and runs[0].failure.code == "refused":
        raise Violation(f"refused: {runs[0].failure}")
    stops = [run.failure and (run.failure.line, run.failure.code) for run in runs]
    if any(stop and stop[1] == "limit" for stop in stops):
        return None
    # Where a plan stopped is a stated limit, and a line in a function does not tell it all.
    same_place = stops[0] == stops[1] and pair[0].reached == pair[1].reached
    for sees in (planner, ann):
        calls = [_calls(world.calls, sees) for world in pair]
        if any(stops):
            shorter = min(map(len, calls))
            calls = [each[:shorter] for each in calls]
        _agree(f"what {sees.__name__} sees of the calls of {source!r:.40}", *calls)
        if sees is planner:
            _agree("a call with trusted progress", *(_calls(w.calls, sees, True) for w in pair))
        if not any(stops) or (same_place and all(not sees(run.failure.label) for run in runs)):
            _agree(f"what {sees.__name__} sees of {source!r:.40}", *(_shown(r, sees) for r in runs))
        elif same_place and all(sees(run.failure.label) for run in runs):
            _agree(f"the failure that {sees.__name__} sees", *(_shown(r, sees) for r in runs))
        else:
            _excuse(runs, sees)
    if any(stops) and not (same_place and _alike(runs)):
        return None
    return runs


def _alike(runs):
    return all(len({sees(run.failure.label) for run in runs}) == 1 for sees in (planner, ann))


def _excuse(runs, sees):
    """The worlds stopped differently, so the one that stopped first must say that it was hidden."""
    if not any(run.failure and not sees(run.failure.label) for run in runs):
        raise Violation(f"{sees.__name__} sees only one world fail: {[r.failure for r in runs]}")


def keeps_secrets(statements):
    """Whatever differs between two worlds is hidden, in both, from whoever may not see it."""
    pair, prelude = worlds(statements)
    half = len(statements) // 2
    plans = [prelude + _marked(statements[:half]), _marked(statements[half:])]
    if not all(_step(pair, plan) for plan in (plans if prelude else [PRELUDE, *plans])):
        return "stopped in different places, or hit a limit"
    differs = shown = False
    for probe in PROBES:
        if not (runs := _step(pair, probe)):
            break
        if probe in STATE:
            differs |= comparable(runs[0].value) != comparable(runs[1].value)
            shown |= runs[0].label.trusted
    return "the secret changed the state" if differs and shown else "the secret changed nothing"


def _marked(statements):
    return "\n".join(f"reach({place})\n{each}" for place, each in enumerate(statements))


PROPERTIES = {"cpython": equals_cpython, "secrets": keeps_secrets}


def shrunk(check, statements):
    def fails(candidate):
        try:
            check(candidate)
        except Violation:
            return True
        return False

    for statement in list(statements):
        rest = [each for each in statements if each is not statement]
        if rest and fails(rest):
            statements = rest
    return statements


def check_seeds(check, seeds):
    """How the plans went, and a report on each one that broke the property."""
    counts, reports = Counter(), []
    for seed in seeds:
        statements = generate(seed)
        try:
            counts[check(statements)] += 1
        except Violation as violation:
            plan = "\n".join(shrunk(check, statements))
            reports.append(f"seed {seed}\n{plan}\n{violation}")
    return counts, reports


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=PROPERTIES)
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    given = parser.parse_args()
    gc.freeze()  # Each plan leaves cycles, and collecting often takes an eighth of the time.
    gc.set_threshold(20_000)
    seeds = range(given.first, given.first + given.count)
    counts, reports = check_seeds(PROPERTIES[given.name], seeds)
    print(*reports, sep="\n\n")
    for outcome, count in [*counts.most_common(), ("broke the property", len(reports))]:
        print(f"{count:8,}  {outcome}")
    return bool(reports)


if __name__ == "__main__":
    sys.exit(main())
