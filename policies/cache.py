"""Compiled policies, kept between runs. They are code, so only a private folder is believed."""

from __future__ import annotations

import os
import tempfile
from contextlib import suppress
from hashlib import sha256
from pathlib import Path


def cache_folder() -> Path:
    """Where compiled code is kept. No agent may write here."""
    base = os.environ.get("XDG_CACHE_HOME", "")
    return Path(base if os.path.isabs(base) else os.path.expanduser("~/.cache"), "kraal")


def private_folder() -> Path | None:
    """The cache, or `None` if it cannot be made or someone else could write to it."""
    folder = cache_folder()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder if _private(folder.stat()) else None
    except OSError:
        return None


def load(name: str) -> bytes | None:
    if not (folder := private_folder()):
        return None
    with suppress(OSError), open(folder / name, "rb") as file:
        checksum, data = file.read(32), file.read()
        if _private(os.fstat(file.fileno())) and checksum == _checksum(name, data):
            return data
    return None


def save(name: str, data: bytes) -> None:
    """Failing to save costs the next start some time and nothing else."""
    if folder := private_folder():
        with suppress(OSError), tempfile.TemporaryDirectory(dir=folder) as scratch:
            draft = Path(scratch, name)
            draft.touch(0o600)
            draft.write_bytes(_checksum(name, data) + data)
            draft.replace(folder / name)


def _checksum(name: str, data: bytes) -> bytes:
    return sha256(name.encode() + data).digest()


def _private(status: os.stat_result) -> bool:
    return os.name != "posix" or (status.st_uid == os.geteuid() and not status.st_mode & 0o022)
