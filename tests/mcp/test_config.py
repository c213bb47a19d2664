import json

import pytest

from kraal.adapters.mcp.config import Entry, read_entries
from kraal.runtime.errors import UsageError

GIT = {"command": "uvx", "args": ["mcp-server-git", "--port", "80"], "env": {"DEBUG": "true"}}
CLEAN = json.dumps({"mcpServers": {"git": GIT}}, indent=2)


def read(folder, text, name="mcp.json"):
    (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return read_entries(folder / name)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "// mine\n" + CLEAN.replace('"true"', '"true", /* for now */'),
        CLEAN.replace('"80"', "80").replace('"true"', "true"),
        json.dumps({"servers": {"git": GIT | {"cwd": None, "autoApprove": []}}, "inputs": []}),
        json.dumps({"editor.fontSize": 12, "mcp": {"servers": {"git": GIT}}}),
        json.dumps({"git": GIT}),
        json.dumps({"mcpServers": {"git": GIT, "old": {"disabled": True, "url": "${UNSET}"}}}),
        json.dumps({"git": {"command": "uvx mcp-server-git --port 80", "env": GIT["env"]}}),
        CLEAN.replace("80", "${PORT}").replace("true", "${UNSET:-true}"),
        CLEAN.replace('"uvx"', '" uvx "'),
        CLEAN.replace("80", "${env:PORT}"),
    ],
)
def test_a_file_as_people_save_it(tmp_path, monkeypatch, text):
    monkeypatch.setenv("PORT", "80")
    assert read(tmp_path, text) == {"git": Entry(**GIT)}


def test_toml(tmp_path):
    text = f'[mcp_servers.git]\ncommand = "uvx"\nargs = {GIT["args"]}\nenv = {{DEBUG = true}}'
    assert read(tmp_path, text, "config.toml") == {"git": Entry(**GIT)}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "cannot be parsed"),
        ('{\n"mcpServers": {"a" {}}}', "line 2"),
        ('{"mcpServers": {"a": {"command": "x"}, "a": {"command": "y"}}}', "Duplicate"),
        ("[" * 100_000, "cannot be parsed"),
        ('{"mcpServer": {"a": {"command": "x"}}}', "no `mcpServers`"),
        ('{"mcpServers": {}}', "no server"),
        ('{"mcpServers": {"a": {"comand": "x"}}}', "server a: give either a `command` or a `url`"),
        ('{"mcpServers": {"a": {"command": "x", "args": "-v"}}}', "`args`"),
        ('{"mcpServers": {"a": {"url": "localhost:80"}}}', "http://"),
        ('{"mcpServers": {"a": {"command": "${input:key}"}}}', "input:key} is not set"),
        (CLEAN.encode("utf-16"), "Save it as UTF-8"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_mistake_is_named(tmp_path, text, said):
    with pytest.raises(UsageError, match=said):
        read(tmp_path, text)
