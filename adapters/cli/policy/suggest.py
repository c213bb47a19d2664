"""`kraal policy suggest`."""

from __future__ import annotations

import difflib
import os
import sys
from argparse import ArgumentParser, Namespace
from collections import Counter, defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

from kraal.adapters.cli import Exit, options
from kraal.adapters.cli.policy.common import add_folder, count, say
from kraal.runtime.errors import UsageError

if TYPE_CHECKING:
    from kraal.adapters.cli.policy.history import Recorded
    from kraal.policies.advice import OptIn
    from kraal.policies.policy import RegoPolicy
    from kraal.runtime.manifest import Manifest


def configure(parser: ArgumentParser) -> None:
    parser.epilog = (
        "It learns from calls that ran with enforce=False and from repeated approvals, and changes "
        "no file. The diff goes to standard output: read it, then give it to `git apply`."
    )
    add_folder(parser)
    parser.add_argument("--session", metavar="ID", help="learn from this session alone")
    parser.add_argument(
        "--approvals", type=int, default=2, metavar="N", help="how many count as repeated (2)"
    )
    options.add_state(parser)


def run(args: Namespace) -> Exit:
    from kraal.adapters.cli.policy.history import history
    from kraal.policies import load_policy
    from kraal.policies.advice import rewrite
    from kraal.policies.manifest import MANIFEST

    path = Path(args.folder) if Path(args.folder).name == MANIFEST else Path(args.folder, MANIFEST)
    if Path(args.folder).is_file() and path != Path(args.folder):
        raise UsageError("A bundle cannot be edited. Give the folder that it was built from.")
    policy = load_policy(args.folder if path.parent.exists() else None)
    with options.open_store(args) as store:
        calls = list(history(store, args.session, () if args.state else policy.manifest.tools))
    manifest = _declare(policy.manifest, calls, args.approvals)
    manifest = _opt_in(policy, manifest, calls, args.approvals)
    _report_the_rest(policy, manifest, calls)
    if manifest == policy.manifest:
        _note(f"Nothing to suggest from {count(len(calls), 'recorded call')}.")
    else:
        text = rewrite(policy.files.get(MANIFEST, ""), policy.manifest, manifest)
        sys.stdout.flush()
        sys.stdout.buffer.write(_patch(path, text))
    return Exit.DONE


def _note(line: str) -> None:
    say(line, file=sys.stderr)


def _is_wanted(calls: list[Recorded], approvals: int) -> bool:
    """Nobody vetted an unenforced call, but it is all that a roll-out has to go by."""
    unenforced = any(call.verdict.get("ran") == "not enforced" for call in calls)
    return unenforced or sum("approved" in call.answers for call in calls) >= max(approvals, 1)


def _declare(manifest: Manifest, calls: list[Recorded], approvals: int) -> Manifest:
    from kraal.policies.drafting import guess

    undeclared, tools = defaultdict(list), dict(manifest.tools)
    for call in reversed(calls):
        if not call.action.declared and call.action.tool not in manifest.tools:
            undeclared[call.action.tool].append(call)
    for tool, own in undeclared.items():
        if _is_wanted(own, approvals) and not any("rejected" in call.answers for call in own):
            names = list({name: None for call in own for name in call.action.args})
            tools[tool], check = guess(tool, names)
            _note(f"Declare {tool} as a {tools[tool].effect}, a guess from its name: {check}.")
    return manifest.model_copy(update={"tools": tools})


def _opt_in(
    policy: RegoPolicy, manifest: Manifest, calls: list[Recorded], approvals: int
) -> Manifest:
    from kraal.policies.advice import opted_in, remedy
    from kraal.policies.diff import replay

    needs: dict[tuple[OptIn, ...], list[Recorded]] = defaultdict(list)
    for call in reversed(calls):
        if call.verdict.get("ran") and (opt_ins := remedy(policy, manifest, call.action)):
            needs[tuple(opt_ins)].append(call)
    refused = [call.action for call in calls if {"rejected", "edited"} & {*call.answers}]
    for needed, own in sorted(needs.items(), key=lambda need: -len(need[1])):
        if not _is_wanted(own, approvals) or not remedy(policy, manifest, own[0].action):
            continue
        wider, change = opted_in(manifest, needed), " and ".join(map(str, needed))
        if any(
            replay(policy, action, wider).decision == "allow"
            and replay(policy, action, manifest).decision != "allow"
            for action in refused
        ):
            _note(f"Not suggested, since it would allow a call that a person refused: {change}.")
        else:
            manifest = wider
            _note(f"For {count(len(own), 'call')}, such as {own[0].action.id}: {change}.")
    return manifest


def _report_the_rest(policy: RegoPolicy, manifest: Manifest, calls: list[Recorded]) -> None:
    from kraal.policies.diff import replay

    stopped: Counter[str] = Counter()
    for call in calls:
        verdict = replay(policy, call.action, manifest)
        if call.verdict.get("ran") and verdict.decision != "allow":
            why = ", ".join(f"{r.rule} {r.argument or ''}".strip() for r in verdict.reasons)
            stopped[f"{call.action.tool} would still get `{verdict.decision}` ({why})"] += 1
    for words, calls_stopped in stopped.most_common():
        _note(f"{count(calls_stopped, 'call')} of {words}.")


def _patch(path: Path, text: str) -> bytes:
    """Keeps the file's BOM and line ends, or the patch would not apply."""
    old = path.read_bytes() if path.exists() else b""
    new = (text.replace("\n", "\r\n") if b"\r\n" in old else text).encode()
    new = b"\xef\xbb\xbf" + new if old.startswith(b"\xef\xbb\xbf") else new
    name = os.fsencode(Path(os.path.relpath(path)).as_posix())
    names = b"a/" + name if path.exists() else b"/dev/null", b"b/" + name
    lines = difflib.diff_bytes(
        difflib.unified_diff, old.splitlines(keepends=True), new.splitlines(keepends=True), *names
    )
    unended = b"\n\\ No newline at end of file\n"
    return b"".join(line if line.endswith(b"\n") else line + unended for line in lines)
