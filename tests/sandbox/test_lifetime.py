"""How sandboxes start, stop and refuse."""

import glob
import json
import os
import signal
import subprocess
import sys
import threading

import pytest

from kraal.runtime.errors import NoSandboxError, SandboxError, UsageError
from kraal.sandbox import Sandbox
from kraal.sandbox.backends import USER
from tests.sandbox.conftest import WAYS
from tests.sandbox.rig import Rig, containers, need, processes, sleeper, until
from tests.workspace.trees import build, snapshot

OWNER = """
import sys
from kraal.sandbox import Sandbox
from kraal.sandbox.workspace import Workspace
from tests.sandbox.rig import Rig
backend, staging, root, state, command = sys.argv[1:]
rig = Rig(Sandbox(backend, staging=staging), Workspace(root, state))
"""


def own(workspace, way, command, then="rig.shell(command)"):
    backend, staging = way.split("-")
    words = [need(backend), staging, workspace.root, workspace.state.parent, command]
    return subprocess.Popen([sys.executable, "-c", OWNER + then, *words])


def docker(*words):
    return subprocess.run(["docker", *words], capture_output=True, text=True)


def test_the_container_is_hardened(workspace):
    others = set(containers()) if need("docker") else None
    with Sandbox() as sandbox:
        assert set(containers()) == others
        assert Rig(sandbox, workspace).shell("ls") == "a\n"
        assert not sandbox.no_overlay
        (name,) = set(containers()) - others
        (found,) = json.loads(docker("inspect", name).stdout)
    assert set(containers()) == others
    host = found["HostConfig"]
    assert not found["Config"]["User"].startswith("0")
    assert (host["NetworkMode"], host["CapDrop"], host["CapAdd"]) == ("none", ["ALL"], None)
    assert host["ReadonlyRootfs"] and not host["Privileged"]
    assert host["Memory"] > 0 and host["PidsLimit"] > 0
    assert "no-new-privileges" in host["SecurityOpt"]
    assert host["LogConfig"]["Type"] == "none"
    assert not any(mount["RW"] for mount in found["Mounts"])


@pytest.mark.parametrize("way", WAYS)
def test_nothing_outlives_a_killed_owner(workspace, way):
    seconds, before = sleeper(), snapshot(workspace.root)
    owner = own(workspace, way, f"touch {seconds}; sleep {seconds}; true")
    until(lambda: processes(seconds))
    copies, volumes = glob.glob(f"/var/tmp/kraal-*/copy/{seconds}"), []
    if way.startswith("docker"):
        mounts = json.loads(docker("inspect", *containers(owner.pid)).stdout)[0]["Mounts"]
        volumes = [mount["Name"] for mount in mounts if mount["Type"] == "volume"]
    assert len(copies + volumes) == way.endswith("copy")
    owner.kill()
    owner.wait()
    until(lambda: not processes(seconds))
    until(lambda: not any(os.path.exists(os.path.dirname(copy)) for copy in copies))
    if way.startswith("docker"):
        until(lambda: not containers(owner.pid))
        until(lambda: all(docker("volume", "inspect", name).returncode for name in volumes))
    with open("/proc/self/mounts") as mounts:
        assert str(workspace.root) not in mounts.read()
    assert snapshot(workspace.root) == before


def test_no_container_is_left_by_a_kill_while_it_starts(workspace):
    die = """
import os, kraal.sandbox.line as line
line.Line.boot = lambda *_: os.kill(os.getpid(), 9)
rig.shell(command)
"""
    owner = own(workspace, "docker-overlay", "true", die)
    assert owner.wait() == -signal.SIGKILL
    until(lambda: not processes(f"--label=kraal.owner={owner.pid}"))
    assert not containers(owner.pid)


def test_exit_ends_it_and_a_fork_does_not(workspace):
    fork = """
import os
started = rig.shell(command)
os.fork() or sys.exit()
os.wait()
assert rig.shell(command) == started
"""
    owner = own(workspace, "docker-overlay", "cut -d' ' -f22 /proc/1/stat", fork)
    assert owner.wait() == 0
    assert not containers(owner.pid)


def test_an_interrupt_stops_and_discards(backend, workspace, request):
    seconds, main = sleeper(), threading.get_ident()
    # A shell starts its background jobs with this signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    def interrupt():
        until(lambda: processes(seconds))
        signal.pthread_kill(main, signal.SIGINT)

    with Sandbox(backend) as sandbox:
        threading.Thread(target=interrupt).start()
        with pytest.raises(KeyboardInterrupt):
            Rig(sandbox, workspace).shell(f"touch b; sleep {seconds}; true")
        assert not processes(seconds)
        assert not list((workspace.state / "drafts").iterdir())
        assert Rig(sandbox, workspace).shell("ls") == "a\n"


def test_close_stops_a_running_action(backend, workspace):
    seconds, sandbox = sleeper(), Sandbox(backend)
    closer = threading.Thread(target=lambda: until(lambda: processes(seconds)) and sandbox.close())
    closer.start()
    with pytest.raises(SandboxError, match="stopped"):
        Rig(sandbox, workspace).shell(f"sleep {seconds}; true")
    closer.join()
    assert not processes(seconds)


def test_time_is_limited(backend, workspace):
    seconds = sleeper()
    with Sandbox(backend, timeout=0.3) as sandbox:
        with pytest.raises(SandboxError, match=r"over 0\.3 seconds"):
            Rig(sandbox, workspace).shell(f"touch b; sleep {seconds}; true")
        assert not processes(seconds)
    assert os.listdir(workspace.root) == ["a"]


def test_endless_output_is_stopped(backend, workspace):
    with Sandbox(backend) as sandbox, pytest.raises(SandboxError, match="printed or returned"):
        Rig(sandbox, workspace).shell("yes")


def test_memory_is_limited_over_all_processes(workspace):
    code = "import os, time\nos.fork(); os.fork()\nheld = b'x' * 2**26\ntime.sleep(600)"
    with Sandbox(need("bubblewrap"), memory=2**27) as sandbox:
        with pytest.raises(SandboxError, match="`memory`"):
            Rig(sandbox, workspace).python(code)
        assert Rig(sandbox, workspace).shell("ls") == "a\n"


def test_a_replaced_workspace_and_more_mounts(backend, workspace, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/b").write_text("shown\n")
    with Sandbox(backend, mounts=[tmp_path / "data"]) as sandbox:
        rig = Rig(sandbox, workspace)
        said = rig.shell(
            f"cd {tmp_path}; ls; cat data/b; ! (touch data/c || mv data x) 2>/dev/null"
        )
        assert said == "data\nproject\nshown\n"
        workspace.root.rename(tmp_path / "old")
        workspace.root.mkdir()
        assert rig.shell("ls") == ""


def test_an_action_starts_at_the_workspaces_own_path(backend, workspace):
    (workspace.root / "old").mkdir()
    on_a_copy = "python -c \"import os; os.rename('old', 'new')\""
    look = "echo two >> a; pwd; cat /workspace/a; grep -c '^Cap.*:.0*$' /proc/self/status"
    look += "; unshare -U true 2>&- || id -u"
    with Sandbox(backend) as sandbox:
        for first in ("true", on_a_copy):
            staged = Rig(sandbox, workspace).stage(f"{first}; {look}")
            assert staged.value == f"{workspace.root}\none\ntwo\n5\n{USER[0]}\n"
    assert (workspace.root / "a").read_text() == "one\n"


def test_a_script_imports_an_editable_install(workspace, tmp_path, monkeypatch):
    build(workspace.root, {"src/mine.py": "x = 7"})
    packages = build(tmp_path / "site-packages", {"mine.pth": f"{workspace.root}/src\n"})
    monkeypatch.syspath_prepend(packages)
    with Sandbox(need("bubblewrap")) as sandbox:
        assert Rig(sandbox, workspace).python("import mine; print(mine.x)") == "7\n"


def test_a_mount_may_not_show_the_state(workspace, tmp_path):
    with pytest.raises(NoSandboxError, match="would show Kraal's state"):
        Rig(Sandbox(mounts=[tmp_path]), workspace).shell("ls")


def test_with_no_back_end_nothing_runs(workspace, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(NoSandboxError, match=r"install and start Docker.*`bubblewrap`"):
        Rig(Sandbox(), workspace).shell("touch b")
    assert os.listdir(workspace.root) == ["a"]


def test_bubblewrap_stands_in_for_docker(workspace, monkeypatch, tmp_path):
    need("bubblewrap")
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    with Sandbox() as sandbox:
        assert Rig(sandbox, workspace).shell("ls") == "a\n"
        assert "docker" in sandbox.faults


def test_the_probe_falls_back_to_a_copy(workspace, monkeypatch):
    """As where the kernel allows no user namespaces."""
    monkeypatch.setattr("kraal.sandbox.backends.docker.FORBIDDEN", ["unshare"])
    with Sandbox(need("docker")) as sandbox:
        assert Rig(sandbox, workspace).shell("ls") == "a\n"
        assert "unshare" in "".join(sandbox.no_overlay.values())


@pytest.mark.parametrize(
    "settings",
    [
        {"backend": "none"},
        {"backend": "bubblewrap", "image": "python"},
        {"staging": "direct"},
        {"timeout": 0},
        {"timeout": float("nan")},
        {"memory": "1g"},
        {"workers": 0},
        {"mounts": "/opt"},
        {"mounts": ["/no/such/path"]},
    ],
)
def test_bad_settings(settings):
    with pytest.raises(UsageError):
        Sandbox(**settings)


@pytest.mark.parametrize("reachable", [True, False])
def test_the_line_is_direct_if_the_worker_can_be_reached(workspace, monkeypatch, reachable):
    if not reachable:
        monkeypatch.setattr("kraal.sandbox.backends.engine.Engine.process", lambda *_: 0)
    with Sandbox(need("docker"), staging="copy") as sandbox:
        assert Rig(sandbox, workspace).shell("cat a; find /tmp -type s") == "one\n"
        (worker,) = sandbox._live
        assert bool(worker.line._socket.getpeername()) == reachable


def test_a_refused_virtual_environment_says_what_works(workspace):
    with Sandbox(need("docker")) as sandbox:
        rig = Rig(sandbox, workspace)
        with pytest.raises(SandboxError, match=r"-> /.*`python -m venv --copies`"):
            rig.shell("python -m venv --without-pip .venv")
        rig.shell("python -m venv --copies --without-pip .venv")
        use = ". .venv/bin/activate; python -c 'import sys; print(sys.prefix)'"
        on_the_host = subprocess.check_output(use, shell=True, cwd=rig.root, text=True)
        assert rig.shell(use) == on_the_host == f"{rig.root}/.venv\n"
