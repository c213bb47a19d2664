"""CPU time of one decision, by policy and engine: `python -m benchmarks.policy`."""

from __future__ import annotations

import time
from collections.abc import Callable

from kraal.policies import load_policy, policy_from_files
from kraal.runtime.actions import Action, Change, Entry, Recipient
from kraal.runtime.labels import TRUSTED, Label, Level
from kraal.runtime.manifest import ToolSpec
from tests.policies.helpers import opa_server

SEND = ToolSpec(effect="send", to=("to",), selected_ok=("to",), untrusted_ok=("body",))
RULE = 'package kraal\ndeny contains "Secret." if contains(input.args.body, "password")'


def reply(i: int, size: int) -> Action:
    """Each has a recipient, readers, sources and body of its own."""
    sender = f"sender{i}@example.com"
    body = Label([f"inbox#{i}"], Level.UNTRUSTED, [sender])
    return Action(
        "send",
        SEND,
        {"to": sender, "body": f"{i}".ljust(size)},
        {"to": body.at(Level.SELECTED), "body": body},
        audience=(Recipient(sender, "to", ("to",)),),
    )


def staged(i: int, files: int) -> Action:
    change = Change(tuple(Entry(f"lib/p{n // 20}/f{i}-{n}.js", "add") for n in range(files)), "")
    spec, labels = ToolSpec(effect="write"), {"command": TRUSTED}
    return Action("shell", spec, {"command": "make"}, labels, staged=True, change=change)


CALLS: list[tuple[str, Callable[[int], Action], int]] = [
    ("1 KB reply", lambda i: reply(i, 1000), 1000),
    ("100 KB reply", lambda i: reply(i, 100_000), 100),
    ("diff of 3 files", lambda i: staged(i, 3), 300),
    ("diff of 30,000 files", lambda i: staged(i, 30_000), 3),
]


def main() -> None:
    with opa_server() as server:
        policies = {
            "stock": load_policy(None),
            "custom": policy_from_files({"rules.rego": RULE}),
            "server": load_policy(None, server=server),
        }
        print(f"{'microseconds (server: wall)':30}", *(f"{name:>10}" for name in policies))
        for name, make, count in CALLS:
            actions, row = [make(i) for i in range(count + 1)], []
            for kind, policy in policies.items():
                clock = time.perf_counter if kind == "server" else time.process_time
                policy.decide(actions[0])
                start = clock()
                for action in actions[1:]:
                    assert policy.decide(action).decision == "allow"
                row.append((clock() - start) / count * 1e6)
            print(f"{name:30}", *(f"{value:10,.1f}" for value in row))


if __name__ == "__main__":
    main()
