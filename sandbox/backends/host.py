"""A root file system that needs no registry: this machine's programs, and none of its data."""

from __future__ import annotations

import glob
import os
import sys
from collections.abc import Iterable
from pathlib import Path

from kraal.sandbox.backends import USER

_TOP = ("bin", "sbin", "lib", "lib32", "lib64", "libx32")
_PROGRAMS = (*_TOP, "libexec", "include", "share")
# What programs need to start. The rest of /etc names users, hosts, registries and keys.
_SETTINGS = (
    "alternatives", "crypto-policies", "fonts", "java*", "ld.so.cache", "localtime", "magic",
    "mime.types", "os-release", "perl", "pki/ca-trust", "pki/tls/certs", "protocols", "python3*",
    "services", "ssl/cert.pem", "ssl/certs", "ssl/openssl.cnf", "ca-certificates/extracted",
)  # fmt: skip
_PYTHON = ("bin", "lib", "lib64", "include", "ssl", "pyvenv.cfg")

PATH = f"{os.path.dirname(sys.executable)}:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/bin"
FILES = {
    "/etc/passwd": f"root:x:0:0::/:/bin/false\nagent:x:{USER[0]}:{USER[1]}:Agent:/tmp:/bin/sh\n",
    "/etc/group": f"root:x:0:\nagent:x:{USER[1]}:\n",
    "/etc/hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
}


def links() -> dict[str, str]:
    return {f"/{name}": os.readlink(f"/{name}") for name in _TOP if os.path.islink(f"/{name}")}


def site() -> list[str]:
    """Packages that were installed beside this Python and not in it, as by `pip --user`."""
    own = (sys.prefix + "/", sys.base_prefix + "/")
    return [p for p in sys.path if p.endswith("/site-packages") and not p.startswith(own)]


def mounts(extra: Iterable[str] = ()) -> list[str]:
    """The paths to show, read-only. Never all of /usr or of a prefix: projects live there too."""
    paths = {f"/{name}" for name in _TOP} - set(links())
    paths |= {f"{top}/{name}" for top in ("/usr", "/usr/local") for name in _PROGRAMS}
    paths |= {path for pattern in _SETTINGS for path in glob.glob(f"/etc/{pattern}")}
    paths |= {f"{prefix}/{name}" for prefix in _prefixes() for name in _PYTHON}
    paths |= {"/nix/store", *site(), *extra}
    return sorted(
        path
        for path in paths
        if os.path.exists(path) and paths.isdisjoint(map(str, Path(path).parents))
    )


def _prefixes() -> set[str]:
    """Each installation that the way to the interpreter leads through."""
    prefixes, program = {sys.prefix, sys.base_prefix}, Path(sys.executable)
    while program.is_symlink():
        program = Path(os.path.normpath(program.parent / program.readlink()))
        prefixes.add(str(program.parent.parent))
    prefixes.add(str(program.resolve().parent.parent))
    return prefixes - {"/", "/etc", "/usr", "/usr/local"}


def guest_python(under: str) -> tuple[list[str], list[str]]:
    """How to run this Python in an image that has none: what to mount `under`, and a command."""
    with open("/proc/self/maps") as maps:
        loaded = {line.split(maxsplit=5)[-1].strip() for line in maps if " /" in line}
    loader = next(path for path in loaded if os.path.basename(path).startswith("ld-"))
    prefix = os.path.realpath(sys.base_prefix)
    folders = [f"{prefix}/lib", f"{prefix}/lib64", os.path.dirname(loader)]
    folders = [folder for folder in dict.fromkeys(folders) if os.path.isdir(folder)]
    program = os.path.realpath(sys.executable)
    path = ":".join(under + folder for folder in folders)
    return [*folders, program], [under + loader, "--library-path", path, under + program]
