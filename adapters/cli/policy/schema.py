"""`kraal policy schema`."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace

from kraal.adapters.cli import Exit


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "`kraal init` saves it beside tools.yaml. Save it again after an upgrade."


def run(args: Namespace) -> Exit:
    print(schema_text(), end="")
    return Exit.DONE


def schema_text() -> str:
    from kraal.runtime.manifest import Manifest

    return json.dumps(Manifest.model_json_schema(), indent=2) + "\n"
