"""`kraal undo`."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from kraal.adapters.cli import Exit, options
from kraal.runtime.errors import UsageError

if TYPE_CHECKING:
    from kraal import Answer, Request
    from kraal.runtime.ledger import Call
    from kraal.runtime.store import Store


def configure(parser: ArgumentParser) -> None:
    parser.epilog = (
        "With no --session, it takes the session of this folder that acted last. "
        "It never overwrites later work."
    )
    what = parser.add_mutually_exclusive_group()
    what.add_argument("action", nargs="?", help="such as shell#3, or 3 (default: the latest)")
    what.add_argument("--to", metavar="ACTION", help="undo all that came after this action")
    what.add_argument("--all", action="store_true", help="undo the whole session")
    what.add_argument("--redo", action="store_true", help="redo the action that was undone last")
    what.add_argument(
        "--list", action="store_true", help="list the actions, and the journals' size and retention"
    )
    parser.add_argument("--preview", action="store_true", help="show the diff and change nothing")
    parser.add_argument("--session", metavar="ID", help="the session whose actions are meant")
    options.add_setup(parser)
    options.add_json(parser)


def run(args: Namespace) -> Exit:
    from kraal.adapters.terminal import undoing
    from kraal.adapters.terminal.screen import Screen

    if args.preview and (args.redo or args.list):
        raise UsageError("--preview shows what an undo would change. Leave out --redo and --list.")
    with options.open_store(args) as store:
        if (id := args.session or _choose(store, args)) is None:
            print("{}" if args.json else f"There is nothing to {'redo' if args.redo else 'undo'}.")
            return Exit.DONE
        given = args.tools, args.mcp
        options.recall(args, store, id)
        args.policy = None  # The session has its own copy, and the folder may have changed since.
        if args.list or not any(map(_needs_tools, store.ledger(id).effects())):
            args.tools, args.mcp = given  # Files come back even when the tools no longer load.
    approver = _ask if options.has_terminal() and not args.json else None
    with options.open_kraal(args, approver=approver) as kraal:
        session = kraal.session(id)
        if args.list:
            view = undoing.listing(session, kraal.workspace)
        elif args.redo:
            view = undoing.redo(session)
        else:
            view = undoing.undo(session, args.action, args.to, args.all, args.preview)
    if args.json:
        print(json.dumps({"session": id, "workspace": args.workspace, **view.data}))
    else:
        Screen().show(undoing.heading(id, args.workspace), *view.lines)
    return Exit.FAILED if view.data.get("irreversible") and not args.preview else Exit.DONE


def _needs_tools(call: Call) -> bool:
    from kraal.adapters.terminal.entries import facts

    action = facts(call)
    return bool(action and action.undoable) and not (call.scope or "").startswith("workspace:")


def _ask(request: Request) -> Answer | None:
    """A compensating call passes the gate like any other."""
    from kraal.adapters.terminal.asking import ask
    from kraal.adapters.terminal.screen import Screen

    return ask(Screen(), request)


def _choose(store: Store, args: Namespace) -> str | None:
    """One store serves all of a user's projects, and a bare `kraal undo` must stay in this one."""
    found = _candidates(store, options.sessions_here(store, args.workspace), args)
    if found or args.workspace:
        return found[0] if found else None
    found = _candidates(store, [info.id for info in store.sessions(1000)], args)
    places = {id: store.session(id).workspace for id in found}
    if not found or (args.state and len(set(places.values())) == 1):
        return found[0] if found else None
    listed = "".join(f"\n  {id}  {places[id] or '(no workspace)'}" for id in found[:5])
    raise UsageError(
        f"No session of this folder has anything to {'redo' if args.redo else 'undo'}. "
        f"Name one of another folder with --session:{listed}"
    )


def _candidates(store: Store, sessions: list[str], args: Namespace) -> list[str]:
    """Those with something to act on, the one in which that happened last first."""
    from kraal.runtime.undo import undoable, undone

    order = {}
    for id in sessions:
        ledger = store.ledger(id)
        calls = ledger.effects()[::-1] if args.list else (undone if args.redo else undoable)(ledger)
        if calls:
            kind = "undo" if args.redo else "verdict"
            records = (r for r in store.audit.backwards(session=id) if r.kind == kind)
            order[id] = next((r.seq for r in records if r.body["action"] == calls[0].id), 0)
    return sorted(order, key=order.__getitem__, reverse=True)
