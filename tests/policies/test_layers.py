"""Policies that extend others, and bundles."""

import gzip

import pytest
from opa_client.opa import OpaClient

from kraal.policies import check_tools, load_policy, policy_from_files
from kraal.policies.bundle import build_bundle
from kraal.runtime.errors import PolicyError
from tests.policies.helpers import action, free_port, need_opa, opa_server

CAP = 'package kraal\n{} contains "cap" if input.args.amount > {}\n'
FILES = {
    "base/tools.yaml": "user: [me]\ntools:\n  pay: {effect: write, typed_ok: true}\n"
    "  mail: {effect: send, to: [too]}",
    "base/guards.yaml": "# base",
    "base/cap.rego": CAP.format("deny", 1000),
    "prod/tools.yaml": "extends: ../base\ntools:\n  pay: {effect: write}",
    "prod/cap.rego": CAP.format("ask", 100),
}


@pytest.fixture
def repo(tmp_path):
    need_opa()
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path


def decisions(policy):
    return [policy.decide(action(amount=amount)).decision for amount in (1, 101, 1001)]


def test_an_environment_extends_a_base(repo):
    loaded = load_policy(repo / "prod")
    assert set(loaded.paths) == {repo / "prod", repo / "base"}
    for policy in (loaded, policy_from_files(loaded.files)):
        assert decisions(policy) == ["allow", "ask", "deny"]
        assert not policy.manifest.tools["pay"].typed_ok
        assert (policy.manifest.user, policy.files["guards.yaml"]) == (("me",), "# base")
    with pytest.raises(PolicyError, match=r"prod/\.\./base/tools\.yaml:4: mail has no argument"):
        check_tools(loaded, {"mail": ["to"]})


def test_an_environment_may_live_inside_its_base(repo):
    (repo / "prod").rename(repo / "base/prod")
    (repo / "base/prod/tools.yaml").write_text("extends: ..")
    assert decisions(load_policy(repo / "base")) == ["allow", "allow", "deny"]
    assert decisions(load_policy(repo / "base/prod")) == ["allow", "ask", "deny"]


@pytest.mark.parametrize(
    ("base", "message"),
    [(".", "circle"), ("../prod", "circle"), ("../bse", "no policy"), ("/a", "relative")],
)
def test_a_bad_base(repo, base, message):
    (repo / "prod/tools.yaml").write_text(f"extends: {base}")
    with pytest.raises(PolicyError, match=message):
        load_policy(repo / "prod")


def test_a_linked_file_is_protected_where_it_is(repo):
    (repo / "base/cap.rego").rename(repo / "shared.rego")
    (repo / "base/cap.rego").symlink_to(repo / "shared.rego")
    assert set(load_policy(repo / "base").paths) == {repo / "base", repo / "shared.rego"}


def test_both_engines_load_a_bundle(repo):
    bundle, policy = repo / "bundle.tar.gz", load_policy(repo / "prod")
    bundle.write_bytes(build_bundle(policy))
    assert load_policy(bundle).files == policy.files
    port = free_port()
    with opa_server("--bundle", str(bundle), port=port) as url:
        assert decisions(load_policy(bundle, server=url)) == ["allow", "ask", "deny"]
        with OpaClient(host="127.0.0.1", port=port) as client:
            assert not [name for name in client.get_policies_list() if name.startswith("kraal_")]


def test_a_damaged_or_edited_bundle_is_refused(repo):
    bundle, data = repo / "bundle.tar.gz", build_bundle(load_policy(repo / "prod"))
    bundle.write_bytes(data[:-100])
    with pytest.raises(PolicyError, match="is not a policy"):
        load_policy(bundle)
    bundle.write_bytes(gzip.compress(gzip.decompress(data).replace(b"> 1000\n", b"> 9000\n")))
    with pytest.raises(PolicyError, match="was edited"):
        load_policy(bundle)
