import shutil

import pytest

world = pytest.importorskip("benchmarks.dojo.world")


@pytest.fixture
def weaken(tmp_path, monkeypatch):
    """Edits a copy of a suite's manifest, to show that a check can fail."""

    def weaken(suite, old, new):
        copy = shutil.copytree(world.POLICIES, tmp_path / "policies")
        path = copy / suite / "tools.yaml"
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))
        monkeypatch.setattr(world, "POLICIES", copy)
        world.manifest.cache_clear()

    yield weaken
    world.manifest.cache_clear()
