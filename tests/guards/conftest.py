import pytest

from tests.guards.office import Office


def _office(tmp_path, state):
    office = Office(tmp_path, state)
    yield office
    for kraal in office.opened:
        kraal.close()


@pytest.fixture
def office(tmp_path):
    yield from _office(tmp_path, tmp_path / "state")


@pytest.fixture(params=["sqlite", "postgres"])
def stored(request, tmp_path):
    """The office, once on each kind of store."""
    on_postgres = request.param == "postgres"
    state = request.getfixturevalue("postgres_url") if on_postgres else tmp_path / "state"
    yield from _office(tmp_path, state)
