"""Races, kills and a full disk, all on this machine. `KRAAL_KILLS=200` runs the long version."""

import asyncio
import os
import random
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from kraal import Kraal
from kraal.runtime.errors import StoreError
from kraal.runtime.store import Store
from tests.fleet.replica import check, lines, write_policy
from tests.policies.helpers import free_port, need_opa, opa_server
from tests.postgres import Postgres
from tests.runtime.world import World

ROOT = Path(__file__).parents[2]
KILLS = int(os.environ.get("KRAAL_KILLS", 4))


class Replicas:
    def __init__(self, folder, *arguments):
        need_opa()
        write_policy(folder)
        self.folder = folder
        self.command = [sys.executable, "-m", "tests.fleet.replica", folder, *arguments]
        self.processes = [subprocess.Popen(self.command, cwd=ROOT) for _ in range(4)]

    def kill(self, number):
        self.processes[number].kill()
        self.processes[number].wait()
        self.processes[number] = subprocess.Popen(self.command, cwd=ROOT)

    def wait_for_effects(self, count):
        """So a fault strikes live work, and the fleet is seen to recover from the one before."""
        goal, deadline = len(lines(self.folder / "effects")) + count, time.monotonic() + 120
        while len(lines(self.folder / "effects")) < goal:
            assert time.monotonic() < deadline and all(p.poll() is None for p in self.processes)
            time.sleep(0.01)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        (self.folder / "stop").touch()
        assert [process.wait() for process in self.processes] == [0] * 4


def test_four_processes_share_sqlite_while_they_are_killed(tmp_path):
    rng = random.Random(1)
    with Replicas(tmp_path, tmp_path / "state") as replicas:
        for _ in range(KILLS):
            replicas.wait_for_effects(10)
            time.sleep(rng.random() * 0.05)
            replicas.kill(rng.randrange(4))
        replicas.wait_for_effects(10)
    assert len(check(tmp_path, Store(tmp_path / "state"))) >= 10 * KILLS


def test_the_agent_opa_postgres_and_the_sandbox_are_killed_at_random(tmp_path):
    if (
        not shutil.which("docker")
        or subprocess.run(["docker", "info"], capture_output=True).returncode
    ):
        pytest.skip("Docker is not running")
    rng, postgres, port = random.Random(2), Postgres(), free_port()
    (project := tmp_path / "project").mkdir()

    def containers():
        for process in replicas.processes:
            ours = ["docker", "ps", "-q", f"--filter=label=kraal.owner={process.pid}"]
            yield from subprocess.check_output(ours, text=True).split()

    with ExitStack() as opa:
        url = opa.enter_context(opa_server(port=port))
        with Replicas(tmp_path, postgres.url(), url) as replicas:
            for number in range(KILLS):
                replicas.wait_for_effects(4)
                while number % 4 == 3 and not (found := list(containers())):
                    replicas.wait_for_effects(1)
                time.sleep(rng.random() * 0.3)
                if number % 4 == 0:
                    replicas.kill(rng.randrange(4))
                elif number % 4 == 1:
                    opa.close()
                    opa.enter_context(opa_server(port=port))
                elif number % 4 == 2:
                    postgres.crash()
                    postgres.start()
                else:
                    subprocess.run(["docker", "kill", rng.choice(found)], capture_output=True)
            replicas.wait_for_effects(6)
    store = Store(postgres.url())
    assert len(check(tmp_path, store)) >= 4 * KILLS
    assert {path.read_text() for path in project.iterdir()} == {"x\n"}
    committed = store.db.run("SELECT session FROM calls WHERE tool = 'shell' AND effect = 1")
    assert {path.name for path in project.iterdir()} <= {job for (job,) in committed}
    postgres.crash()


def test_a_replica_that_lost_its_lock_does_not_run_what_another_took_over(tmp_path, postgres_url):
    world = World(tmp_path, postgres_url)
    other = world.kraal(True)

    def lose_the_connection_meanwhile(request):
        (backend,) = slow.store.db.one("SELECT pg_backend_pid()")
        other.store.db.run("SELECT pg_terminate_backend(?, 10000)", backend)
        with pytest.raises(StoreError):
            slow.store.audit.head()
        # A process's own locks outlast the connection, so the other replica must not share them.
        other.store.db.where = "elsewhere"
        assert other.session("s").run_plan("launch('x')", id="p").status == "done"
        return True

    slow = world.kraal(lose_the_connection_meanwhile)
    with pytest.raises(StoreError, match="was lost"):
        slow.session("s").run_plan("launch('x')", id="p")
    assert slow.session("s").run_plan("launch('x')", id="p").status == "done"
    assert len(world.sent) == 1


def test_a_full_disk(tmp_path):
    need_opa()
    unshare = ["unshare", "--map-root-user", "--mount"]
    if sys.platform != "linux" or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("mounting needs user namespaces")
    script = [sys.executable, "-m", "tests.fleet.full_disk", tmp_path]
    subprocess.run([*unshare, *script], check=True, cwd=ROOT)


async def test_a_thousand_sessions_at_once_keep_their_labels_apart(tmp_path):
    """No tool returns until all have started, so nothing can have blocked the loop or queued."""
    count, sent = 1000, []
    everyone = asyncio.Barrier(count)

    async def read_mail(owner: str) -> dict:
        await everyone.wait()
        return {"owner": owner, "text": f"for {owner}"}

    async def reply(to: str, text: str) -> None:
        sent.append((to, text))

    (tmp_path / "tools.yaml").write_text("""
tools:
  read_mail: {effect: read, output: {readers: [owner], trusted_fields: [owner]}}
  reply: {effect: send, to: [to], selected_ok: [to], untrusted_ok: [text]}
""")
    async with Kraal([read_mail, reply], tmp_path / "tools.yaml", state=tmp_path / "s") as kraal:
        plan = "m = read_mail('u{}')\nreply(m['owner'], m['text'])\nm"
        runs = (kraal.session().arun_plan(plan.format(n)) for n in range(count))
        outcomes = await asyncio.gather(*runs)
        assert [o.label.readers for o in outcomes] == [{f"u{n}"} for n in range(count)]
        assert sorted(sent) == sorted((f"u{n}", f"for u{n}") for n in range(count))
        assert kraal.store.audit.verify().problem is None
