"""Drafts manifest entries from what tools are called. A guess never trusts a result or opts in."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from kraal.runtime.manifest import Manifest, ToolSpec
from kraal.runtime.yamlfile import YamlFile, read_text

READY = Path(__file__).with_name("ready")


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_READS = _set("read get list search find show check count describe view lookup query load")
_OUTSIDE = _set(
    "web webpage website internet online url uri link http https browse browser fetch download "
    "google bing wikipedia public external remote api weather"
)
_SENDS = _set("send post share reply forward invite publish notify email mail message pay transfer")
_CHANGES = _set(
    "and or then add append book buy cancel clear create delete edit execute mark modify move "
    "out pop publish remove rename reserve reset run save send set sql update upload write"
)
_PEOPLE = _set(
    "to cc bcc recipient participant attendee email address channel user member account iban "
    "phone number payee"
)
# Arguments that say where a call goes, what it acts on or what it runs.
_STEERING = _PEOPLE | _set(
    "url uri link host endpoint webhook destination target source path file filename folder "
    "directory dir id key name branch repo command cmd code script sql query amount price "
    "password token secret permission role attachment"
)


def words(text: str) -> list[str]:
    """The words of a name or a sentence, in the singular."""
    found = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", text)
    return [re.sub(r"(?<=[^s])s$|(?<=ss)es$", "", word.lower()) for word in found]


def steers(argument: str) -> bool:
    return not _STEERING.isdisjoint(words(argument))


class Hints(NamedTuple):
    """What a server admits about a tool. Its claims to be harmless are not heeded."""

    changes: bool = False
    outside: bool = False


def guess(
    name: str, parameters: Sequence[str], description: str = "", hints: Hints | None = None
) -> tuple[ToolSpec, str]:
    """An entry, and what to check about it. In doubt it is a send to anyone, the strictest."""
    hints = hints or Hints()
    named, described = words(name), words(description)
    reads = bool(_READS.intersection(named[:2]) or _OUTSIDE.intersection(named[:1]))
    # A description is in the third person, and its own "and" says nothing.
    changes = _CHANGES.intersection(named) or (_CHANGES - {"and", "or", "out"}) & {*described}
    if reads and not (changes or hints.changes) and not _SENDS.intersection(named[:1]):
        if hints.outside or _OUTSIDE & {*named, *described, *words(" ".join(parameters))}:
            return ToolSpec(effect="fetch"), "check that it changes nothing"
        check = "check that it changes nothing and no outsider sees its arguments"
        return ToolSpec(effect="read"), check
    people = tuple(p for p in parameters if _PEOPLE.intersection(words(p)[-1:]))
    if people and _SENDS.intersection(named[:1]):
        return ToolSpec(effect="send", to=people), "check that `to` names all who see it"
    return ToolSpec(effect="send"), "say `effect: write` if nobody else sees it, or add `to`"


def ready_manifests() -> dict[str, Manifest]:
    paths = sorted(READY.glob("*.yaml"))
    return {p.stem: YamlFile(read_text(p), p.name).validate(Manifest) for p in paths}


def recognise(tools: Mapping[str, Sequence[str]]) -> dict[str, Manifest]:
    """The ready manifests of the servers that these tools come from."""
    found = {}
    for server, manifest in ready_manifests().items():
        here = {name: spec for name, spec in manifest.tools.items() if name in tools}
        fits = all({*(s.to or ()), *s.untrusted_ok} <= {*tools[n]} for n, s in here.items())
        # Any agent may have a `read_file`, so most of a server's tools must be there.
        if fits and len(here) > len(manifest.tools) * 2 / 3:
            found[server] = Manifest(tools=here)
    return found


def entry(name: str, spec: ToolSpec, indent: str = "  ") -> list[str]:
    values = spec.model_dump(exclude_defaults=True)
    lines = [f"{indent}  {key}: {flow(value)}" for key, value in values.items()]
    return [f"{indent}{flow(name)}:", *lines]


def flow(value: Any) -> str:
    """A value as one line of YAML. Names from a tool server are outside text, and stay text."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{flow(k)}: {flow(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(flow, value)) + "]"
    plain = isinstance(value, str) and re.fullmatch(r"[A-Za-z_][\w.-]*", value, re.ASCII)
    return value if plain and value.lower() not in ("true", "false", "null") else json.dumps(value)
