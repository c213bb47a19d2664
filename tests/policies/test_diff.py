from dataclasses import replace

import pytest

from kraal.policies import diff_policies, policy_from_files
from kraal.runtime.manifest import UNDECLARED
from tests.policies.helpers import UNTRUSTED, action, changing, need_opa

MANIFEST = """
user: [me]
groups: {team: [ann]}
tools:
  inbox: {effect: read, output: {trust: untrusted, readers: [sender], trusted_fields: [id]}}
  mail: {effect: send, to: [to, cc], untrusted_ok: [body], discloses: [file]}
  post: {effect: send, to: ["group:team"], store: chat}
  search: {effect: fetch}
  erase: {effect: write, sandbox: true}
  pay: {effect: write, selected_ok: [amount]}
"""
CAP = 'deny contains "Too much." if { input.tool == "pay"; input.args.amount > 1000 }'
BLOCK = 'bad := {"eve", "mal"}\ndeny contains "No." if { some r in input.audience; r.name in bad }'
MANY = 'ask contains "Many." if count({e | some e in input.change.entries; e.op == "delete"}) > 5'
SMALL = 'waive contains {"rule": "untrusted-argument"} if input.args.amount < 20'
ODD = 'ask contains "Odd." if { input.tool == "erase"; count(input.args.key) * 7 == 777 }'


def policy(manifest=MANIFEST, **files):
    return policy_from_files({"tools.yaml": manifest, **files})


def ruled(rules):
    need_opa()
    return policy(**{"rules.rego": f"package kraal\n{rules}"})


def directions(old, new):
    return {difference.looser for difference in diff_policies(old, new)}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("untrusted_ok: [body]", "untrusted_ok: [body, to]"),
        ("untrusted_ok: [body]", "untrusted_ok: [body], selected_ok: [cc]"),
        ("selected_ok: [amount]", "untrusted_ok: [amount]"),
        ("untrusted_ok: [body]", "untrusted_ok: [body], typed_ok: true"),
        ("[to, cc]", "[to]"),
        (", discloses: [file]", ""),
        ("effect: fetch", "effect: read"),
        ("effect: fetch", "effect: fetch, to: [query]"),
        ("sandbox: true", "sandbox: true, undo: {tool: pay}"),
        ("sandbox: true", "sandbox: true, secrets: [KEY]"),
        (", sandbox: true", ""),
        (", store: chat", ""),
        ("effect: read", "effect: read, urls_ok: true"),
        ("trust: untrusted", "trust: trusted"),
        ("[sender]", "public"),
        ("[sender]", "[sender, cc]"),
        ("[id]", "[id, subject]"),
        ("[ann]", "[ann, eve]"),
        ("[me]", "[me, eve]"),
        ("tools:", "tools:\n  new: {effect: read}"),
        ("tools:", "workspace: {trust: trusted}\ntools:"),
    ],
)
def test_a_manifest_edit_is_looser_one_way_and_not_the_other(old, new):
    strict, loose = policy(), policy(MANIFEST.replace(old, new))
    assert True in directions(strict, loose)
    assert directions(loose, strict) == {False}


def test_granting_the_shell_a_network_is_looser():
    online = MANIFEST + "  shell: {effect: write, network: [pypi.example]}"
    assert True in directions(policy(), policy(online))


@pytest.mark.parametrize(
    ("rule", "old", "new"),
    [(CAP, "1000", "1000.5"), (SMALL, "20", "21"), (BLOCK, '"eve", ', ""), (MANY, "5", "9")],
    ids=["cap", "waiver", "list", "change"],
)
def test_a_rule_edit_is_looser_one_way_and_not_the_other(rule, old, new):
    strict, loose = ruled(rule), ruled(rule.replace(old, new))
    assert directions(strict, loose) == {True}
    assert directions(loose, strict) == {False}


def test_an_edit_that_no_call_shows_counts_as_looser():
    [difference] = diff_policies(ruled(ODD), ruled(ODD.replace("777", "7777")))
    assert (difference.kind, difference.subject, difference.looser) == (
        "unjudged",
        "rules.rego:2",
        True,
    )
    guarded = policy(**{"guards.yaml": "budget: 5"})
    assert (directions(policy(), guarded), directions(guarded, policy())) == ({True}, {True})


def test_layout_and_wording_change_nothing():
    assert not diff_policies(ruled(CAP), ruled(CAP.replace("; ", "\n").replace("Too", "So")))
    assert not diff_policies(policy(), policy("# Notes\n" + MANIFEST.replace("to, cc", "cc, to")))


def test_recorded_calls_are_replayed():
    spec = policy().manifest.tools["pay"].model_dump()
    paid = action("pay", spec, {"amount": UNTRUSTED}, {"id": "pay#2", "session": "s"}, amount=5)
    written = replace(changing("a.txt"), tool="write_file", spec=UNDECLARED)
    loose = policy(MANIFEST.replace("selected_ok", "untrusted_ok"))
    found = [
        str(d) for d in diff_policies(policy(), loose, [paid, written]) if d.kind == "recorded"
    ]
    assert found == ["pay: pay#2 in s: ask -> allow (untrusted-argument amount)"]
