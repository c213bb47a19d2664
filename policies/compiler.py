"""Compiles the stock rules, alone or with the operator's.

`python -m kraal.policies.compiler` rebuilds the stock program after its Rego has changed.
"""

from __future__ import annotations

import json
import re
import tarfile
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any

from kraal.policies import builtins, cache
from kraal.policies.opa import run_opa, scratch_folder
from kraal.policies.program import BRIDGE, ENTRYPOINT, OURS, STOCK, Program, digest, pack, shipped
from kraal.policies.review import DECISIONS, PACKAGE, Review
from kraal.policies.syntax import Rule, rules_of
from kraal.runtime.errors import PolicyError
from kraal.runtime.text import one_line
from kraal.runtime.yamlfile import suggest

SUPPORT = Path(__file__).with_name("support")


def compile_stock() -> Program:
    paths = sorted(p for p in STOCK.glob("*.rego") if not p.name.endswith("_test.rego"))
    modules = {OURS + path.name: path.read_text("utf-8") for path in paths}
    return Program(digest({}), modules, pack(to_wasm(modules)))


def compile_custom(custom: dict[str, str], origin: str) -> str:
    """The text of the program for the operator's Rego. It is cached by content."""
    # The review and the checks are part of the content: a release may tighten them.
    ours = [*Path(__file__).parent.glob("*.py"), *SUPPORT.iterdir()]
    release = {path.name: path.read_text("utf-8") for path in ours}
    name = digest({"custom": digest(custom), "stock": shipped(), **release}) + ".json"
    if saved := cache.load(name):
        return saved.decode()
    compiled = _compile(custom, origin).dumps()
    cache.save(name, compiled.encode())
    return compiled


def to_wasm(modules: dict[str, str], entrypoint: str = ENTRYPOINT) -> bytes:
    with scratch_folder(modules) as folder:
        done = run_opa(
            folder, "build", "-t", "wasm", "-e", entrypoint, "-o", "out.tar.gz", *modules
        )
        raise_errors(done, "")
        with tarfile.open(folder / "out.tar.gz") as bundle:
            wasm = bundle.extractfile("/policy.wasm")
            assert wasm
            return wasm.read()


def _compile(custom: dict[str, str], origin: str) -> Program:
    if taken := [name for name in custom if name.startswith(OURS)]:
        raise PolicyError(f"{origin}{taken[0]}: the folder name is Kraal's own. Rename it.")
    with scratch_folder(custom) as folder:
        rules = rules_of({name: _parse(folder, name, origin) for name in custom})
    review = Review(rules)
    if review.problems:
        raise PolicyError("\n".join(one_line(origin + p) for p in dict.fromkeys(review.problems)))
    modules = Program.loads(shipped()).modules | {BRIDGE: _bridge(rules, review)}
    modules |= _redirect(custom, rules)
    with scratch_folder(modules) as folder:
        schema = str(SUPPORT / "input.json")
        raise_errors(run_opa(folder, "check", "-f", "json", "-s", schema, *modules), origin)
    return Program(
        digest(custom),
        modules,
        pack(to_wasm(modules)),
        reads=sorted(review.reads),
        mentions=review.mentions,
    )


def _bridge(rules: list[Rule], review: Review) -> str:
    """The module through which `main` sees the operator's rules, with their builtins checked."""
    defined = {rule.name for rule in rules if rule.package == PACKAGE}
    values = ", ".join(f"data.kraal.{d}" if d in defined else "set()" for d in DECISIONS)
    return (
        (SUPPORT / "custom.rego").read_text("utf-8")
        + f"\nresults := values if values := [{values}]{builtins.replacements(review.builtins)}\n\n"
        + builtins.checks(review.builtins)
    )


def _redirect(custom: dict[str, str], rules: list[Rule]) -> dict[str, str]:
    """Points each call of the one builtin that `with` cannot replace at its checked form."""
    lines = {name: text.split("\n") for name, text in custom.items()}
    calls = {
        (rule.file, node["location"]["row"] - 1, node["location"]["col"] - 1)
        for rule in rules
        for node, _ in rule.nodes()
        if rule.ref(node) == (builtins.KEYWORD,)
    }
    for file, row, column in sorted(calls, reverse=True):
        line = lines[file][row]
        lines[file][row] = f"{line[:column]}data.kraal.custom.checked_{line[column:]}"
    return {name: "\n".join(text) for name, text in lines.items()}


def _parse(folder: Path, name: str, origin: str) -> Any:
    done = run_opa(folder, "parse", "-f", "json", "--json-include", "locations", f"./{name}")
    raise_errors(done, origin)
    return json.loads(done.stdout)


def raise_errors(done: CompletedProcess[str], origin: str) -> None:
    if not done.returncode:
        return
    output = done.stdout + done.stderr
    try:
        errors = json.loads(output)["errors"]
        lines = [_describe(error, origin) for error in errors]
    except (ValueError, KeyError):
        raise PolicyError(f"The Rego does not compile: {output.strip()}") from None
    raise PolicyError("\n".join(dict.fromkeys(lines)))


def _describe(error: dict[str, Any], origin: str) -> str:
    file, row = error["location"]["file"].removeprefix("./"), error["location"]["row"]
    details, hint = error.get("details") or {}, ""
    if details.get("oneOf"):
        wrong = details["ref"][details["pos"]]["value"]
        hint = " " + suggest(wrong, [str(name) for name in details["oneOf"]])
    elif re.search("`(if|contains)` keyword is required", error["message"]):
        hint = " This is Rego v1: write `deny contains REASON if { ... }`."
    return one_line(f"{origin}{file}:{row}: {error['message']}.{hint}")


if __name__ == "__main__":
    (STOCK / "compiled.json").resolve().write_text(compile_stock().dumps(), "utf-8")
