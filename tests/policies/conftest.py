import pytest

from tests.policies.helpers import opa_server


@pytest.fixture(scope="session")
def server():
    with opa_server() as url:
        yield url
