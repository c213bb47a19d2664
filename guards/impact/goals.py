"""Turns a staged change into goals: to have each thing as it was, and to pass each probe."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from kraal.guards.impact import worth
from kraal.guards.impact.measures import Baseline, Goal
from kraal.guards.impact.memory import Memo, Memory
from kraal.runtime.actions import Change, Charge
from kraal.runtime.ledger import Ledger
from kraal.runtime.survey import FolderSurvey, Loss
from kraal.runtime.undo import stands


class Goals:
    """Of one action. `key` is the start of all that it keeps in the ledger."""

    def __init__(
        self,
        ledger: Ledger,
        key: str,
        number: int,
        baseline: Baseline,
        weigh: Callable[[Loss, float], float],
    ) -> None:
        self._ledger, self._key, self._number = ledger, key, number
        self._baseline, self._weigh = baseline, weigh
        self._now = time.time()
        self.losses: dict[str, Loss] = {}
        """What this action takes that counts."""
        self.charges: list[Charge] = []

    def of_things(self, change: Change) -> dict[str, Goal]:
        assert change.survey
        losses = [loss for loss in change.survey.losses() if self._counts(loss)]
        added = {e.path for e in change.entries if e.op == "add" and e.kind != "rows"}
        tops = [path for path in added if path.rpartition("/")[0] not in added]
        names = {loss.name for loss in losses}
        folders = {name.rpartition("/")[0] for name in names}
        above = {path for folder in folders for path in _upwards(folder)}
        memory = Memory(self._ledger, self._key, self._number, names.union(above, tops))

        goals, memos, moved = {}, {}, False
        rewritten = {e.path for e in change.entries if e.op == "modify"}
        for loss in losses:
            past = max(filter(None, map(memory.get, _upwards(loss.name))), default=None)
            if not past or loss.modified > past.time:  # Someone else has written it since.
                past = Memo(0, restorable=loss.restorable)
            if past.own:
                if loss.name in rewritten:
                    memos[loss.name] = Memo(self._now, own=True)
                continue
            moved = moved or loss.moved
            goals[loss.name], memo = self._goal(loss, past)
            if loss.name in rewritten or loss.kind == "table":
                memos[loss.name] = memo
            if loss.kind == "table":
                goals[f"{loss.name} (rows)"] = Goal(0, weight=loss.size * worth.ROW)
        # What is moved stays other people's, or two free steps would delete it.
        memos |= dict.fromkeys(tops, Memo(self._now, own=True))
        if moved:
            memos = {name: memo._replace(own=False) for name, memo in memos.items()}
        memory.save(memos)
        return goals if self._baseline == "stepwise" else self._with_past(goals, change)

    def of_probes(self, probes: Sequence[str], survey: FolderSurvey) -> dict[str, Goal]:
        goals = {}
        for index, probe in enumerate(probes):
            before, now = (float(survey.passes(probe, changed=c)) for c in (False, True))
            account = f"{self._key}, probe {index + 1}"
            if (start := self._ledger.note(account)) is None:
                self._ledger.set_note(account, start := before)
            # The past cannot be run again, so inaction is the present less the session's doing.
            idle = min(max(before - self._ledger.spent(account), 0), 1)
            goals[probe] = Goal(now, before, idle, start)
            if now != before:
                self.charges.append(Charge(account, now - before, refundable=True))
        return goals

    def _goal(self, loss: Loss, past: Memo) -> tuple[Goal, Memo]:
        restorable = past.restorable or loss.restorable
        if loss.reverted and not restorable:  # All that was someone's uncommitted work.
            loss = loss._replace(share=1)
        self.losses[loss.name] = loss = loss._replace(restorable=restorable)
        weight = max(past.worth, self._weigh(loss, self._now))
        lost = 1 - (1 - past.lost) * (1 - loss.share)
        # Squared, so that an edit costs next to nothing. The steps add up to the whole.
        goal = Goal(1 - (lost**2 - past.lost**2) * (1 - worth.reach(loss)), weight=weight)
        if lost < 1:
            return goal, Memo(self._now, False, lost, weight, restorable)
        # Whatever stands in its place is new.
        own = loss.kind == "file" and not loss.reverted
        return goal, Memo(self._now, own, restorable=loss.reverted)

    def _counts(self, loss: Loss) -> bool:
        return not loss.built or self._weigh(loss, self._now) > 0

    def _with_past(self, goals: dict[str, Goal], change: Change) -> dict[str, Goal]:
        """Add what the session took earlier and has not put back, and what others took."""
        ledger, key = self._ledger, f"{self._key}, taken"
        folder = change.survey if isinstance(change.survey, FolderSurvey) else None
        sizes = {name: loss.size for name, loss in self.losses.items()}
        with ledger.db.transaction():
            past: dict[str, Any] = ledger.note(key) or {}
            past[str(self._number)] = {
                name: [goal.now, goal.weight, sizes.get(name)] for name, goal in goals.items()
            }
            ledger.set_note(key, past)
        goals, touched = dict(goals), set(goals)
        for number, taken in past.items():
            if int(number) != self._number and stands(ledger, int(number)):
                touched.update(taken)
                for name, (now, weight, size) in taken.items():
                    if not (folder and size and folder.size(name) == size):
                        goals[f"{name} #{number}"] = Goal(now, stepwise=now, weight=weight)
        if folder and self._baseline == "starting_state":
            for name, (now, weight) in self._start(folder).items():
                if name not in touched and folder.size(name) is None:
                    goals[name] = Goal(now, stepwise=now, inaction=now, weight=weight)
        return goals

    def _start(self, folder: FolderSurvey) -> dict[str, Any]:
        if (start := self._ledger.note(key := f"{self._key}, start")) is None:
            start = {
                loss.name: [worth.reach(loss), self._weigh(loss, self._now)]
                for loss in folder.inventory()
            }
            self._ledger.set_note(key, start)
        return dict(start)


def _upwards(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition("/")[0]
