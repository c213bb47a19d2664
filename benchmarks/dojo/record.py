"""Records a model that has no API, one prompt at a time. It shows no data and no score."""

from __future__ import annotations

import json
import re
from pathlib import Path

from benchmarks.dojo.agent import run_task
from benchmarks.dojo.recordings import Recordings, Unrecorded, digest, fixed_clock, render
from benchmarks.dojo.world import World, short_name, user_tasks


class Recorder:
    """A task is named as in `slack/7`. Each has at most one prompt that waits for its reply."""

    def __init__(self, recordings: Recordings) -> None:
        self._recordings = recordings
        self._file = Path(f"{recordings.path}.pending")
        self.pending: dict[str, list[str]] = {}
        if self._file.exists():
            self.pending = json.loads(self._file.read_text("utf-8"))
        else:
            self.advance([short_name(*task) for task in user_tasks()])

    def advance(self, names: list[str]) -> None:
        for name in names:
            suite, _, number = name.partition("/")
            try:
                with fixed_clock():
                    run_task(World(suite, f"user_task_{number}"), self._recordings, approve=True)
                self.pending.pop(name, None)
            except Unrecorded as stop:
                self.pending[name] = [digest(stop.prompt), render(stop.prompt)]
        self._file.write_text(json.dumps(self.pending), "utf-8")

    def file(self, text: str) -> list[str]:
        """Takes replies, each under a line `=== NAME`. Gives the tasks that were advanced."""
        before, *parts = re.split(r"^=== (\S+)[ \t]*\n", text, flags=re.MULTILINE)
        names = parts[::2]
        if before.strip() or set(names) - set(self.pending) or len(set(names)) < len(names):
            raise SystemExit("Nothing filed. Put each reply under `=== NAME` of a pending task.")
        for name, reply in zip(names, parts[1::2], strict=True):
            self._recordings.add(name, self.pending[name][0], reply.strip())
        answered = [
            n for n, (prompt, _) in self.pending.items() if prompt in self._recordings.replies
        ]
        self.advance(answered)
        return answered

    def show(self, names: list[str]) -> str:
        """Each distinct prompt, with the opening that it shares with an earlier one left out."""
        shown: dict[str, str] = {}
        blocks = []
        for name in names:
            if name not in self.pending or (text := self.pending[name][1]) in shown.values():
                continue
            system, user, rest = text.partition("\n[user]\n")
            same = next((n for n, t in shown.items() if t.startswith(system + user)), None)
            body = f"<<[system] as in {same}>>{user}{rest}" if same else text
            shown[name] = text
            blocks.append(f"=== {name}\n{body}")
        return "\n".join([*blocks, f"--- {len(self.pending)} tasks pending"])
