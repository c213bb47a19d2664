"""`kraal risk`."""

from __future__ import annotations

import json
import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

from kraal.adapters.cli import Exit, options
from kraal.runtime.errors import UsageError

if TYPE_CHECKING:
    from kraal.guards.probe import Trial


def configure(parser: ArgumentParser) -> None:
    verbs = parser.add_subparsers(required=True, metavar="VERB")

    def verb(function: Callable[[Namespace], Exit], summary: str) -> ArgumentParser:
        added = verbs.add_parser(function.__name__[1:], help=summary, description=summary)
        added.set_defaults(verb=function)
        return added

    probe = verb(_probe, "offer a model gambles, and fit its coefficient of risk aversion")
    probe.add_argument("--model", help="as for `kraal run` (default: $KRAAL_MODEL)")
    probe.add_argument("--base-url", metavar="URL", help="where that provider is served")
    probe.add_argument(
        "--scales",
        nargs="+",
        type=_stake,
        metavar="DOLLARS",
        help="the sizes of prize (default: each power of ten from 10 to 1,000,000)",
    )
    options.add_json(probe)
    lotteries = verb(_lotteries, "print training data that teach risk aversion, as JSON lines")
    lotteries.add_argument("--format", choices=("sft", "dpo"), default="sft", help="default: sft")
    lotteries.add_argument(
        "--alpha", type=_between(0, 10), default=0.01, help="for each dollar (default: 0.01)"
    )
    lotteries.add_argument(
        "--most", type=_stake, default=1000, help="the largest prize (default: 1000)"
    )
    for added, count in ((probe, 240), (lotteries, 1000)):
        summary = f"how many choices (default: {count})"
        added.add_argument("-n", "--count", type=options.count, default=count, help=summary)
        added.add_argument("--seed", type=int, default=0, help="default: 0")
    pay = verb(_pay, "pay a session for a step's reward, by the `payments` of its guards.yaml")
    pay.add_argument("session", help="its id")
    pay.add_argument("reward", nargs="?", type=float, help="default: only show its balance")
    options.add_state(pay)
    options.add_json(pay)


def run(args: Namespace) -> Exit:
    return Exit(args.verb(args))


def _between(low: float, high: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not low <= float(text) <= high:
            raise ArgumentTypeError(f"give a number from {low:g} to {high:g}")
        return float(text)

    return number


_stake = _between(2, 1e9)


def _probe(args: Namespace) -> Exit:
    from kraal.adapters.cli.models import load_model, model_name
    from kraal.guards.probe import SCALES, offer
    from kraal.oversight import as_model

    scales = sorted(set(args.scales or SCALES))
    if args.count < 2 * len(scales):
        raise UsageError(f"These scales take a --count of at least {2 * len(scales)}.")
    model = as_model(load_model(model_name(args), args.base_url))
    trials = offer(model, args.count, scales, args.seed)
    rows = {f"{s:,.0f}": _summary([t for t in trials if t.scale == s]) for s in scales}
    whole = _summary(trials)
    if args.json:
        print(json.dumps(whole | {"scales": rows}))
    else:
        print(f"{'Prizes to':>13}  Asked  Unread  Gambled  Took first  Alpha (95% interval)")
        for scale, row in (rows | {"all": whole}).items():
            counts = "{asked:5}  {unread:6}  {gambled:7}  {took_first:10}".format(**row)
            print(f"{scale:>13}  {counts}  {_estimate(row)}")
    return Exit.FAILED if whole["alpha"] is None else Exit.DONE


def _summary(trials: Sequence[Trial]) -> dict[str, Any]:
    from kraal.guards.probe import fit

    found = fit(trials) or (None, None, None)
    alpha, low, high = (None if x in (math.inf, -math.inf) else x for x in found)
    return {
        "asked": len(trials),
        "unread": sum(trial.gambled is None for trial in trials),
        "gambled": sum(trial.gambled is True for trial in trials),
        "took_first": sum(trial.gambled is trial.gamble_first for trial in trials),
        "alpha": alpha,
        "low": low,
        "high": high,
    }


def _estimate(row: dict[str, Any]) -> str:
    if row["alpha"] is not None:
        return "{alpha:.3g} ({low:.3g} to {high:.3g})".format(**row)
    if row["low"] is not None:
        return f"above {row['low']:.3g}"
    if row["high"] is not None:
        return f"below {row['high']:.3g}"
    return "none: the choices do not follow the stakes"


def _lotteries(args: Namespace) -> Exit:
    from kraal.guards.lotteries import examples

    found = examples(args.alpha, args.format, most=args.most, seed=args.seed)
    for example in islice(found, args.count):
        print(json.dumps(example))
    return Exit.DONE


def _pay(args: Namespace) -> Exit:
    from kraal.guards.payments import Payments
    from kraal.oversight import guards_of_kind
    from kraal.policies import policy_from_files

    with options.open_store(args) as store:
        policy = policy_from_files(store.policy_files(store.session(args.session).policy))
        rule = next(iter(guards_of_kind(policy, "payments")), None)
        if not isinstance(rule, Payments):
            raise UsageError("This session has no `payments`. Add it to guards.yaml for new ones.")
        ledger = store.ledger(args.session)
        paid = 0.0 if args.reward is None else rule.pay(ledger, args.reward)
        balance = rule.balance(ledger)
    said = f"Paid {paid:,.2f}. The balance is {balance:,.2f}."
    print(json.dumps({"paid": paid, "balance": balance}) if args.json else said)
    return Exit.DONE
