"""`kraal policy check`."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace

from kraal.adapters.cli import Exit
from kraal.adapters.cli.policy.common import (
    add_folder,
    add_tools,
    count,
    named_tools,
    parameters,
    say,
)
from kraal.runtime.errors import PolicyError


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "With --tools or --mcp, give the tools of every agent that the policy serves."
    add_folder(parser)
    add_tools(parser)


def run(args: Namespace) -> Exit:
    from kraal.adapters.cli.policy.scenarios import read_scenarios
    from kraal.oversight import check_guards
    from kraal.policies import check_fields, check_tools, load_policy
    from kraal.policies.program import custom_rego

    named = named_tools(args)[0]
    tools = parameters(named)
    try:
        policy = load_policy(args.folder)
        check_tools(policy, tools, complete=bool(tools))
        check_fields(policy, named)
        check_guards(policy, tools or None)
        scenarios = sum(len(suite.scenarios) for _, suite in read_scenarios(args.folder))
    except PolicyError as error:
        say(*str(error).split("\n"), file=sys.stderr)
        return Exit.FAILED
    for name in sorted(tools.keys() - policy.manifest.tools.keys()):
        say(f"warning: {name} is not in tools.yaml, so every call of it asks.", file=sys.stderr)
    parts = {
        "tool": len(policy.manifest.tools),
        "Rego file": len(custom_rego(policy.files)),
        "scenario": scenarios,
    }
    say(f"{args.folder} is valid: {', '.join(count(n, noun) for noun, n in parts.items())}.")
    return Exit.DONE
