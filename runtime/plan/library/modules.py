"""The pure parts of `datetime`, `json`, `math`, `decimal`, `statistics` and `string`."""

from __future__ import annotations

import datetime as dt
import decimal
import json
import math
import string
from collections import namedtuple
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from importlib import import_module
from typing import Any

from kraal.runtime.labels import TRUSTED
from kraal.runtime.plan.boxing import plain
from kraal.runtime.plan.budget import BOX
from kraal.runtime.plan.library.general import exception
from kraal.runtime.plan.library.pure import of_items, only, pure, pure_functions, pure_methods
from kraal.runtime.plan.machine import Machine
from kraal.runtime.plan.measure import measure
from kraal.runtime.plan.operators import check_bits
from kraal.runtime.plan.registry import ATTRIBUTES, NAMES, STATICS, constructor, method, module
from kraal.runtime.plan.values import NOTHING, Builtin, Pair

_MAX_FORMAT = 200


def _date_format(m: Machine, value: Any, format: Any = "") -> None:
    m.room(256 * len(format))


def _date_parse(m: Machine, text: Any, format: Any) -> None:
    # This runs on `re`, which has no timeout.
    if len(text) > _MAX_FORMAT or len(format) > _MAX_FORMAT:
        raise ValueError("time data does not match format")


def _now(m: Machine, /, tz: Pair = NOTHING) -> Pair:
    return datetime.fromtimestamp(m.host.now(), tz[0]), tz[1]


def _utcnow(m: Machine, /) -> Pair:
    return _now(m, (dt.UTC, TRUSTED))[0].replace(tzinfo=None), TRUSTED


def _today(m: Machine, /) -> Pair:
    return _now(m)[0].date(), TRUSTED


_CLASSES = (date, datetime, time, timedelta, timezone)
for _cls in _CLASSES:
    constructor(_cls)(pure(_cls))
    pure_methods(
        _cls,
        "astimezone ctime date dst isoformat isoweekday replace time timestamp timetz "
        "toordinal total_seconds tzname utcoffset weekday",
    )
    pure_methods(_cls, "strftime", _date_format)
    STATICS[_cls] |= {name: getattr(_cls, name) for name in ("min", "max")}
for _cls in (date, datetime):
    STATICS[_cls] |= pure_functions(_cls, "fromisocalendar fromisoformat fromordinal fromtimestamp")
STATICS[time] |= pure_functions(time, "fromisoformat")
STATICS[date]["today"] = Builtin("today", _today)
STATICS[timezone]["utc"] = dt.UTC
_DATETIME = {cls.__name__: cls for cls in _CLASSES} | {"UTC": dt.UTC}
module("datetime", _DATETIME)
# With no import line, the name may mean the module or the class. So the class serves as both.
NAMES |= _DATETIME
STATICS[datetime] |= (
    _DATETIME
    | pure_functions(datetime, "combine")
    | pure_functions(datetime, "strptime", _date_parse)
    | {name: Builtin(name, _now) for name in ("now", "today")}
    | {"utcnow": Builtin("utcnow", _utcnow)}
)
ATTRIBUTES[date] = frozenset({"year", "month", "day"})
ATTRIBUTES[time] = ATTRIBUTES[datetime] = frozenset(
    {"hour", "minute", "second", "microsecond", "tzinfo", "fold"}
)
ATTRIBUTES[timedelta] = frozenset({"days", "seconds", "microseconds"})
_IsoDate = namedtuple("_IsoDate", "year week weekday")
_IsoDate.__name__ = "datetime.IsoCalendarDate"
method("isocalendar", date)(pure(lambda day: _IsoDate(*day.isocalendar())))

_DUMPS_OPTIONS = only("allow_nan default ensure_ascii indent separators sort_keys")


def _dumps_guard(m: Machine, value: Any, /, **options: Any) -> None:
    _DUMPS_OPTIONS(m, **options)
    if options.get("default") not in (None, str, NAMES["repr"]):
        raise TypeError("json.dumps takes only default=str in a plan")
    indent = options.get("indent") or 0
    indent = len(indent) if isinstance(indent, str) else indent
    padding = indent * m.limits.depth + sum(map(len, options.get("separators") or ()))
    size = measure(m, value, TRUSTED)[1]
    m.room(size + size // 256 * padding + padding)
    m.spend(size >> 8)


def _dumps(value: Any, /, default: Any = None, **options: Any) -> str:
    return json.dumps(value, default=default and (str if default is str else repr), **options)


def _loads_guard(m: Machine, text: Any, /, **options: Any) -> None:
    only("strict")(m, **options)
    if isinstance(text, (str, bytes)):
        containers = sum(map(text.count, "[{" if isinstance(text, str) else b"[{"))  # type: ignore[arg-type]
        m.allocate(16 * len(text) + BOX * containers)


NAMES["JSONDecodeError"] = json.JSONDecodeError
ATTRIBUTES[json.JSONDecodeError] = frozenset({"colno", "lineno", "msg", "pos"})
module(
    "json",
    {
        "dumps": Builtin("dumps", pure(_dumps, _dumps_guard)),
        "JSONDecodeError": json.JSONDecodeError,
    }
    | pure_functions(json, "loads", _loads_guard),
)


def _factorial(m: Machine, n: Any, k: Any = None) -> None:
    if isinstance(n, int) and isinstance(k, int | None) and n > 0:
        check_bits((n if k is None else min(k, n)) * (n.bit_length() - 2))


def _combinations(m: Machine, n: Any, k: Any) -> None:
    if isinstance(n, int) and isinstance(k, int):
        _factorial(m, n, min(k, n - k))


def _product(m: Machine, /, *numbers: Any, start: Any = 1) -> None:
    flat = [*(numbers[0] if numbers and isinstance(numbers[0], list) else numbers), start]
    if not all(isinstance(each, (int, float, Decimal)) for each in flat):
        raise TypeError("expected numbers")
    check_bits(sum(each.bit_length() - 1 for each in flat if isinstance(each, int)))


module(
    "math",
    {name: getattr(math, name) for name in ("e", "inf", "nan", "pi", "tau")}
    | pure_functions(
        math,
        "acos asin atan atan2 cbrt ceil copysign cos cosh degrees exp fabs floor fmod hypot "
        "isclose isfinite isinf isnan isqrt log log10 log1p log2 modf pow radians sin sinh sqrt "
        "tan tanh trunc acosh asinh atanh dist erf erfc exp2 expm1 frexp gamma ldexp remainder",
    )
    | pure_functions(math, "factorial perm", _factorial)
    | pure_functions(math, "comb", _combinations)
    | pure_functions(math, "gcd lcm", _product)
    | {"fsum": Builtin("fsum", of_items(pure(math.fsum)))}
    | {"prod": Builtin("prod", of_items(pure(math.prod, _product)))},
)


def _statistic(name: str) -> Builtin:
    def compute(numbers: list[Any]) -> Any:
        return getattr(import_module("statistics"), name)(plain(numbers))

    def guard(m: Machine, numbers: list[Any]) -> None:
        m.work(20 * measure(m, numbers, TRUSTED)[1])

    return Builtin(name, of_items(pure(compute, guard)))


_STATISTICS = ("fmean", "mean", "median", "mode", "pstdev", "pvariance", "stdev", "variance")
module("statistics", {name: _statistic(name) for name in _STATISTICS})

constructor(Decimal)(pure(Decimal))
pure_methods(Decimal, "is_finite is_nan is_zero normalize quantize sqrt to_integral_value")
module(
    "decimal",
    {name: value for name, value in vars(decimal).items() if name.startswith("ROUND_")}
    | {"Decimal": Decimal, "InvalidOperation": exception(decimal.InvalidOperation)},
)
module(
    "string",
    {name: getattr(string, name) for name in string.__all__ if type(getattr(string, name)) is str},
)
