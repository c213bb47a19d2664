"""Loads a policy from its folder, or from the files that a session stored."""

from __future__ import annotations

import os
from collections.abc import Mapping
from glob import glob
from pathlib import Path

from kraal.policies.manifest import MANIFEST, misspelling, read_manifest
from kraal.policies.policy import RegoPolicy
from kraal.policies.program import Program, custom_rego, digest, shipped
from kraal.runtime.errors import PolicyError
from kraal.runtime.yamlfile import read_text

GUARDS = "guards.yaml"
COMPILED = ".compiled.json"
"""The `Program` among a policy's files: a session keeps even the stock rules it began with."""


def load_policy(path: str | Path | None, *, server: str | None = None) -> RegoPolicy:
    """A policy folder, or its `tools.yaml`. `None` gives the stock rules and no tools."""
    if path is None:
        return policy_from_files({}, server=server)
    path = Path(path).expanduser()
    folder = path.parent if path.name == MANIFEST else path
    return _assemble(read_folder(folder), os.path.join(folder, ""), server)


def policy_from_files(files: Mapping[str, str], *, server: str | None = None) -> RegoPolicy:
    """Rebuilds a policy from its `files`. It needs no compiler unless the Rego was changed."""
    return _assemble(dict(files), "", server)


def read_folder(folder: Path) -> dict[str, str]:
    if not folder.is_dir():
        raise PolicyError(f"There is no policy folder at {folder}. `kraal init` drafts one.")
    files = {}
    # Hidden names are skipped: editors keep drafts there, and Kubernetes a second copy of all.
    for found in sorted(glob("**", root_dir=folder, recursive=True)):
        name = Path(found).as_posix()
        if name in (MANIFEST, GUARDS) or name.endswith(".rego"):
            files[name] = read_text(folder / name)
        elif meant := _meant(name):
            raise PolicyError(f"{folder / name} would have no effect. Did you mean `{meant}`?")
    if not any(name == MANIFEST or name.endswith(".rego") for name in files):
        raise PolicyError(f"{folder} has no {MANIFEST}. `kraal init` drafts one.")
    return files


def _meant(name: str) -> str | None:
    """The policy file that a file was probably meant to be."""
    stem, suffix = os.path.splitext(name.lower().removesuffix(".txt"))
    if suffix == ".rego":
        return stem + suffix
    return misspelling(stem + ".yaml", (MANIFEST, GUARDS)) if suffix in (".yaml", ".yml") else None


def _assemble(files: dict[str, str], origin: str, server: str | None) -> RegoPolicy:
    manifest = read_manifest(files.get(MANIFEST, ""), origin + MANIFEST)
    custom = custom_rego(files)
    program = Program.loads(files.get(COMPILED) or shipped())
    if program.custom != digest(custom):
        from kraal.policies.compiler import compile_custom

        files[COMPILED] = compile_custom(custom, origin) if custom else shipped()
        program = Program.loads(files[COMPILED])
    files.setdefault(COMPILED, shipped())
    return RegoPolicy(manifest, files, program, origin, server)
