"""Puts the worst case of a call to the session's own policy.

The stock rules never allow more for a higher label, a further recipient or a URL. Where they can
allow less for a lower one, both cases are put. The operator's rules may do anything with what they
read, so there is no verdict unless all of that is known exactly.
"""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial, wraps
from typing import Any, cast

from kraal.runtime import arguments
from kraal.runtime.actions import Action, Reason, Verdict
from kraal.runtime.flows import Flows, Resolver
from kraal.runtime.labels import TRUSTED, Label, Labelled, join_all
from kraal.runtime.ledger import Ledger
from kraal.runtime.links import linked
from kraal.runtime.manifest import RESOLVER
from kraal.runtime.oversight import Narrow
from kraal.runtime.plan.host import Site
from kraal.runtime.runs import Runs
from kraal.runtime.session import Setup
from kraal.runtime.tools import Tool
from kraal.runtime.verification import Forecast
from kraal.runtime.verify.standins import OPEN, Argument, Symbol, takes_text, validated

Given = Mapping[str, Argument]


class Notes:
    """The ledger's notes, with what the plan would write kept apart from them."""

    def __init__(self, ledger: Ledger) -> None:
        self.digest, self._read = ledger.digest, cache(ledger.note)
        self.written: dict[str, Any] = {}

    def note(self, key: str, *, shared: bool = False) -> Any:
        return self.written.get(key) or self._read(key, shared=shared)

    def set_note(self, key: str, value: Any, *, shared: bool = False) -> None:
        self.written[key] = value


class Judge:
    def __init__(self, setup: Setup, runs: Runs, author: Label, prefix: str) -> None:
        """`prefix` starts every symbol, and no real name."""
        self._setup, self._runs, self._prefix = setup, runs, prefix
        self._ledger, self.contract = runs.ledger, runs.contract
        self._author = author
        self.notes = Notes(self._ledger)
        self._stranger = f"{prefix}?"
        resolvers = {name: self._stand_in(each) for name, each in setup.resolvers.items()}
        flows = partial(Flows, setup.policy.manifest, workspace=setup.workspace)
        self.flows = flows({}, ledger=cast(Ledger, self.notes))
        self._audiences = flows(resolvers, ledger=self._ledger)
        self._resolving = flows(setup.resolvers, ledger=self._ledger)
        self._repeatable = cache(runs.repeatable)
        self._messages = cache(lambda: [text for _, text in self._ledger.messages()])
        self._resolved: dict[str, bool] = {}
        self.forecasts: dict[ast.AST, Forecast] = {}

    def _stand_in(self, resolver: Resolver) -> Resolver:
        return wraps(resolver)(lambda **_: [self._stranger])

    def judge(self, node: ast.AST, tool: Tool, given: Given, site: Site, certain: bool) -> Action:
        """Notes the forecast for the call at `node`, and gives its worst case."""
        args = validated(tool, given)
        # The tool's own validator may drop any argument, for some values and not for others.
        sure = (
            args if args is not None else () if tool.drops and tool.rewrites() else tool.parameters
        )
        if args is None:
            args = dict.fromkeys([*tool.parameters, *given], OPEN)
        labels = {name: argument.label for name, argument in given.items()}
        if given.keys() - sure:  # The gate then cannot tell where its value went.
            labels = dict.fromkeys(args, join_all(labels.values()))
        action = self._runs.gate.action(tool, args, labels, self._author, site)
        action.id = f"{tool.name}#line {site.line}"
        forecast = self._forecast(action, tool, given)
        if forecast.decision == "deny":
            forecast = replace(forecast, certain=certain)
        self.note(node, forecast)
        return action

    def note(self, node: ast.AST, forecast: Forecast) -> None:
        self.forecasts[node] = forecast | self.forecasts.get(node, forecast)

    def _forecast(self, action: Action, tool: Tool, given: Given) -> Forecast:
        labels = {name: self._plain(label) for name, label in action.labels.items()}
        found = partial(Forecast, action.line or 0, tool.name, labels=labels)
        unknown = self._complete(action, tool, given)
        verdicts = []
        for case in self._cases(action, tool, given, unknown):
            try:
                verdict = self._setup.policy.foresee(case, unknown)
            except Exception as error:
                return found("unknown", (Reason("error", f"The policy failed: {error}"),))
            if isinstance(verdict, str):
                said = f"The policy's own rules read input.{verdict}, which is not known yet."
                return found("unknown", (Reason("custom-rule", said),))
            verdicts.append(verdict)
        worst = max(verdicts, key=lambda each: ("allow", "ask", "deny").index(each.decision))
        if all(each.decision == "deny" for each in verdicts):
            return found("deny", worst.reasons)
        if "urls" in unknown and worst.decision != "allow":
            said = f"If {tool.name} is given a URL, it is judged as a fetch."
            return found("unknown", (Reason("url", said), *worst.reasons))
        if worst.decision != "allow":
            return found("ask" if worst.decision == "ask" else "unknown", worst.reasons)
        doubts = tuple(self._doubts(action, tool, verdicts))
        return found("unknown" if doubts else "allow", doubts)

    def _complete(self, action: Action, tool: Tool, given: Given) -> set[str]:
        """Fills in the facts that the gate gathers. Gives the parts of `input` that are open."""
        spec, args = action.spec, action.args
        open_args = {name for name, value in args.items() if value is OPEN}
        unknown = {f"args.{name}" for name in open_args}
        unknown |= {f"labels.{name}" for name, each in action.labels.items() if each is not TRUSTED}
        unknown |= {key for key in ("control", "progress") if getattr(action, key) is not TRUSTED}
        unknown |= {"bits"} if self._setup.policy.manifest.untrusted_bits else set()

        names = {name: self._names(tool, given.get(name)) for name in open_args}
        action.audience = self._audiences.audience(replace(action, args={**args, **names}))
        if any(via in open_args or via.startswith(RESOLVER) for via in spec.to or ()):
            unknown |= {"audience", "granted"}
        elif action.audience:
            action.granted = frozenset(self.notes.note(f"granted:{tool.name}") or ())

        ids = dict.fromkeys(spec.discloses, self._stranger)
        action.disclosed = self.flows.disclosed(replace(action, args=ids), tool)
        unknown |= {f"disclosed.{name}" for name in action.disclosed}
        # Any call may have returned the object behind an id.
        anything = Label(f"{name}#*" for name in self._setup.tools) if spec.discloses else TRUSTED
        action.sensitive = self.flows.is_sensitive(replace(action, author=action.author | anything))
        unknown |= {"sensitive"} if action.sensitive else set()
        unknown |= self._trace_values(action, tool, given)
        if spec.effect in ("write", "send") and (before := self._repeatable().get(tool.name)):
            unknown |= {"repeat"} if open_args else set()
            action.repeat = bool(open_args) or self._runs.gate.digest(tool, args) in before
        if spec.effect == "read" and not spec.urls_ok and open_args & action.labels.keys():
            unknown.add("urls")
        return unknown

    def _trace_values(self, action: Action, tool: Tool, given: Given) -> set[str]:
        """Nothing counts as found, only constants as typed, and all else may hold a link."""
        spec, exposed = action.spec, not action.author.trusted
        unknown = {"found"} if exposed and spec.found_ok else set()
        if exposed and spec.typed_ok:
            exact = {n: Labelled(a.value, a.label) for n, a in given.items() if a.value is not OPEN}
            action.typed = arguments.typed(tool, exact, self._messages())
            unknown |= {"typed"} if len(exact) < len(given) else set()
        if spec.no_links:
            action.linked = linked(self._with_urls(action, tool, given), self._messages())
            unknown |= {"linked"} if action.linked else set()
        return unknown

    def _with_urls(self, action: Action, tool: Tool, given: Given) -> Action:
        url = f"https://{self._prefix}.invalid/"
        args = {
            name: _as_url(tool, name, given.get(name), url) if value is OPEN else value
            for name, value in action.args.items()
        }
        return replace(action, args=args)

    def _names(self, tool: Tool, argument: Argument | None) -> list[str]:
        """Whom an argument may name."""
        leaves = (OPEN,) if argument is None or tool.rewrites() else argument.leaves
        return [v if isinstance(v, str) else self._stranger for v in leaves if v is not None]

    def _cases(
        self, action: Action, tool: Tool, given: Given, unknown: Collection[str]
    ) -> Iterator[Action]:
        """The worst case, and the milder ones that some rule could treat worse."""
        open_args = [name for name, value in action.args.items() if value is OPEN]
        harmless = {**action.args, **dict.fromkeys(open_args)}
        cases = [replace(action, args=harmless)]
        if "urls" in unknown:
            cases.append(self._with_urls(action, tool, given))
        if "audience" in unknown:
            fixed = tuple(each for each in action.audience or () if _is_fixed(each.via, action))
            cases += [replace(case, audience=fixed) for case in cases]
        for case in cases:
            yield case
            # A waiver for what outsiders wrote does not cover what they only picked.
            picked = {name: label.choice for name, label in case.labels.items()}
            if picked != case.labels:
                yield replace(case, labels=picked)

    def _doubts(self, action: Action, tool: Tool, verdicts: list[Verdict]) -> Iterator[Reason]:
        """What else has a say in the verdict."""
        waived = any(each.reasons for each in verdicts)
        if waived and (action.mode == "track" or not action.author.trusted):
            # A milder case may then ask by another rule, which the waiver does not lift.
            yield Reason("custom-rule", "A waiver may not cover every form of this call.")
        if tool.stager:
            yield Reason("diff", f"{tool.name} is judged again on its diff, which is not seen yet.")
        if tool.asks:
            yield Reason("tool-asks", f"The framework of {tool.name} may want an approval.")
        for guard in self._setup.oversight.guards:
            if not isinstance(guard, Narrow) or guard.concerns(tool):
                yield Reason("guard", f"The guard {type(guard).__name__} judges it as it runs.")
        for via in action.spec.to or ():
            if via.startswith(RESOLVER) and not self._resolves(action, via):
                yield Reason("resolver", f"{via} may fail to name who would see it.")

    def _resolves(self, action: Action, via: str) -> bool:
        """Its answer may be another by then, so only the fact that it has one is relied on."""
        alone = replace(action, spec=action.spec.model_copy(update={"to": (via,), "network": ()}))
        (stranger,) = self._audiences.audience(alone) or ()
        values = [action.args[name] for name in stranger.arguments]
        if any(value is OPEN for value in values):
            return False
        if (key := self._ledger.digest(via, values)) not in self._resolved:
            try:
                self._resolved[key] = self._resolving.audience(alone) is not None
            except Exception:
                self._resolved[key] = False
        return self._resolved[key]

    def _plain(self, label: Label) -> Label:
        if not label.readers:
            return label
        return label.with_readers(frozenset(r for r in label.readers if self._prefix not in r))


def _is_fixed(via: str, action: Action) -> bool:
    return not via.startswith(RESOLVER) and action.args.get(via) is not OPEN


def _as_url(tool: Tool, name: str, argument: Argument | None, url: str) -> Any:
    if not takes_text(tool, name):
        return 1
    if argument is None or tool.rewrites():
        return url
    return [url if v is OPEN or isinstance(v, Symbol) else v for v in argument.leaves] or [1]
