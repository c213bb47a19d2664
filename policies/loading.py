"""Loads a policy from its folder, from a bundle, or from the files that a session stored."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Mapping
from glob import glob
from pathlib import Path

from kraal.policies.manifest import MANIFEST, layers, misspelling, read_manifest
from kraal.policies.policy import RegoPolicy
from kraal.policies.program import COMPILED, Program, custom_rego, digest, shipped
from kraal.runtime.errors import PolicyError
from kraal.runtime.yamlfile import read_text

GUARDS = "guards.yaml"


def load_policy(path: str | Path | None, *, server: str | None = None) -> RegoPolicy:
    """A policy folder, its `tools.yaml` or a bundle. `None` gives the stock rules and no tools."""
    if path is None:
        return policy_from_files({}, server=server)
    path = Path(path).expanduser()
    if path.is_file() and path.name != MANIFEST:
        from kraal.policies.bundle import read_bundle

        return _assemble(read_bundle(path), f"{path}:", (path.resolve(),), server)
    folder = path.parent if path.name == MANIFEST else path
    origin = os.path.join(folder, "")
    files = _read_folder(folder)
    folders = [folder]
    for layer in layers(files, origin):
        if base := layer.base:
            folders.append(folder / base)
            inherited = _read_folder(folder / base)
            files |= {posixpath.normpath(f"{base}/{n}"): text for n, text in inherited.items()}
            if GUARDS in inherited:
                files.setdefault(GUARDS, inherited[GUARDS])
    # A file that is a link is edited where it leads.
    places = [*folders, *(folder / name for name in files if (folder / name).exists())]
    return _assemble(files, origin, _outermost(places), server)


def policy_from_files(files: Mapping[str, str], *, server: str | None = None) -> RegoPolicy:
    """Rebuilds a policy from its `files`. It needs no compiler unless the Rego was changed."""
    return _assemble(dict(files), "", (), server)


def own_files(folder: Path) -> list[str]:
    # Hidden names are skipped: editors keep drafts there, and Kubernetes a second copy of all.
    names = sorted(Path(found).as_posix() for found in glob("**", root_dir=folder, recursive=True))
    # A folder with a manifest of its own is another policy, such as one environment's.
    others = tuple(name.removesuffix(MANIFEST) for name in names if name.endswith(f"/{MANIFEST}"))
    return [name for name in names if not name.startswith(others)]


def _read_folder(folder: Path) -> dict[str, str]:
    if not folder.is_dir():
        raise PolicyError(f"There is no policy folder at {folder}. `kraal init` drafts one.")
    files = {}
    for name in own_files(folder):
        if name in (MANIFEST, GUARDS) or name.endswith(".rego"):
            files[name] = read_text(folder / name)
        elif meant := _meant(name):
            raise PolicyError(f"{folder / name} would have no effect. Did you mean `{meant}`?")
    if MANIFEST not in files and not custom_rego(files):
        inner = min(folder.glob(f"*/{MANIFEST}"), default=None)
        hint = f"Did you mean {inner.parent}?" if inner else "`kraal init` drafts one."
        raise PolicyError(f"{folder} has no {MANIFEST}. {hint}")
    return files


def _meant(name: str) -> str | None:
    """The policy file that a file was probably meant to be."""
    stem, suffix = os.path.splitext(name.lower().removesuffix(".txt"))
    if suffix == ".rego":
        return stem + suffix
    return misspelling(stem + ".yaml", (MANIFEST, GUARDS)) if suffix in (".yaml", ".yml") else None


def _outermost(places: list[Path]) -> tuple[Path, ...]:
    real = dict.fromkeys(place.resolve() for place in places)
    return tuple(place for place in real if real.keys().isdisjoint(place.parents))


def _assemble(
    files: dict[str, str], origin: str, paths: tuple[Path, ...], server: str | None
) -> RegoPolicy:
    manifest = read_manifest(files, origin)
    custom = custom_rego(files)
    program = Program.loads(files.setdefault(COMPILED, shipped()))
    if program.custom != digest(custom):
        from kraal.policies.compiler import compile_custom

        files[COMPILED] = compile_custom(custom, origin) if custom else shipped()
        program = Program.loads(files[COMPILED])
    return RegoPolicy(manifest, files, program, origin, paths, server)
