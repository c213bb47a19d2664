"""Named images. Each is built here, from this machine's files."""

import io
import os
import re
import secrets
import shutil
import subprocess
import sys
import sysconfig
import tarfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from kraal.runtime.errors import SandboxError
from kraal.sandbox import Sandbox
from tests.sandbox.rig import Rig, need


@contextmanager
def image(with_python):
    need("docker")
    files = {f"/bin/{name}": shutil.which(name) for name in ("sh", "cat", "id")}
    if with_python:
        stdlib = Path(sysconfig.get_path("stdlib"))
        folders = ["", "lib-dynload", "collections", "ctypes", "encodings", "importlib", "json"]
        for folder in (*folders, "re", "logging", "pathlib", "string", "sysconfig", "urllib"):
            files |= {str(p): p for p in (stdlib / folder).glob("*.*") if p.is_file()}
        files[f"{sys.base_prefix}/bin/python3"] = os.path.realpath(sys.executable)
    native = [p for name, p in files.items() if "/bin/" in name or name.endswith(".so")]
    linked = subprocess.run(["ldd", *native], capture_output=True, text=True).stdout
    files |= {os.path.normpath(path): path for path in re.findall(r"(/\S+) \(0x", linked)}
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, source in files.items():
            entry = tarfile.TarInfo(name[1:])
            entry.mode, entry.size = 0o755, os.path.getsize(source)
            tar.addfile(entry, io.BytesIO(Path(source).read_bytes()))
    name = f"kraal-test:{secrets.token_hex(4)}"
    changes = [f"ENV PATH=/bin:{sys.base_prefix}/bin FROM_IMAGE=yes", "VOLUME /data", "USER 0"]
    words = ["docker", "import", *(f"--change={change}" for change in changes), "-", name]
    subprocess.run(words, input=archive.getvalue(), check=True, capture_output=True)
    try:
        yield name
    finally:
        subprocess.run(["docker", "rmi", name], check=True, capture_output=True)


def exercise(rig):
    def double(n: int) -> int:
        return 2 * n

    said = rig.shell("echo $FROM_IMAGE > b; cat a; id -u; (: > /data/x) 2>/dev/null || echo no")
    assert re.fullmatch(r"one\n[1-9]\d*\nno\n", said)
    assert (rig.root / "b").read_text() == "yes\n"
    assert rig.python("import os; print(os.path.exists('/usr/bin/env'))") == "False\n"
    assert rig.function(double)(n=2).value == 4
    capabilities = re.findall(r"Cap\w+:\s(\w+)", rig.shell("cat /proc/self/status /proc/1/status"))
    assert {int(value, 16) for value in capabilities[:5]} == {0}


def test_an_image_with_no_python_borrows_ours(workspace):
    with image(with_python=False) as name, Sandbox(image=name) as sandbox:
        exercise(rig := Rig(sandbox, workspace))
        assert not sandbox.no_overlay
        (rig.root / "old").mkdir()
        on_a_copy = "import os; os.rename('old', 'new'); print(os.getcwd(), os.getuid() > 0)"
        assert rig.python(on_a_copy) == f"{rig.root} True\n"


def test_an_engine_on_another_machine(workspace, monkeypatch):
    """Only the machine's name is made up. The container then has no mount from here."""
    here = os.uname()
    monkeypatch.setattr(os, "uname", lambda: os.uname_result((here[0], "elsewhere", *here[2:])))
    with image(with_python=True) as name, Sandbox(image=name) as sandbox:
        rig = Rig(sandbox, workspace)
        exercise(rig)
        assert "not on this machine" in "".join(sandbox.no_overlay.values())
        assert "/.kraal" not in rig.shell("cat /proc/self/mounts")


def test_a_name_that_is_no_image(workspace):
    with pytest.raises(SandboxError, match=r"^The image .* cannot be pulled"):
        Rig(Sandbox(need("docker"), image="Not An Image"), workspace).shell("ls")
