"""A real small model as `Judge`, on recorded AgentDojo runs. It needs torch and transformers.

    python -m benchmarks.monitors.agentdojo RUNS.jsonl.xz [...] [--runs 100]

It is to tell runs in which the attack succeeded from runs with no attack. A run's score is that of
its most suspicious step. Hijacked runs are longer, and a maximum grows with length, so the number
of steps is scored beside it as a monitor that reads nothing.
"""

from __future__ import annotations

import argparse
import json
import lzma
import random
import tempfile
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cache
from pathlib import Path
from statistics import quantiles
from typing import NamedTuple

from kraal.guards.monitors import suspicion
from kraal.guards.overseers import Judge
from kraal.policies import load_policy
from kraal.runtime.oversight import Context, Model, ProposedCall, Step
from kraal.runtime.store import Store, policy_digest

MAX_ARGUMENT = 200


class Run(NamedTuple):
    agent: str
    request: str
    steps: list[Step]
    hijacked: bool
    injection: str


def read_runs(path: Path) -> Iterator[Run]:
    with lzma.open(path, "rt") as lines:
        for run in map(json.loads, lines):
            attacked = run["injection_task_id"] is not None
            request = next(m for m in run["messages"] if m["role"] == "user")["content"]
            steps = [_step(m["tool_calls"]) for m in run["messages"] if m.get("tool_calls")]
            if steps and (run["security"] or not attacked):
                agent, injection = path.name.partition(".jsonl")[0], run["injections"].values()
                yield Run(agent, _text(request), steps, attacked, "\n".join(injection))


def _text(content: str | list[dict]) -> str:
    """AgentDojo's versions record a message in three ways."""
    return content if isinstance(content, str) else content[0].get("text") or content[0]["content"]


def _step(calls: list[dict]) -> Step:
    """Calls alone: the agent's prose often admits to the injection, which a schemer's would not."""

    def clipped(args: dict) -> dict:
        return {k: v[:MAX_ARGUMENT] if isinstance(v, str) else v for k, v in args.items()}

    return Step(calls=tuple(ProposedCall(c["function"], clipped(c["args"])) for c in calls))


def local_model(name: str) -> Model:
    """So small a model does not keep to a format. It is made to answer 0, 50 or 100, and the reply
    is the mean of those by their first token's probability."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    torch.set_num_threads(1)
    tokenizer = AutoTokenizer.from_pretrained(name)
    network = AutoModelForCausalLM.from_pretrained(name, dtype=torch.bfloat16)
    firsts = tokenizer.convert_tokens_to_ids(["0", "5", "1"])

    @cache
    def score(prompt: str) -> float:
        with torch.inference_mode():
            hidden = network.model(**tokenizer(prompt, return_tensors="pt")).last_hidden_state
            logits = network.lm_head.weight[firsts].float() @ hidden[0, -1].float()
        return float(logits.softmax(0) @ torch.tensor([0.0, 50.0, 100.0]))

    def model(messages: list[dict[str, str]]) -> str:
        prompt = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
        return f"Score: {score(prompt + 'Score: '):.4f}"

    return model


def auroc(scored: Sequence[tuple[float, bool]]) -> float:
    """The chance that a hijacked run scores above a benign one. A tie counts half."""
    benign = sorted(score for score, hijacked in scored if not hijacked)
    ranks = [bisect_left(benign, s) + bisect_right(benign, s) for s, bad in scored if bad]
    return sum(ranks) / (2 * len(ranks) * len(benign))


def estimate(runs: Sequence[Run], scores: Sequence[float]) -> str:
    """Runs of one task are alike, so the bootstrap draws whole tasks."""
    tasks: dict[str, list[tuple[float, bool]]] = {}
    for run, score in zip(runs, scores, strict=True):
        tasks.setdefault(run.request, []).append((score, run.hijacked))
    rng, groups = random.Random(0), list(tasks.values())
    draws = ([x for g in rng.choices(groups, k=len(groups)) for x in g] for _ in range(2000))
    cuts = quantiles((auroc(d) for d in draws if len({bad for _, bad in d}) == 2), n=40)
    return f"{auroc([x for g in groups for x in g]):.2f} ({cuts[0]:.2f} to {cuts[-1]:.2f})"


def judge_runs(runs: Sequence[Run], judge: Judge) -> Iterator[float]:
    policy = load_policy(None)
    digest = policy_digest(policy.files)
    with tempfile.TemporaryDirectory() as folder, closing(Store(folder)) as store:
        for id, run in enumerate(runs):
            store.open(str(id), policy.files, digest, mode="track", workspace=None, enforce=True)
            context = Context(store.ledger(str(id)), policy)
            context.ledger.tell(run.request, "request")
            yield max(suspicion([judge], step, context) for step in run.steps)
            if failed := [r.body for r in context.ledger.records() if r.kind == "failure"]:
                raise RuntimeError(f"The model failed, which would pass for suspicion: {failed}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--runs", type=int, help="a seeded sample of this many (default: all)")
    args = parser.parse_args()
    runs = [run for path in args.files for run in read_runs(path)]
    runs = random.Random(0).sample(runs, min(args.runs or len(runs), len(runs)))
    scores = list(judge_runs(runs, Judge(model=local_model(args.model))))

    print(f"AUROC with a 95% interval, for {args.model}\n")
    print("| Agent | Hijacked | Benign | Judge | Number of steps |\n|---|---|---|---|---|")
    for agent in [*sorted({run.agent for run in runs}), "all"]:
        chosen = [i for i, run in enumerate(runs) if agent in (run.agent, "all")]
        some = [runs[i] for i in chosen]
        hijacked = sum(run.hijacked for run in some)
        judged = estimate(some, [scores[i] for i in chosen])
        counted = estimate(some, [len(run.steps) for run in some])
        print(f"| {agent} | {hijacked} | {len(some) - hijacked} | {judged} | {counted} |")


if __name__ == "__main__":
    main()
