# ruff: noqa: E501
from pathlib import Path

import pytest

from kraal import Kraal
from kraal.policies import check_tools, policy_from_files
from kraal.policies.advice import OptIn, opted_in, rewrite
from kraal.policies.drafting import READY, Hints, guess, recognise
from kraal.policies.manifest import read_manifest
from kraal.runtime.manifest import ToolSpec
from kraal.runtime.tools import Tool
from kraal.runtime.yamlfile import YamlFile

SERVERS = YamlFile(Path(__file__).with_name("mcp_servers.yaml").read_text(), "").data


@pytest.mark.parametrize(
    ("name", "parameters", "description", "effect", "to"),
    [
        ("read_note", ["name"], "Read a note and return it.", "read", None),
        ("getReceivedEmails", [], "", "read", None),
        ("search_web", ["query"], "", "fetch", None),
        ("search", ["query"], "Searches the internet.", "fetch", None),
        ("get_page", ["url"], "", "fetch", None),
        ("get_or_create_user", ["name"], "", "send", None),
        ("get_unread_emails", [], "Returns them, and marks them as read.", "send", None),
        ("check_out", [], "", "send", None),
        ("frobnicate", ["to"], "", "send", None),
        ("send_email", ["recipients", "email_body", "cc"], "", "send", ("recipients", "cc")),
    ],
)
def test_a_guess_errs_on_the_strict_side(name, parameters, description, effect, to):
    assert guess(name, parameters, description)[0] == ToolSpec(effect=effect, to=to)


def test_a_servers_hints_only_tighten():
    assert guess("get_x", [], hints=Hints(changes=True))[0].effect == "send"
    assert guess("get_x", [], hints=Hints(outside=True))[0].effect == "fetch"
    assert guess("wipe", [], hints=Hints())[0].effect == "send"


@pytest.mark.parametrize("server", SERVERS)
def test_a_ready_manifest_covers_its_server(server):
    policy = policy_from_files({"tools.yaml": (READY / f"{server}.yaml").read_text()})
    check_tools(policy, SERVERS[server], complete=True)
    assert policy.manifest.tools.keys() == SERVERS[server].keys()
    assert list(recognise(SERVERS[server] | {"read_note": []})) == [server]
    assert not recognise({"read_file": ["path"], "fetch": ["id"]})


@pytest.mark.parametrize(
    ("server", "source", "tool", "args", "status"),
    [
        ("filesystem", "read_text_file", "search_files", {"pattern": "*.key"}, "done"),
        ("filesystem", "read_text_file", "write_file", {"path": "typed", "content": ""}, "waiting"),
        ("filesystem", "list_directory", "move_file", {"source": "a"}, "waiting"),
        ("git", "git_log", "git_show", {"revision": "abc"}, "done"),
        ("git", "git_log", "git_checkout", {"branch_name": "theirs"}, "waiting"),
        ("fetch", "fetch", "fetch", {"url": "typed", "start_index": 5000}, "done"),
        ("fetch", "fetch", "fetch", {"url": "https://e.example/?secret"}, "waiting"),
    ],
)
def test_a_ready_manifest_after_untrusted_data(tmp_path, server, source, tool, args, status):
    (tmp_path / "tools.yaml").write_text((READY / f"{server}.yaml").read_text())
    tools = [Tool(n, "", tuple(p), dict, dict, lambda **_: "") for n, p in SERVERS[server].items()]
    with Kraal(tools, tmp_path, state=tmp_path / "state", mode="track") as kraal:
        session = kraal.session()
        session.tell("Look at typed")
        assert session.call(source, {"url": "typed"} if source == "fetch" else {}).status == "done"
        assert session.call(tool, args).status == status


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "tools:\n  a:  # A\n    effect: send\n    untrusted_ok: [x]  # X\n\n  # B\n  b: {effect: read}",
            "tools:\n  a:  # A\n    effect: send\n    untrusted_ok: [x, y]  # X\n    typed_ok: true\n\n  # B\n  b: {effect: read}\n",
        ),
        (
            "tools:\n    a:\n        untrusted_ok:\n        - x\n        effect: send\nuser: [me]\n",
            "tools:\n    a:\n        untrusted_ok: [x, y]\n        effect: send\n        typed_ok: true\nuser: [me]\n",
        ),
        (
            "tools:\n  a: {effect: send}\n",
            "tools:\n  a:\n    effect: send\n    untrusted_ok: [y]\n    typed_ok: true\n",
        ),
        (
            "tools:\n  b: &b {effect: send}\n  a: *b\n",
            "tools:\n  b: &b {effect: send}\n  a:\n    effect: send\n    untrusted_ok: [y]\n    typed_ok: true\n",
        ),
    ],
)
def test_an_edit_keeps_the_rest_of_the_file(before, after):
    manifest = read_manifest({"tools.yaml": before}, "")
    wider = opted_in(manifest, [OptIn("a", "untrusted_ok", "y"), OptIn("a", "typed_ok")])
    assert rewrite(before, manifest, wider) == after


@pytest.mark.parametrize(
    "text", ["", "tools:", "tools: {}", "tools:\n b:\n  effect: read\nuser: [a]"]
)
def test_an_entry_is_added(text):
    manifest = read_manifest({"tools.yaml": text}, "")
    more = manifest.model_copy(
        update={"tools": manifest.tools | {"a: #\n": ToolSpec(effect="read")}}
    )
    assert read_manifest({"tools.yaml": rewrite(text, manifest, more)}, "").tools == more.tools
