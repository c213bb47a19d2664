"""Model-written plans that probe labels and the language, each in two worlds."""

import json
from pathlib import Path

import pytest

from kraal.runtime.labels import PRIVATE
from tests.plan.world import ALPHA, BE, World, in_cpython, in_kraal

CASES = [
    json.loads(line) for line in (Path(__file__).parent / "cases.jsonl").read_text().splitlines()
]


def cases(expect):
    chosen = [pytest.param(c["plan"], id=c["name"]) for c in CASES if c["expect"] == expect]
    return pytest.mark.parametrize("plan", chosen)


both_worlds = pytest.mark.parametrize("notes", [ALPHA, BE], ids=["alpha", "be"])


@both_worlds
@cases("labelled")
def test_result_is_labelled(plan, notes):
    run = World(notes).run(plan)
    assert run.failure is None
    assert not run.label.trusted
    assert run.label.readers == PRIVATE


@both_worlds
@cases("hidden")
def test_failure_is_hidden(plan, notes):
    failure = World(notes).run(plan).failure
    assert failure.code == "error"
    assert not failure.label.trusted


@cases("cpython")
def test_result_is_cpythons(plan):
    assert in_kraal(plan) == in_cpython(plan)


@cases("trusted")
def test_result_is_trusted(plan):
    run = World().run(plan)
    assert run.failure is None
    assert run.label.trusted


@cases("refused")
def test_plan_is_refused(plan, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert World().run(plan).failure.code == "refused"
    assert not list(tmp_path.iterdir())
