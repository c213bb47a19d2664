"""Reads `tools.yaml`, and checks the names in it against each other and against the real tools."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from kraal.policies.policy import RegoPolicy
from kraal.policies.program import Mention
from kraal.runtime.errors import PolicyError
from kraal.runtime.manifest import GROUP, RESOLVER, Manifest, Output, ToolSpec
from kraal.runtime.protocols import Policy
from kraal.runtime.text import one_line
from kraal.runtime.tools import Tool
from kraal.runtime.yamlfile import Keys, YamlFile, suggest

MANIFEST = "tools.yaml"
MAX_LAYERS = 8
SANDBOXED = ("shell", "python")
"""Built-in tools, which a manifest lists only to grant them something."""

Problems = Iterator[tuple[Keys, str]]
Tools = Mapping[str, Sequence[str]]


class Layer(NamedTuple):
    """One `tools.yaml`."""

    name: str
    file: YamlFile
    manifest: Manifest
    base: str | None
    """The folder that it extends, relative to the policy's own."""


def layers(files: Mapping[str, str], origin: str) -> Iterator[Layer]:
    """The policy's own manifest, then each that it extends. Each is read only when it is due."""
    name = MANIFEST
    for _ in range(MAX_LAYERS):
        file = YamlFile(files.get(name, ""), origin + name)
        manifest = file.validate(Manifest)
        if not manifest.extends:
            yield Layer(name, file, manifest, None)
            return
        base = posixpath.normpath(posixpath.join(posixpath.dirname(name), manifest.extends))
        if posixpath.isabs(base):
            raise PolicyError(file.problem(("extends",), "give a relative path, as in `../base`."))
        yield Layer(name, file, manifest, base)
        if not any(other.startswith(f"{base}/") or base == "." for other in files):
            raise PolicyError(file.problem(("extends",), f"there is no policy at {base}."))
        name = posixpath.normpath(f"{base}/{MANIFEST}")
    raise PolicyError(f"{origin}{MANIFEST}: `extends` goes round in a circle. Remove one.")


def read_manifest(files: Mapping[str, str], origin: str) -> Manifest:
    """An entry for a tool or a group replaces the one that it inherits, as a whole."""
    found = list(layers(files, origin))
    manifest = found[-1].manifest
    for layer in reversed(found[:-1]):
        own = layer.manifest
        update = {key: getattr(own, key) for key in own.model_fields_set - {"extends"}}
        update |= {"tools": manifest.tools | own.tools, "groups": manifest.groups | own.groups}
        manifest = manifest.model_copy(update=update)
    if problems := [_locate(found, *problem) for problem in _inconsistencies(manifest)]:
        raise PolicyError("\n".join(problems))
    return manifest


def _locate(found: list[Layer], keys: Keys, message: str) -> str:
    owners = (layer for layer in found if keys[1] in layer.manifest.tools)
    return next(owners, found[0]).file.problem(keys, message)


def check_tools(policy: Policy, tools: Tools, *, complete: bool = False) -> None:
    """Raises `PolicyError` if the policy misspells any of these tools or their parameters.

    One policy may serve several agents, so it may name other tools unless these are `complete`.
    """
    origin = policy.origin if isinstance(policy, RegoPolicy) else ""
    problems = []
    if found := list(_mismatches(policy.manifest, tools, complete)):
        sources = list(layers(policy.files, origin))
        problems += [_locate(sources, *problem) for problem in found]
    for mention in policy.program.mentions if isinstance(policy, RegoPolicy) else ():
        for problem in _misnamed(mention, policy.manifest, tools):
            problems.append(one_line(f"{origin}{mention['place']}: {problem}"))
    if problems:
        raise PolicyError("\n".join(problems))


def check_fields(policy: RegoPolicy, tools: Mapping[str, Tool]) -> None:
    """Raises `PolicyError` if an `output` misspells a field that its tool's result declares."""
    specs = policy.manifest.tools
    found = [p for name in specs if name in tools for p in _fields(tools[name], specs[name].output)]
    if found:
        sources = list(layers(policy.files, policy.origin))
        raise PolicyError("\n".join(_locate(sources, *problem) for problem in found))


def _fields(tool: Tool, output: Output) -> Problems:
    from kraal.runtime.plan.declared import type_of  # It brings in the whole plan language.

    readers = () if isinstance(output.readers, str) else output.readers
    named: list[tuple[Keys, str]] = [(("id",), output.id)] if output.id else []
    named += [(("trusted_fields", i), name) for i, name in enumerate(output.trusted_fields)]
    named += [(("readers", i), name) for i, name in enumerate(readers) if ":" not in name]
    types, fields = [type_of(tool.returns)] if named else [], list[str]()
    for each in types:
        types += each.args
        fields += each.fields() if each.fields else ()
    for keys, name in named:
        # A record may have more fields than its type declares, so only a near miss is refused.
        if name not in (*fields, *tool.parameters) and (
            meant := get_close_matches(name, fields, 1, 0.8)
        ):
            said = f"the result of {tool.name} has no field `{name}`. Did you mean `{meant[0]}`?"
            yield ("tools", tool.name, "output", *keys), said


def _misnamed(mention: Mention, manifest: Manifest, tools: Tools) -> Iterator[str]:
    known = [*tools, *manifest.tools]
    for name in mention["tools"]:
        if name not in known and (meant := misspelling(name, known)):
            yield f"there is no tool `{name}`. Did you mean `{meant}`?"
    named = mention["tools"] or list(tools)
    parameters = [parameter for name in named for parameter in tools.get(name, ())]
    for argument in dict.fromkeys(mention["arguments"]):
        if argument in parameters:
            continue
        if mention["tools"] and all(name in tools for name in named):
            yield f"{named[0]} has no argument `{argument}`. {suggest(argument, parameters)}"
        elif meant := misspelling(argument, parameters):
            yield f"no tool has an argument `{argument}`. Did you mean `{meant}`?"


def _inconsistencies(manifest: Manifest) -> Problems:
    yield from _people(manifest, ("workspace", "readers"), manifest.workspace.readers)
    for name, spec in manifest.tools.items():
        at = ("tools", name)
        yield from _people(manifest, (*at, "to"), spec.to or ())
        yield from _people(manifest, (*at, "output", "readers"), spec.output.readers)
        if spec.to == ():
            yield (*at, "to"), "`to` is empty. Name who sees the call, or say `effect: write`."
        if spec.to and spec.effect == "read":
            yield (*at, "to"), "nobody sees a `read`. Remove `to`, or say `effect: fetch`."
        for argument, places in spec.found_ok.items():
            for i, place in enumerate(places):
                if problem := _unfindable(manifest, place):
                    yield (*at, "found_ok", argument, i), problem
        for key, value in spec.undo.args.items() if spec.undo else ():
            if value != "result" and not value.startswith(("result.", "args.")):
                forms = "`result`, `result.FIELD` or `args.NAME`"
                yield (*at, "undo", "args", key), f"`{value}` is not {forms}. Use one of those."


def _unfindable(manifest: Manifest, place: str) -> str | None:
    tool, field = manifest.split(place)
    if tool not in manifest.tools:
        return f"`tools` has no `{tool}`. {suggest(tool, manifest.tools)}"
    output = manifest.tools[tool].output
    if output.trust == "untrusted" and field not in output.trusted_fields:
        return f"outsiders may write `{place}`. Name one of the `trusted_fields` of {tool}."
    return None


def _people(manifest: Manifest, at: Keys, names: str | tuple[str, ...]) -> Problems:
    for i, name in enumerate(() if isinstance(names, str) else names):
        group = name.removeprefix(GROUP)
        if name.startswith(GROUP) and group not in manifest.groups:
            yield (*at, i), f"`groups` has no `{group}`. {suggest(group, manifest.groups)}"
        elif ":" in name and not name.startswith((GROUP, RESOLVER)):
            prefix = name.partition(":")[0] + ":"
            yield (*at, i), f"unknown prefix `{prefix}`. {suggest(prefix, (GROUP, RESOLVER))}"


def _mismatches(manifest: Manifest, tools: Tools, complete: bool) -> Problems:
    undeclared = [name for name in tools if name not in manifest.tools]
    for name, spec in manifest.tools.items():
        if name in tools:
            yield from _arguments(name, spec, tools)
        elif meant := misspelling(name, undeclared):
            yield ("tools", name), f"there is no tool `{name}`. Did you mean `{meant}`?"
        elif complete and name not in SANDBOXED:
            yield (
                ("tools", name),
                f"there is no tool `{name}`. {suggest(name, undeclared or tools)}",
            )


def misspelling(name: str, candidates: Sequence[str]) -> str | None:
    """The candidate that is a slip of the finger away: `read_file` is not one for `edit_file`."""
    plain = {c.lower().replace("-", "_"): c for c in candidates}
    close = get_close_matches(name.lower().replace("-", "_"), plain, 1, 0.87)
    return plain[close[0]] if close else None


def _arguments(name: str, spec: ToolSpec, tools: Tools) -> Problems:
    def check(tool: str, argument: str, *at: str | int) -> Problems:
        if argument not in tools[tool]:
            hint = suggest(argument, tools[tool])
            yield ("tools", name, *at), f"{tool} has no argument `{argument}`. {hint}"

    for key in ("to", "untrusted_ok", "selected_ok", "discloses"):
        for i, argument in enumerate(getattr(spec, key) or ()):
            if key != "to" or not argument.startswith((GROUP, RESOLVER)):
                yield from check(name, argument, key, i)
    for argument in spec.found_ok:
        yield from check(name, argument, "found_ok", argument)
    if not (undo := spec.undo):
        return
    if undo.tool not in tools:
        hint = suggest(undo.tool, tools)
        yield (
            ("tools", name, "undo", "tool"),
            f"there is no tool `{undo.tool}` to undo with. {hint}",
        )
        return
    for key, value in undo.args.items():
        yield from check(undo.tool, key, "undo", "args", key)
        if value.startswith("args."):
            yield from check(name, value.split(".")[1], "undo", "args", key)
