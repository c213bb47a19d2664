"""How a plan or a call ended, and what of that the planning model may be told."""

from __future__ import annotations

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal

from kraal.runtime.approvals import Request
from kraal.runtime.codec import pack, to_json, unpack
from kraal.runtime.labels import TRUSTED, Label, Labelled
from kraal.runtime.plan.host import Run, Stop
from kraal.runtime.showing import as_text
from kraal.runtime.stops import Denied, Waiting
from kraal.runtime.verification import Forecast

Status = Literal["done", "waiting", "denied", "failed"]

MAX_SHOWN = 20_000

_NOTHING = Labelled("", TRUSTED)


@dataclass(frozen=True, slots=True)
class Outcome:
    status: Status
    value: Any = None
    label: Label = TRUSTED
    for_model: str = ""
    message: str = ""
    """Why it is not done, for a person. It may quote outside text, so no planner may see it."""
    printed: Labelled = _NOTHING
    request: Request | None = None
    """What it waits for."""
    error: BaseException | None = None
    """What a tool raised, for a single call that has just failed."""
    run: int = 0
    """A plan's number in its session, as in `result_3`."""


def of_run(run: Run, number: int) -> tuple[Outcome, Label]:
    """Also gives the label of all that `for_model` shows."""
    lines, shown = [], TRUSTED
    if not run.printed.label.trusted:
        lines.append(f"Printed text is hidden: printed_{number}")
    else:
        shown = run.printed.label
        if run.printed.value:
            lines.append(f"Printed:\n{_clip(run.printed.value.rstrip())}")

    if failure := run.failure:
        where = f" at line {failure.line}" if failure.line else ""
        verb = "was refused" if failure.code == "refused" else "failed"
        message = f"The plan {verb}{where}: {failure.error}: {failure.message}"
        if failure.code == "refused":
            message += "\nNone of it ran. Correct it and send the whole plan again."
        if failure.label.trusted:
            shown |= failure.label
            lines.append(_clip(message))
        else:
            lines.append(f"The plan failed{where}: hidden_error. The cause depends on hidden data.")
        text = "\n".join(lines)
        return Outcome("failed", None, failure.label, text, message, run.printed), shown

    if run.label.trusted:
        shown |= run.label
        lines.append("Done." if run.value is None else f"Result: {_clip(as_text(run.value))}")
    else:
        declared = f": {run.declared}" if run.declared else ""
        lines.append(f"Done. The result is hidden: result_{number}{declared}")
    return Outcome("done", run.value, run.label, "\n".join(lines), "", run.printed), shown


def of_stop(stop: Stop, label: Label, line: int = 0) -> Outcome:
    where = f"The plan stopped at line {line}: " if line else ""
    message = f"{where}{stop}"
    if isinstance(stop, Waiting):
        text = f"{where}{stop.request.tool} waits for the user's approval."
        return Outcome("waiting", None, label, text, message, request=stop.request)
    if isinstance(stop, Denied):
        return Outcome("denied", None, label, where + stop.for_model, message)
    return Outcome("failed", None, label, message, message)


def of_denial(call: Forecast, parameters: Collection[str]) -> Outcome:
    """For a plan that was not run, since it is sure to be denied at this call."""
    denied = Denied(call.tool, call.reasons, parameters)
    said = f"Nothing ran, because line {call.line} would be denied: "
    return Outcome("denied", None, TRUSTED, said + denied.for_model, said + str(denied))


def _clip(text: str) -> str:
    extra = len(text) - MAX_SHOWN
    return text if extra <= 0 else f"{text[:MAX_SHOWN]}\n[{extra:,} more characters]"


def dump_outcome(outcome: Outcome) -> str:
    printed = [outcome.printed.value, outcome.printed.label.to_json()]
    label = outcome.label.to_json()
    return to_json(
        [outcome.status, pack(outcome.value), label, outcome.for_model, outcome.message, printed]
    )


def load_outcome(text: str) -> Outcome:
    status, value, label, for_model, message, (output, output_label) = json.loads(text)
    printed = Labelled(output, Label.from_json(output_label))
    return Outcome(status, unpack(value), Label.from_json(label), for_model, message, printed)
