"""A quick sample of the generated plans. `tests.plan.properties` runs any number."""

import pytest

from kraal.runtime.plan import control
from kraal.runtime.plan.machine import Machine
from tests.plan.generator import generate
from tests.plan.properties import Violation, check_seeds, equals_cpython, keeps_secrets


def test_generated_plans_equal_cpython():
    counts, reports = check_seeds(equals_cpython, range(300))
    assert not reports, reports[0]
    assert counts["ran to the end"] > 150


def test_generated_plans_keep_secrets():
    counts, reports = check_seeds(keeps_secrets, range(300))
    assert not reports, reports[0]
    assert counts["the secret changed the state"] > 75


@pytest.mark.parametrize(
    ("owner", "name"),
    [(Machine, "flush"), (Machine, "enter"), (control, "settle")],
)
def test_the_property_notices_a_missing_mechanism(owner, name, monkeypatch):
    monkeypatch.setattr(owner, name, lambda *_, **__: None)
    with pytest.raises(Violation):
        for seed in range(1000):
            keeps_secrets(generate(seed))
