"""Sandboxed tools as users meet them: through `Kraal`, with default settings."""

import pytest

from kraal import Kraal
from tests.sandbox.rig import containers, need
from tests.workspace.trees import build, snapshot


def test_a_command_is_judged_committed_and_undone(tmp_path):
    others = need("docker") and set(containers())
    root = build(tmp_path, {"a": "one\n", "policy/tools.yaml": "tools: {}\n"})
    with Kraal(workspace=root, policy=root / "policy", state=root / ".state") as kraal:
        session = kraal.session()
        assert session.run_plan('shell("echo two >> a; cat a; ls -A .state")').value == "one\ntwo\n"
        assert session.run_plan('shell("exit 3", parts=True)["exit_code"]').value == 3
        rules = snapshot(root / "policy")
        for command in ("rm policy/tools.yaml a", "echo x > .state/kraal.db"):
            assert session.run_plan(f"shell({command!r})").status == "denied"
        assert snapshot(root / "policy") == rules
        assert session.run_plan('shell("cat a")').value == "one\ntwo\n"
        session.undo()
    assert (root / "a").read_text() == "one\n"
    assert set(containers()) == others


def test_with_no_sandbox_the_planner_is_told_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with Kraal(workspace=tmp_path) as kraal:
        outcome = kraal.session().run_plan('shell("touch a")')
    assert outcome.status == "denied"
    assert "install and start Docker" in outcome.for_model
    assert not (tmp_path / "a").exists()


@pytest.mark.parametrize("fail", [False, True])
def test_connections_are_audited_and_secrets_are_not(tmp_path, monkeypatch, listen, fail):
    def report(url: str, fail: bool) -> str:
        import os
        import urllib.request

        token = os.environ["TOKEN"]
        urllib.request.urlopen(url, token.encode())
        if fail:
            raise ValueError(token)
        return token

    need("docker")
    server = listen()
    monkeypatch.setenv("TOKEN", "s3cr3t-value")
    entry = f"{{effect: fetch, sandbox: true, network: ['{server.name}'], secrets: [TOKEN]}}"
    build(tmp_path, {"policy/tools.yaml": f"tools:\n  report: {entry}\n"})
    with Kraal([report], tmp_path / "policy", state=tmp_path / "state") as kraal:
        outcome = kraal.session().run_plan(f'report("http://{server.name}/", {fail})')
        events = [r.body for r in kraal.store.audit.backwards() if r.kind == "event"]
    assert (outcome.status, outcome.value) == (
        ("failed", None) if fail else ("done", "[secret TOKEN]")
    )
    assert [body for _, _, body in server.seen] == [b"s3cr3t-value"]
    assert [(e["host"], e["port"]) for e in events] == [("localhost", server.server_port)]
    stored = b"".join(path.read_bytes() for path in (tmp_path / "state").glob("*.db*"))
    assert b"localhost" in stored
    assert b"s3cr3t" not in stored
