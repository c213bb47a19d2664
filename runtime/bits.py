"""How far outsiders can steer a value that `extract` chose from a short, trusted list.

Only the policy says whether that matters. Where it may, the sources of such a value are marked, and
its capacity is added to the session's account before the plan gets it. Level and readers stay.
"""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from enum import Enum, Flag
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from kraal.runtime.actions import Bits, Charge
from kraal.runtime.labels import Label, Labelled
from kraal.runtime.ledger import Ledger

_ACCOUNT = "bits"
_MARK = " via extract"


def capacity(schema: Labelled) -> float | None:
    """In bits. There is no bound if outsiders had a say in the options."""
    count = _options(schema.value) if schema.label.trusted else math.inf
    return math.log2(count) if 0 < count < math.inf else None


def _options(kind: Any) -> float:
    if get_origin(kind) is Literal:
        return len(get_args(kind))
    if get_origin(kind) in (Union, UnionType):
        return sum(map(_options, get_args(kind)))
    if isinstance(kind, type) and issubclass(kind, Enum) and not issubclass(kind, Flag):
        return len(kind)
    return 2 if kind is bool else 1 if kind is NoneType else math.inf


def draw(ledger: Ledger, label: Label, bits: float) -> Label:
    """Must be in the transaction that records the extraction, so that no use of it is ahead."""
    ledger.charge(Charge(_ACCOUNT, bits))
    sources = (s if _is_counted(s) else s + _MARK for s in label.sources)
    return Label(sources, label.level, label.readers)


def bits_of(ledger: Ledger, labels: Mapping[str, Label], accepted: int) -> Bits:
    bounded = (
        name
        for name, label in labels.items()
        if any(source.endswith(_MARK) for source in label.sources)
        and all(_is_counted(source) or _is_trusted(ledger, source) for source in label.sources)
    )
    return Bits(tuple(bounded), math.ceil(round(ledger.spent(_ACCOUNT), 9)), accepted)


def _is_counted(source: str) -> bool:
    """An extraction adds no influence to that of its inputs, which are sources too."""
    return source.endswith(_MARK) or source.rpartition("#")[0] == "extract"


def _is_trusted(ledger: Ledger, source: str) -> bool:
    call = ledger.get(source)
    if call is None or call.state != "done" or call.result is None:
        return False
    return Label.from_json(json.loads(call.result)["label"]).trusted
