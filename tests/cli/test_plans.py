"""`kraal run --plan`, and what all commands share."""

import json
import subprocess
import sys

import pytest

from kraal.adapters.cli import COMMANDS
from tests.cli.rig import HIJACKED, HOSTILE, SETUP, TOOLS, assert_inert, process
from tests.mcp import rig as mcp


def imported(*argv):
    command = [sys.executable, "-X", "importtime", "-m", "kraal", *argv]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return {line.split("|")[-1].strip().split(".")[0] for line in done.stderr.splitlines()}


def test_help_imports_nothing_heavy():
    assert imported("--help") & {"kraal", "pydantic", "rich", "yaml", "wasmtime"} == {"kraal"}


def test_a_plan_needs_no_framework(kraal):
    found = imported("run", "--plan", kraal.save("read_note()"), *SETUP)
    assert found & {"wasmtime", "langchain_core", "langgraph", "docker", "rich"} == {"wasmtime"}


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(kraal, command):
    done = kraal(command, "--help")
    assert (done.code, done.out.split()[:3]) == (0, ["usage:", "kraal", command])


def test_only_the_result_goes_to_standard_output(kraal):
    done = kraal.plan('print("sum")\n[chatter(), 2]')
    assert (done.code, done.out) == (0, "sum\n[1, 2]\n")
    assert_inert(done.err)


def test_a_result_is_inert_as_text_and_exact_as_json(kraal):
    assert_inert(kraal.plan("read_note()").out)
    done = kraal.plan("chatter()\nread_note()", "--json")
    assert done.out.isascii()
    assert (done.data["value"], done.data["label"]["level"]) == (HOSTILE, "untrusted")


@pytest.mark.parametrize(
    ("source", "value"), [('float("nan")', "NaN"), ("{(1, 2): 3}", "{(1, 2): 3}"), ("{2}", [2])]
)
def test_any_value_gives_valid_json(kraal, source, value):
    assert (
        json.loads(kraal.plan(source, "--json").out, parse_constant=pytest.fail)["value"] == value
    )


def test_exit_codes(kraal):
    assert kraal.plan("1 / 0").code == 1
    assert kraal.plan("import os").code == 1
    assert kraal.plan(HIJACKED).code == 4
    (kraal.folder / "plan.py").write_text('write_file("policy/tools.yaml", "")')
    assert kraal("run", "--plan", "plan.py", "--policy", "policy", "--workspace", ".").code == 3


@pytest.mark.parametrize(
    ("argv", "said"),
    [
        (["run"], "Say what to do"),
        (["run", "hello"], "--model"),
        (["run", " ", "--model", "openai:x"], "empty"),
        (["run", "hello", "--model", "nobody:x"], "Cannot use the model nobody:x"),
        (["run", "hello", "--model", "tools.py:nap"], "not a LangChain chat model"),
        (["run", "--plan", "missing.py"], "Cannot read missing.py"),
        (["run", "--plan", "latin.py"], "not UTF-8"),
        (["run", "--plan", "plan.py", "--tools", "missing.py"], "no file missing.py"),
        (["run", "--plan", "plan.py", "--tools", "broken.py"], "broken.py, line 2: ZeroDiv"),
        (["run", "--plan", "plan.py", "--tools", "plan.py"], "has no tools"),
        (["run", "--plan", "plan.py", "--tools", "tools.py:nop"], "does not define nop"),
        (["run", "--plan", "plan.py", "--policy", "missing"], "missing"),
        (["run", "--plan", "plan.py", "--workspace", "missing"], "not a folder"),
        (["run", "--resume"], "no session"),
        (["run", "--resume", "abc"], "no session 'abc'"),
        (["audit", "verify", "--state", "missing"], "no store in missing"),
        (["audit", "tail", "--since", "soon"], "such as 15m"),
        (["approvals", "approve"], "each take one id"),
        (["approvals", "approve", "abc"], "no request 'abc'"),
        (["stop", "abc"], "no session 'abc'"),
        (["rnu"], "invalid choice"),
    ],
)
def test_wrong_use_is_named(kraal, argv, said):
    kraal.save("1")
    (kraal.folder / "latin.py").write_bytes(b'"caf\xe9"')
    (kraal.folder / "broken.py").write_text("x = 1\nx / 0\n")
    done = kraal(*argv)
    assert (done.code, done.out) == (2, "")
    assert said in done.err
    assert "raceback" not in done.err
    assert not (kraal.folder / "missing").exists()


def test_files_as_windows_saves_them(kraal):
    for name, text in (("plan.py", "x = chatter()\nx + 1\n"), ("tools.py", TOOLS)):
        (kraal.folder / name).write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert kraal("run", "--plan", "plan.py", *SETUP).out == "2\n"


@pytest.mark.parametrize(
    ("ending", "spec", "expected"),
    [
        ("", "", {"one", "two", "three"}),
        ("TOOLS = [one]", "", {"one"}),
        ("__all__ = ['two']", "", {"two"}),
        ("pair = [one, two]", ":pair,_hidden", {"one", "two", "_hidden"}),
        ("RESOLVERS = {'members': one}", "", {"two", "three"}),
    ],
)
def test_which_names_of_a_file_are_tools(kraal, ending, spec, expected):
    from kraal.adapters.cli.toolfiles import load_tools
    from kraal.frameworks import as_tool

    (kraal.folder / "email.py").write_text(
        "from os import system\nfrom langchain_core.tools import tool\n"
        "def one(): ...\nasync def two(): ...\n@tool\ndef three(): 'Three.'\n"
        f"def _hidden(): ...\ndef main(): ...\nclass Record: ...\n{ending}"
    )
    assert {as_tool(tool).name for tool in load_tools([f"email.py{spec}"])[0]} == expected
    assert hasattr(sys.modules["email"], "message_from_string")


def test_changing_what_the_host_runs_asks(kraal):
    (kraal.project / "mine.py").write_text("import office_helper\ndef one(): ...\n")
    (kraal.project / "office_helper.py").write_text("")
    plan = kraal.save('write_file("office_helper.py", "x = 1")')
    done = kraal("run", "--plan", plan, "--tools", "project/mine.py", "--workspace", "project")
    assert (done.code, "tool-source" in done.err) == (4, True)


def test_the_workspace_cannot_supply_the_hosts_modules(kraal):
    (kraal.folder / "pydantic.py").write_text("raise SystemExit(9)")
    assert process("run", "--plan", "-").communicate("1 + 1") == ("2\n", "")


def test_tools_of_an_mcp_server(kraal):
    servers = mcp.servers_file(kraal.project)
    (kraal.folder / "policy/tools.yaml").write_text(mcp.MANIFEST)
    plan = kraal.save('time = get_time()\nwrite_file("servers.json", time)')
    done = kraal("run", "--plan", plan, "--mcp", servers, *SETUP[2:], "--json")
    assert [action["state"] for action in done.data["actions"]] == ["done", "waiting"]
    assert "tool-source" in done.data["message"]


def test_a_named_session_keeps_its_variables_and_options(kraal):
    kraal.plan("x = chatter()", "--session", "mine")
    assert kraal("run", "--plan", kraal.save("x + chatter()"), "--session", "mine").out == "2\n"
    done = kraal("run", "--plan", "plan.py", "--session", "mine", "--workspace", "policy")
    assert (done.code, "Leave out --workspace" in done.err) == (2, True)


def test_not_enforcing_is_loud(kraal):
    with pytest.warns(RuntimeWarning, match="NOT ENFORCING"):
        assert kraal.plan(HIJACKED, "--no-enforce").code == 0
    assert "NOT ENFORCED: it ran" in kraal("audit", "show").out


def test_a_closed_pipe_and_an_ascii_locale_are_no_errors(kraal, monkeypatch):
    kraal.plan(HIJACKED)
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    out, err = process("approvals").communicate()
    assert ("| Approve send_email#2?" in out, err) == (True, "")
    with process("audit", "tail") as reader:
        reader.stdout.close()
        assert reader.stderr.read() == ""
    assert reader.returncode == 141
