import pytest

from tests.verify.office import Office


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """For tests that leave the stores as they are."""
    office = Office(tmp_path_factory.mktemp("office"))
    with office.kraal:
        yield office


@pytest.fixture
def open_office(tmp_path):
    opened = []
    yield lambda *args, **options: opened.append(Office(tmp_path, *args, **options)) or opened[-1]
    for office in opened:
        office.kraal.close()
