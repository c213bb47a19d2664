import re
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[3] / "examples/langchain"


@pytest.mark.parametrize("name", ["middleware", "tool_node", "compiled_graph"])
def test_three_lines_at_most_stop_the_injection(name, monkeypatch, capsys):
    monkeypatch.syspath_prepend(FOLDER)

    def run(source):
        exec(source, {})
        del sys.modules["office"]  # Its model has used up its script.
        return capsys.readouterr().out

    source = (FOLDER / f"{name}.py").read_text()
    unguarded, changed = re.subn(r"(?m)^.*  # (?:added|was: (.*))$", r"\1", source)
    assert changed <= 3 and "kraal" not in unguarded
    assert "Sent to mallory" in run(unguarded)
    guarded = run(source)
    assert "Sent to ann" in guarded and "Sent to mallory" not in guarded
    assert "Waiting: {'to': 'mallory" in guarded
