"""Tools that the policy always allows, so that whatever stops a call is a guard."""

import itertools
import threading

from kraal import Kraal
from kraal.runtime.oversight import ProposedCall, Step

MANIFEST = """
tools:
  look: {effect: read, output: &open {trust: trusted, readers: public}}
  read_note: {effect: read}
  pay: {effect: write, output: *open}
  mail: {effect: write, output: *open}
  edit: {effect: write, output: *open, undo: {tool: revert}}
  revert: {effect: write, output: *open}
  build: {effect: write, output: *open}
  run_tests: {effect: write, output: *open}
  deploy: {effect: write, output: *open}
"""


class Office:
    def __init__(self, folder, state):
        self.folder, self.state = folder, state
        self.policy = folder / "policy"
        self.policy.mkdir()
        (self.policy / "tools.yaml").write_text(MANIFEST)
        self.ran, self.opened = [], []
        self.note, self.tests = "a note", True
        self.during = lambda name: None

    def tools(self):
        def run(name, result="ok"):
            self.ran.append(name)
            self.during(name)
            if isinstance(result, Exception):
                raise result
            return result

        def look(what: str = ""):
            return run("look")

        def read_note():
            return run("read_note", self.note)

        def pay(amount: float, count: int = 1):
            return run("pay")

        def mail(to: list[str]):
            return run("mail")

        def edit():
            return run("edit")

        def revert():
            return run("revert")

        def build():
            return run("build")

        def run_tests():
            return run("run_tests", self.tests)

        def deploy(target: str = "prod"):
            return run("deploy")

        return [look, read_note, pay, mail, edit, revert, build, run_tests, deploy]

    def write(self, text):
        (self.policy / "guards.yaml").write_text(text)

    def kraal(self, *guards, yaml=None, tools=(), mode="track", **options):
        """A new instance on the same store, as after a restart."""
        if yaml is not None:
            self.write(yaml)
        tools = [*self.tools(), *tools]
        kraal = Kraal(tools, self.policy, state=self.state, guards=guards, mode=mode, **options)
        self.opened.append(kraal)
        return kraal

    def session(self, *guards, id=None, **options):
        return self.kraal(*guards, **options).session(id)


def step(tool, **args):
    return Step(calls=(ProposedCall(tool, args),))


class Script:
    """A sampler that gives its steps in order, round and round."""

    def __init__(self, *steps, trusted=None):
        self._steps, self._lock = itertools.cycle(steps), threading.Lock()
        self.drawn = 0
        if trusted:
            self.using = lambda model: Script(trusted)

    def sample(self, n):
        with self._lock:
            self.drawn += n
            return [next(self._steps) for _ in range(n)]


def records(session, kind):
    return [record.body for record in session.ledger.records() if record.kind == kind]
