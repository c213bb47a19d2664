"""Runs the examples of each page, in order, in an empty folder.

A block with `title="path"` is written to that path. `python` blocks run as one script, `python
plan` blocks must be accepted by the plan language, and `sh run` blocks run in a shell.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from kraal.runtime.plan import Scope
from kraal.runtime.plan.host import Stop

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w+) *(.*?)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(page):
    return BLOCK.findall(page.read_text())


def runnable(page):
    return any((kind, info) in (("python", ""), ("sh", "run")) for kind, info, _ in blocks(page))


@pytest.mark.parametrize("page", list(filter(runnable, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    script = ["import pathlib as _pathlib, subprocess as _subprocess"]
    for kind, info, text in blocks(page):
        if title := re.search(r'title="(.+?)"', info):
            path = f"_pathlib.Path({title[1]!r})"
            script.append(f"{path}.parent.mkdir(parents=True, exist_ok=True)")
            script.append(f"{path}.write_text({text!r})")
        elif (kind, info) == ("python", ""):
            script.append(text)
        elif (kind, info) == ("sh", "run"):
            script.append(f"_subprocess.run(['bash', '-e', '-c', {text!r}], check=True)")
    (tmp_path / "page.py").write_text("\n".join(script))
    env = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "XDG_STATE_HOME": str(tmp_path / ".state"),
    }
    done = subprocess.run(
        [sys.executable, "page.py"],
        cwd=tmp_path,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode and "runs only in a sandbox" in done.stdout + done.stderr:
        pytest.skip("the page needs Docker or bubblewrap")
    assert done.returncode == 0, done.stdout + done.stderr


class NoTools:
    def call(self, *_):
        raise Stop

    extract = call

    def now(self):
        return 0.0


def test_plans_are_accepted():
    plans = [text for page in PAGES for _, info, text in blocks(page) if info == "plan"]
    assert plans
    for plan in plans:
        tools = dict.fromkeys(re.findall(r"(?<![\w.])([a-z]+_\w+)\(", plan), object)
        try:
            failure = Scope(tools).run(plan, NoTools()).failure
        except Stop:
            continue
        assert failure is None or failure.code != "refused", (plan, failure)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`.*?`", "", BLOCK.sub("", page.read_text()))
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
