"""The fuzz targets on their seeds, and on each input that once broke one. This needs no atheris."""

import pytest

from kraal.sandbox.inside import wire
from tests.fuzz.targets import TARGETS, frames

EXITED = wire.EXITED, [0, True]
FINDS = [
    ("reply", frames((wire.EXITED, [float("inf"), True]))),
    ("reply", frames((wire.EXITED, 0))[0] + "[" * 100_000),
    ("reply", frames(EXITED, (wire.ENTRY, ["f", -1]))),
    ("reply", frames(EXITED, (wire.ENTRY, ["f", 0o100644, 10**40]), (wire.END, ""))),
]


@pytest.mark.parametrize("name", TARGETS)
def test_target_takes_its_seeds(name):
    run, seeds = TARGETS[name]
    assert seeds
    for seed in seeds:
        run(seed.encode())


@pytest.mark.parametrize(("name", "text"), FINDS, ids=range(len(FINDS)))
def test_find_gives_only_the_stated_error(name, text):
    TARGETS[name].run(text.encode())
