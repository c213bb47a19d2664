"""A program is Rego compiled to WebAssembly, with all that is needed to run it again later."""

from __future__ import annotations

import json
import re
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
COMPILED = ".compiled.json"
"""The `Program` among a policy's files: a session keeps even the stock rules it began with."""
PACKAGE_LINE = re.compile(r"^[ \t]*package\s+(?=(\w+))", re.MULTILINE)
ENTRYPOINT = "kraal/main/verdict"

STOCK_ASKS = (
    "untrusted-argument",
    "selected-argument",
    "untrusted-author",
    "untrusted-link",
    "sensitive-data",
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
    """What is known of one custom rule without running it."""

    place: str
    name: str
    rule: str
    """What its reasons call it."""
    shape: str
    """The same for two rules that differ only in layout or in their message."""
    values: list[str | float]
    tools: list[str]
    """Those that it is for, if it says."""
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
    mentions: list[Mention] = field(default_factory=list)
    format: int = FORMAT

    @property
    def rules(self) -> list[str]:
        """The names that custom rules give themselves in their source."""
        return [mention["rule"] for mention in self.mentions]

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


def roots(modules: Mapping[str, str]) -> list[str]:
    """The first parts of the packages' names."""
    return sorted({root for text in modules.values() for root in PACKAGE_LINE.findall(text)[:1]})


def digest(files: dict[str, str]) -> str:
    return sha256(json.dumps(files, sort_keys=True).encode()).hexdigest()


@cache
def shipped() -> str:
    """The stock program, which needs no compiler."""
    return (STOCK / "compiled.json").read_text("utf-8")
