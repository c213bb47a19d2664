"""Finds and runs the `opa` program, which compiles and tests Rego."""

from __future__ import annotations

import asyncio
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from kraal.policies.cache import cache_folder, private_folder
from kraal.runtime.errors import PolicyError

VERSION = "1.17.0"
TIMEOUT = 120


def find_opa() -> str:
    """The `opa` on PATH, or else the pinned one from conda-forge, installed on first use."""
    if found := shutil.which("opa"):
        return found
    if not (folder := private_folder()):
        raise PolicyError(
            f"Rego needs `opa`, and {cache_folder()} is not a private folder to install it in. "
            "Put `opa` on PATH, or make that folder yours alone (chmod 700)."
        )
    prefix = folder / f"opa-{VERSION}"
    if not (prefix / "bin").exists():
        # On a thread of its own, since the caller may be inside an event loop.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(_install, prefix).result()
    return str(prefix / "bin" / "opa")


def _install(prefix: Path) -> None:
    try:
        import rattler
    except ImportError:
        raise PolicyError(
            "Custom Rego needs the `opa` program. Put it on PATH, or `pip install 'kraal[opa]'`."
        ) from None

    async def install(target: Path) -> None:
        packages = await rattler.solve(
            ["conda-forge"], [f"opa =={VERSION}"], virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(packages, target, show_progress=False)

    with tempfile.TemporaryDirectory(dir=prefix.parent) as scratch:
        try:
            asyncio.run(install(Path(scratch, "opa")))
        except Exception as error:
            raise PolicyError(
                f"opa {VERSION} could not be installed from conda-forge: {error}. "
                "Check the network, or put `opa` on PATH."
            ) from error
        with suppress(OSError):  # Another process got there first.
            Path(scratch, "opa").rename(prefix)


@contextmanager
def scratch_folder(files: Mapping[str, str]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="kraal-rego-") as scratch:
        # Deep enough for the names of a policy that extends `../base`.
        folder = Path(scratch, *"_" * max((name.count("../") for name in files), default=0))
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            path = folder / name
            # To `opa`, a leading dash would be an option, and a colon a prefix for the data.
            if name.startswith(("/", "-")) or ":" in name:
                raise PolicyError(f"{name!r} cannot be the name of a Rego file. Rename it.")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())
        yield folder


def run_opa(folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            [find_opa(), *arguments],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=TIMEOUT,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise PolicyError(f"`opa {arguments[0]}` failed: {error}. Check `opa version`.") from None
