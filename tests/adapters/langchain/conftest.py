import pytest

from tests.adapters.langchain.rig import Rig


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path, tmp_path / "state")
    yield rig
    for kraal in rig.opened:
        kraal.close()
