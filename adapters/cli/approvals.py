"""`kraal approvals`: answers an agent that has no terminal of its own."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

from kraal.adapters.cli import Exit, guards, options
from kraal.runtime.errors import UsageError

if TYPE_CHECKING:
    from kraal.runtime.approvals import Answer, Request
    from kraal.runtime.store import Store


def configure(parser: ArgumentParser) -> None:
    parser.epilog = (
        "With no verb, it asks about each in turn on a terminal, and else lists them. "
        "`renew SESSION` renews a lease, and `learn` trains the blocker on the answers so far."
    )
    verbs = ("list", "show", "approve", "reject", "renew", "learn")
    parser.add_argument("verb", nargs="?", choices=verbs)
    parser.add_argument("request", nargs="?", metavar="ID", help="of a request, or of a session")
    parser.add_argument("--session", metavar="ID", help="only this session's requests")
    parser.add_argument(
        "--remember", action="store_true", help="approve this destination for the whole session"
    )
    parser.add_argument(
        "--set",
        metavar="NAME=VALUE",
        action="append",
        default=[],
        help="approve it with this argument changed: text, or JSON for any other type",
    )
    parser.add_argument("--note", default="", help="tell the model why it was rejected")
    options.add_state(parser)
    options.add_json(parser)


def run(args: Namespace) -> Exit:
    if bool(args.request) != (args.verb in ("show", "approve", "reject", "renew")):
        raise UsageError("show, approve, reject and renew each take one id, list and learn none.")
    if args.session and args.verb == "learn":
        raise UsageError("learn takes the answers of all sessions. Leave out --session.")
    if ((args.set or args.remember) and args.verb != "approve") or (
        args.note and args.verb != "reject"
    ):
        raise UsageError("--set and --remember go with approve, and --note with reject.")
    with options.open_store(args) as store:
        if args.session:
            store.session(args.session)
        if args.verb in ("renew", "learn"):
            return (guards.renew if args.verb == "renew" else guards.learn)(store, args)
        if args.verb in ("approve", "reject"):
            request = store.approvals.get(args.request).request
            _answer(store, request, _from_options(request, args), args.json)
        elif args.request:
            _show([store.approvals.get(args.request).request], args)
        elif (waiting := store.approvals.waiting(args.session)) and _interactive(args):
            _review(store, waiting)
        else:
            _show(waiting, args)
        if not (args.request or args.json):
            _mention_proposals(store)
    return Exit.DONE


def as_data(request: Request) -> dict[str, Any]:
    from kraal.runtime.showing import as_json

    action = request.action
    return {
        "id": request.id,
        "session": request.session,
        "action": action.id,
        "tool": request.tool,
        "args": json.loads(as_json(request.args)),
        "labels": {name: label.to_json() for name, label in action.labels.items()},
        "audience": action.audience and [recipient.name for recipient in action.audience],
        "undoable": action.undoable,
        "reasons": [reason._asdict() for reason in request.reasons],
        "diff": request.diff,
    }


def _mention_proposals(store: Store) -> None:
    from kraal.policies.proposals import open_proposals

    if count := len(open_proposals(store)):
        print(f"Proposals to change the rules: {count}. `kraal policy proposals` shows them.")


def _interactive(args: Namespace) -> bool:
    return not (args.verb or args.json) and options.has_terminal()


def _show(waiting: list[Request], args: Namespace) -> None:
    if args.json:
        data = list(map(as_data, waiting))
        print(json.dumps(data[0] if args.request else data))
        return
    from kraal.adapters.terminal import requests
    from kraal.adapters.terminal.screen import Screen, words

    screen = Screen()
    for request in waiting:
        more = f"`kraal approvals show {request.id}` shows all."
        screen.show(
            words(f"Request {request.id} of session {request.session}", "bold"),
            requests.draw(request, whole=bool(args.request), more=more),
            "",
        )
    said = "Answer with `kraal approvals approve ID` or `kraal approvals reject ID`."
    screen.show(words(said, "dim") if waiting else "Nothing waits for approval.")


def _review(store: Store, waiting: list[Request]) -> None:
    from kraal.adapters.terminal.asking import ask
    from kraal.adapters.terminal.screen import Screen, words

    screen = Screen()
    for number, request in enumerate(waiting, 1):
        if store.approvals.get(request.id).state == "waiting":
            screen.show(words(f"{number} of {len(waiting)}, in session {request.session}", "bold"))
            if answer := ask(screen, request):
                _answer(store, request, answer, False)


def _from_options(request: Request, args: Namespace) -> Answer:
    from kraal.runtime.approvals import Answer

    if args.remember and not request.action.audience:
        raise UsageError(f"{request.tool} names no destination, so there is none to remember.")
    edited = {name: request.args[name] for name in request.action.labels}
    for setting in args.set:
        name, equals, text = setting.partition("=")
        if not equals or name not in request.args:
            raise UsageError(f"--set takes NAME=VALUE, for one of: {', '.join(request.args)}.")
        try:
            edited[name] = text if isinstance(request.args[name], str) else json.loads(text)
        except ValueError as error:
            raise UsageError(f"{name} is not text, so give it as JSON: {error}.") from None
    return Answer(args.verb == "approve", edited if args.set else None, args.remember, args.note)


def _answer(store: Store, request: Request, answer: Answer, as_json: bool) -> None:
    from kraal.runtime.text import one_line

    store.approvals.answer(request.id, answer)
    if as_json:
        print(json.dumps({"id": request.id, "approved": answer.approved}))
    else:
        said = f"{'Approved' if answer.approved else 'Rejected'} {request.action.id}."
        print(one_line(f"{said} That takes effect when session {request.session} goes on."))
