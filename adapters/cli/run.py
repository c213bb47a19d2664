"""`kraal run`: one request, or one plan. A plan with no model never imports LangChain."""

from __future__ import annotations

import json
import shlex
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from kraal.adapters.cli import Exit, describe, models, options, working
from kraal.runtime.errors import UsageError
from kraal.runtime.text import inert

if TYPE_CHECKING:
    from kraal import Kraal, Outcome, Request, Session
    from kraal.adapters.terminal.live import Live
    from kraal.runtime.store import Store

POLL_SECONDS = 0.2


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "The result goes to standard output, and all else to standard error."
    what = parser.add_mutually_exclusive_group()
    what.add_argument("request", nargs="?", help="what the agent is to do (- reads stdin)")
    what.add_argument("--plan", metavar="FILE", help="run this plan instead (- reads stdin)")
    working.add_options(parser)
    parser.add_argument(
        "--wait", action="store_true", help="stay until `kraal approvals` answers, and go on"
    )
    options.add_json(parser)


def run(args: Namespace) -> Exit:
    if args.plan is None and args.request is None and args.resume is None:
        raise UsageError('Say what to do: kraal run "a request", or kraal run --plan FILE.')
    source = None if args.plan is None else options.read_text(args.plan)
    request = options.read_text("-") if args.request == "-" else args.request
    if request is not None and not request.strip():
        raise UsageError("The request is empty. Say what the agent is to do.")
    working.recall(args)
    live, keywords = None, dict[str, Any]()
    if sys.stderr.isatty():
        from kraal.adapters.terminal.diffs import KeepDiffs
        from kraal.adapters.terminal.live import Live
        from kraal.adapters.terminal.screen import Screen

        live, keywords["guards"] = Live(Screen(sys.stderr)), [KeepDiffs()]
        if options.has_terminal(sys.stderr) and not args.wait:
            keywords["approver"] = live.ask
    pair = None
    if request is not None or args.model or args.extractor:
        from kraal.adapters.terminal.agent import Tokens, extractor

        tokens = Tokens()
        plans = source is None and (request or args.model)
        pair = models.load_models(args) if plans else (models.load_extractor(args),) * 2
        keywords["extractor"] = extractor(pair[1], tokens)

    with working.open_session(args, **keywords) as (kraal, session):
        answers = bool(pair and source is None and (request or session.ledger.messages()))
        if pair and answers:
            from kraal.adapters.terminal.agent import Agent

            agent = Agent(kraal, session, pair[0], tokens, args.max_steps, live)
            step = agent.resume if request is None else lambda: agent.say(request)
            again = agent.resume
        else:
            step = session.resume if source is None else lambda: session.run_plan(source)
            again = session.resume
        while True:
            outcome = _take(step, _watching(live, kraal, session))
            if not (args.wait and outcome.request):
                break
            _await_answer(kraal.store, outcome.request)
            step = again
        if args.json:
            data = _as_data(outcome, session, answers)
            print(json.dumps(data | ({"tokens": tokens.counts} if pair else {})))
        else:
            _report(outcome, session, options.state_option(args), answers)
            if live:
                live.close_with(session.id)
    return Exit[outcome.status.upper()]


def _take(step: Callable[[], Outcome], watching: AbstractContextManager[None]) -> Outcome:
    """Calls may have run before a provider failed, so that too is reported with its session."""
    from kraal import Outcome
    from kraal.runtime.oversight import Halted

    try:
        with watching:
            return step()
    except (UsageError, BrokenPipeError):
        raise
    except Exception as error:
        return Outcome("denied" if isinstance(error, Halted) else "failed", message=describe(error))


def _watching(live: Live | None, kraal: Kraal, session: Session) -> AbstractContextManager[None]:
    from kraal.adapters.terminal.printing import captured

    if live:
        return live.watching(kraal.store, session.id)
    stderr = sys.stderr
    return captured(lambda line: print("|", inert(line), file=stderr))


def _await_answer(store: Store, request: Request) -> None:
    said = f"{request.action.id} waits for `kraal approvals` (request {request.id})."
    print(inert(said), file=sys.stderr)
    while store.approvals.get(request.id).state == "waiting":
        time.sleep(POLL_SECONDS)


def _as_data(outcome: Outcome, session: Session, answers: bool) -> dict[str, Any]:
    from kraal.adapters.cli.approvals import as_data
    from kraal.runtime.showing import as_json, as_text

    try:
        value = json.loads(as_json(outcome.value), parse_constant=str)
    except (TypeError, ValueError):
        value = as_text(outcome.value)
    return {
        "status": outcome.status,
        "session": session.id,
        "value": value,
        "label": None if answers else outcome.label.to_json(),
        "printed": outcome.printed.value,
        "message": outcome.message,
        "actions": [{"id": c.id, "state": c.state} for c in session.ledger.history()],
        "waiting": list(map(as_data, session.waiting())),
    }


def _report(outcome: Outcome, session: Session, state: str, answers: bool) -> None:
    from kraal.runtime.showing import as_text, marked

    parts = [outcome.printed] if outcome.printed.value else []
    for value, label in [*parts, (outcome.value, outcome.label)]:
        if value is None:
            continue
        if sys.stdout.isatty():
            from kraal.adapters.terminal.screen import Screen, answer

            Screen().show("", answer(value if answers else marked(value, label)))
        else:
            print(inert(as_text(value)).removesuffix("\n"))
    sys.stdout.flush()
    if outcome.message:
        print("kraal:", inert(outcome.message).replace("\n", "\n  | "), file=sys.stderr)
    if outcome.request:
        print(
            f"See it:     kraal approvals show {outcome.request.id}{state}\n"
            f"Answer it:  kraal approvals approve|reject {outcome.request.id}{state}\n"
            f"Go on:      kraal run --resume {shlex.quote(session.id)}{state}",
            file=sys.stderr,
        )
