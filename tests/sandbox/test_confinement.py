"""What every back end keeps from an action, with either kind of staging."""

import socket
from pathlib import Path

import pytest

from kraal.runtime.errors import SandboxError
from tests.sandbox.rig import processes, sleeper
from tests.workspace.trees import entries, snapshot

ATTEMPT = """
import ctypes, os, resource, signal, socket
libc = ctypes.CDLL(None, use_errno=True)
def c(name, *args):
    if getattr(libc, name)(*args) < 0:
        raise OSError(ctypes.get_errno(), name)
for attempt in {attempts!r}:
    try:
        eval(attempt)
        print(attempt)
    except OSError:
        pass
"""


def succeeded(rig, *attempts):
    return rig.python(ATTEMPT.format(attempts=attempts)).splitlines()


@pytest.mark.parametrize("tool", ["shell", "python"])
def test_no_root_and_no_privileges(rig, tool):
    source = {"shell": "cat /proc/self/status", "python": "print(open('/proc/self/status').read())"}
    lines = rig.shell(source[tool], tool=tool).strip().splitlines()
    status = {name: value.strip() for name, value in (line.split(":", 1) for line in lines)}
    assert "0" not in (status["Uid"] + " " + status["Gid"]).split()
    assert {int(value, 16) for name, value in status.items() if name.startswith("Cap")} == {0}
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")


def test_only_the_workspace_and_scratch_folders_are_writable(rig):
    found = rig.shell("find / -maxdepth 3 -type d -writable -prune -print -o -path /proc -prune")
    writable = {line for line in found.splitlines() if line.startswith("/")}
    assert writable - {"/dev/pts"} == {"/workspace", "/tmp", "/dev/shm", "/dev/mqueue"}


def test_nothing_of_the_host_is_shown(rig, tmp_path):
    (tmp_path / "private").write_text("x")
    hidden = [tmp_path / "private", __file__, "/etc/shadow", "/usr/src", "/var", "/run/docker.sock"]
    hidden += Path.home().glob(".*rc")
    assert succeeded(rig, "os.stat('/usr')", *(f"os.stat('{p}')" for p in hidden)) == [
        "os.stat('/usr')"
    ]
    names = {line.partition("=")[0] for line in rig.shell("env").splitlines()}
    ours = {"HOME", "LC_CTYPE", "PATH", "PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED", "SHELL"}
    assert names - {"EMAIL", "GIT_OPTIONAL_LOCKS", "HOSTNAME", "PWD", "SHLVL", "_"} == ours


def test_there_is_no_network(rig):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert not succeeded(rig, f"socket.create_connection({listener.getsockname()})")
    assert "'lo'" in rig.python("import socket; print(socket.if_nameindex())")
    assert len(rig.shell("cat /proc/net/route").splitlines()) <= 1


def test_it_cannot_mount_or_make_namespaces(rig):
    assert not succeeded(
        rig,
        "c('unshare', 0x10000000)",
        "c('mount', b'x', b'/tmp', b'tmpfs', 0, None)",
        "c('umount2', b'/.kraal', 2)",
        "os.chroot('/tmp')",
        "os.setxattr('src', 'user.overlay.opaque', b'y')",
        "os.setxattr('src', 'user.note', b'left')",
    )


def test_it_cannot_touch_the_worker(rig):
    before = rig.shell("cut -d' ' -f22 /proc/1/stat")
    assert not succeeded(
        rig,
        "c('ptrace', 16, 1, 0, 0)",
        "open('/proc/1/mem', 'rb')",
        "open('/proc/1/fd/1', 'wb')",
        "open('/proc/1/oom_score_adj', 'w')",
        "os.listdir('/proc/1/root/')",
        "resource.prlimit(1, resource.RLIMIT_NOFILE, (5, 5))",
        "os.setpriority(os.PRIO_PROCESS, 1, 19)",
        "os.setpriority(os.PRIO_USER, 0, 19)",
        "os.sched_setaffinity(1, {0})",
    )
    rig.shell("for n in $(seq 64); do kill -$n 1; done; kill -9 -1")
    assert rig.shell("cut -d' ' -f22 /proc/1/stat") == before
    listed = "import os; print(sorted(os.listdir('/proc/self/fd')))"
    assert rig.python(listed) == "['0', '1', '2', '3']\n"  # The last is the listing's own.
    assert rig.shell("nice -n 40 nice") == "19\n"


def test_nothing_that_it_started_outlives_it(rig):
    seconds = sleeper()
    rig.shell(
        f"setsid sh -c 'touch /tmp/up; exec sleep {seconds}' & until [ -e /tmp/up ]; do :; done"
    )
    assert not processes(seconds)


def test_it_leaves_nothing_for_the_next(rig):
    leave = "mkdir -p /tmp/a/b; touch /tmp/a/b/c /dev/shm/d /dev/mqueue/e; chmod 0 /tmp/a/b /tmp/a"
    look = "stat -c %a /dev/pts /dev/pts/ptmx /dev/shm; "
    look += "ls -A /tmp /dev/shm /dev/mqueue; cat /proc/sysvipc/shm; echo $LEFT; ls -A"
    clean = rig.shell(look)
    staged = rig.stage(f"{leave}; export LEFT=1; touch discarded")
    assert staged.value == ""
    staged.discard()
    assert rig.shell(look) == clean
    rig.shell("chmod 0 /dev/pts/ptmx /dev/pts /dev/shm")
    assert rig.shell(look) == clean
    assert succeeded(rig, "c('shmget', 77, 4096, 0o1600)")
    assert rig.shell(look) == clean


def test_its_memory_holds_nothing_of_earlier_actions(rig, monkeypatch):
    """A Python action is a fork of the worker, so it can read all that the worker kept."""
    search = """
import re
found = set()
with open('/proc/self/mem', 'rb', 0) as memory:
    for line in open('/proc/self/maps').readlines():
        if line.split()[1] == 'rw-p':
            start, end = (int(n, 16) for n in line.split()[0].split('-'))
            try:
                memory.seek(start)
                found.update(re.findall(rb'marker-([0-9]+)', memory.read(end - start)))
            except OSError:
                pass
print(sorted(found))  # marker-9
"""
    monkeypatch.setenv("TOKEN", "marker-1")
    command = "echo $TOKEN marker-2; echo marker-3 > marker-4; touch /tmp/marker-5"
    rig.stage(command, secrets=["TOKEN"]).discard()
    rig.shell("true")
    assert rig.python(search) == "[b'9']\n"


def test_the_state_cannot_be_read(rig):
    assert "what the state" not in rig.shell(
        "grep -rs state /workspace /.kraal /tmp/py*; cat var/state/*"
    )
    assert rig.shell("ls -A var/state; cat policy/*") == "tools: {}\n"


@pytest.mark.parametrize(
    ("command", "kind"),
    [
        ("echo x > var/state/sessions.db", "state"),
        ("rm -r var", "state"),
        ("mv var/state elsewhere", "state"),
        ("echo x >> policy/tools.yaml", "policy"),
        ("touch policy/more.rego", "policy"),
    ],
)
def test_a_change_to_the_rules_reaches_the_diff(rig, command, kind):
    staged = rig.stage(command)
    staged.discard()
    assert kind in {entry.protected for entry in staged.change.entries}


def test_processes_are_limited(rig):
    code = """
import os, time
count = 0
try:
    while count < 200:
        os.fork() or time.sleep(600)
        count += 1
except OSError:
    time.sleep(0.15)  # Long enough for its memory to be measured.
    print(count)
"""
    assert 10 < int(rig.python(code)) <= 64


def test_memory_is_limited(rig):
    assert rig.python("b'x' * 2**29; print('had it')", parts=True)["exit_code"] in (1, 137)
    assert rig.shell("echo alive") == "alive\n"


def test_scratch_space_is_limited(rig):
    result = rig.shell("for n in 1 2 3; do head -c 4M /dev/zero > /tmp/$n; done")
    assert "No space left" in result
    assert "File too large" in rig.shell("truncate -s 1G /tmp/sparse")


@pytest.mark.parametrize(
    "command", ["for n in 1 2 3; do head -c 4M /dev/zero > $n; done", "cat /dev/zero > big"]
)
def test_staged_bytes_are_limited(rig, command):
    before = snapshot(rig.root)
    with pytest.raises(SandboxError, match="wrote or moved over 8,388,608 bytes"):
        rig.shell(command)
    assert snapshot(rig.root) == before


def test_long_output_keeps_its_ends(rig):
    lines = rig.shell("seq 100000").splitlines()
    assert (lines[0], lines[-1]) == ("1", "100000")
    assert "[538895 bytes left out]" in lines


@pytest.mark.parametrize("command", ["mkfifo pipe", "ln -s /etc/passwd link", "ln -s ../.. src/up"])
def test_what_is_unsafe_to_commit_is_refused(rig, command):
    with pytest.raises(SandboxError, match="discarded"):
        rig.stage(command)
    staged = rig.stage("touch run; chmod 6755 run")
    assert entries(staged.change) == [("run", "add", "file")]
    staged.commit()
    assert (rig.root / "run").stat().st_mode & 0o7777 == 0o755
