"""Runs examples/fleet/compose.yaml with no registry.

One nearly empty image stands in for all three, and this machine's programs are mounted in it.
"""

import io
import json
import os
import secrets
import shutil
import subprocess
import tarfile
from contextlib import ExitStack

import pytest

from kraal.sandbox.backends import host
from tests.fleet.client import PLAN, ROOT, Client, copy_example
from tests.policies.helpers import free_port, need_opa
from tests.postgres import find_programs

SERVICES = ("agent-1", "agent-2", "migrate", "opa", "postgres")
CHECK = """
import json, os, requests
from kraal.runtime.store import Store
store = Store()
put = requests.put(os.environ["OPA"] + "/v1/policies/kraal_1/0", "package kraal_1")
sent = store.db.run("SELECT recipient FROM outbox ORDER BY 1")
print(json.dumps([put.status_code, sent, store.audit.verify().problem]))
"""


def find_compose():
    for command in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(command[0]) and works(*command, "version") and works("docker", "info"):
            return command
    pytest.skip("it needs Docker and Compose")


def works(*command):
    return subprocess.run(command, capture_output=True).returncode == 0


def import_stand_in(name, path):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:

        def add(path, data=b"", **fields):
            member = tarfile.TarInfo(path[1:])
            for field, value in (fields | {"size": len(data)}).items():
                setattr(member, field, value)
            tar.addfile(member, io.BytesIO(data))

        for link, target in host.links().items():
            add(link, type=tarfile.SYMTYPE, linkname=target)
        add("/tmp", type=tarfile.DIRTYPE, mode=0o1777)
        add("/var/lib/postgresql/data", type=tarfile.DIRTYPE, mode=0o700, uid=999, gid=999)
        add("/etc/passwd", b"root:x:0:0::/tmp:/bin/sh\npostgres:x:999:999::/tmp:/bin/sh\n")
    command = ["docker", "import", f"--change=ENV PATH={path}", "-", name]
    subprocess.run(command, input=archive.getvalue(), check=True)


def test_a_session_waits_on_one_container_and_resumes_on_the_other(tmp_path):
    command, postgres, opa = find_compose(), find_programs(), need_opa()
    name = f"kraal-fleet-{secrets.token_hex(4)}"
    example = copy_example(tmp_path / "examples/fleet")
    shown = host.mounts([str(ROOT), os.path.dirname(postgres)])
    volumes = [f"{opa}:/opa:ro", *(f"{path}:{path}:ro" for path in shown)]
    mounts = {"services": {service: {"volumes": volumes} for service in SERVICES}}
    (example / "mounts.json").write_text(json.dumps(mounts))
    one, two = Client(free_port()), Client(free_port())
    env = os.environ | dict.fromkeys(("AGENT_IMAGE", "OPA_IMAGE", "POSTGRES_IMAGE"), name)
    env |= {key: secrets.token_hex(16) for key in ("POSTGRES_PASSWORD", "KRAAL_OPA_TOKEN")}
    env |= {"PORT_1": str(one.port), "PORT_2": str(two.port), "COMPOSE_HTTP_TIMEOUT": "300"}
    command += ["-p", name, "-f", "compose.yaml", "-f", "mounts.json"]

    def compose(*words):
        return subprocess.check_output([*command, *words], cwd=example, env=env, text=True)

    with ExitStack() as cleanup:
        import_stand_in(name, f"{postgres}:{host.PATH}")
        cleanup.callback(subprocess.run, ["docker", "rmi", name], check=True)
        cleanup.callback(compose, "down", "--volumes", "--timeout=0")
        cleanup.callback(lambda: print(compose("logs", "--tail=30")))
        compose("up", "--detach", "--no-build")
        one.wait_until_up()
        two.wait_until_up()

        waiting = one.post("agenda", message=PLAN.format("Agenda"))
        for replica in (two, one):
            assert replica.approve("agenda", waiting)["waiting"] == {}
        status, sent, problem = json.loads(compose("exec", "-T", "agent-1", "python", "-c", CHECK))
        assert (status, sent, problem) == (401, [["ann@corp.example"], ["bob@corp.example"]], None)
