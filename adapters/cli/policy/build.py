"""`kraal policy build`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from kraal.adapters.cli import Exit
from kraal.adapters.cli.policy.common import add_folder, say


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "Give the bundle to Kraal as its policy, or to `opa run --server --bundle`."
    add_folder(parser)
    parser.add_argument(
        "-o", "--output", default="bundle.tar.gz", metavar="FILE", help="default: bundle.tar.gz"
    )


def run(args: Namespace) -> Exit:
    from kraal.policies import load_policy
    from kraal.policies.bundle import build_bundle

    bundle, output = build_bundle(load_policy(args.folder)), Path(args.output)
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_bytes(bundle)
    say(f"Wrote {output} ({len(bundle) // 1000:,} kB).")
    return Exit.DONE
