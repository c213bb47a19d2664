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
    folder, name = _server(), f"test_{secrets.token_hex(6)}"
    with psycopg.connect(_url(folder, "postgres"), autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
    return _url(folder, name)


def _url(folder, database):
    return f"postgresql://kraal@/{database}?host={folder}"


@functools.cache
def _server():
    """One server for each test process, on a socket in a folder of its own."""
    import psycopg

    found = [shutil.which("initdb"), *sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"))[::-1]]
    if not (initdb := next(filter(None, found), None)):
        pytest.skip("PostgreSQL is not installed")
    # Not under pytest's folder: a socket's path is short, and root's folders are closed to others.
    folder = tempfile.mkdtemp(prefix="kraal-pg-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    options = {"cwd": folder}
    if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
        nobody = pwd.getpwnam("nobody")
        os.chown(folder, nobody.pw_uid, nobody.pw_gid)
        options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
    create = [initdb, "-D", "data", "-U", "kraal", "-A", "trust", "-E", "UTF8", "--no-locale", "-N"]
    subprocess.run(create, check=True, stdout=subprocess.DEVNULL, **options)
    postgres = os.path.join(os.path.dirname(os.path.realpath(initdb)), "postgres")
    serve = [postgres, "-D", "data", "-k", folder, "-h", "", "-F"]
    server = subprocess.Popen(
        serve, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options
    )
    atexit.register(server.wait)
    atexit.register(server.send_signal, signal.SIGQUIT)
    deadline = time.monotonic() + 60
    while True:
        try:
            psycopg.connect(_url(folder, "postgres")).close()
            return folder
        except psycopg.OperationalError:
            if server.poll() is not None or time.monotonic() > deadline:
                raise
            time.sleep(0.05)
