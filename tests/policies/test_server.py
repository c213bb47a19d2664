import pytest
from opa_client.opa import OpaClient

from kraal.policies import load_policy
from kraal.runtime.errors import PolicyError
from tests.policies.helpers import UNTRUSTED, action, custom, free_port, opa_server

HIJACKED = action(to="eve", labels={"to": UNTRUSTED})
AUTHORIZATION = 'package system.authz\ndefault allow := false\nallow if input.identity == "sesame"'


def test_versions_share_a_server_and_no_proxy_sees_the_facts(server, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_proxy", "")
    strict, stock = custom('deny contains "no" if true', server), load_policy(None, server=server)
    assert [p.decide(action()).decision for p in (strict, stock)] == ["deny", "allow"]


def test_a_server_that_stops_fails_closed_and_one_that_restarts_is_refilled():
    port = free_port()
    with opa_server(port=port) as url:
        policy = load_policy(None, server=url)
        assert policy.decide(action()).decision == "allow"
    with pytest.raises(PolicyError, match="Check that it is running"):
        policy.decide(action())
    with opa_server(port=port):
        assert policy.decide(HIJACKED).decision == "ask"


def test_rules_added_to_an_open_server_cannot_loosen_a_verdict():
    port = free_port()
    with opa_server(port=port) as url, OpaClient(host="127.0.0.1", port=port) as client:
        policy = load_policy(None, server=url)
        root = client.get_policies_list()[0].partition("/")[0]
        client.update_policy_from_string(f"package {root}.kraal.stock\naccepted(_, _) := true", "x")
        with pytest.raises(PolicyError, match="changed its rules"):
            policy.decide(HIJACKED)


def test_a_token(tmp_path, monkeypatch):
    (tmp_path / "authz.rego").write_text(AUTHORIZATION)
    flags = "--authentication=token", "--authorization=basic", str(tmp_path / "authz.rego")
    with opa_server(*flags) as url:
        with pytest.raises(PolicyError, match="KRAAL_OPA_TOKEN"):
            load_policy(None, server=url)
        monkeypatch.setenv("KRAAL_OPA_TOKEN", "sesame")
        assert load_policy(None, server=url + "/").decide(HIJACKED).decision == "ask"


@pytest.mark.parametrize("url", ["opa:8181", "ftp://opa", "http://me:secret@opa", "http://opa:x"])
def test_a_bad_address(url):
    with pytest.raises(PolicyError, match="is a URL such as"):
        load_policy(None, server=url)
