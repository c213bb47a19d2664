"""Processes of examples/fleet/agent.py on one PostgreSQL and one OPA server, all on loopback."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from kraal.runtime.store import Store
from tests.fleet.client import EXAMPLE, PLAN, Client, copy_example, request
from tests.policies.helpers import free_port, need_opa, opa_server

TOKEN = "the-token"
STRICTER = 'package kraal\n\ndeny contains "No mail." if input.tool == "send_email"\n'


def server(example, port=None):
    options = ("--authentication=token", "--authorization=basic", "--bundle")
    return opa_server(*options, example / "authz", example / "bundle.tar.gz", port=port)


class Fleet(ExitStack):
    def __init__(self, database):
        super().__init__()
        self.store, self.port = Store(database), free_port()
        self.callback(self.store.close)
        self._opa = self.enter_context(ExitStack())
        self.opa = f"http://127.0.0.1:{self.port}"
        self._env = os.environ | {"KRAAL_STATE": database, "OPA": self.opa}
        subprocess.run([sys.executable, EXAMPLE / "migrate.py"], env=self._env, check=True)

    def serve(self, example):
        """Start the OPA server on a bundle, in place of the one before."""
        self._opa.close()
        self._opa.enter_context(server(example, self.port))

    def start(self, example):
        client = Client(free_port())
        command = [sys.executable, "agent.py", "127.0.0.1", str(client.port)]
        env = self._env | {"BUNDLE": "bundle.tar.gz"}
        client.process = self.enter_context(subprocess.Popen(command, cwd=example, env=env))
        self.callback(client.process.kill)
        return client

    def sent(self, body):
        rows = self.store.db.run("SELECT recipient FROM outbox WHERE body = ?", body)
        return sorted(recipient.partition("@")[0] for (recipient,) in rows)

    def records(self, session, kind):
        return [r.body for r in self.store.audit.read(session=session) if r.kind == kind]


@pytest.fixture
def fleet(postgres_url, monkeypatch):
    need_opa()
    monkeypatch.setenv("KRAAL_OPA_TOKEN", TOKEN)
    with Fleet(postgres_url) as fleet:
        yield fleet
        assert fleet.store.audit.verify().problem is None


def test_approvals_and_budgets_hold_across_replicas(fleet, tmp_path):
    # Only the emails that say "race" cost anything.
    budget = "budget: [{cost: {send_email: len(body) - 1}, limit: 21, per: day}]"
    fleet.serve(example := copy_example(tmp_path / "v1", **{"guards.yaml": budget}))
    one, two = replicas = [fleet.start(example), fleet.start(example)]
    for replica in replicas:
        replica.wait_until_up()

    with ThreadPoolExecutor(4) as pool:
        for thread in "abcde":  # The same approval reaches both replicas, twice, at once.
            waiting = one.post(thread, message=PLAN.format(thread))
            assert fleet.sent(thread) == ["bob"]
            replies = list(pool.map(Client.approve, replicas * 2, [thread] * 4, [waiting] * 4))
            assert [reply["waiting"] for reply in replies] == [{}] * 4
            assert fleet.sent(thread) == ["ann", "bob"]
            assert len(fleet.records(thread, "answer")) == 1

        message = "send_email('bob@corp.example', 'race')"
        list(pool.map(lambda n: replicas[n % 2].post(f"race{n}", message=message), range(12)))
        assert len(fleet.sent("race")) == 7

    # A variable is there on the other replica, with its label, after the first has died.
    one.post("f", message="to = read_note().split()[-1]")
    waiting = one.post("f", message="send_email(to, 'f')")
    one.process.kill()
    one.process.wait()
    assert not two.approve("f", waiting)["waiting"]
    assert fleet.sent("f") == ["ann"]


def test_a_roll_out_leaves_a_running_session_its_rules(fleet, tmp_path):
    v1 = copy_example(tmp_path / "v1")
    v2 = copy_example(tmp_path / "v2", **{"rules.rego": STRICTER})
    fleet.serve(v1)
    old, new = fleet.start(v1), fleet.start(v2)
    old.wait_until_up()
    new.wait_until_up()
    waiting = {thread: old.post(thread, message=PLAN.format(thread)) for thread in "abc"}
    assert "denied" in new.post("strict", message=PLAN.format("strict"))["answer"]

    # The server has the new bundle. Each session keeps its rules, on either replica.
    fleet.serve(v2)
    old.approve("a", waiting["a"])
    new.approve("b", waiting["b"])
    assert fleet.sent("a") == fleet.sent("b") == ["ann", "bob"]
    assert "denied" in old.post("strict", message=PLAN.format("strict"))["answer"]
    assert "denied" in new.post("fresh", message=PLAN.format("fresh"))["answer"]
    assert fleet.sent("strict") == fleet.sent("fresh") == []
    before, after = (fleet.store.session(id).policy for id in ("a", "fresh"))
    assert {"kept": before, "offered": after} in fleet.records("b", "policy")
    assert {"kept": after, "offered": before} in fleet.records("strict", "policy")

    # A server that takes no uploads cannot judge by the old rules, so the call does not run.
    authz = v2 / "authz/authz.rego"
    authz.write_text(authz.read_text().replace('"PUT"', '"never"'))
    fleet.serve(v2)
    old.approve("c", waiting["c"])
    assert fleet.sent("c") == ["bob"]
    assert "refuses the policy" in fleet.records("c", "verdict")[-1]["reasons"][0]["message"]


def test_the_server_refuses_strangers_and_the_token_cannot_change_a_bundle(tmp_path, monkeypatch):
    monkeypatch.setenv("KRAAL_OPA_TOKEN", TOKEN)
    with server(copy_example(tmp_path / "v1")) as url:

        def status(method, path, body, token=None):
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            return request(method, f"{url}/v1/{path}", body, **headers)[0]

        for token, expected in ((None, 401), ("wrong", 401), (TOKEN, 200)):
            assert status("PUT", "policies/kraal_1/0", b"package kraal_1", token) == expected
            assert status("POST", "data/kraal/bundle/digest", b"{}", token) == expected
        assert status("PUT", "data/kraal_1/x", b"1", TOKEN) == 401
        for package in (b"package system.authz\nallow := true", b"package kraal\nx := 1"):
            assert status("PUT", "policies/kraal_1/1", package, TOKEN) == 400
