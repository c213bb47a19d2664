import http.server
import subprocess
import threading

import pytest

from kraal.sandbox import Sandbox
from kraal.sandbox.workspace import Workspace
from tests.sandbox.listener import Handler
from tests.sandbox.rig import Rig, need
from tests.workspace.trees import build

WAYS = ["docker-overlay", "docker-copy", "bubblewrap-overlay", "bubblewrap-copy"]
PROJECT = {
    "README.md": "one\n",
    "src/app.py": "x = 1\n",
    "src/lib/util.py": "y = 2\n",
    "policy/tools.yaml": "tools: {}\n",
    "var/state/sessions.db": "what the state holds",
}


@pytest.fixture(scope="session", params=WAYS)
def way(request, tmp_path_factory):
    """Each back end with each kind of staging. The tests share it, as actions share a worker."""
    backend, staging = request.param.split("-")
    root = tmp_path_factory.mktemp('odd, "name"')
    protected = {root / "policy": "policy", root / "var/state": "state"}
    workspace = Workspace(root, tmp_path_factory.mktemp("state"), protected=protected)
    limits = {"memory": 2**28, "processes": 64, "output": 50_000, "staged": 2**23, "tmp": 2**23}
    with Sandbox(need(backend), staging=staging, **limits) as sandbox:
        yield Rig(sandbox, workspace)


@pytest.fixture
def rig(way):
    subprocess.run(["chmod", "-R", "u+rwx", way.root], check=True)
    subprocess.run(["find", way.root, "-mindepth", "1", "-delete"], check=True)
    build(way.root, PROJECT)
    return way


@pytest.fixture(params=["docker", "bubblewrap"])
def backend(request):
    return need(request.param)


@pytest.fixture
def workspace(tmp_path):
    return Workspace(build(tmp_path / "project", {"a": "one\n"}), tmp_path / "state")


@pytest.fixture(scope="session", params=["docker", "bubblewrap"])
def bare(request):
    """No workspace."""
    with Sandbox(need(request.param)) as sandbox:
        yield Rig(sandbox, None)


@pytest.fixture
def listen():
    servers = []

    def start():
        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.seen, server.name = [], f"localhost:{server.server_port}"
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
