"""What Kraal itself parses. A target takes any bytes, and raises nothing if all is well."""

import json
import re
import tempfile
from contextlib import suppress
from datetime import date
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

from kraal.guards.loading import GuardsFile
from kraal.policies.manifest import read_manifest
from kraal.runtime.errors import PolicyError, SandboxError
from kraal.runtime.handles import expand
from kraal.runtime.labels import PRIVATE, Label, Labelled, Level
from kraal.runtime.outcomes import Outcome, of_run
from kraal.sandbox.inside import tree, wire
from kraal.sandbox.limits import Limits
from kraal.sandbox.transfer import Delta
from kraal.sandbox.worker import Job, Worker
from tests.plan import test_cases, test_python
from tests.plan.world import ALPHA, World, mails

ROOT = Path(__file__).parents[2]
LIMITS = Limits(timeout=1, memory=10**6, processes=1, output=100, staged=10**4, tmp=10**4)
HIDDEN = "zq7hidden"


def plan(data):
    source = data.decode(errors="replace")
    world = World(ALPHA | {"t": HIDDEN}, steps=20_000, memory_bytes=20_000_000, seconds=1)
    outcome, _ = of_run(world.run(source), 1)
    assert HIDDEN in source or HIDDEN not in outcome.for_model


def manifest(data):
    with suppress(PolicyError):
        read_manifest({"tools.yaml": data.decode(errors="replace")}, "policy/")


def shield(data):
    with suppress(PolicyError):
        file = GuardsFile(data.decode(errors="replace"), "guards.yaml", [])
        # Other kinds import whatever module they name.
        for kind in {"shield", "budget", "risk"}.intersection(file.kinds):
            file.build(kind)
        file.check_names({"deploy": ["target"], "run_tests": None, "edit": ["path"]})


def reply(data):
    """Each line is a frame from a sandbox: a letter for its kind, and then its body."""
    frames = ((ord(line[:1]) % 12, line[1:]) for line in data.split(b"\n") if line)

    def receive():
        for frame in frames:
            return frame
        raise ConnectionError

    worker = Worker.__new__(Worker)
    worker.line = SimpleNamespace(receive=receive, allow=float, write=len, hang_up=list)
    worker._limits, worker._mirror = LIMITS, None
    with tempfile.TemporaryDirectory() as folder:
        upper = Path(folder, "upper")
        upper.mkdir()
        with suppress(SandboxError):
            worker.run(Job("shell", b""), Delta(str(upper)), [].append)
        assert list(Path(folder).iterdir()) == [upper]
        tree.remove(str(upper))


def handle(data):
    label = Label(["read_note#1"], Level.UNTRUSTED, PRIVATE)
    values = [mails(), {"a": [1, {date(2024, 1, 1): b"\xff"}], "b": {2}}, "\x1b[2J{{result_1}}"]
    outcomes = [Outcome("done", each, label, printed=Labelled("\x1b", label)) for each in values]
    text = data.decode(errors="replace").replace("\x1b", "")
    assert "\x1b" not in expand(text, dict(enumerate(outcomes, 1)).get)


def frames(*frames):
    return "\n".join(chr(kind + 72) + json.dumps(body) for kind, body in frames)


def in_docs(name):
    pages = "".join(page.read_text() for page in sorted(ROOT.glob("docs/*.md")))
    return re.findall(rf'(?s)```yaml title="[^"]*{name}"\n(.*?)```', pages)


class Target(NamedTuple):
    run: object
    seeds: list[str]


_REPLY = frames(
    (wire.STDOUT, "text"),
    (wire.EXITED, [0, True]),
    (wire.ENTRY, ["d", 0o40755, 1, "", False]),
    (wire.ENTRY, ["d/f", 0o100644, 1, "", True]),
    (wire.DATA, "content"),
    (wire.END, ""),
    (wire.ENTRY, ["link", 0o120777, 1, "d", False]),
    (wire.ENTRY, ["gone"]),
    (wire.END, ""),
)
_PLANS = [*test_python.PLANS, *test_python.PROGRAMS, *(case["plan"] for case in test_cases.CASES)]
TARGETS = {
    "plan": Target(plan, _PLANS),
    "manifest": Target(manifest, in_docs("tools.yaml")),
    "shield": Target(shield, in_docs("guards.yaml")),
    "reply": Target(reply, [_REPLY, frames((wire.STOPPED, "memory"))]),
    "handle": Target(handle, ["{{result_1[0].body}} {{printed_3}}", "{{ result_2['a'][-1] }}"]),
}
