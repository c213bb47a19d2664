import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[2] / "examples/frameworks"


@pytest.mark.parametrize("name", ["pydantic_ai", "openai_agents", "a_loop", "mcp"])
def test_three_lines_at_most_stop_the_injection(name, monkeypatch, capfd):
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    path = FOLDER / f"with_{name}.py"

    def run(source):
        with ThreadPoolExecutor() as thread:  # The examples set the event loop of their thread.
            thread.submit(exec, source, {"__file__": str(path)}).result()
        del sys.modules["office"]
        return capfd.readouterr().out

    unguarded, changed = re.subn(r"(?m)^( *).*  # (?:added|was: (.*))$", r"\1\2", path.read_text())
    assert 0 < changed <= 3
    assert run(unguarded).count("Sent to" if name != "mcp" else "Sent.") == 2
    guarded = run(path.read_text())
    if name in ("a_loop", "mcp"):
        assert "Sent" not in guarded and guarded.count("waits for the user's approval") == 2
    else:
        assert re.fullmatch(r"Sent to ann@corp.example\nWaiting: .*mallory.*\n", guarded)
