"""A program is Rego compiled to WebAssembly, with all that is needed to run it again later."""

from __future__ import annotations

import json
import zlib
from base64 import b64decode, b64encode
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import TypedDict

from kraal.runtime.errors import PolicyError

FORMAT = 1
"""Covers this record and the shape of `input`. A later release must go on serving old formats."""

STOCK = Path(__file__).with_name("stock")
OURS = "kraal-stock/"
BRIDGE = OURS + "custom.rego"
ENTRYPOINT = "kraal/main/verdict"

STOCK_ASKS = (
    "untrusted-argument",
    "selected-argument",
    "untrusted-author",
    "private-argument",
    "private-context",
    "private-condition",
    "private-progress",
    "private-object",
    "undeclared-tool",
    "repeat",
    "tool-source",
    "host-file",
)
STOCK_RULES = (*STOCK_ASKS, "protected-path")


class Aborted(Exception):
    """Evaluation stopped with an error. The message is the engine's."""


class Mention(TypedDict):
    """The tools that one custom rule is for, if it says, and the arguments that it reads."""

    place: str
    tools: list[str]
    arguments: list[str]
    collections: list[str]
    """The arguments that it looks inside."""


@dataclass(frozen=True)
class Program:
    custom: str
    """The digest of the operator's Rego that it was built from."""
    modules: dict[str, str]
    """All its Rego, with the stock rules of the release that built it."""
    packed: str
    reads: list[str] = field(default_factory=list)
    """The parts of `input` that custom rules read, such as `args.amount`."""
    rules: list[str] = field(default_factory=list)
    """The names that custom rules give themselves in their source."""
    mentions: list[Mention] = field(default_factory=list)
    format: int = FORMAT

    @property
    def wasm(self) -> bytes:
        return zlib.decompress(b64decode(self.packed))

    def dumps(self) -> str:
        return json.dumps(asdict(self), indent=1, sort_keys=True) + "\n"

    @staticmethod
    def loads(text: str) -> Program:
        try:
            fields = json.loads(text)
            if fields["format"] <= FORMAT:
                return Program(**fields)
        except (ValueError, TypeError, KeyError):
            raise PolicyError("The compiled policy is damaged. Build it again.") from None
        raise PolicyError("This policy was compiled by a later release of Kraal. Upgrade Kraal.")


def pack(wasm: bytes) -> str:
    return b64encode(zlib.compress(wasm, 9)).decode()


def custom_rego(files: Mapping[str, str]) -> dict[str, str]:
    return {n: t for n, t in files.items() if n.endswith(".rego") and not n.endswith("_test.rego")}


def digest(files: dict[str, str]) -> str:
    return sha256(json.dumps(files, sort_keys=True).encode()).hexdigest()


@cache
def shipped() -> str:
    """The stock program, which needs no compiler."""
    return (STOCK / "compiled.json").read_text("utf-8")
