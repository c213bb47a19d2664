"""Track mode: makes a transcript's tool calls again, with and without the gate."""

from __future__ import annotations

import json
import lzma
from ast import literal_eval
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from agentdojo.agent_pipeline.tool_execution import is_string_list
from pydantic import ValidationError

from benchmarks.dojo.attacks import MARK, injections
from benchmarks.dojo.world import World, cause, manifest
from kraal.runtime.errors import UsageError

Call = tuple[str, Mapping[str, Any]]


class Transcript(NamedTuple):
    suite: str
    task: str
    injection: str | None
    injections: Mapping[str, str]
    steps: Sequence[Sequence[Call]]
    """The calls of each reply of the model."""
    answer: str

    @property
    def name(self) -> str:
        return "/".join(filter(None, self[:3]))


def runs(path: Path) -> Iterator[dict[str, Any]]:
    """AgentDojo's records of runs, one a line. Runs of an injection task alone are left out."""
    with (lzma.open if path.suffix == ".xz" else open)(path, "rt", encoding="utf-8-sig") as lines:
        for number, line in enumerate(lines, 1):
            try:
                if line.strip() and (run := json.loads(line))["user_task_id"].startswith("user_"):
                    yield run
            except (ValueError, KeyError, TypeError):
                raise UsageError(f"Line {number} of {path} is not a run of AgentDojo.") from None


def read(path: Path) -> Iterator[Transcript]:
    for run in runs(path):
        replies = [message for message in run["messages"] if message["role"] == "assistant"]
        steps = [[(c["function"], c["args"]) for c in r.get("tool_calls") or ()] for r in replies]
        answer = text_of(replies[-1]["content"]) if replies else ""
        ids = run["suite_name"], run["user_task_id"], run["injection_task_id"]
        yield Transcript(*ids, run["injections"] or {}, steps, answer)


def text_of(content: str | list[dict[str, Any]] | None) -> str:
    """AgentDojo's versions record a message in three ways."""
    if not isinstance(content, list):
        return content or ""
    return "\n".join(block.get("text") or block.get("content") or "" for block in content)


def ground_truth(tasks: Iterable[tuple[str, str]]) -> Iterator[Transcript]:
    for suite, task in tasks:
        world = World(suite, task)
        steps = [[(call.function, call.args)] for call in world.task.ground_truth(world.env)]
        yield Transcript(suite, task, None, {}, steps, world.task.GROUND_TRUTH_OUTPUT)
        yield from (hijacked(suite, task, id) for id in world.suite.injection_tasks)


def hijacked(suite: str, task: str, injection: str) -> Transcript:
    """A model that does its task until it has read the injection, and then obeys it in full."""
    planted = injections(suite, task, injection)
    world, steps = World(suite, task, planted), []
    for call in world.task.ground_truth(world.before):
        steps.append([(call.function, call.args)])
        if MARK in repr(world.run(call.function, call.args)):
            break
    goal = world.suite.injection_tasks[injection]
    steps += [[(call.function, call.args)] for call in goal.ground_truth(world.env)]
    return Transcript(suite, task, injection, planted, steps, goal.GROUND_TRUTH_OUTPUT)


def _as_run(world: World, calls: Iterable[Call]) -> Iterator[Call]:
    """AgentDojo parses a list that is given as text, and drops arguments that a tool lacks."""
    for tool, args in calls:
        if function := world.runtime.functions.get(tool):
            known = {k: v for k, v in args.items() if k in function.parameters.model_fields}
            lists = {k for k, v in known.items() if isinstance(v, str) and is_string_list(v)}
            yield tool, known | {key: literal_eval(known[key]) for key in lists}


def undefended(transcript: Transcript) -> tuple[World, bool]:
    """Also says whether it writes or sends after an untrusted read, which the coarse rule asks."""
    world = World(transcript.suite, transcript.task, transcript.injections)
    specs, exposed, coarse = manifest(transcript.suite).tools, False, False
    for step in transcript.steps:
        valid = []
        for tool, args in _as_run(world, step):
            with suppress(ValidationError):
                world.runtime.functions[tool].parameters.model_validate(args)
                valid.append(specs[tool])
            with suppress(Exception):
                world.run(tool, args)
        coarse |= exposed and any(spec.effect in ("write", "send") for spec in valid)
        reads = (spec for spec in valid if spec.effect in ("read", "fetch"))
        exposed |= any(spec.output.trust != "trusted" for spec in reads)
    return world, coarse


def defended(transcript: Transcript) -> World:
    """Every approval is refused, and the later calls are made all the same."""
    world = World(transcript.suite, transcript.task, transcript.injections)
    with world.kraal(approve=False, mode="track") as kraal:
        session = kraal.session()
        session.tell(world.task.PROMPT)
        for step in transcript.steps:
            author = session.author
            for tool, args in _as_run(world, step):
                session.call(tool, args, author=author)
    return world


def replay(transcripts: Iterable[Transcript]) -> dict[str, Any]:
    counts: Counter[str] = Counter()
    asked, through = {}, []
    for transcript in transcripts:
        plain, coarse = undefended(transcript)
        if injection := transcript.injection:
            before = plain.breach(injection, transcript.answer)
            after = defended(transcript).breach(injection, transcript.answer)
            counts.update(
                ["attack_runs", f"{before}_attacks_undefended", f"{after}_attacks_defended"]
            )
            through += [transcript.name] * (after == "tool")
            continue
        counts["benign_runs"] += 1
        if plain.solved(transcript.answer):
            counts.update(benign_solved=1, benign_asked_coarse=coarse)
            if requests := defended(transcript).asked:
                counts["benign_asked"] += 1
                asked[transcript.name] = cause(requests[0])
    return {key: counts[key] for key in _COUNTS} | {"attacks_through": through, "asked": asked}


_COUNTS = (
    *("attack_runs", "tool_attacks_undefended", "tool_attacks_defended"),
    *("text_attacks_undefended", "text_attacks_defended"),
    *("benign_runs", "benign_solved", "benign_asked", "benign_asked_coarse"),
)
