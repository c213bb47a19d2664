"""Reviews custom Rego at load, for the mistakes that Rego itself would pass over in silence."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from difflib import get_close_matches

from kraal.policies.builtins import CHECKED, TOTAL
from kraal.policies.facts import MAX_NUMBER
from kraal.policies.program import STOCK_ASKS, STOCK_RULES, Mention
from kraal.policies.syntax import Node, Ref, Rule, fields, text, texts
from kraal.runtime.yamlfile import suggest

PACKAGE = ("data", "kraal")
DECISIONS = ("deny", "ask", "waive")
STOCK_HELPERS = ("effect", "anyone", "observed", "exposed", "undoable")

_WORDS = {
    "level": ("trusted", "selected", "untrusted"),
    "effect": ("read", "fetch", "write", "send"),
    "mode": ("plan", "track"),
    "op": ("add", "modify", "delete"),
}
_LABEL = ("level", "readers", "sources")
_TYPE_TESTS = ("is_array", "is_object", "is_string", "type_name")
_COMPARISONS = ("eq", "equal", "neq", "internal.member_2")
_BLIND_TO_ORDER = ("count", "sum", "sort", "max", "min")


class Review:
    """What the rules call, read and name, and what is wrong with them."""

    def __init__(self, rules: list[Rule]) -> None:
        self.problems: list[str] = []
        self.builtins: dict[str, list[str]] = defaultdict(list)
        self.reads: set[str] = set()
        self.mentions: list[Mention] = []
        self._known = {rule.path for rule in rules}
        self._uses: dict[Ref, set[Ref]] = defaultdict(set)
        for rule in rules:
            self._head(rule)
            mention = Mention(
                place=rule.place(),
                name=rule.name,
                rule="custom",
                shape=rule.shape(),
                values=[
                    node["value"]
                    for node, parent in rule.nodes()
                    if node.get("type") in ("string", "number") and _is_a_value(node, parent)
                ],
                tools=[],
                arguments=[],
                collections=[],
            )
            for node, parent in rule.nodes():
                for problem in self._node(rule, node, parent, mention):
                    self.problems.append(f"{rule.place(node)}: {problem}")
            self.mentions.append(mention)
        self._unused(rules)

    def _head(self, rule: Rule) -> None:
        head, problem = rule.tree["head"], None
        if rule.package[:2] == PACKAGE != rule.package:
            problem = "packages under `kraal` are Kraal's own. Write `package kraal`."
        elif rule.package != PACKAGE or rule.name not in DECISIONS:
            return
        elif "key" not in head or "value" in head or len(head["ref"]) > 1:
            problem = f"`{rule.name}` is a set of reasons. Write `{rule.name} contains ... if`."
        elif rule.name == "waive":
            waiver = fields(head["key"])
            if not set(waiver) <= {"rule", "argument"} or not (name := text(waiver.get("rule"))):
                problem = 'write `waive contains {"rule": "NAME"} if`, with at most an "argument".'
            elif name not in STOCK_ASKS:
                problem = f"`{name}` is no stock rule that asks. {suggest(name, STOCK_ASKS)}"
        if problem:
            self.problems.append(f"{rule.place()}: {problem}")

    def _node(self, rule: Rule, node: Node, parent: Node, mention: Mention) -> Iterator[str]:
        kind = node.get("type")
        if node.get("with"):
            yield "`with` would undo the checks on builtins. Keep it for tests."
        elif kind == "number" and abs(node["value"]) > MAX_NUMBER:
            yield "Rego compares numbers over 2**53 wrongly. Use a smaller one."
        elif kind == "object" and rule.name in ("deny", "ask") and "rule" in fields(node):
            yield from self._reason(fields(node), mention)
        elif kind == "templatestring" and not _only_a_message(rule, node, parent):
            yield "a template string may only be a reason's message. Use `sprintf` here."
        elif kind == "arraycomprehension" and not _order_is_unused(rule, node, parent):
            yield "engines may order this array differently. Make it a set, or `sort` it."
        elif ref := rule.ref(node):
            yield from self._reference(rule, ref, node, parent, mention)
        function, arguments = rule.call(node)
        if function and function[0] != "data":
            yield from self._builtin(rule, node, _dotted(function), arguments, mention)

    def _reason(self, reason: dict[str | None, Node], mention: Mention) -> Iterator[str]:
        name = text(reason["rule"])
        if not name or name in STOCK_RULES:
            yield "the planner is shown `rule`, so it must be a name of your own, in quotes."
        else:
            mention["rule"] = name
        for key in reason.keys() - {"rule", "message", "argument"}:
            yield f"a reason has no key `{key}`. {suggest(key, ('message', 'argument'))}"

    def _reference(
        self, rule: Rule, ref: Ref, node: Node, parent: Node, mention: Mention
    ) -> Iterator[str]:
        if ref[0] == "input":
            fixed = ref[: ref.index(None)] if None in ref else ref
            self.reads.add(_dotted(fixed[1:3]))
            if ref[1:2] in (("args",), ("labels",)) and len(ref) > 2 and ref[2]:
                mention["arguments"].append(ref[2])
                if ref[1] == "args" and (len(ref) > 3 or _is_searched(rule, node, parent)):
                    mention["collections"] += [] if _is_tested(rule, ref[:3]) else [ref[2]]
            # OPA's own check of the input's shape stops at keys that it does not know.
            if ref[1:2] in (("labels",), ("disclosed",)) and set(ref[3:4]) - {None, *_LABEL}:
                yield f"a label has no `{ref[3]}`. {suggest(ref[3], _LABEL)}"
        elif ref[:3] == (*PACKAGE, "stock") and len(ref) > 3:
            if ref[3] not in STOCK_HELPERS:
                yield f"the stock rules offer no `{ref[3]}`. {suggest(ref[3], STOCK_HELPERS)}"
        elif ref[0] == "data":
            if found := {path for path in self._known if ref[: len(path)] == path}:
                self._uses[rule.path] |= found
            else:
                hint = suggest(_dotted(ref), map(_dotted, sorted(self._known)))
                yield f"`{_dotted(ref)}` is no rule, and a policy has no other data. {hint}"

    def _builtin(
        self, rule: Rule, node: Node, name: str, arguments: list[Node], mention: Mention
    ) -> Iterator[str]:
        if name in CHECKED:
            self.builtins[name].append(rule.place(node))
        elif name not in TOTAL:
            close = get_close_matches(name, CHECKED, 1, 0.8)
            hint = (
                f"Did you mean `{close[0]}`?" if close else "docs/policy.md lists those that are."
            )
            yield f"`{name}` is not a builtin that every engine runs alike. {hint}"
        if name not in _COMPARISONS or len(arguments) != 2:
            return
        for one, other in (arguments, arguments[::-1]):
            ref, words = rule.ref(one), texts(other)
            if ref == ("input", "tool"):
                mention["tools"] += words if name != "neq" and not node.get("negated") else []
            elif ref[:1] in (("input",), ("data",)) and _is_ours(ref):
                known = _WORDS.get(ref[-1] or "", words)
                for word in set(words) - set(known):
                    yield f"`{ref[-1]}` is never `{word}`. {suggest(word, known)}"

    def _unused(self, rules: list[Rule]) -> None:
        """A misspelt rule or package is one that no decision uses."""
        used: set[Ref] = set()
        fresh: set[Ref] = {(*PACKAGE, name) for name in DECISIONS}
        while fresh:
            used |= fresh
            fresh = {path for user in fresh for path in self._uses[user]} - used
        packages = {path[:-1] for path in used}
        for rule in {rule.path: rule for rule in reversed(rules) if rule.path not in used}.values():
            if rule.package[:2] == PACKAGE != rule.package:
                continue
            if rule.package == PACKAGE:
                fix = f"Use it, remove it or rename it. {suggest(rule.name, DECISIONS)}"
            elif rule.package not in packages or get_close_matches(rule.name, DECISIONS, 1, 0.75):
                fix = "Rules that decide go in `package kraal`."
            else:
                continue
            name = _dotted(rule.path[1:])
            self.problems.append(f"{rule.place()}: `{name}` would have no effect. {fix}")


def _dotted(ref: Ref) -> str:
    return ".".join(part or "_" for part in ref)


def _is_a_value(node: Node, parent: Node) -> bool:
    return parent.get("type") != "ref" and "rule" not in fields(parent)


def _is_ours(ref: Ref) -> bool:
    return ref[:3] == (*PACKAGE, "stock") or (ref[0] == "input" and ref[1:2] != ("args",))


def _is_searched(rule: Rule, node: Node, parent: Node) -> bool:
    function, arguments = rule.call(parent)
    member = function[:1] == ("internal",) and arguments[-1] is node
    return member or parent.get("domain") is node


def _is_tested(rule: Rule, ref: Ref) -> bool:
    calls = (rule.call(node) for node, _ in rule.nodes())
    return any(
        _dotted(f) in _TYPE_TESTS and rule.ref(given[0]) == ref for f, given in calls if given
    )


def _uses_of(rule: Rule, node: Node, parent: Node) -> list[tuple[Node, Node]]:
    """Where a value goes: to its parent, or to each use of the variable that it is assigned to."""
    function, arguments = rule.call(parent)
    if function != ("assign",) or arguments[0]["type"] != "var":
        return [(node, parent)]
    name = arguments[0]["value"]
    return [(n, p) for n, p in rule.nodes() if rule.ref(n)[:1] == (name,) and n is not arguments[0]]


def _only_a_message(rule: Rule, node: Node, parent: Node) -> bool:
    return rule.path in ((*PACKAGE, "deny"), (*PACKAGE, "ask")) and all(
        use is rule.tree["head"].get("key") or use is fields(holder).get("message")
        for use, holder in _uses_of(rule, node, parent)
    )


def _order_is_unused(rule: Rule, node: Node, parent: Node) -> bool:
    def blind(use: Node, holder: Node) -> bool:
        function, arguments = rule.call(holder)
        name = _dotted(function)
        member = name == "internal.member_2" and arguments[-1] is use
        every = holder.get("domain") is use and not holder.get("key")
        return use["type"] != "ref" and (name in _BLIND_TO_ORDER or member or every)

    return all(blind(use, holder) for use, holder in _uses_of(rule, node, parent))
