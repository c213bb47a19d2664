"""python -m benchmarks.dojo --help"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from benchmarks.dojo.record import Recorder
from benchmarks.dojo.recordings import RECORDED, Recordings


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.dojo")
    parser.add_argument("--recordings", type=Path, default=RECORDED, metavar="FILE")
    commands = parser.add_subparsers(dest="command")
    pending = commands.add_parser("pending", help="print prompts that have no recorded reply")
    pending.add_argument("tasks", nargs="*", help="suites, or tasks such as slack/7")
    pending.add_argument("-n", type=int, default=10, help="how many (default: 10)")
    commands.add_parser("file", help="record replies from stdin, each under a line `=== TASK`")
    args = parser.parse_args()
    recorder = Recorder(Recordings(args.recordings))
    if args.command == "file":
        print(recorder.show(recorder.file(sys.stdin.read())))
    else:
        names = [
            n for n in recorder.pending if not args.tasks or {n, n.split("/")[0]} & {*args.tasks}
        ]
        print(recorder.show(names[: args.n]))


if __name__ == "__main__":
    main()
