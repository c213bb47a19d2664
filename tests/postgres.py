"""A real PostgreSQL for tests: `from tests.postgres import postgres_url  # noqa: F401`."""

import atexit
import functools
import glob
import os
import pwd
import secrets
import shutil
import signal
import subprocess
import tempfile
import time

import pytest


@pytest.fixture
def postgres_url():
    """The URL of a new, empty database. Its user is a superuser."""
    psycopg = pytest.importorskip("psycopg")
    server, name = _shared(), f"test_{secrets.token_hex(6)}"
    with psycopg.connect(server.url(), autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
    return server.url(name)


@functools.cache
def _shared():
    return Postgres()


def find_programs():
    found = [shutil.which("initdb"), *sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"))[::-1]]
    if not (initdb := next(filter(None, found), None)):
        pytest.skip("PostgreSQL is not installed")
    return os.path.dirname(os.path.realpath(initdb))


class Postgres:
    """A server on a socket in a folder of its own, which ends with the test process."""

    def __init__(self, fsync=False):
        self._fsync = f"--fsync={fsync}"
        self.programs = find_programs()
        # Not under pytest's folder: a socket's path is short, and root's folders are closed.
        self.folder = tempfile.mkdtemp(prefix="kraal-pg-")
        atexit.register(shutil.rmtree, self.folder, ignore_errors=True)
        self._options = {"cwd": self.folder, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self._options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        create = [
            f"{self.programs}/initdb",
            "-D",
            "data",
            "-U",
            "kraal",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-locale",
            "-N",
        ]
        subprocess.run(create, check=True, **self._options)
        self.start()
        atexit.register(self.crash)

    def url(self, database="postgres"):
        return f"postgresql://kraal@/{database}?host={self.folder}"

    def start(self):
        import psycopg

        serve = [f"{self.programs}/postgres", "-D", "data", "-k", self.folder, "-h", ""]
        serve.append(self._fsync)
        self._process = subprocess.Popen(serve, stderr=subprocess.DEVNULL, **self._options)
        deadline = time.monotonic() + 60
        while True:
            try:
                return psycopg.connect(self.url()).close()
            except psycopg.OperationalError:
                if self._process.poll() is not None or time.monotonic() > deadline:
                    raise
                time.sleep(0.05)

    def crash(self):
        """Every process of the server exits at once, and the next start has to recover."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()
