"""The host takes nothing on trust, even from the worker."""

import os

import pytest

from kraal.runtime.errors import SandboxError
from kraal.sandbox import Sandbox
from kraal.sandbox.inside import wire
from kraal.sandbox.transfer import Delta

FILE, FOLDER, LINK = 0o100644, 0o040755, 0o120777


def read(upper, *items, size=1):
    frames = []
    for path, mode, *target in items:
        frames.append((wire.ENTRY, wire.encode([path, mode, 0, *target])))
        frames += [(wire.DATA, b"x" * size), (wire.END, b"")] if mode == FILE else []
    upper.mkdir()
    Delta(lambda: upper).read(iter([*frames, (wire.END, b"")]).__next__, Sandbox(staged=10).limits)


@pytest.mark.parametrize(
    "items",
    [
        [("../outside/a", FILE)],
        [("OUTSIDE/a", FILE)],
        [("d", FOLDER), ("d/../../outside/a", FILE)],
        [("link", LINK, "OUTSIDE"), ("link/a", FILE)],
        [("link", LINK, "OUTSIDE"), ("link", FOLDER), ("link/a", FILE)],
        [("link", LINK, "OUTSIDE/a"), ("link", FILE)],
        [("d", FOLDER), ("d", LINK, "OUTSIDE"), ("d/a", FILE)],
        [("..", 0)],
    ],
)
def test_nothing_is_written_outside(tmp_path, items):
    (outside := tmp_path / "outside").mkdir()
    items = [[p.replace("OUTSIDE", str(outside)) if p == str(p) else p for p in i] for i in items]
    with pytest.raises((ValueError, FileExistsError)):
        read(tmp_path / "upper", *items)
    assert not os.listdir(outside)


def test_bytes_are_counted_on_the_host(tmp_path):
    read(tmp_path / "fits", ("a", FILE), ("b", FILE), size=5)
    assert (tmp_path / "fits/b").read_bytes() == b"xxxxx"
    with pytest.raises(SandboxError, match="wrote or moved over 10 bytes"):
        read(tmp_path / "over", ("a", FILE), ("b", FILE), size=6)
