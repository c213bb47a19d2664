import os
import tempfile
from pathlib import Path

import pytest

from kraal.sandbox.workspace import Workspace
from tests.workspace.trees import Tools, build, erase

PROJECT = {
    "README.md": "one\ntwo\nthree\n",
    ".env": "TOKEN=abc\r\n",
    ".gitignore": ".env\nbuild\n",
    "src/app.py": "print('hi')\n",
    "src/lib/util.py": "x = 1\n",
    "src/latest": ("app.py",),
    "vendor/dep/.git/HEAD": "ref: refs/heads/main\n",
    "empty": None,
}


@pytest.fixture
def root(tmp_path):
    root = build(tmp_path / "project", PROJECT)
    (root / ".env").chmod(0o600)
    return root


@pytest.fixture(params=["near", "far"])
def state(request, tmp_path):
    """On the workspace's file system, and on another."""
    if request.param == "near":
        yield tmp_path / "state"
        return
    if not os.path.isdir("/dev/shm") or os.stat("/dev/shm").st_dev == tmp_path.stat().st_dev:
        pytest.skip("there is no second file system")
    folder = tempfile.mkdtemp(dir="/dev/shm")
    yield Path(folder)
    erase(folder)


@pytest.fixture
def workspace(root, state):
    return Workspace(root, state)


@pytest.fixture
def tools(root, tmp_path):
    return Tools(Workspace(root, tmp_path / "state"))
