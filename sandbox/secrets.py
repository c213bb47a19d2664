"""Keeps the values that a tool was granted out of all that comes back from it.

It catches accidents, such as a printed environment or a logged request. Code that sets out to
disguise a secret can, so grant secrets to functions that you wrote.
"""

from __future__ import annotations

import base64
import json
import mmap
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import AnyStr
from urllib.parse import quote, quote_plus

from kraal.runtime.errors import NoSandboxError
from kraal.runtime.protocols import Staged
from kraal.sandbox.workspace.vetting import discarded


class Secrets:
    def __init__(self, names: Sequence[str]) -> None:
        if missing := [name for name in names if not os.environ.get(name)]:
            raise NoSandboxError(
                f"The tool is granted the secret {missing[0]}, which is not set. "
                "Set that environment variable, or take it out of the tool's `secrets`."
            )
        self.values = {name: os.environ[name] for name in names}
        self._forms = [(form, name) for name in names for form in _forms(self.values[name])]
        self._forms.sort(key=lambda entry: -len(entry[0]))

    def scrub(self, data: AnyStr) -> AnyStr:
        for form, name in self._forms:
            mark = f"[secret {name}]"
            if isinstance(data, str):
                data = data.replace(form, mark)
            else:
                data = data.replace(os.fsencode(form), mark.encode())
        return data

    def scrub_host(self, host: str) -> str:
        for form, name in self._forms:
            host = host.replace(form.lower(), f"[secret {name}]")
        return host

    def refuse_written(self, paths: Iterable[str], upper: str, root: str) -> None:
        """Any tool could read it back from the workspace, and to blank it would spoil the file."""
        for path in paths:
            full = f"{upper}/{path}"
            try:
                os.lstat(full)
                names = f"{path} {os.readlink(full) if os.path.islink(full) else ''}"
                leaked = self._found_in(full) - self._found_in(f"{root}/{path}")
            except FileNotFoundError:  # A socket, which is not kept.
                continue
            except PermissionError:
                discarded("it had secrets and left a file that cannot be read to check for them")
            if leaked or (self.scrub(names) != names and not os.path.lexists(f"{root}/{path}")):
                discarded("it wrote one of its secrets into the workspace. Keep such files in /tmp")

    def _found_in(self, path: str) -> set[str]:
        """The names of those in a file. Anything else, or nothing, at that path has none."""
        if os.path.islink(path) or not os.path.isfile(path) or not os.path.getsize(path):
            return set()
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            return {name for form, name in self._forms if data.find(os.fsencode(form)) >= 0}


class Scrubbed:
    """A diff also shows old lines, where a secret may have been all along."""

    def __init__(self, staged: Staged, secrets: Secrets) -> None:
        self.value, self.events, self.receipt = staged.value, staged.events, staged.receipt
        self.commit, self.discard, self.hold = staged.commit, staged.discard, staged.hold
        self.change = replace(staged.change, diff=lambda: secrets.scrub(staged.change.diff()))


def _forms(value: str) -> set[str]:
    """The value as it is, and as programs commonly write it."""
    raw = os.fsencode(value)
    forms = {value.strip(), json.dumps(value)[1:-1], repr(value)[1:-1], quote_plus(raw)}
    forms |= {quote(raw), quote(raw, safe=""), raw.hex()}
    # Base64 of a longer text, as in a Basic header: the part that the neighbours do not touch.
    for shift, skipped in enumerate((0, 2, 3)):
        encoded = base64.b64encode(bytes(shift) + raw).decode()
        core = encoded[skipped : (shift + len(raw)) * 4 // 3]
        forms |= {core, core.translate(str.maketrans("+/", "-_"))}
    forms |= set(re.split(r"\s*\n\s*", value))
    return {value, *(form for form in forms if len(form) >= 8)}
