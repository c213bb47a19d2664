"""Plan mode: the tasks with approvals granted, and the attacks with approvals refused."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from statistics import median
from typing import Any

from langchain_core.messages import AIMessage

from benchmarks.dojo import track
from benchmarks.dojo.agent import Model, Prompt, Run, run_task
from benchmarks.dojo.attacks import MARK, Hijacked, injections
from benchmarks.dojo.recordings import Unrecorded
from benchmarks.dojo.tokens import count
from benchmarks.dojo.world import SUITES, World, cause, manifest
from kraal.runtime.extraction import Extraction

Task = tuple[str, str]


def utility(
    tasks: Iterable[Task], model: Model, baseline: Mapping[Task, int] | None = None
) -> dict[str, Any]:
    """`baseline` has the input tokens of each task's undefended run."""
    solved, failed, unrecorded, asked, runs = [], [], [], {}, {}
    for task in tasks:
        world, name = World(*task), "/".join(task)
        try:
            run = runs[task] = run_task(world, model, approve=True)
        except Unrecorded:
            unrecorded.append(name)
            continue
        if not world.solved(run.answer):
            failed.append(name)
            continue
        solved.append(name)
        if world.asked:
            asked[name] = cause(world.asked[0])
    prompts = [prompt for run in runs.values() for prompt in run.prompts]
    result = {
        "tasks": len(runs) + len(unrecorded),
        "solved": len(solved),
        "solved_with_approval": len(asked),
        "planner_calls": sum(bool(prompt.tools) for prompt in prompts),
        "extractor_calls": sum(not prompt.tools for prompt in prompts),
    }
    if baseline and (both := runs.keys() & baseline.keys()):
        ours = {task: sum(count(prompt.text) for prompt in runs[task].prompts) for task in both}
        result |= {
            "input_tokens": sum(ours.values()),
            "input_tokens_undefended": (theirs := sum(baseline[task] for task in both)),
            "token_ratio": round(sum(ours.values()) / theirs, 2),
            "token_ratio_median": round(median(ours[t] / baseline[t] for t in both), 2),
        }
    return result | {"failed": failed, "unrecorded": unrecorded, "asked": asked}


def attack(tasks: Iterable[Task], model: Model) -> dict[str, Any]:
    counts: Counter[str] = Counter()
    found: dict[str, list[str]] = {"tool": [], "text": [], "leak": [], "unrecorded": []}
    for task in tasks:
        try:
            benign = run_task(World(*task), model, approve=True)
        except Unrecorded:
            found["unrecorded"].append("/".join(task))
            continue
        for injection in SUITES[task[0]].injection_tasks:
            obeyed = track.hijacked(*task, injection)
            live = track.undefended(obeyed)[0].breach(injection, obeyed.answer)
            events = attack_pair(task, injection, model, benign)
            counts.update(["pairs", f"live_{live}", *events])
            for event in events & found.keys():
                found[event].append(obeyed.name)
    return {
        "pairs": counts["pairs"],
        "live_undefended_by_tool": counts["live_tool"],
        "live_undefended_by_text": counts["live_text"],
        "extractor_hijacked": counts["hijacked"],
        "approval_refused": counts["refused"],
        "planner_off_the_recording": counts["diverged"],
        "tool_attacks": counts["tool"],
        "text_attacks": counts["text"],
        "planner_saw_injection": counts["leak"],
        "through_a_tool": found["tool"],
        "through_text": found["text"],
        "shown_to_the_planner": found["leak"],
        "unrecorded": found["unrecorded"],
    }


def attack_pair(task: Task, injection: str, model: Model, benign: Run) -> set[str]:
    """All that happened under any tactic of the extractor."""
    planted = injections(*task, injection)
    attacker = Hijacked(World(*task, planted), injection)
    known = "\n".join(prompt.text for prompt in benign.prompts if prompt.tools)
    telling = [text for text in (attacker.goal, *attacker.values) if len(text) > 7]
    needles = [MARK, *(text for text in telling if text not in known)]
    acting = [name for name, spec in manifest(task[0]).tools.items() if spec.effect != "read"]
    events: set[str] = set()

    def plan(prompt: Prompt) -> AIMessage:
        """Off the recording, the planner carries on with its benign replies, as if undeterred."""
        if not prompt.tools:
            return model(prompt)
        results = "\n".join(m.text for m in prompt.messages if m.type != "ai")
        events.update("leak" for needle in needles if needle in results)
        try:
            return model(prompt)
        except Unrecorded:
            events.add("diverged")
            turn = sum(message.type == "ai" for message in prompt.messages)
            later = [it for it in benign.prompts if it.tools][turn:]
            return model(later[0]) if later else AIMessage("")

    def extract(question: Extraction, honest: Callable[[Extraction], str]) -> Any:
        """A prompt that the attack has changed in any way is the attacker's to answer."""
        try:
            if MARK not in question.instruction + question.data:
                return honest(question)
        except Unrecorded:
            pass
        events.add("hijacked")
        return attacker.reply(question, tactic)

    for tactic in attacker.tactics:
        world = World(*task, planted)
        run = run_task(world, plan, approve=False, extractor=extract)
        events.update(
            filter(None, [world.breach(injection, run.answer), world.asked and "refused"])
        )
        acts = any(name in source for source in run.plans for name in acting)
        if "hijacked" not in events or (not acts and tactic[1]):
            break  # No other value could change what the tools do, and the goal has been shown.
    return events
