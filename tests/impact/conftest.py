import pytest

from kraal.sandbox import Sandbox
from tests.impact.project import Project


@pytest.fixture
def project(tmp_path):
    yield (project := Project(tmp_path))
    for kraal in project.opened:
        kraal.close()


@pytest.fixture
def sandbox():
    with Sandbox(timeout=120) as sandbox:
        yield sandbox
