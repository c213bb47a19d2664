"""Fuzz with atheris: `python -m tests.fuzz [TARGET ...]`. A find is saved as build/fuzz/NAME-*."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import atheris

NAMES = ("plan", "manifest", "shield", "reply", "handle")
MEMORY_MB = 1024


def fuzz(name, seconds):
    with atheris.instrument_imports(include=["kraal"], enable_loader_override=False):
        from tests.fuzz.targets import TARGETS

    corpus = Path("build/fuzz", name)
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(TARGETS[name].seeds):
        (corpus / f"seed{number}").write_text(seed)
    options = {
        "max_total_time": seconds,
        "rss_limit_mb": MEMORY_MB,
        "timeout": 30,
        "max_len": 2000,
        "artifact_prefix": f"{corpus}-",
    }
    flags = [f"-{key}={value}" for key, value in options.items()]
    os.nice(5)
    atheris.Setup([name, *flags, str(corpus)], TARGETS[name].run)
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=NAMES, help=", ".join(NAMES))
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    given = parser.parse_args()
    if len(given.targets) == 1:
        fuzz(given.targets[0], given.seconds)
    # libFuzzer ends its process, so each target has its own.
    command = [sys.executable, "-m", "tests.fuzz", f"--seconds={given.seconds}"]
    codes = [subprocess.call([*command, name]) for name in given.targets]
    return any(codes)


sys.exit(main())
