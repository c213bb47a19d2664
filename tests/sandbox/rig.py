"""Calls the sandbox's tools as the gate does, and allows everything."""

import os
import shutil
import subprocess
import time
from functools import cache
from pathlib import Path

import pytest

from kraal.runtime.manifest import Output, ToolSpec
from kraal.runtime.tools import Tool
from kraal.sandbox import code_tools, sandboxed


@cache
def works(backend):
    command = {"docker": ["docker", "info"], "bubblewrap": ["bwrap", "--bind", "/", "/", "true"]}
    words = command[backend]
    return shutil.which(words[0]) and not subprocess.run(words, capture_output=True).returncode


def need(backend):
    if not works(backend):
        pytest.skip(f"{backend} does not work here")
    return backend


class Rig:
    def __init__(self, sandbox, workspace):
        self.sandbox, self.workspace = sandbox, workspace
        self.root = workspace and workspace.root

    def stage(self, source, tool="shell", parts=False, **grants):
        specs = {tool: ToolSpec(effect="write", **grants)}
        found = {t.name: t for t in code_tools(self.sandbox, self.workspace, Output(), specs)}[tool]
        return found.stager.stage(found.validate({found.parameters[0]: source, "parts": parts}))

    def shell(self, command, **options):
        staged = self.stage(command, **options)
        staged.commit()
        return staged.value

    def python(self, code, **options):
        return self.shell(code, tool="python", **options)

    def function(self, function, **grants):
        """Gives a function that stages a call."""
        spec = ToolSpec(effect="write", sandbox=True, **grants)
        tool = sandboxed(Tool.from_function(function), spec, self.sandbox, self.workspace)
        return lambda **args: tool.stager.stage(tool.validate(args))


def containers(owner=None):
    words = ["docker", "ps", "-aq", f"--filter=label=kraal.owner={owner or os.getpid()}"]
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout.split()


def processes(word):
    """Those on this machine, sandboxed or not, with this word in their command line."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            if word.encode() in (folder / "cmdline").read_bytes().split(b"\0"):
                found.append(int(folder.name))
        except OSError:
            pass
    return found


def sleeper():
    """A number of seconds that no other process will have on its command line."""
    return f"600.{int.from_bytes(os.urandom(6))}"


def until(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result
