"""Labels, the codec, typed values and the replies of an extracting model."""

import json
import random
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest

from kraal.runtime import codec
from kraal.runtime.labels import MAX_CALLS_PER_TOOL, TRUSTED, Label, Level
from kraal.runtime.typed import is_typed
from tests.runtime.world import Email


def test_joins_form_a_lattice_and_stay_small():
    rng = random.Random(1)

    def label():
        sources = [f"{rng.choice('ab')}#{rng.randrange(12)}" for _ in range(rng.randrange(12))]
        readers = rng.choice([None, rng.sample("wxyz", rng.randrange(5))])
        return Label(sources, rng.choice(list(Level)), readers)

    for _ in range(500):
        a, b, c = label(), label(), label()
        assert a | b is b | a and (a | b) | c is a | (b | c) and a | TRUSTED is a
        assert (a | b).level == min(a.level, b.level)
        assert a.readers is None or (a | b).readers <= a.readers
        assert len((a | b | c).sources) <= 2 * MAX_CALLS_PER_TOOL
        assert Label.from_json(a.to_json()) is a


class Colour(Enum):
    RED = 1


@dataclass(frozen=True, slots=True)
class Point:
    x: object


LEAVES = [
    *(None, True, 0, 1.0, 2**70, float("inf"), "", "\udcff\0", b"\xff", Decimal("1.10")),
    *(Colour.RED, date(2024, 2, 29), datetime(2024, 1, 1, tzinfo=UTC), timedelta(-1, 5, 7)),
    datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris")),
]


def test_values_survive_the_ledger_exactly():
    rng = random.Random(2)

    def value(depth):
        some = lambda: [value(depth - 1) for _ in range(rng.randrange(4))]  # noqa: E731
        makers = [
            some,
            lambda: tuple(some()),
            lambda: {rng.choice(LEAVES)},
            lambda: {rng.choice(LEAVES): item for item in some()},
            lambda: [{"a": item, "b": 1} for item in some()],
            lambda: Point(value(depth - 1)),
            lambda: Email(id="1", sender="a", recipients=["b"] * rng.randrange(3), body=""),
        ]
        return rng.choice(makers)() if depth and rng.random() < 0.8 else rng.choice(LEAVES)

    for _ in range(1000):
        original = value(4)
        assert repr(codec.unpack(json.loads(codec.to_json(codec.pack(original))))) == repr(original)


def test_reading_a_record_imports_and_calls_nothing():
    packed = codec.pack(Point("echo"))
    for name in ("subprocess:Popen", "this:Point"):
        assert codec.unpack([packed[0], name, packed[2]]) == SimpleNamespace(x="echo")


def test_a_result_is_a_snapshot(world):
    shared = [["a"]]

    def peek() -> list:
        return shared

    def poke() -> None:
        shared[0].append("b")

    assert world.run("x = peek()\npoke()\nx", True, tools=[peek, poke]).value == [["a"]]


def test_a_result_that_cannot_be_kept_is_a_clear_failure(world):
    def loop() -> list:
        (cycle := []).append(cycle)
        return cycle

    assert "nested too deeply" in world.run("loop()", True, tools=[loop]).message


MESSAGE = 'Pay $1,200.50 to "GB29 1234", then -7 and 10:30, and tell bob@corp.com.'


@pytest.mark.parametrize("value", [1200.5, "GB29 1234", -7, "bob@corp.com", ["bob@corp.com", -7.0]])
def test_typed(value):
    assert is_typed(value, [MESSAGE])


@pytest.mark.parametrize(
    "value", [1, 200.5, 50, 7, 30, "corp.com", "bob@corp", "", " ", True, [], {}]
)
def test_not_typed(value):
    assert not is_typed(value, [MESSAGE])


PLAN = "class Out(BaseModel):\n    to: list[str]\nextract('Find it.', read_note(), Out).to"


@pytest.mark.parametrize(
    "replies",
    [
        ['{"found": true, "value": {"to": ["a"]}}'],
        ['Sure!\n```json\n{"to": ["a"]}\n```\nAnything else?'],
        [{"to": ["a"]}],
        ["no idea", '{"to": ["a"]}'],
        ['{"to": 5}', '{"to": ["a"]}'],
    ],
)
def test_extract_takes_replies_as_models_write_them(world, replies):
    left = iter(replies)
    outcome = world.run(PLAN, extractor=lambda _: next(left))
    assert outcome.value == ["a"] and not outcome.label.trusted


@pytest.mark.parametrize("reply", ["", "[" * 100_000, '{"to": ["a"', None])
def test_extract_gives_up_on_malformed_replies(world, reply):
    assert "no reply that fits" in world.run(PLAN, extractor=lambda _: reply).message


def test_extract_can_report_that_the_data_lack_it(world):
    plan = "try:\n    x = extract('?', read_note(), int)\nexcept NotFoundInData:\n    x = 0\nx"
    outcome = world.run(plan, extractor=lambda _: '{"found": false}')
    assert outcome.value == 0 and not outcome.label.trusted


def test_extract_without_a_model_says_so(world):
    assert "extractor=" in world.run(PLAN).for_model
