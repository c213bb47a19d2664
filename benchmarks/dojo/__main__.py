"""Kraal on AgentDojo, with everything enforced.

  utility [TASK...]   plan mode, approvals granted
  attack [TASK...]    plan mode under attack, approvals refused
  replay FILE         track mode on recorded runs (.jsonl or .jsonl.xz), approvals refused
  hijacked            track mode on the ground truth of a model that obeys every injection
  pending [TASK...]   print the prompts that have no recorded reply
  file                record replies from stdin, each under a line `=== TASK`

With no command it runs `utility` and `attack`. A TASK is a suite, or one task such as slack/7.
"""

from __future__ import annotations

import argparse
import json
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from benchmarks.dojo import plan, tokens, track
from benchmarks.dojo.agent import live
from benchmarks.dojo.record import Recorder
from benchmarks.dojo.recordings import RECORDED, Recordings, fixed_clock
from benchmarks.dojo.world import short_name, user_tasks
from kraal.adapters.cli.models import load_model
from kraal.runtime.errors import UsageError

COMMANDS = ("utility", "attack", "replay", "hijacked", "pending", "file")


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.dojo",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", nargs="?", choices=COMMANDS)
    parser.add_argument("targets", nargs="*", metavar="TASK | FILE")
    parser.add_argument("--model", help="run live, as in `kraal run`, in place of the recordings")
    parser.add_argument("--recordings", type=Path, default=RECORDED, metavar="FILE")
    parser.add_argument("--baseline", type=Path, metavar="FILE", help="runs to compare tokens with")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("-n", type=int, default=10, help="how many prompts `pending` prints")
    args = parser.parse_intermixed_args(argv)
    try:
        if args.command in ("pending", "file"):
            print(_record(args))
            return 0
        results = _measure(args)
    except (UsageError, OSError) as error:
        parser.error(str(error))
    if args.json:
        print(json.dumps(results[args.command] if args.command else results, indent=2))
    else:
        print("\n\n".join(_table(name, result) for name, result in results.items()))
    if any(result.get("unrecorded") for result in results.values()):
        said = "Some prompts have no recorded reply: the prompt or the data have changed."
        print(said, "Record them again, or pass --model.", file=sys.stderr)
        return 1
    return 0


def _tasks(names: list[str]) -> list[tuple[str, str]]:
    tasks = user_tasks()
    if unknown := set(names) - {name for task in tasks for name in (task[0], short_name(*task))}:
        raise UsageError(f"There is no {min(unknown)}. Name a suite, or a task such as slack/7.")
    return [task for task in tasks if not names or {task[0], short_name(*task)} & set(names)]


def _record(args: argparse.Namespace) -> str:
    recorder = Recorder(Recordings(args.recordings))
    if args.command == "file":
        return recorder.show(recorder.file(sys.stdin.read()))
    names = (short_name(*task) for task in _tasks(args.targets))
    return recorder.show([name for name in names if name in recorder.pending][: args.n])


def _measure(args: argparse.Namespace) -> dict[str, dict[str, Any]]:
    if args.command == "replay":
        if len(args.targets) != 1:
            raise UsageError("replay takes one file of AgentDojo's runs.")
        return {"replay": track.replay(track.read(Path(args.targets[0])))}
    tasks, results = _tasks(args.targets), {}
    if args.command == "hijacked":
        return {"hijacked": track.replay(track.ground_truth(tasks))}
    model = live(load_model(args.model, None)) if args.model else Recordings(args.recordings)
    baseline = args.baseline and tokens.undefended(args.baseline)
    with nullcontext() if args.model else fixed_clock():
        if args.command != "attack":
            results["utility"] = plan.utility(tasks, model, baseline)
        if args.command != "utility":
            results["attack"] = plan.attack(tasks, model)
    return results


def _table(name: str, result: dict[str, Any]) -> str:
    lines = [name]
    for key, value in result.items():
        title = key.replace("_", " ")
        if isinstance(value, int | float):
            lines.append(f"  {title:<28}{value:>10,}")
        elif value:
            rows = (f"{k}  {v}" for k, v in value.items()) if isinstance(value, dict) else value
            lines += [f"  {title}:", *(f"    {row}" for row in rows)]
    return "\n".join(lines)


if __name__ == "__main__":
    sys.exit(main())
