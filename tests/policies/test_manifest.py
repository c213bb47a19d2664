import re
from contextlib import nullcontext
from dataclasses import make_dataclass, replace

import pytest

from kraal.policies import check_fields, check_tools, load_policy, policy_from_files
from kraal.runtime.errors import PolicyError
from kraal.runtime.tools import Tool
from kraal.runtime.yamlfile import YamlFile

CLEAN = """\
tools:
  read_note:
    effect: read
    output: {trust: untrusted, readers: [sender, "group:team"]}
  send_email:
    effect: send
    to: [recipients]
    untrusted_ok: [subject, body]
    typed_ok: true
    undo: {tool: recall, args: {id: result.id}}
groups:
  team: [ann@corp.example, "+4420"]
"""
ANCHORED = """\
---
x-send: &send {effect: send, to: [recipients], typed_ok: no}
groups: {team: [ann@corp.example, +4420]}
user:
tools:
  read_note: {effect: &read read, output: {readers: [sender, group:team]}}
  send_email:
    typed_ok: yes
    <<: *send
    untrusted_ok:
    - subject
    - body
    undo: {tool: recall, args: {id: result.id}}
---
"""
TOOLS = {"read_note": ["name"], "send_email": ["recipients", "subject", "body"], "recall": ["id"]}


def policy(text):
    return policy_from_files({"tools.yaml": text})


@pytest.mark.parametrize("text", [CLEAN, "\ufeff" + CLEAN, CLEAN.replace("\n", "\r\n"), ANCHORED])
def test_a_manifest_loads_alike_however_it_is_saved(tmp_path, text):
    (tmp_path / "tools.yaml").write_bytes(text.encode())
    for path in (tmp_path, tmp_path / "tools.yaml"):
        assert load_policy(path).manifest == policy(CLEAN).manifest
    assert policy(CLEAN).manifest.tools["send_email"].to == ("recipients",)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "untrusted_ok",
            "untrusted_okay",
            "8: unknown key `untrusted_okay`. Did you mean `untrusted_ok`?",
        ),
        ("trust:", "trsut:", "4: unknown key `trsut`. Did you mean `trust`?"),
        ("tools:", "tool:", "1: unknown key `tool`. Did you mean `tools`?"),
        ("effect: send", "effect: Sned", "6: `effect` cannot be `Sned`. Did you mean `send`?"),
        (
            '[sender, "group:team"]',
            "privat",
            "4: `readers` cannot be `privat`. Did you mean `private`?",
        ),
        ("[sender,", "[7,", "4: `readers` must be text. Put `7` in quotes."),
        ("[recipients]", "recipients", "7: `to` must be a list. Write `[recipients]`."),
        ("[recipients]", "[]", "7: `to` is empty."),
        ("    effect: read\n", "", "2: `read_note` needs the key `effect`."),
        ("send_email:", "read_note:", "5: `read_note` is already on line 2."),
        ("group:team", "group:taem", "4: `groups` has no `taem`. Did you mean `team`?"),
        ("group:team", "groups:team", "4: unknown prefix `groups:`. Did you mean `group:`?"),
        ("result.id", "id", "10: `id` is not `result`"),
        ("    effect: read", "\teffect: read", "Use plain spaces"),
        ("typed_ok: true", "typed_ok: *yes", "9: no anchor `&yes`"),
        ("typed_ok: true", "typed_ok: !!python/name:os.system", "9: the tag"),
        ("typed_ok: true", "typed_ok: \x1b[2J", "9: a control character"),
        ("typed_ok: true", '"\\e[2J": 1', "unknown key `\\x1b[2J`"),
        ("groups:", "---\ngroups:", "a second document"),
        (CLEAN, "- a", "1: the file must hold `key: value` lines."),
    ],
)
def test_a_mistake_gets_its_line_and_a_fix(old, new, message):
    with pytest.raises(PolicyError, match=re.escape(message)) as raised:
        policy(CLEAN.replace(old, new))
    assert re.fullmatch(r"tools\.yaml:\d+: .*", str(raised.value))


BOMB = "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(30))
CHAIN = "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}]\n" for i in range(99))


@pytest.mark.parametrize("text", [BOMB, CHAIN, "[" * 500_000, "#" * 2_000_000], ids=len)
def test_limits(text):
    with pytest.raises(PolicyError, match=r"over the limit|nesting depth"):
        YamlFile(text, "f")


def test_only_plain_numbers_and_words_are_converted():
    data = YamlFile("on: [no, 007, 12:30, 2027-01-02, 1_000, 1e3, -0.5, True, ~, '1']", "f").data
    assert data == {"on": ["no", "007", "12:30", "2027-01-02", 1000, 1000.0, -0.5, True, None, "1"]}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("body]", "bdy]", "8: send_email has no argument `bdy`. Did you mean `body`?"),
        ("[recipients]", "[recipient]", "7: send_email has no argument `recipient`."),
        ("tool: recall", "tool: recal", "10: there is no tool `recal` to undo with."),
        ("{id: result.id}", "{di: result.id}", "10: recall has no argument `di`."),
        ("result.id", "args.subjct", "Did you mean `subject`?"),
        (
            "send_email:",
            "send_emial:",
            "5: there is no tool `send_emial`. Did you mean `send_email`?",
        ),
    ],
)
def test_names_are_checked_against_the_tools(old, new, message):
    with pytest.raises(PolicyError, match=re.escape(message)):
        check_tools(policy(CLEAN.replace(old, new)), TOOLS)


@pytest.mark.parametrize(
    ("output", "meant"),
    [
        ("{readers: [sendr]}", "sender"),
        ("{trusted_fields: [sender, id]}", "id_"),
        ("{id: id}", "id_"),
        ("{readers: [sender, folder, watchers], trusted_fields: [id_]}", None),
    ],
)
def test_fields_are_checked_against_the_declared_result(output, meant):
    def inbox(folder: str): ...

    mail = make_dataclass("Mail", ["id_", "sender", "folders"])
    tools = {"inbox": replace(Tool.from_function(inbox), returns=list[mail] | None)}
    loaded = policy(f"tools:\n  inbox:\n    effect: read\n    output: {output}")
    with pytest.raises(PolicyError, match=f"4: .* mean `{meant}`") if meant else nullcontext():
        check_fields(loaded, tools)


def test_one_policy_serves_several_agents():
    check_tools(policy(CLEAN), TOOLS)
    check_tools(policy(CLEAN), {"read_file": ["path"], "read_email": ["id"], "send_mms": []})


def test_a_folder_gives_its_policy_files_and_no_others(tmp_path):
    for name in ("tools.yaml", "guards.yaml", "README.md", ".draft.rego", ".compiled.json"):
        (tmp_path / name).write_text("# nothing")
    files = load_policy(tmp_path).files
    assert sorted(files) == [".compiled.json", "guards.yaml", "tools.yaml"]
    assert files[".compiled.json"] == load_policy(None).files[".compiled.json"]


@pytest.mark.parametrize("name", ["guards.yml", "guard.yaml", "Guards.yaml", "rules.rego.txt"])
def test_a_misnamed_file_is_not_ignored(tmp_path, name):
    (tmp_path / "tools.yaml").touch()
    (tmp_path / name).touch()
    with pytest.raises(PolicyError, match=r"would have no effect. Did you mean"):
        load_policy(tmp_path)


def test_a_missing_or_unreadable_policy(tmp_path):
    with pytest.raises(PolicyError, match="no policy"):
        load_policy(tmp_path / "absent")
    with pytest.raises(PolicyError, match=r"has no tools.yaml"):
        load_policy(tmp_path)
    (tmp_path / "tools.yaml").write_text(CLEAN, "utf-16")
    with pytest.raises(PolicyError, match="Save it as UTF-8"):
        load_policy(tmp_path)
