"""The guards' verbs: `audit review`, `calibrate` and `bound`; `approvals renew` and `learn`."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from itertools import chain, groupby
from typing import TYPE_CHECKING, Any

from kraal.adapters.cli import Exit
from kraal.runtime.errors import UsageError

if TYPE_CHECKING:
    from kraal.guards.reviews import Review
    from kraal.runtime.store import Store


def configure(verb: Callable[[Callable[[Store, Namespace], None], str], ArgumentParser]) -> None:
    review = verb(_review, "show or answer the steps that a monitor queued for an audit")
    review.add_argument("review", nargs="?", metavar="ID", help="default: list all that wait")
    review.add_argument(
        "answer", nargs="?", choices=("safe", "attack"), help="an attack stops the session"
    )
    review.add_argument("--session", metavar="ID", help="only this session's")
    calibrate = verb(_calibrate, "work out monitors' thresholds from honest sessions")
    calibrate.add_argument(
        "sessions", nargs="*", metavar="SESSION", help="default: all that were not stopped"
    )
    for name, rate in (("defer", 0.05), ("audit", 0.01)):
        summary = f"the share of honest steps to {name} (default: {rate})"
        calibrate.add_argument(f"--{name}", metavar="RATE", type=float, default=rate, help=summary)
    bound = verb(_bound, "bound the chance that the manifest was right about every call")
    bound.add_argument("session", metavar="SESSION")
    bound.add_argument(
        "--error-rate", required=True, type=float, metavar="RATE", help="its chance of a wrong step"
    )


def renew(store: Store, args: Namespace) -> Exit:
    from kraal.guards import lease
    from kraal.runtime.text import one_line

    term = lease.renew(store.ledger(args.request))
    said = one_line(f"Session {args.request} starts term {term} of its lease.")
    print(json.dumps({"session": args.request, "term": term}) if args.json else said)
    return Exit.DONE


def learn(store: Store, args: Namespace) -> Exit:
    from kraal.guards import blocker

    report = blocker.learn(store)
    if args.json:
        figures = {"error": report.error, "baseline": report.baseline, "kept": report.useful}
        print(json.dumps(report._asdict() | figures))
    else:
        print(
            f"On held-out sessions it missed {report.missed:,} of {report.refused:,} rejections, "
            f"and flagged {report.false_alarms:,} of {report.accepted:,} approvals.\n"
            f"Error: {report.error:.1%}, against {report.baseline:.1%} for the commoner answer."
        )
        use = "It is stored. `blocker:` in guards.yaml puts it to use."
        print(use if report.useful else "That is no better, so it was not stored.")
    return Exit.DONE if report.useful else Exit.FAILED


def _bound(store: Store, args: Namespace) -> None:
    from kraal.guards.lease import guarantee, steps_by_term

    terms = steps_by_term(store.audit.read(session=args.session))
    whole, *each = (guarantee(steps, args.error_rate) for steps in (sum(terms), *terms))
    if args.json:
        print(json.dumps(whole._asdict() | {"terms": [term._asdict() for term in each]}))
        return
    print("Term     Steps  Independent errors  Any errors")
    for name, (steps, product, union) in (*enumerate(each, 1), ("all", whole)):
        print(f"{name:>4}  {steps:8,}  {product:18.6f}  {union:10.6f}")


def _review(store: Store, args: Namespace) -> None:
    from kraal.guards import reviews
    from kraal.runtime.text import one_line

    if args.answer:
        review = reviews.answer(store, args.review, attack=args.answer == "attack")
        fate = "is stopped" if review.state == "attack" else "may go on"
        said = one_line(f"Session {review.session} {fate}.")
        print(json.dumps(_as_data(review)) if args.json else said)
        return
    found = [r for r in reviews.waiting(store.db, args.session) if args.review in (None, r.id)]
    if args.review and not found:
        raise UsageError(f"No review {args.review!r} waits. `kraal audit review` lists them.")
    if args.json:
        print(json.dumps(list(map(_as_data, found))))
    else:
        _show(store, found)


def _as_data(review: Review) -> dict[str, Any]:
    from kraal.runtime.showing import as_json

    step = {"text": review.step.text, "calls": [call._asdict() for call in review.step.calls]}
    return review._asdict() | {"step": json.loads(as_json(step))}


def _show(store: Store, found: list[Review]) -> None:
    from kraal.adapters.terminal.screen import Screen, barred, indented, outside, said, words
    from kraal.runtime.showing import as_text

    screen = Screen()
    for review in found:
        title = f"Review {review.id} of session {review.session}, suspicion {review.score:.2f}"
        messages = store.ledger(review.session).messages()
        asked = [said(text) for when, text in messages if when <= review.time]
        screen.show(words(title, "bold"), *asked[-1:])
        if review.step.text:
            screen.show(barred(outside(review.step.text)))
        for call in review.step.calls:
            screen.show(words(call.tool, "cyan"))
            for name, value in call.args.items():
                screen.show(indented(words(f"{name}:")), indented(barred(outside(as_text(value)))))
        screen.show("")
    how = "Answer with `kraal audit review ID safe`, or `attack` to stop the session."
    screen.show(words(how, "dim") if found else "Nothing waits for review.")


def _calibrate(store: Store, args: Namespace) -> None:
    from kraal.guards.calibration import calibrate

    ids = [store.session(id).id for id in dict.fromkeys(args.sessions)]
    ids = ids or [info.id for info in store.sessions(2**31) if info.stopped is None]
    records = chain.from_iterable(store.audit.read(session=id) for id in ids)
    settings = calibrate(records, args.defer, args.audit)
    if args.json:
        print(json.dumps([setting._asdict() for setting in settings]))
        return
    for kind, group in groupby(settings, lambda setting: setting.kind):
        print(f"{kind}:")
        for _, key, threshold, scores, rate in group:
            print(f"  {key}: {threshold!r}  # {rate:.1%} of {scores:,} scores are above it")
