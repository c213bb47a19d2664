"""`kraal policy`. Each of its commands is a module here, with `configure` and `run`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from importlib import import_module

from kraal.adapters.cli import Exit

COMMANDS = {
    "check": "find mistakes in a policy, alone or against the tools",
    "test": "run the policy's scenarios and Rego tests",
    "verify": "say, with no tool run, whether any run of a plan could be asked about or denied",
    "explain": "say why a call got its verdict, and what would change it",
    "suggest": "propose the smallest changes that recorded calls need, as a diff",
    "diff": "list the verdicts that change between two policies, and fail if the new one is looser",
    "proposals": "judge, accept or dismiss the changes that agents propose to their own rules",
    "build": "make an OPA bundle that both engines load",
    "schema": "print the JSON Schema of tools.yaml, for editors",
}


def configure(parser: ArgumentParser) -> None:
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        sentence = f"{summary[0].upper()}{summary[1:]}."
        command = commands.add_parser(name, help=summary, description=sentence, allow_abbrev=False)
        module = import_module(f"{__name__}.{name}")
        module.configure(command)
        command.set_defaults(run=module.run)


def run(args: Namespace) -> Exit:
    return Exit(args.run(args))
