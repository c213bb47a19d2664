"""The smallest change to a manifest that would let a call run. The policy itself is the judge."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from kraal.policies.diff import replay
from kraal.policies.drafting import entry, flow, steers
from kraal.policies.facts import url_arguments
from kraal.policies.policy import RegoPolicy
from kraal.runtime.actions import Action
from kraal.runtime.errors import PolicyError
from kraal.runtime.manifest import Manifest, ToolSpec
from kraal.runtime.yamlfile import YamlFile


class OptIn(NamedTuple):
    tool: str
    key: str
    argument: str | None = None

    def __str__(self) -> str:
        if self.argument is None:
            return f"set `{self.key}: true` on {self.tool}"
        return f"add `{self.argument}` to `{self.key}` of {self.tool}"


def opted_in(manifest: Manifest, opt_ins: Iterable[OptIn]) -> Manifest:
    tools = dict(manifest.tools)
    for tool, key, argument in opt_ins:
        spec = tools[tool]
        value = argument is None or tuple(dict.fromkeys([*getattr(spec, key), argument]))
        tools[tool] = spec.model_copy(update={key: value})
    return manifest.model_copy(update={"tools": tools})


def remedy(policy: RegoPolicy, manifest: Manifest, action: Action) -> list[OptIn] | None:
    """The narrowest opt-ins under which the call is allowed, or `None` if no safe ones do it.

    It never lets outsiders write an argument that says where a call goes or what it runs.
    """
    if not (spec := manifest.tools.get(action.tool)):
        return None
    if replay(policy, action, manifest).decision == "allow":
        return []
    steering = {*(spec.to or ()), *spec.discloses, *url_arguments(action)}
    steering.update(name for recipient in action.audience or () for name in recipient.arguments)
    free = [name for name in action.labels if name not in steering and not steers(name)]
    # Broadest first, since each is dropped if the call is allowed without it.
    kept = [OptIn(action.tool, "untrusted_ok", name) for name in free]
    kept += [OptIn(action.tool, "selected_ok", name) for name in action.labels]
    kept.append(OptIn(action.tool, "typed_ok"))

    def allows(opt_ins: list[OptIn]) -> bool:
        return replay(policy, action, opted_in(manifest, opt_ins)).decision == "allow"

    if not allows(kept):
        return None
    for opt_in in list(kept):
        if allows(fewer := [other for other in kept if other != opt_in]):
            kept = fewer
    return kept


def rewrite(text: str, before: Manifest, after: Manifest) -> str:
    """The text of a `tools.yaml` with entries changed or added, and all else as it was."""
    for name, spec in after.tools.items():
        if spec != before.tools.get(name):
            text = _with_entry(text if text[-1:] in ("", "\n") else text + "\n", name, spec)
    return text


def _with_entry(text: str, name: str, spec: ToolSpec) -> str:
    file = YamlFile(text, "tools.yaml")
    own = file.validate(Manifest)
    wanted = own.model_copy(update={"tools": own.tools | {name: spec}})
    lines = text.split("\n")[:-1]
    drafts = []
    if name in own.tools:
        start, stop = _extent(lines, file.line(("tools", name)))
        drafts.append(_with_keys(list(lines), file, name, own.tools[name], spec))
        drafts.append(lines[:start] + entry(name, spec, _indent(lines[start])) + lines[stop:])
    elif "tools" in (file.data or {}):
        start, stop = _extent(lines, file.line(("tools",)))
        indent = _indent(lines[file.line(("tools", *list(own.tools)[:1])) - 1]) or "  "
        drafts.append(lines[:stop] + entry(name, spec, indent) + lines[stop:])
        drafts.append([*lines[:start], "tools:", *entry(name, spec), *lines[stop:]])
    else:
        drafts.append([*lines, "tools:", *entry(name, spec)])
    # YAML can be laid out in many ways, so a draft counts only if it reads back as it should.
    for draft in ("\n".join(draft) + "\n" for draft in drafts):
        try:
            if YamlFile(draft, "").validate(Manifest).model_dump() == wanted.model_dump():
                return draft
        except PolicyError:
            continue
    change = "\n".join(entry(name, spec))
    raise PolicyError(f"tools.yaml cannot be edited as it is laid out. Make this entry:\n{change}")


def _with_keys(
    lines: list[str], file: YamlFile, name: str, old: ToolSpec, new: ToolSpec
) -> list[str]:
    """Touches only the lines of the keys that change."""
    head, end = _extent(lines, file.line(("tools", name)))
    indent = _indent(lines[min(file.line(("tools", name, "effect")), len(lines)) - 1])
    edits: list[tuple[int, int, int, str]] = []
    for key, value in new.model_dump().items():
        if getattr(new, key) != getattr(old, key):
            line = file.line(("tools", name, key))
            start, stop = _extent(lines, line) if head + 1 < line <= end else (end, end)
            _, mark, comment = "".join(lines[start:stop][:1]).partition(" #")
            comment = f" {mark}{comment}" if mark else ""
            edits.append((start, len(edits), stop, f"{indent}{key}: {flow(value)}{comment}"))
    for start, _, stop, text in sorted(edits, reverse=True):
        lines[start:stop] = [text]
    return lines


def _extent(lines: list[str], line: int) -> tuple[int, int]:
    """The slice of lines that holds the key on this line and its value."""
    start, stop = line - 1, line
    depth = len(_indent(lines[start]))
    for i in range(line, len(lines)):
        content = lines[i].strip()
        if content and not content.startswith("#"):
            deeper = len(_indent(lines[i])) + content.startswith(("- ", "]", "}")) > depth
            if not deeper:
                break
            stop = i + 1
    return start, stop


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]
