"""Generated calls that probe each opt-in of a manifest and each threshold of custom rules."""

from __future__ import annotations

import random
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from kraal.policies.manifest import SANDBOXED
from kraal.policies.policy import RegoPolicy
from kraal.policies.program import Mention
from kraal.runtime.actions import Action, Change, Entry, Recipient
from kraal.runtime.labels import PRIVATE, TRUSTED, Label, Level
from kraal.runtime.manifest import GROUP, RESOLVER, UNDECLARED, Manifest, ToolSpec

Probe = tuple[str, Action]
"""What is special about a call, in words, and the call."""

SOMEONE = "someone@elsewhere.example"
RANDOM_CALLS = 300

_OPS: tuple[Literal["add", "modify", "delete"], ...] = ("add", "modify", "delete")
_WRITTEN = Label(level=Level.UNTRUSTED)
_BOTH = Label(level=Level.UNTRUSTED, readers=PRIVATE)
_LABELS = {
    "written by outsiders": _WRITTEN,
    "picked by outsiders": Label(level=Level.SELECTED),
    "private": Label(readers=PRIVATE),
    "private and written by outsiders": _BOTH,
}


def under(manifest: Manifest, action: Action) -> Action:
    """The call as the gate would have described it under another manifest.

    Its labels stay as they were, and so do the names that resolvers gave.
    """
    spec = manifest.tools.get(action.tool) or _unlisted(action)
    people: list[Recipient] = []
    for via in spec.to or ():
        if via.startswith(GROUP):
            people += [Recipient(name, via) for name in manifest.groups[via.removeprefix(GROUP)]]
        elif via.startswith(RESOLVER):
            given = [r for r in action.audience or () if r.via == via]
            known = via in (action.spec.to or ()) and action.audience is not None
            people += given if known else [Recipient(SOMEONE, via, tuple(action.labels))]
        else:
            value = action.args.get(via)
            names = value if isinstance(value, list | tuple | set) else [value]
            people += [Recipient(str(name), via, (via,)) for name in names if name is not None]
    people = [person for person in people if person.name not in manifest.user]
    people += [Recipient(host, "network") for host in spec.network]
    shown = [*spec.discloses, *(["workspace"] if spec.network and action.staged else [])]
    bits = manifest.untrusted_bits
    return replace(
        action,
        spec=spec,
        declared=spec is not UNDECLARED,
        audience=tuple(people) if spec.to or spec.network else None,
        disclosed={name: action.disclosed.get(name, _BOTH) for name in shown},
        found=action.found.intersection(spec.found_ok),
        linked=action.linked if spec.no_links else frozenset(),
        undoable=not spec.network and (action.undoable if action.staged else bool(spec.undo)),
        bits=action.bits._replace(accepted=bits) if action.bits and bits else None,
    )


def _unlisted(action: Action) -> ToolSpec:
    """Kraal's own tools are declared with no entry. Those that are staged write; the rest read."""
    if action.declared and (action.spec is UNDECLARED or action.tool in SANDBOXED):
        return ToolSpec(effect="write" if action.staged else "read")
    return UNDECLARED


def probes(policies: Sequence[RegoPolicy], tools: Mapping[str, Sequence[str]]) -> Iterator[Probe]:
    mentions = [mention for policy in policies for mention in policy.program.mentions]
    names = [name for policy in policies for name in policy.manifest.tools]
    names += [*tools, *(name for mention in mentions for name in mention["tools"])]
    for tool in dict.fromkeys(names):
        specs = [policy.manifest.tools.get(tool, UNDECLARED) for policy in policies]
        rules = [m for m in mentions if tool in (m["tools"] or [tool])]
        to = [via for spec in specs for via in spec.to or () if ":" not in via]
        read = [name for rule in rules for name in rule["arguments"]]
        opted = [n for s in specs for n in (*s.untrusted_ok, *s.selected_ok, *s.discloses)]
        arguments = list(dict.fromkeys(tools.get(tool) or [*to, *opted, *read, "any_other"]))
        lists = {name for rule in rules for name in rule["collections"]}
        args = {name: [SOMEONE] if name in lists else SOMEONE for name in to}
        own = tool in SANDBOXED
        labels = dict.fromkeys(arguments, TRUSTED)
        plain = Action(tool, UNDECLARED, args, labels, declared=own, staged=own, undoable=own)
        plain.disclosed = labels | {"workspace": TRUSTED}
        situations = list(_situations(plain))
        yield from situations
        if rules:
            varied = [name for name in arguments if name in read or name in to]
            yield from _with_values(situations, varied, _values(rules), names)
    yield from _changes(_values([mention for mention in mentions if not mention["arguments"]]))


def _situations(plain: Action) -> Iterator[Probe]:
    def labelled(**labels: Label) -> Action:
        return replace(plain, labels={**plain.labels, **labels})

    yield "every argument trusted", plain
    for name in plain.labels:
        for words, label in _LABELS.items():
            yield f"`{name}` {words}", labelled(**{name: label})
        url = replace(labelled(**{name: _BOTH}), args={**plain.args, name: "https://a.example"})
        yield f"`{name}` a URL from private, untrusted data", url
        for other in sorted(plain.labels.keys() - {name}):
            pair = {name: _LABELS["picked by outsiders"], other: _LABELS["private"]}
            yield f"`{name}` picked by outsiders and `{other}` private", labelled(**pair)
    yield "showing private objects", replace(plain, disclosed={})
    yield "under a private condition", replace(plain, control=_BOTH)
    yield "after private data could have stopped the plan", replace(plain, progress=_BOTH)
    yield "repeated after a repair", replace(plain, repeat=True)
    for words, seen in (("untrusted", _WRITTEN), ("private, untrusted", _BOTH)):
        labels = dict.fromkeys(plain.labels, seen)
        tracked = replace(plain, mode="track", author=seen, labels=labels)
        yield f"in track mode after {words} data", tracked
        typed = replace(tracked, typed=frozenset(labels))
        yield f"in track mode after {words} data, with values that the user typed", typed


def _with_values(
    situations: list[Probe], arguments: list[str], values: list[Any], tools: list[str]
) -> Iterator[Probe]:
    def probe(situation: Probe, args: dict[str, Any]) -> Probe:
        words, action = situation
        shown = "".join(f"{name}={value!r}, " for name, value in args.items())
        return shown + words, replace(action, args={**action.args, **args})

    for name in arguments:
        own = [s for s in situations if s[0] in (f"`{name}` {words}" for words in _LABELS)]
        for value in values:
            yield from (probe(situation, {name: value}) for situation in (situations[0], *own))
    for source in dict.fromkeys(tool for tool in tools if tool in values):
        labels = dict.fromkeys(situations[0][1].labels, Label([f"{source}#1"]))
        yield f"arguments from {source}", replace(situations[0][1], labels=labels)
    rng = random.Random(0)
    for _ in range(RANDOM_CALLS if arguments else 0):
        situation = rng.choice([situations[0], rng.choice(situations)])
        yield probe(situation, {name: rng.choice(values) for name in arguments})


def _values(rules: list[Mention]) -> list[Any]:
    """Values at, and to each side of, the literals in the rules."""
    literals = [value for rule in rules for value in rule["values"]]
    numbers = sorted({0, *(v for v in literals if not isinstance(v, str))})
    words = sorted({re.sub(r"\*+", "x", v).strip("^$") for v in literals if isinstance(v, str)})
    near = [n + step for n in numbers for step in (0, 1, -1, 0.5, -0.5)]
    texts = ["x", *(text for word in words for text in (word, f"x{word}", f"{word}x"))]
    lengths = [n for n in near if type(n) is int and 0 <= n <= 100]
    return [*near, *texts, True, False, *([text] for text in texts), *(["x"] * n for n in lengths)]


def _changes(values: list[Any]) -> Iterator[Probe]:
    def changing(*entries: Entry) -> Action:
        spec, change = ToolSpec(effect="write"), Change(entries, "")
        return Action("shell", spec, {}, {}, staged=True, undoable=True, change=change)

    yield "a change to a tool's source", changing(Entry("tools.py", "modify", protected="tools"))
    for path in (".git/hooks/pre-commit", *(v for v in values if isinstance(v, str))):
        for op in _OPS:
            yield f"a change to {op} {path}", changing(Entry(path, op))
    for count in (v for v in values if type(v) is int and 0 < v <= 10_000):
        for op in _OPS:
            entries = (Entry(f"file{i}", op) for i in range(count))
            yield f"a change to {op} {count} files", changing(*entries)
