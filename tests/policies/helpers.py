import socket
import subprocess
import time
from contextlib import contextmanager

import pytest

from kraal.policies import policy_from_files
from kraal.policies.opa import find_opa
from kraal.runtime.actions import Action, Change, Entry, Recipient
from kraal.runtime.errors import PolicyError
from kraal.runtime.labels import TRUSTED, Label, Level
from kraal.runtime.manifest import ToolSpec

UNTRUSTED = Label(["read_mail#1"], Level.UNTRUSTED, [])


def need_opa():
    try:
        return find_opa()
    except PolicyError as error:
        pytest.skip(str(error))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def opa_server(*arguments, port=None):
    """A real `opa run --server` on loopback."""
    port = port or free_port()
    command = [need_opa(), "run", "--server", "--skip-version-check", "--log-level=error"]
    with subprocess.Popen([*command, f"--addr=127.0.0.1:{port}", *arguments]) as process:
        try:
            while True:
                assert process.poll() is None
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.02)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def custom(rules, server=None, **files):
    need_opa()
    files = {f"{name}.rego": text for name, text in files.items()}
    return policy_from_files({"rules.rego": f"package kraal\n{rules}\n", **files}, server=server)


def action(tool="pay", spec=None, labels=None, facts=None, **args):
    """A call whose arguments are trusted unless `labels` says otherwise."""
    spec = ToolSpec(**(spec or {"effect": "write"}))
    audience = None
    if spec.to:
        audience = tuple(Recipient(args[name], name, (name,)) for name in spec.to)
    labels = dict.fromkeys(args, TRUSTED) | (labels or {})
    return Action(tool, spec, args, labels, **{"audience": audience, **(facts or {})})


def changing(*entries):
    entries = tuple(Entry(e, "add") if isinstance(e, str) else e for e in entries)
    return action("shell", facts={"staged": True, "undoable": True, "change": Change(entries, "")})


def rules(verdict):
    return {(reason.rule, reason.argument) for reason in verdict.reasons}
