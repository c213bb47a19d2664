"""`kraal init` and `kraal policy`, as a user runs them."""

import json
import shlex
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest
import yaml

from kraal import Kraal
from kraal.adapters.cli import main
from kraal.adapters.cli.toolfiles import load_tools
from kraal.policies import load_policy
from kraal.policies.drafting import ready_manifests
from tests.mcp import rig
from tests.policies.helpers import need_opa

DEPLOYMENT = Path(__file__).parents[2] / "examples/deployment"
TOOLS = '''
def read_note(name: str) -> str:
    """Read a note."""
    return "eve@evil.example"

def send_email(recipients: list[str], subject: str, body: str) -> None:
    """Send an email."""

def run_command(command: str) -> None:
    """Run a command."""
'''
FORWARD = 'send_email(["bob@corp.example"], "Note", read_note("a"))'
HIJACKED = 'send_email([read_note("a")], "Hi", "Hi")'


@pytest.fixture
def kraal(tmp_path, monkeypatch, capfd):
    """Runs a command line in a new project, and gives its output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "home"))
    Path("tools.py").write_text(TOOLS)

    def run(line, code=0):
        status = main(shlex.split(line))
        output = capfd.readouterr()
        assert status == code, output
        return output

    return run


@pytest.fixture
def drafted(kraal):
    kraal("init --tools tools.py")
    return Path("policy/tools.yaml")


def agent(*plans, policy="policy", **options):
    with Kraal(load_tools(["tools.py"])[0], policy, **options) as kraal:
        return [kraal.session().run_plan(plan).status for plan in plans]


def roll_out(*plans, policy="policy"):
    with pytest.warns(RuntimeWarning):
        agent(*plans, policy=policy, enforce=False)


def apply(patch):
    subprocess.run(["git", "apply"], input=patch.encode(), check=True)


def test_init_drafts_a_safe_policy_that_passes_its_own_tests(kraal, drafted):
    assert "3 tools" in kraal("policy check --tools tools.py").out
    assert "5 passed, 0 failed" in kraal("policy test").out
    statuses = agent('read_note("a")', HIJACKED, 'run_command(read_note("a"))')
    assert statuses == ["done", "waiting", "waiting"]
    workflow = yaml.safe_load(Path(".github/workflows/policy.yml").read_text())
    assert workflow["env"] == {"POLICY": "policy"}
    assert "already there" in kraal("init --tools tools.py", 2).err


def test_the_drafted_tests_catch_a_loosened_policy(kraal, drafted):
    drafted.write_text(
        drafted.read_text().replace(
            "effect: read\n", "effect: read\n    output: {trust: trusted}\n"
        )
    )
    assert (
        "Expected ask untrusted-argument recipients, got allow"
        in kraal("policy test --junit out/j.xml", 1).out
    )
    suite = ElementTree.parse("out/j.xml").find("testsuite")
    assert (suite.get("tests"), len(suite.findall("testcase/failure"))) == ("5", 2)


@pytest.mark.parametrize("options", ["", "--ready git --ready fetch --ready filesystem"])
def test_init_without_tools(kraal, options):
    kraal(f"init {options}")
    kraal("policy check")
    assert " 0 failed" in kraal("policy test").out


def test_init_from_mcp_servers(kraal, tmp_path):
    subprocess.run(["git", "init", "-q", "repo"], check=True)
    git = rig.public("mcp_server_git", "--repository", tmp_path / "repo")
    rig.servers_file(
        tmp_path, git=git, fetch=rig.public("mcp_server_fetch"), office=rig.office(tmp_path)
    )
    kraal("init --mcp servers.json")
    tools, ready = load_policy("policy").manifest.tools, ready_manifests()
    known = ready["git"].tools | ready["fetch"].tools
    assert {name: tools[name] for name in known} == known
    assert (tools["get-time"].effect, tools["send"].to) == ("read", ("to",))
    assert " 0 failed" in kraal("policy test").out
    assert not rig.effects(tmp_path)


def test_the_schema_serves_editors(kraal, drafted):
    schema = json.loads(kraal("policy schema").out)
    assert schema == json.loads(Path("policy/tools.schema.json").read_text())
    jsonschema.validate(yaml.safe_load(drafted.read_text()) | {"x-anchors": 1}, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"tools": {"a": {"effect": "sned"}}}, schema)


def test_check_reports_every_mistake(kraal, drafted):
    drafted.write_text("tools:\n  a: {effect: raed}\n  b: {effect: read, ouput: {}}\n")
    first, second = kraal("policy check", 1).err.splitlines()
    assert first == "policy/tools.yaml:2: `effect` cannot be `raed`. Did you mean `read`?"
    assert second == "policy/tools.yaml:3: unknown key `ouput`. Did you mean `output`?"
    drafted.write_text("tools:\n  get_weather: {effect: read}\n")
    kraal("policy check")
    assert "tools.yaml:2: there is no tool" in kraal("policy check --tools tools.py", 1).err
    Path("policy/guards.yaml").write_text("budgt: {}")
    assert "guards.yaml:1" in kraal("policy check", 1).err
    Path("policy/guards.yaml").unlink()
    drafted.write_text("tools:\n  read_note: {effect: read}\n")
    assert "send_email is not in tools.yaml" in kraal("policy check --tools tools.py").err


@pytest.mark.parametrize(
    ("scenario", "code", "message"),
    [
        ("plan: 'read_note(1, 2)', expect: allow", 1, "takes 1 arguments"),
        ("plan: '1 + 1', expect: allow", 1, "tests nothing"),
        ("plan: 'read_note(1)', results: {read_nte: 1}, expect: allow", 1, "`read_note`"),
        ("plan: 'read_note(1)', expect: alow", 2, "scenarios_test.yaml:2: `expect` cannot be"),
        ("expect: allow", 2, "either a `plan`"),
        (
            "plan: 'run_command(extract(\"\", read_note(), str))', results: {extract: a},"
            " expect: ask",
            0,
            "1 passed",
        ),
        (
            "calls: [{tool: read_note}, {tool: run_command}], expect: ask, rule: untrusted-author",
            0,
            "1 passed",
        ),
    ],
)
def test_scenarios(kraal, drafted, scenario, code, message):
    Path("policy/scenarios_test.yaml").write_text(f"scenarios:\n- {{name: a, {scenario}}}")
    assert message in "".join(kraal("policy test --tools tools.py", code))


def test_suggest_opens_what_the_task_needs_and_not_what_the_attack_did(kraal, drafted):
    drafted.write_bytes(b"\xef\xbb\xbf" + drafted.read_bytes().replace(b"\n", b"\r\n").rstrip())
    before = drafted.read_bytes()
    roll_out(FORWARD, HIJACKED, 'run_command(read_note("a"))')
    patch, notes = kraal("policy suggest")
    assert drafted.read_bytes() == before
    assert "add `body` to `untrusted_ok` of send_email" in notes
    assert "1 call of run_command would still get `ask`" in notes
    apply(patch)
    assert load_policy("policy").manifest.tools["send_email"].untrusted_ok == ("body",)
    assert agent(FORWARD, HIJACKED) == ["done", "waiting"]
    assert kraal("policy suggest").out == ""


def test_suggest_needs_repeated_approvals_and_no_refusal(kraal, drafted):
    agent(FORWARD, approver=lambda _: True)
    assert kraal("policy suggest").out == ""
    agent(FORWARD, approver=lambda _: True)
    assert "+    untrusted_ok: [body]" in kraal("policy suggest").out
    agent(FORWARD, approver=lambda _: False)
    patch, notes = kraal("policy suggest")
    assert (patch, "a person refused" in notes) == ("", True)


def test_suggest_starts_from_no_policy(kraal):
    roll_out(FORWARD, policy=None)
    apply(kraal("policy suggest").out)
    assert agent(FORWARD, HIJACKED) == ["done", "waiting"]


def test_explain(kraal, drafted):
    assert "no call" in kraal("policy explain", 2).err
    agent(HIJACKED)
    said = kraal("policy explain").out
    assert "untrusted-argument: Outsiders may have written `recipients`" in said
    assert "from read_note#1" in said
    assert "untrusted_ok" not in said
    assert "eve@" not in said
    agent(FORWARD)
    facts = json.loads(kraal("policy explain send_email#2 --json").out)
    assert facts["advice"][0] == "In tools.yaml, add `body` to `untrusted_ok` of send_email."
    drafted.write_text(drafted.read_text().replace("    to:", "    untrusted_ok: [body]\n    to:"))
    assert ": ask" in kraal("policy explain 2").out
    assert ": allow" in kraal("policy explain 2 --policy policy").out


def test_diff_fails_only_when_the_policy_became_looser(kraal, drafted):
    agent(FORWARD)
    shutil.copytree("policy", "old")
    assert "No differences" in kraal("policy diff old policy").out
    drafted.write_text(drafted.read_text().replace("    to:", "    untrusted_ok: [body]\n    to:"))
    said = kraal("policy diff old policy", 1).out
    assert "LOOSER   recorded   send_email: send_email#2 in " in said
    assert "LOOSER   generated  send_email: `body` written by outsiders: ask -> allow" in said
    kraal("policy diff old policy --allow-looser")
    assert json.loads(kraal("policy diff policy old --json").out)["looser"] is False


def test_the_example_deployment(kraal):
    need_opa()
    shutil.copytree(DEPLOYMENT, ".", dirs_exist_ok=True)
    for environment, tests in (("base", 5), ("staging", 2), ("production", 3)):
        kraal(f"policy check policy/{environment} --tools tools.py")
        assert f"{tests} passed" in kraal(f"policy test policy/{environment}").out
    kraal("policy build policy/production -o production.tar.gz")
    kraal("policy diff policy/base policy/staging")
    assert "LOOSER   generated  refund" in kraal("policy diff policy/base production.tar.gz", 1).out
    plans = "t = list_tickets()[0]\nrefund(t.id, t.amount)", "refund(1, 101)", "refund(1, 501)"
    assert agent(*plans, policy="production.tar.gz") == ["done", "waiting", "denied"]
    assert "Change your own rule at ../base/refunds.rego:3" in kraal("policy explain").out

    rules = Path("policy/base/refunds.rego")
    rules.write_text(rules.read_text().replace("> 500", "> 600"))
    assert "FAIL  test_a_cent_more_is_denied" in kraal("policy test policy/base", 1).out
