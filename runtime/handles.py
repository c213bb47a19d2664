"""A handle names a result that the planner may use and not see: `result_3` or `printed_3`."""

from __future__ import annotations

import re
from collections.abc import Callable

from kraal.runtime.codec import fields_of
from kraal.runtime.labels import Labelled
from kraal.runtime.outcomes import Outcome
from kraal.runtime.showing import marked

_STEP = r"""\.(\w+)|\[(-?\d{1,9})\]|\[["']([^"'\n]{0,200})["']\]"""
_HANDLE = rf"(?P<kind>result|printed)_(?P<run>\d{{1,9}})(?P<path>(?:{_STEP}){{0,8}})"
_PLACEHOLDER = re.compile(rf"\{{\{{ ?(?P<handle>{_HANDLE}) ?\}}\}}")

Outcomes = Callable[[int], Outcome | None]


def look_up(handle: str, outcomes: Outcomes) -> Labelled | None:
    """The label is that of the whole result, also where the handle goes on to name a part."""
    match = re.fullmatch(_HANDLE, handle.strip("{} "))
    outcome = match and outcomes(int(match["run"]))
    if not match or not outcome or (match["kind"] == "result" and outcome.status != "done"):
        return None
    value, label = outcome.printed if match["kind"] == "printed" else (outcome.value, outcome.label)
    try:
        for field, index, key in re.findall(_STEP, match["path"]):
            value = value[int(index)] if index else fields_of(value)[field or key]
    except (LookupError, TypeError):
        value = "(nothing there)"  # Whether the part exists is as hidden as the rest.
    return Labelled(value, label)


def expand(text: str, outcomes: Outcomes) -> str:
    """One pass, so that a value which holds a placeholder stays as it is."""

    def show(match: re.Match[str]) -> str:
        found = look_up(match["handle"], outcomes)
        return marked(*found) if found else match[0]

    return _PLACEHOLDER.sub(show, text)
