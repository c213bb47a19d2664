"""A session's plan runs.

Nothing of a running plan is saved but its calls. To resume one, or to get the session's variables
back after a restart, the runs are made again against the ledger.
"""

from __future__ import annotations

import json
import secrets
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from kraal.runtime import arguments
from kraal.runtime.attempt import NO_PLAN, Attempt, running, watcher
from kraal.runtime.audit import label_body
from kraal.runtime.codec import to_json
from kraal.runtime.contract import Contract, contract_of
from kraal.runtime.errors import StoreError, UsageError
from kraal.runtime.extraction import Extractor, extract
from kraal.runtime.gate import Gate
from kraal.runtime.labels import TRUSTED, Label, Labelled, join_all
from kraal.runtime.ledger import Ledger
from kraal.runtime.outcomes import Outcome, dump_outcome, load_outcome, of_denial, of_run, of_stop
from kraal.runtime.plan import Scope
from kraal.runtime.plan.host import Limits, Run, Site, Stop
from kraal.runtime.records import dump_label, load_label
from kraal.runtime.results import Result
from kraal.runtime.stops import Contradicted, Diverged, Pause, Waiting
from kraal.runtime.tools import Tool, plan_name
from kraal.runtime.verification import Verification

Verifier = Callable[[str, Scope], Verification]


class PlanRun(NamedTuple):
    number: int
    key: str
    source: str
    author: Label
    clock: float
    status: str
    """`running`, or the status of its outcome."""
    position: int | None
    """Its place among the runs whose variables were kept, in the order that they ended."""
    outcome: str | None


def read_runs(ledger: Ledger, clause: str = "number > 0", *values: object) -> list[PlanRun]:
    sql = f"SELECT {', '.join(PlanRun._fields)} FROM runs WHERE session = ? AND {clause}"
    rows = ledger.db.run(sql, ledger.session, *values)
    return [PlanRun(n, key, json.loads(s), load_label(a), *rest) for n, key, s, a, *rest in rows]


class Runs:
    def __init__(
        self,
        ledger: Ledger,
        gate: Gate,
        tools: Mapping[str, Tool],
        extractor: Extractor | None,
        limits: Limits,
        enforce: bool,
    ) -> None:
        self.ledger, self.gate, self.extractor = ledger, gate, extractor
        self._tools, self.limits, self.enforce = tools, limits, enforce
        self._contracts: dict[str, Contract | None] = {}
        self._scope: Scope | None = None
        self._position = 0

    @cached_property
    def tools(self) -> Mapping[str, Tool]:
        return {plan_name(name): tool for name, tool in self._tools.items()}

    def contract(self, tool: Tool) -> Contract | None:
        if tool.name not in self._contracts:
            self._contracts[tool.name] = contract_of(tool, self.gate.spec(tool))
        return self._contracts[tool.name]

    def run(
        self, source: str, key: str | None, author: Label, verifier: Verifier | None = None
    ) -> Outcome:
        with self._turn():
            if key is None:
                found = [run for run in self.unfinished() if run.source == source]
            else:
                found = read_runs(self.ledger, "key = ?", key)
                if found and found[0].source != source:  # Some models use one id again and again.
                    key += f":{self.ledger.digest(source)}"
                    found = read_runs(self.ledger, "key = ?", key)
            verified = None
            if verifier and not found:
                # The gate judges every call anyway, so a plan need not fail with its verifier.
                with suppress(Exception):
                    verified = self._verify(source, verifier)
            key = key or secrets.token_hex(8)
            run = found[0] if found else self._start(source, key, author, verified)
            if self.enforce and verified and (denial := verified.denial):
                denied = of_denial(denial, self._tools[denial.tool].parameters)
                outcome = self._end(run, denied, TRUSTED, kept=False)
            else:
                outcome = load_outcome(run.outcome) if run.outcome else self._execute(run)
            return replace(outcome, run=run.number)

    def verify(self, source: str, verifier: Verifier) -> Verification:
        with self._turn():
            return self._verify(source, verifier)

    def _verify(self, source: str, verifier: Verifier) -> Verification:
        scope, self._scope = self._scope, None
        try:
            self._scope = self._catch_up(scope)
        except Diverged as diverged:
            return Verification(refusal=str(diverged))
        return verifier(source, self._scope)

    def _turn(self) -> AbstractContextManager[object]:
        outer = running.get()
        if outer and outer.run > 0 and outer.call.session == self.ledger.session:
            raise UsageError("A plan's tool cannot run a plan in the same session. Open another.")
        return self.ledger.db.lock(f"plan:{self.ledger.session}")

    def repeatable(self) -> dict[str, set[str]]:
        """By tool, the digests of the side effects that a new plan would be repeating."""
        found: dict[str, set[str]] = {}
        for tool, digest in self.ledger.db.run(
            "SELECT tool, digest FROM calls c WHERE session = ? AND (state = 'unknown' OR"
            " effect = 1 AND run IN"
            " (SELECT number FROM runs WHERE session = c.session AND status <> 'done'))",
            self.ledger.session,
        ):
            found.setdefault(tool, set()).add(digest)
        return found

    def unfinished(self) -> list[PlanRun]:
        """Those that wait, or whose process died, oldest first."""
        return read_runs(self.ledger, "status <> 'done' AND outcome IS NULL ORDER BY number")

    def outcome(self, number: int) -> Outcome | None:
        found = read_runs(self.ledger, "number = ?", number)
        return load_outcome(found[0].outcome) if found and found[0].outcome else None

    def _start(
        self, source: str, key: str, author: Label, verified: Verification | None
    ) -> PlanRun:
        db, session = self.ledger.db, self.ledger.session
        with db.transaction():
            (last,) = db.one("SELECT max(number) FROM runs WHERE session = ?", session)
            run = PlanRun((last or 0) + 1, key, source, author, time.time(), "running", None, None)
            db.run(
                "INSERT INTO runs VALUES (?,?,?,?,?,?,?,NULL,NULL)",
                *(session, run.number, key, to_json(source), dump_label(author), *run[4:6]),
            )
            body = {"run": run.number, "digest": self.ledger.digest(source)}
            self.ledger.record("plan", body | verified.summary() if verified else body)
        return run

    def _execute(self, run: PlanRun) -> Outcome:
        host = _Host(self, run, self._done_before(run), replay=False)
        # Until this run is recorded as kept, the variables in memory match nothing in the store.
        scope, self._scope = self._scope, None
        shown, kept = TRUSTED, True
        try:
            scope = self._catch_up(scope)
            ended = _run(scope, run, host)
            if self.ledger.find(run.number, str(host.calls + 1)) and not _hit_limit(ended):
                raise Diverged
            outcome, shown = of_run(ended, run.number)
            kept = not _hit_limit(ended)  # Where a limit strikes cannot be replayed.
        except Pause:
            self._set_status(run, "waiting")
            raise
        except Stop as stop:
            outcome = of_stop(stop, host.label, host.site.line)
            if isinstance(stop, Waiting):
                self._set_status(run, "waiting")
                return outcome
            kept = not isinstance(stop, Diverged)
        except StoreError:  # The run stays open, to be resumed once the store is back.
            raise
        except BaseException:
            said = "The plan was interrupted."
            self._end(run, Outcome("failed", for_model=said, message=said), TRUSTED, kept=False)
            raise
        if not run.author.trusted:  # Even its literals are then an outsider's words.
            outcome = replace(outcome, label=outcome.label | run.author)
        outcome = self._end(run, outcome, shown, kept=kept)
        self._scope = scope if kept else None
        return outcome

    def _catch_up(self, scope: Scope | None) -> Scope:
        """Replay the runs that ended elsewhere, or all of them if there is no scope."""
        if scope is None:
            scope = Scope({name: tool.returns for name, tool in self.tools.items()}, self.limits)
            self._position = 0
        for run in read_runs(self.ledger, "position > ? ORDER BY position", self._position):
            status = run.status if run.status != "done" else "stopped"
            with suppress(Stop):
                ended = _run(scope, run, _Host(self, run, (), replay=True))
                status = "limit" if _hit_limit(ended) else "failed" if ended.failure else "done"
            if status != run.status:
                raise Diverged
            self._position += 1
        return scope

    def _done_before(self, run: PlanRun) -> set[str]:
        # CROSS JOIN makes SQLite start from the few unfinished runs, and not from every call.
        rows = self.ledger.db.run(
            "SELECT c.digest FROM runs r CROSS JOIN calls c"
            " WHERE r.session = ? AND r.status <> 'done' AND r.number <> ?"
            " AND c.session = r.session AND c.run = r.number AND c.effect = 1",
            *(self.ledger.session, run.number),
        )
        return {digest for (digest,) in rows}

    def _set_status(self, run: PlanRun, status: str) -> None:
        sql = "UPDATE runs SET status = ? WHERE session = ? AND number = ?"
        self.ledger.db.run(sql, status, self.ledger.session, run.number)

    def _end(self, run: PlanRun, outcome: Outcome, shown: Label, *, kept: bool) -> Outcome:
        text = dump_outcome(outcome)
        with self.ledger.db.transaction():
            self.ledger.db.run(
                "UPDATE runs SET status = ?, position = ?, outcome = ?"
                " WHERE session = ? AND number = ?",
                *(outcome.status, self._position + 1 if kept else None, text),
                *(self.ledger.session, run.number),
            )
            if shown is not TRUSTED:
                self.ledger.observe(shown)
            body = {"run": run.number, "status": outcome.status, "label": label_body(outcome.label)}
            self.ledger.record("outcome", body)
        self._position += kept
        return outcome


def _hit_limit(ended: Run) -> bool:
    return ended.failure is not None and ended.failure.code == "limit"


def _run(scope: Scope, run: PlanRun, host: _Host) -> Run:
    ended = scope.run(run.source, host)
    if not ended.failure:
        scope.keep(f"result_{run.number}")
    if not ended.printed.label.trusted:
        scope.bind(f"printed_{run.number}", ended.printed)
    return ended


class _Host:
    """What one run of a plan can reach. A call's key is its ordinal within the run."""

    def __init__(
        self, runs: Runs, run: PlanRun, done_before: Collection[str], *, replay: bool
    ) -> None:
        self._runs, self._run, self._done_before, self._replay = runs, run, done_before, replay
        self.calls = self._extractions = 0
        self.site = NO_PLAN
        self._inputs: Collection[Labelled] = ()

    @property
    def label(self) -> Label:
        """Of the fact that the run stopped at its latest call."""
        return (
            join_all(value.label for value in self._inputs) | self.site.control | self.site.progress
        )

    def call(
        self, tool: str, args: Sequence[Labelled], kwargs: Mapping[str, Labelled], site: Site
    ) -> Result:
        found = self._runs.tools[tool]
        given = arguments.by_name(found, args, kwargs)
        self._count(site, given.values())
        run = self._run
        attempt = Attempt(
            found, given, run.author, str(self.calls), run.number, site, self._done_before
        )
        result = self._runs.gate.call(attempt, replay=self._replay)
        if (contract := self._runs.contract(found)) and (breach := contract.breach(result.value)):
            self._contradicted(attempt, breach)
        return result

    def _contradicted(self, attempt: Attempt, breach: str) -> None:
        ledger, stop = self._runs.ledger, Contradicted(attempt.tool.name, breach)
        if not self._replay:
            ledger.record("contradiction", {"action": attempt.call.id, "breach": breach})
        if self._runs.enforce:
            if not self._replay:
                ledger.stop(f"the result of {attempt.call.id} contradicts the manifest")
            raise stop

    def extract(
        self, instruction: Labelled, data: Labelled, schema: Labelled, site: Site
    ) -> Result:
        self._extractions += 1
        self._count(site, inputs := (instruction, data, schema))
        if not self._replay:
            watcher.get()("extract", site.line)
        runs, place = self._runs, (self._run.number, str(self.calls))
        count = runs.gate.accepted_bits > 0
        return extract(runs.extractor, runs.ledger, place, inputs, replay=self._replay, count=count)

    def now(self) -> float:
        return self._run.clock

    def _count(self, site: Site, inputs: Collection[Labelled]) -> None:
        """Time in tools is not charged to a plan, so only this ends an endless loop of calls."""
        self.site, self._inputs = site, inputs
        limits = self._runs.limits
        if not self._replay and (
            self.calls >= limits.calls or self._extractions > limits.extractions
        ):
            raise Stop(
                f"It reached the limit of {limits.calls:,} calls or {limits.extractions:,} "
                "extractions in one plan. Check its loops, or split the work."
            )
        self.calls += 1
