"""Grants of hosts and secrets. Every listener is one that the test starts."""

import hashlib

import pytest

from kraal.runtime.errors import PolicyError, SandboxError
from kraal.sandbox.network import Grant
from tests.sandbox.listener import BIG

TOKEN = 's3cr3t/Value+"with odd=parts'


def get(url: str, body: bytes | None = None) -> bytes:
    import urllib.request

    return urllib.request.urlopen(url, body).read()


def summary(events):
    return [(f"{event['host']}:{event['port']}", event["allowed"]) for event in events]


def test_only_granted_hosts_are_reached(rig, listen):
    granted, other = listen(), listen()
    by_number = f"127.0.0.1:{granted.server_port}"
    code = f"""
import urllib.request
for host in {[granted.name, other.name, by_number]}:
    try:
        request = urllib.request.Request(f'http://{{host}}/a?b', headers={{'Host': 'elsewhere'}})
        print(urllib.request.urlopen(request).read())
    except OSError as error:
        print(error)
open('fetched', 'w')
"""
    staged = rig.stage(code, tool="python", network=[granted.name])
    assert staged.value.splitlines() == ["b'hello'"] + ["HTTP Error 403: Forbidden"] * 2
    assert summary(staged.events) == [(granted.name, True), (other.name, False), (by_number, False)]
    assert staged.events[0]["received"] > 5
    assert [(path, head["Host"]) for path, head, _ in granted.seen] == [("/a?b", granted.name)]
    assert not other.seen
    assert [entry.path for entry in staged.change.entries] == ["fetched"]
    assert staged.receipt
    # The next action, in the same worker, has no grant.
    assert "URLError" in rig.python(code.replace("print(error)", "print(repr(error))"))
    assert len(granted.seen) == 1


def test_a_tunnel_and_a_slow_reader(bare, listen):
    def download(port: int) -> list[str]:
        import http.client
        import os

        def start():
            connection = http.client.HTTPConnection(os.environ["https_proxy"][len("http://") :])
            connection.set_tunnel("localhost", port)
            connection.request("GET", "/big")
            return connection.getresponse()

        started = [start() for _ in range(4)]
        return [hashlib.sha256(reply.read()).hexdigest() for reply in started[:0:-1]]

    server = listen()
    staged = bare.function(download, network=["localhost"])(port=server.server_port)
    assert staged.value == [hashlib.sha256(BIG).hexdigest()] * 3
    assert bare.function(get, network=["localhost"])(url=f"http://{server.name}", body=BIG).value
    assert server.seen[-1][2] == BIG


def test_connections_are_reported_when_the_action_fails(bare, listen):
    def get_and_fail(url: str) -> None:
        get(url)
        raise ValueError

    server = listen()
    with pytest.raises(ValueError) as caught:
        bare.function(get_and_fail, network=[server.name])(url=f"http://{server.name}/")
    assert summary(caught.value.events) == [(server.name, True)]


def test_grants():
    assert Grant.parse("Example.com.").covers("example.com", 8443)
    assert not Grant.parse("example.com").covers("a.example.com", 443)
    assert not Grant.parse("example.com:443").covers("example.com", 80)
    subdomains = Grant.parse("*.example.com")
    assert subdomains.covers("a.b.example.com", 443)
    assert not subdomains.covers("example.com", 443)
    assert not subdomains.covers("badexample.com", 443)
    for address in ("127.0.0.1", "::1", "::ffff:127.0.0.1", "0.0.0.0", "fe80::1"):
        assert not Grant.parse("example.com").admits(address)
    assert Grant.parse("wiki.example").admits("10.0.0.1")
    assert not subdomains.admits("10.0.0.1")
    for text in ("*", "", "https://example.com", "example.com/path", "a:99999", "a b", "a\n"):
        with pytest.raises(PolicyError, match="not a host"):
            Grant.parse(text)


def test_a_secret_is_used_and_never_shown(rig, listen, monkeypatch):
    monkeypatch.setenv("TOKEN", TOKEN)
    server = listen()
    code = f"""
import base64, json, os, sys, urllib.parse, urllib.request
token = os.environ['TOKEN']
urllib.request.urlopen('http://{server.name}', token.encode())
print(token, json.dumps(token), urllib.parse.quote(token), file=sys.stderr)
for user in ('a', 'ab', 'abc'):
    print(base64.b64encode(f'{{user}}:{{token}}'.encode()))
"""
    shown = rig.python(code, secrets=["TOKEN"], network=[server.name])
    assert server.seen[0][2] == TOKEN.encode()
    assert shown.count("[secret TOKEN]") == 6
    assert "s3cr3t" not in shown
    assert rig.shell("echo $TOKEN") == "\n"


def test_a_secret_is_not_written_to_the_workspace(rig, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cr3t")
    for command in ("echo $TOKEN >> README.md", "touch $TOKEN", "ln -s $TOKEN link"):
        with pytest.raises(SandboxError, match="one of its secrets"):
            rig.stage(command, secrets=["TOKEN"])
    (rig.root / ".env").write_text("TOKEN=s3cr3t\n")
    staged = rig.stage("echo MORE=1 >> .env", secrets=["TOKEN"])
    assert "TOKEN=[secret TOKEN]" in staged.change.diff()
    staged.commit()
    assert (rig.root / ".env").read_text() == "TOKEN=s3cr3t\nMORE=1\n"


def test_a_functions_results_errors_and_events_are_scrubbed(bare, monkeypatch):
    def leak(how: str):
        import os

        token = os.environ["TOKEN"]
        if how == "host":
            get(f"http://{token}.invalid/")  # Not granted, so it is never looked up.
        return {token: [token.encode()]} if how == "result" else int(token)

    call = bare.function(leak, secrets=["TOKEN"], network=["localhost:1"])
    with pytest.raises(SandboxError, match="TOKEN, which is not set"):
        call(how="result")
    monkeypatch.setenv("TOKEN", "S3cr3t")
    assert call(how="result").value == {"[secret TOKEN]": [b"[secret TOKEN]"]}
    with pytest.raises(ValueError, match=r"\[secret TOKEN\]"):
        call(how="error")
    with pytest.raises(OSError) as caught:
        call(how="host")
    assert summary(caught.value.events) == [("[secret TOKEN].invalid:80", False)]
