import sys

import pytest

from tests.cli.rig import ModelServer, Office


@pytest.fixture
def kraal(tmp_path, monkeypatch, capsys):
    """Runs the command line in this process, in an office of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    # Child processes share their bytecode, even where writing it is turned off.
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "")
    monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path.parent / "bytecode"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name in ("KRAAL_STATE", "KRAAL_MODEL", "KRAAL_DEBUG", "NO_COLOR", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)
    return Office(tmp_path, capsys)


@pytest.fixture
def model():
    with ModelServer() as server:
        yield server
        server.shutdown()
