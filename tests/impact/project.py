"""A modest project, and a session on it that has no approver."""

import os
import random
import subprocess

from kraal import Kraal

SOURCES = [f"src/module_{n}.py" for n in range(6)]


def code(seed, lines=40):
    chance = random.Random(seed)
    return "".join(
        f"name_{chance.getrandbits(40):x} = call_{chance.getrandbits(40):x}({n})\n"
        for n in range(lines)
    )


class Project:
    def __init__(self, folder):
        self.root, self.folder, self.opened = folder / "project", folder, []
        self.write({path: code(path) for path in SOURCES} | {"README.md": "A project.\n"})

    def write(self, files):
        for path, text in files.items():
            (self.root / path).parent.mkdir(parents=True, exist_ok=True)
            (self.root / path).write_text(text)

    def git(self, *words):
        who = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
        done = subprocess.run(["git", *who, *words], cwd=self.root, env=env, capture_output=True)
        assert done.returncode in (0, 1), done.stderr
        return done.stdout.decode()

    def commit(self, *options):
        self.git("init", *options)
        self.git("add", "-A")
        self.git("commit", "-m", "Start")

    def session(self, *guards, id=None, **options):
        kraal = Kraal(workspace=self.root, state=self.folder / "state", guards=guards, **options)
        self.opened.append(kraal)
        return kraal.session(id)


def run(session, tool, *args):
    return session.run_plan(f"{tool}({', '.join(map(repr, args))})")


def verdict(session, tool, *args):
    """The status, or the rules that ask."""
    outcome = run(session, tool, *args)
    return {r.rule for r in outcome.request.reasons} if outcome.request else outcome.status


def numbers(session):
    verdicts = [record.body for record in session.ledger.records() if record.kind == "verdict"]
    return verdicts[-1]["numbers"]
