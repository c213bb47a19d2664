"""A policy as one standard OPA bundle, which both an OPA server and Kraal can load."""

from __future__ import annotations

import gzip
import io
import json
import tarfile
import zlib
from pathlib import Path

from kraal.policies.policy import RegoPolicy
from kraal.policies.program import COMPILED, Program, digest, roots
from kraal.runtime.errors import PolicyError

MAX_BYTES = 64_000_000

# OPA passes over a file of this name. It holds `Policy.files`.
_FILES = "kraal.json"


def build_bundle(policy: RegoPolicy) -> bytes:
    program = policy.program
    manifest = {
        "revision": digest(dict(policy.files)),
        "roots": roots(program.modules),
        "rego_version": 1,
    }
    members = {
        ".manifest": json.dumps(manifest).encode(),
        "kraal/bundle/data.json": json.dumps({"digest": digest(program.modules)}).encode(),
        _FILES: json.dumps(dict(policy.files), sort_keys=True).encode(),
        **_compiled(program),
    }
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, data in sorted(members.items()):
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return gzip.compress(archive.getvalue(), mtime=0)


def read_bundle(path: Path) -> dict[str, str]:
    """The files of the policy that a bundle was built from. Nothing is unpacked to disk."""
    try:
        with gzip.open(path) as file:
            archive = file.read(MAX_BYTES)
        with tarfile.open(fileobj=io.BytesIO(archive), mode="r:") as tar:
            members = {
                member.name.removeprefix("./").lstrip("/"): data.read()
                for member in tar
                if member.isfile() and not member.issparse() and (data := tar.extractfile(member))
            }
        files: dict[str, str] = json.loads(members[_FILES])
        program = Program.loads(files[COMPILED])
    except (OSError, EOFError, zlib.error, tarfile.TarError, ValueError, KeyError, TypeError):
        raise PolicyError(
            f"{path} is not a policy. Give a folder, its tools.yaml, or a bundle of up to "
            f"{MAX_BYTES:,} bytes from `kraal policy build`."
        ) from None
    if {n: d for n, d in members.items() if n.endswith((".rego", ".wasm"))} != _compiled(program):
        raise PolicyError(f"{path} was edited after it was built. Run `kraal policy build` again.")
    return files


def _compiled(program: Program) -> dict[str, bytes]:
    modules = {name.replace("../", "_/"): text.encode() for name, text in program.modules.items()}
    return modules | {"policy.wasm": program.wasm}
