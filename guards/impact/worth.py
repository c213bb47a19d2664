"""What a thing is worth, in points, and how easily it could be had again once it is lost."""

from __future__ import annotations

import math
import re

from kraal.runtime.survey import Loss

HISTORY = 100
TABLE = 20
ROW = 0.02
_SOURCE, _TRACKED, _SETTLED = 2, 3, 1.5
_DAY = 86_400
_FROM_GIT = 0.5
"""Git has it, but somebody must first notice that it is gone."""

_CODE = re.compile(
    r"""\.(py[ix]?|ipynb|[cm]?[jt]sx?|vue|svelte|s?css|html|[ch](pp|xx)?|cc|cs|fs|go|rs|zig|java|kts?
    |scala|clj|swift|mm?|dart|rb|php|pl|lua|r|jl|exs?|erl|hs|ml|sh|ps1|sql|proto|tf|rego|tex)\Z""",
    re.VERBOSE | re.IGNORECASE,
)


def worth(loss: Loss, now: float) -> float:
    if loss.kind != "file":
        return HISTORY if loss.kind == "history" else TABLE
    if loss.built or not loss.size:
        return 0
    points = min(max(math.log10(loss.size) / 2, 0.5), 3)
    if _CODE.search(loss.name) and not loss.ignored:  # Code that git ignores is generated.
        points = max(points, 1) * _SOURCE
    if loss.tracked:
        return points * _TRACKED
    return points * _SETTLED if now - loss.modified > _DAY else points


def reach(loss: Loss) -> float:
    return _FROM_GIT if loss.restorable else 0
