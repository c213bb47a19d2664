"""`kraal doctor`."""

from __future__ import annotations

import json
import shutil
import subprocess
from argparse import ArgumentParser, Namespace
from contextlib import closing
from importlib.util import find_spec
from typing import TYPE_CHECKING

from kraal.adapters.cli import Exit, options
from kraal.runtime.errors import KraalError
from kraal.runtime.text import one_line

if TYPE_CHECKING:
    from kraal.sandbox.checks import Check


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "It exits with 0 if the store and at least one kind of sandbox work."
    options.add_state(parser)
    options.add_json(parser)


def run(args: Namespace) -> Exit:
    from kraal.sandbox import doctor

    checks = [*doctor(), _opa(), _state(args.state)]
    works = {check.name for check in checks if check.ok}
    ready = "state" in works and bool(works & {"docker", "bubblewrap"})
    if args.json:
        print(json.dumps({"ok": ready, "checks": [check._asdict() for check in checks]}))
    else:
        for name, ok, detail, fix in checks:
            print(f"{'yes' if ok else 'no':4}{name:21}{one_line(detail)}")
            if fix:
                print(f"{'':25}Fix: {fix}.")
        print("\nKraal can run code here." if ready else "\nKraal cannot run code here yet.")
    return Exit.DONE if ready else Exit.FAILED


def _opa() -> Check:
    from kraal.sandbox.checks import Check

    fix = "for Rego of your own, put `opa` on PATH or `pip install 'kraal[opa]'`"
    if program := shutil.which("opa"):
        done = subprocess.run([program, "version"], capture_output=True, text=True)
        if done.returncode:
            return Check("opa", False, f"{program} does not run", fix)
        version = done.stdout.partition("\n")[0].removeprefix("Version: ")
        return Check("opa", True, f"{version}, at {program}")
    if find_spec("rattler"):
        return Check("opa", True, "it is installed when Rego of your own first needs it")
    return Check("opa", False, "not installed; the stock policy does not need it", fix)


def _state(place: str | None) -> Check:
    from kraal.runtime.store import Store
    from kraal.sandbox.checks import Check

    try:
        with closing(Store(place)) as store:
            return Check("state", True, f"the store opens, at {store.db.where}")
    except (KraalError, OSError) as error:
        return Check("state", False, str(error), "name another with --state or $KRAAL_STATE")
