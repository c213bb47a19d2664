"""Just enough of OPA's syntax tree to see what a rule refers to."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

Node = dict[str, Any]
Ref = tuple[str | None, ...]
"""A full path from `input` or `data`, or a bare name. A part that is computed is `None`."""

_ITSELF: Ref = ()
_MEMBER: Ref = (None,)


@dataclass
class Rule:
    file: str
    package: tuple[str, ...]
    name: str
    tree: Node
    names: dict[str, Ref]
    """What the imports of its file, and the rules of its package, stand for."""

    @property
    def path(self) -> tuple[str, ...]:
        return (*self.package, self.name)

    def place(self, node: Node | None = None) -> str:
        return f"{self.file}:{((node or {}).get('location') or self.tree['location'])['row']}"

    def shape(self) -> str:
        def bare(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: bare(item) for key, item in value.items() if key != "location"}
            return [bare(item) for item in value] if isinstance(value, list) else value

        tree = self.tree | {"head": {}} if self.name in ("deny", "ask") else self.tree
        return sha256(json.dumps([self.path, bare(tree)]).encode()).hexdigest()[:16]

    def ref(self, term: Node) -> Ref:
        """What a term refers to, or nothing if it is no reference."""
        parts = _parts(term)
        return (*self.names.get(parts[0] or "", parts[:1]), *parts[1:]) if parts else ()

    def nodes(self) -> Iterator[tuple[Node, Node]]:
        """Each term and expression, with the one that holds it."""
        return _walk(self.tree, self.tree)

    def call(self, node: Node) -> tuple[Ref, list[Node]]:
        """The function and the arguments of a call, or nothing if the node is none."""
        terms = node["value"] if node.get("type") == "call" else node.get("terms")
        return (self.ref(terms[0]), terms[1:]) if isinstance(terms, list) else ((), [])


def rules_of(modules: dict[str, Node]) -> list[Rule]:
    rules = []
    for file, module in modules.items():
        package = tuple(part["value"] for part in module["package"]["path"])
        imports = [(i.get("alias"), _parts(i["path"])) for i in module.get("imports", ())]
        names = {str(alias or p[-1]): p for alias, p in imports if p[0] in ("input", "data")}
        for tree in module.get("rules", ()):
            tree.pop("annotations", None)  # Free-form, and no part of the rule.
            rules.append(Rule(file, package, tree["head"]["ref"][0]["value"], tree, dict(names)))
    for rule in rules:
        rule.names |= {other.name: other.path for other in rules if other.package == rule.package}
        _follow_variables(rule)
    return rules


def _follow_variables(rule: Rule) -> None:
    """Lets a variable that is bound once, to a part of `input`, stand for that part."""
    bound: dict[str, list[tuple[Node, Ref]]] = defaultdict(list)
    for node, parent in rule.nodes():
        function, arguments = rule.call(node)
        if function == ("assign",):
            variable, source, step = arguments[0], arguments[1], _ITSELF
        elif function and "symbols" in parent.get("terms", ()):
            variable, source, step = arguments[-2], arguments[-1], _MEMBER
        elif "domain" in node:
            variable, source, step = node["value"], node["domain"], _MEMBER
        else:
            continue
        if variable["type"] == "var":
            bound[variable["value"]].append((source, step))
    for name, [(source, step), *others] in bound.items():
        if not others and (ref := rule.ref(source))[:1] == ("input",):
            rule.names[name] = (*ref, *step)


def text(term: Node | None) -> str | None:
    """The value of a string literal."""
    return term["value"] if term and term.get("type") == "string" else None


def texts(term: Node) -> list[str]:
    """A string literal, or those in a literal array or set."""
    terms = term["value"] if term.get("type") in ("array", "set") else [term]
    return [value for term in terms if (value := text(term)) is not None]


def fields(term: Node) -> dict[str | None, Node]:
    """The entries of an object literal."""
    pairs = term["value"] if term.get("type") == "object" else ()
    return {text(key): value for key, value in pairs}


def _parts(term: Node) -> Ref:
    if term.get("type") == "var":
        return (term["value"],)
    if term.get("type") == "ref" and term["value"][0]["type"] == "var":
        return (term["value"][0]["value"], *map(text, term["value"][1:]))
    return ()


def _walk(value: Any, parent: Node) -> Iterator[tuple[Node, Node]]:
    if isinstance(value, list):
        for item in value:
            yield from _walk(item, parent)
    elif isinstance(value, dict):
        if "type" in value or "terms" in value or "domain" in value:
            yield value, parent
            parent = value
        # The first part of a reference belongs to it, and a head's `ref` names the rule itself.
        for key, child in value.items():
            rooted = key == "ref" or (
                key == "value" and value.get("type") == "ref" and _parts(value)
            )
            yield from _walk(child[1:] if rooted else child, parent)
