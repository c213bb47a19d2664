"""`kraal audit`. It only reads, so it works on any agent's store while that agent runs."""

from __future__ import annotations

import json
import os
import sys
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import cache
from itertools import islice, takewhile
from typing import TYPE_CHECKING, Any

from kraal.adapters.cli import Exit, guards, options
from kraal.runtime.errors import UsageError

if TYPE_CHECKING:
    from kraal.runtime.audit import Record
    from kraal.runtime.store import Store

POLL_SECONDS = 0.2
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def configure(parser: ArgumentParser) -> None:
    verbs = parser.add_subparsers(required=True, metavar="VERB")

    def verb(function: Callable[[Store, Namespace], Exit | None], summary: str) -> ArgumentParser:
        added = verbs.add_parser(function.__name__[1:], help=summary, description=summary)
        added.set_defaults(verb=function)
        options.add_state(added)
        options.add_json(added)
        return added

    tail = verb(_tail, "show the latest records")
    tail.add_argument(
        "-n", "--lines", type=options.count, default=20, help="how many (default: 20)"
    )
    tail.add_argument("-f", "--follow", action="store_true", help="go on showing new ones")
    show = verb(_show, "show one session from its start")
    show.add_argument("id", nargs="?", metavar="SESSION", help="default: the latest")
    export = verb(_export, "write the log as JSON lines, or one session as a web page")
    export.add_argument("-o", "--output", metavar="FILE", help="default: standard output")
    export.add_argument("--format", choices=("jsonl", "html"), help="default: by the file's name")
    for reader in (tail, show, export):
        reader.add_argument("--session", metavar="ID", help="only this session")
        reader.add_argument("--tool", metavar="NAME", help="only this tool's calls")
        reader.add_argument(
            "--decision", choices=("allow", "ask", "deny"), help="only such verdicts"
        )
        reader.add_argument("--kind", help="only such records: verdict, result, answer, undo, ...")
        reader.add_argument("--since", type=_time, default=0, help="such as 15m, 2d or 2027-01-31")
        reader.add_argument(
            "--values", action="store_true", help="add arguments and plans, which may be private"
        )
    verify = verb(_verify, "check that no record was edited, removed or moved")
    verify.add_argument("--head", metavar="HASH", help="a head hash that you kept elsewhere")
    sessions = verb(_sessions, "list the latest sessions")
    sessions.add_argument(
        "-n", "--lines", type=options.count, default=20, help="how many (default: 20)"
    )
    guards.configure(verb)


def run(args: Namespace) -> Exit:
    with options.open_store(args) as store:
        if getattr(args, "session", None):
            store.session(args.session)
        return args.verb(store, args) or Exit.DONE


def _tail(store: Store, args: Namespace) -> None:
    write = _writer(store, args)
    last = store.audit.head()[0]
    recent = takewhile(lambda r: r.time >= args.since, store.audit.backwards(session=args.session))
    found = _matching((record for record in recent if record.seq <= last), args)
    write(reversed(list(islice(found, args.lines))))
    while args.follow:
        sys.stdout.flush()
        time.sleep(POLL_SECONDS)
        for record in store.audit.read(after=last, session=args.session):
            last = record.seq
            write(_matching([record], args))


def _show(store: Store, args: Namespace) -> None:
    args.session = store.session(args.id or args.session or _latest(store)).id
    if not args.json:
        from kraal.runtime.text import one_line

        print(f"Session {one_line(args.session)}")
    _writer(store, args)(_matching(store.audit.read(session=args.session), args))


def _export(store: Store, args: Namespace) -> None:
    chunks: Iterable[str]
    named = args.output and args.output.lower().endswith((".html", ".htm"))
    if args.format == "html" or (named and not args.format):
        from kraal.adapters.terminal.page import page

        id = args.session or _latest(store)
        records = list(_matching(store.audit.read(session=id), args))
        chunks = [
            page(id, records, store.audit.verify(), store.ledger(id) if args.values else None)
        ]
    else:
        found = _matching(store.audit.read(session=args.session), args)
        chunks = (_json(store, record, args.values) + "\n" for record in found)
    if not args.output:
        sys.stdout.writelines(chunks)
        return
    with open(args.output, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.writelines(chunks)
    print(f"Wrote {args.output}.", file=sys.stderr)


def _verify(store: Store, args: Namespace) -> Exit:
    head = None if args.head is None else args.head.strip().lower()
    found = store.audit.verify(head)
    if args.json:
        print(json.dumps({"ok": not found.problem, **found._asdict()}))
    elif found.problem:
        print(f"The log is NOT intact: {found.problem}. Sound records: {found.records:,}.")
    else:
        print(f"The chain is intact. Records: {found.records:,}.\nHead: {found.head}")
        if head is None:
            print("Keep that hash elsewhere. Only with --head can a cut-off end be found.")
    return Exit.FAILED if found.problem else Exit.DONE


def _sessions(store: Store, args: Namespace) -> None:
    from kraal.runtime.text import one_line

    waiting = {request.session for request in store.approvals.waiting()}
    for info in store.sessions(args.lines):
        state = "stopped" if info.stopped is not None else "waiting" * (info.id in waiting)
        started = datetime.fromtimestamp(info.created).astimezone()
        if args.json:
            data = {"id": info.id, "started": started.isoformat(), "mode": info.mode}
            print(json.dumps(data | {"workspace": info.workspace, "state": state or None}))
        else:
            line = f"{info.id}  {started:%F %R}  {info.mode:<5}  {state:<7}  {info.workspace or ''}"
            print(one_line(line.rstrip()))


def _latest(store: Store) -> str:
    for record in store.audit.backwards():
        return record.session
    raise UsageError(f"The store at {store.db.where} has no session yet.")


def _matching(records: Iterable[Record], args: Namespace) -> Iterator[Record]:
    wanted = {"action": args.tool, "decision": args.decision}
    for record in records:
        if record.time >= args.since and args.kind in (None, record.kind):
            # Most records are ruled out without parsing them.
            hits = (
                json.dumps(value)[:-1] in record.text
                and str(_body(record).get(key)).partition("#")[0] == value
                for key, value in wanted.items()
                if value
            )
            if all(hits):
                yield record


def _writer(store: Store, args: Namespace) -> Callable[[Iterable[Record]], None]:
    if args.json:
        return lambda found: sys.stdout.writelines(
            _json(store, record, args.values) + "\n" for record in found
        )
    from kraal.adapters.terminal import log
    from kraal.adapters.terminal.entries import when
    from kraal.adapters.terminal.screen import Screen, words

    screen, ledger = Screen(), cache(store.ledger)
    heading = ""

    def write(found: Iterable[Record]) -> None:
        nonlocal heading
        for record in found:
            named = "" if args.session else f", session {record.session}"
            if heading != (heading := f"{when(record):%F}{named}"):
                screen.show(words(heading, "bold underline"))
            screen.show(log.record(record, ledger(record.session) if args.values else None))

    return write


def _json(store: Store, record: Record, values: bool) -> str:
    data = record._asdict() | {"body": _body(record)}
    del data["text"]
    if values:
        from kraal.adapters.terminal.explaining import values_of

        data |= values_of(store.ledger(record.session), record)
    return json.dumps(data)


def _body(record: Record) -> dict[str, Any]:
    try:
        return dict(record.body)
    except (ValueError, TypeError):
        return {"damaged": str(record.text)}


def _time(text: str) -> float:
    """In microseconds, as records have it."""
    try:
        if text[-1:] in _UNITS:
            return (time.time() - float(text[:-1]) * _UNITS[text[-1]]) * 1e6
        return datetime.fromisoformat(text).timestamp() * 1e6
    except ValueError:
        raise ArgumentTypeError("give an age such as 15m, 3h or 2d, or an ISO date") from None
