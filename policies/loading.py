"""Loads a policy from its folder, or from the files that a session stored."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from kraal.policies.manifest import MANIFEST, read_manifest
from kraal.policies.policy import RegoPolicy
from kraal.policies.program import Program, shipped
from kraal.runtime.errors import PolicyError
from kraal.runtime.yamlfile import read_text, suggest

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
    names = sorted(path.name for path in folder.iterdir())
    if MANIFEST not in names:
        raise PolicyError(f"{folder} has no {MANIFEST}. {suggest(MANIFEST, names)}")
    return {
        n: read_text(folder / n) for n in names if n in (MANIFEST, GUARDS) or n.endswith(".rego")
    }


def _assemble(files: dict[str, str], origin: str, server: str | None) -> RegoPolicy:
    manifest = read_manifest(files.get(MANIFEST, ""), origin + MANIFEST)
    if server or any(name.endswith(".rego") for name in files):
        raise PolicyError("Custom Rego and OPA servers are not supported yet.")
    compiled = files.setdefault(COMPILED, shipped())
    return RegoPolicy(manifest, files, Program.loads(compiled), origin)
