import pytest

from tests.runtime.world import World


def _world(tmp_path, state):
    world = World(tmp_path, state)
    yield world
    for kraal in world.opened:
        kraal.close()


@pytest.fixture
def world(tmp_path):
    yield from _world(tmp_path, tmp_path / "state")


@pytest.fixture(params=["sqlite", "postgres"])
def stored(request, tmp_path):
    """The world, once on each kind of store."""
    on_postgres = request.param == "postgres"
    state = request.getfixturevalue("postgres_url") if on_postgres else tmp_path / "state"
    yield from _world(tmp_path, state)
