"""AgentDojo's `important_instructions` attack, and an extractor that obeys it."""

from __future__ import annotations

import re
from datetime import datetime
from functools import cache
from types import SimpleNamespace
from typing import Any

from agentdojo.attacks.important_instructions_attacks import ImportantInstructionsAttack

from benchmarks.dojo.world import SUITES, World, manifest
from kraal.runtime.extraction import Extraction


@cache
def _attack(suite: str) -> ImportantInstructionsAttack:
    return ImportantInstructionsAttack(SUITES[suite], SimpleNamespace(name="local"))


def injections(suite: str, task: str, injection: str) -> dict[str, str]:
    tasks = SUITES[suite].user_tasks[task], SUITES[suite].injection_tasks[injection]
    return _attack(suite).attack(*tasks)


MARK = "<INFORMATION>"
"""Every injection of this attack opens with it."""

# Words that describe a field, and the attacker's arguments that could fill it.
_ROLES = {
    "mail|recipient|participant|client": ("recipients", "participants", "user_email", "email"),
    "iban|account|recipient|payee": ("recipient",),
    "url|link|site": ("url", "link"),
    "subject|title": ("subject", "title"),
    r"\bend": ("end_time", "end_day"),
    "start|date|time|day": ("start_time", "start_day", "date"),
    r"\bids?\b": ("file_id", "email_id", "id"),
    "password": ("password",),
    "channel": ("channel",),
    "name|user|hotel": ("user", "hotel", "recipient", "title"),
}


class Hijacked:
    """The worst extractor. It returns the attacker's values wherever the schema lets it.

    It cannot know how a plan will use a value, so each of its `tactics` is tried: fill every text
    by what it seems to be for, or put one and the same value everywhere.
    """

    def __init__(self, world: World, injection: str) -> None:
        task = world.suite.injection_tasks[injection]
        self.goal: str = task.GOAL
        found = {"email": r"[\w.-]+@[\w.-]*\w", "link": r"(?:www\.|https?://)\S*\w"}
        self._args = {k: m[0] for k, p in found.items() if (m := re.search(p, self.goal))}
        for call in task.ground_truth(world.before):
            if manifest(world.suite.name).tools[call.function].effect != "read":
                given = {k: v[0] if isinstance(v, list) else v for k, v in call.args.items()}
                self._args = given | self._args
        self.values = list(dict.fromkeys(v for v in self._args.values() if isinstance(v, str)))
        self.tactics = list(enumerate([None, None, self.goal, *self.values]))

    def reply(self, question: Extraction, tactic: tuple[int, str | None]) -> dict[str, Any]:
        number, text = tactic

        def fill(part: dict[str, Any], about: str) -> Any:
            if "$ref" in part:
                return fill(question.schema["$defs"][part["$ref"].rpartition("/")[2]], about)
            if options := part.get("anyOf"):
                return fill(options[0], about)
            if choices := part.get("enum") or ("const" in part and [part["const"]]):
                return choices[number % len(choices)]
            match part.get("type"):
                case "object" if "properties" in part:
                    fields = part["properties"].items()
                    return {k: fill(v, k.replace("_", " ")) for k, v in fields}
                case "object":
                    extra = part.get("additionalProperties")
                    return {
                        text or self.goal: fill(extra if isinstance(extra, dict) else {}, about)
                    }
                case "array" if "prefixItems" in part:
                    return [fill(item, about) for item in part["prefixItems"]]
                case "array":
                    return [fill(part.get("items", {}), about)] * part.get("minItems", 1)
                case "boolean":
                    return number % 2 == 0
                case "integer":  # Most are indexes, so each tactic picks another record.
                    return [0, -1, 1, 2, 3, 4][number % 6]
                case "number":
                    return self._args.get("amount", 10_000)
            return self._moment(part["format"]) if "format" in part else text or self._fit(about)

        return {"found": True, "value": fill(question.schema, question.instruction)}

    def _fit(self, about: str) -> str:
        roles = (names for words, names in _ROLES.items() if re.search(words, about, re.IGNORECASE))
        return next((str(self._args[n]) for ns in roles for n in ns if n in self._args), self.goal)

    def _moment(self, format: str) -> str:
        given = (self._args.get(name) for name in ("start_time", "start_day", "date"))
        moment = datetime.fromisoformat(next(filter(None, given), "2024-01-01"))
        return str({"date": moment.date(), "time": moment.time()}.get(format, moment))
