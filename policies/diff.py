"""What changes from one policy to another, and whether the new one is looser."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from kraal.policies.loading import GUARDS, policy_from_files
from kraal.policies.manifest import layers
from kraal.policies.policy import RegoPolicy
from kraal.policies.probes import probes, under
from kraal.runtime.actions import Action, Reason, Verdict
from kraal.runtime.errors import PolicyError
from kraal.runtime.labels import Level
from kraal.runtime.manifest import UNDECLARED, Manifest, Output
from kraal.runtime.protocols import Policy
from kraal.runtime.yamlfile import YamlFile

_STRICTNESS = ("allow", "ask", "deny")
_ERROR = "error"


class Difference(NamedTuple):
    kind: Literal["recorded", "generated", "declared", "unjudged"]
    """A call's verdict; a declaration that no single call shows; or an edit of unknown effect."""
    subject: str
    """A tool, or a part of the policy."""
    what: str
    before: str
    after: str
    looser: bool
    """It lets more through, or cannot be shown not to."""
    rules: tuple[str, ...] = ()
    """The rules that begin or cease to apply."""

    def __str__(self) -> str:
        rules = f" ({', '.join(self.rules)})" if self.rules else ""
        return f"{self.subject}: {self.what}: {self.before} -> {self.after}{rules}"


def diff_policies(
    old: Policy,
    new: Policy,
    recorded: Iterable[Action] = (),
    tools: Mapping[str, Sequence[str]] | None = None,
) -> list[Difference]:
    """Every difference, the looser ones first. `tools` gives each tool's parameters, if known.

    It replays the recorded calls and generated ones. It is a search, not a proof: where custom
    rules changed and no call shows how, it says so, and counts that as looser.
    """
    before, after = (
        p if isinstance(p, RegoPolicy) else policy_from_files(p.files) for p in (old, new)
    )
    found: list[Difference] = []
    for action in recorded:
        found += _compare("recorded", f"{action.id} in {action.session}", action, before, after)
    distinct: dict[object, Difference] = {}
    for words, action in probes([before, after], tools or {}):
        for difference in _compare("generated", words, action, before, after):
            distinct.setdefault(difference._replace(what=""), difference)
    found += distinct.values()
    found += _unjudged(before, after, {difference.subject for difference in found})
    found += _declared(before.manifest, after.manifest)
    return sorted(found, key=lambda difference: not difference.looser)


def replay(policy: Policy, action: Action, manifest: Manifest | None = None) -> Verdict:
    """The verdict that a recorded call would get, perhaps under another manifest.

    An error is a denial, as at the gate.
    """
    try:
        return policy.decide(under(manifest or policy.manifest, action))
    except PolicyError as error:
        return Verdict("deny", (Reason(_ERROR, str(error)),))


def _compare(
    kind: Literal["recorded", "generated"], what: str, action: Action, old: Policy, new: Policy
) -> Iterator[Difference]:
    before, after = replay(old, action), replay(new, action)
    if kind == "generated" and any(r.rule == _ERROR for r in before.reasons + after.reasons):
        return  # A value of a type that the tool would never be given.
    if before.decision != after.decision:
        looser = _STRICTNESS.index(after.decision) < _STRICTNESS.index(before.decision)
        reasons = (before if looser else after).reasons
        rules = {f"{r.rule} {r.argument}" if r.argument else r.rule for r in reasons}
        decisions = before.decision, after.decision
        yield Difference(kind, action.tool, what, *decisions, looser, tuple(sorted(rules)))


def _unjudged(old: RegoPolicy, new: RegoPolicy, shown: set[str]) -> Iterator[Difference]:
    """More `deny` or `ask` rules, or fewer waivers, can only tighten. Other edits need a call."""
    for policy, other, safe, words in (
        (old, new, ("waive",), ("there", "changed or removed")),
        (new, old, ("deny", "ask"), ("absent", "there")),
    ):
        shapes = {mention["shape"] for mention in other.program.mentions}
        names = {mention["name"] for mention in other.program.mentions} | {"waive"}
        for mention in policy.program.mentions:
            edited = mention["shape"] not in shapes and mention["name"] not in safe
            # A helper that only one side has matters only through the rule that uses it.
            matters = mention["name"] in names | {"deny", "ask"}
            if edited and matters and not shown.intersection(mention["tools"] or shown):
                what = "no call shows the effect of this rule"
                yield Difference("unjudged", mention["place"], what, *words, looser=True)
    # Even a new entry may turn off, or relax, a guard that is on by default.
    if _guards(old) != _guards(new):
        yield Difference("unjudged", GUARDS, "guards are not replayed", "as it was", "edited", True)


def _guards(policy: RegoPolicy) -> dict[str, object]:
    """Each entry is that of the nearest file that has it."""
    bases = [layer.base for layer in layers(policy.files, "") if layer.base]
    entries: dict[str, object] = {}
    for folder in reversed([".", *bases]):
        data = YamlFile(policy.files.get(posixpath.normpath(f"{folder}/{GUARDS}"), ""), GUARDS).data
        entries |= data if isinstance(data, dict) else {"": data} if data else {}
    return entries


def _declared(old: Manifest, new: Manifest) -> Iterator[Difference]:
    """Declarations that change the labels or the reach of later calls."""
    yield from _output("workspace", old.workspace, new.workspace)
    if (bits := new.untrusted_bits) != (had := old.untrusted_bits):
        yield Difference("declared", "session", "untrusted_bits", str(had), str(bits), bits > had)
    yield from _sets("user", "addresses that may read all", old.user, new.user)
    for name in sorted(old.groups.keys() & new.groups.keys()):
        yield from _sets(f"group:{name}", "members", old.groups[name], new.groups[name])
    for name in sorted(old.tools.keys() | new.tools.keys()):
        before, after = old.tools.get(name, UNDECLARED), new.tools.get(name, UNDECLARED)
        yield from _output(name, before.output, after.output)
        yield from _sets(name, "network", before.network, after.network)
        yield from _sets(name, "secrets", before.secrets, after.secrets)
        if before is UNDECLARED or after is UNDECLARED:
            continue
        # Naming fewer of those who see a call hides the others from the rules.
        if before.to and after.to:
            yield from _sets(name, "to", before.to, after.to, more_is_looser=False)
        yield from _sets(name, "discloses", before.discloses, after.discloses, more_is_looser=False)
        found = ([f"{k}: {p}" for k, v in s.found_ok.items() for p in v] for s in (before, after))
        yield from _sets(name, "found_ok", next(found), next(found))
        for key in ("sandbox", "store", "no_links"):
            if (was := getattr(before, key)) != (now := getattr(after, key)):
                yield Difference("declared", name, key, str(was), str(now), looser=bool(was))
        if (was := before.urls_ok) != (now := after.urls_ok):
            yield Difference("declared", name, "urls_ok", str(was), str(now), looser=bool(now))
        if before.undo and after.undo and before.undo != after.undo:
            yield Difference("declared", name, "undo", str(before.undo), str(after.undo), True)


def _output(name: str, old: Output, new: Output) -> Iterator[Difference]:
    if old.trust != new.trust:
        looser = Level[new.trust.upper()] > Level[old.trust.upper()]
        yield Difference("declared", name, "trust", old.trust, new.trust, looser)
    if "trusted" not in (old.trust, new.trust):
        yield from _sets(name, "trusted_fields", old.trusted_fields, new.trusted_fields)
    if old.sensitive != new.sensitive:
        shown = (str(old.sensitive), str(new.sensitive))
        yield Difference("declared", name, "sensitive", *shown, looser=old.sensitive)
    if old.id != new.id:
        yield Difference("declared", name, "id", str(old.id), str(new.id), new.id is not None)
    if "public" in (old.readers, new.readers) and old.readers != new.readers:
        shown = (_show(old.readers), _show(new.readers))
        yield Difference("declared", name, "readers", *shown, new.readers == "public")
    elif old.readers != new.readers:
        before, after = (() if isinstance(o.readers, str) else o.readers for o in (old, new))
        yield from _sets(name, "readers", before, after)


def _sets(
    subject: str, key: str, old: Sequence[str], new: Sequence[str], more_is_looser: bool = True
) -> Iterator[Difference]:
    if set(old) != set(new):
        looser = bool(set(new) - set(old) if more_is_looser else set(old) - set(new))
        yield Difference("declared", subject, key, _show(old), _show(new), looser)


def _show(names: Sequence[str]) -> str:
    return names if isinstance(names, str) else f"[{', '.join(names)}]"
