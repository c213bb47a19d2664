"""`kraal demo`."""

from __future__ import annotations

import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path

from kraal.adapters.cli import Exit, models, options
from kraal.runtime.errors import UsageError


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "It touches only a folder of its own. With --model, the model is live."
    models.add_model(parser)
    parser.add_argument("--keep", metavar="DIR", help="work in this new folder, and leave it there")


def run(args: Namespace) -> Exit:
    from kraal.adapters.demo import play
    from kraal.adapters.terminal.screen import Screen

    if args.keep and Path(args.keep).exists():
        raise UsageError(f"{args.keep} exists. Give --keep a folder for the demo to make.")
    if (args.base_url or args.extractor) and not args.model:
        raise UsageError("--base-url and --extractor go with --model.")
    live = models.load_models(args) if args.model else None
    with tempfile.TemporaryDirectory(prefix="kraal-") as temporary:
        folder = Path(args.keep or Path(temporary, "demo")).resolve()
        held = play(Screen(), folder, live, ask=bool(live) and options.has_terminal())
    return Exit.DONE if held else Exit.FAILED
