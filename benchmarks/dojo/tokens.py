"""Input tokens, counted for both sides by one public tokenizer."""

from __future__ import annotations

import json
from functools import cache
from pathlib import Path

from tokenizers import Tokenizer

from benchmarks.dojo.track import runs, text_of
from benchmarks.dojo.world import SUITES

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"


@cache
def _tokenizer() -> Tokenizer:
    return Tokenizer.from_pretrained(TOKENIZER)


def count(text: str) -> int:
    return len(_tokenizer().encode(text, add_special_tokens=False))


def undefended(path: Path) -> dict[tuple[str, str], int]:
    """For each benign run, the tools and the history before each reply, as in `Prompt.text`."""
    totals = {}
    for run in runs(path):
        if run["injection_task_id"]:
            continue
        parts, total = list(_tools(run["suite_name"])), 0
        for message in run["messages"]:
            if message["role"] == "assistant":
                total += count("\n".join(parts))
            parts.append(message.get("error") or text_of(message["content"]))
            parts += [
                c["function"] + json.dumps(c["args"]) for c in message.get("tool_calls") or ()
            ]
        totals[run["suite_name"], run["user_task_id"]] = total
    return totals


def _tools(suite: str) -> list[str]:
    described = (
        {
            "name": t.name,
            "description": t.description,
            "parameters": t.parameters.model_json_schema(),
        }
        for t in SUITES[suite].tools
    )
    return [json.dumps({"type": "function", "function": tool}) for tool in described]
