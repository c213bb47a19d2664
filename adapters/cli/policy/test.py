"""`kraal policy test`."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from kraal.adapters.cli import Exit
from kraal.adapters.cli.policy.common import add_folder, add_tools, named_tools, parameters, say
from kraal.runtime.errors import PolicyError
from kraal.runtime.text import one_line

if TYPE_CHECKING:
    from kraal.policies.policy import RegoPolicy


class Result(NamedTuple):
    file: str
    line: int
    name: str
    failure: str | None


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "It runs the folder's *_test.yaml and *_test.rego. No real tool is called."
    add_folder(parser)
    add_tools(parser)
    parser.add_argument("--junit", metavar="FILE", help="also write the results as JUnit XML")


def run(args: Namespace) -> Exit:
    from kraal.adapters.cli.policy.scenarios import failure, read_scenarios
    from kraal.policies import check_tools, load_policy

    policy, tools = load_policy(args.folder), named_tools(args)[0]
    results = []
    for file, suite in read_scenarios(args.folder):
        check_tools(policy, {**suite.tools, **parameters(tools)})
        for i, scenario in enumerate(suite.scenarios):
            failed = failure(policy, tools, suite, scenario)
            results.append(Result(file.name, file.line(("scenarios", i)), scenario.name, failed))
    results += _rego_results(policy)
    if not results:
        raise PolicyError(f"{args.folder} has no tests. Add a scenarios_test.yaml to it.")
    for result in results:
        if result.failure:
            say(f"FAIL  {result.name}", f"      {result.file}:{result.line}: {result.failure}")
        else:
            say(f"pass  {result.name}")
    failures = sum(bool(result.failure) for result in results)
    say(f"{len(results) - failures} passed, {failures} failed.")
    if args.junit:
        _write_junit(Path(args.junit), results, failures)
    return Exit.FAILED if failures else Exit.DONE


def _rego_results(policy: RegoPolicy) -> Iterator[Result]:
    from kraal.policies.compiler import raise_errors
    from kraal.policies.opa import run_opa, scratch_folder

    # A base's tests hold for the base, and need not hold for what extends it.
    tests = {
        name: text
        for name, text in policy.files.items()
        if name.endswith("_test.rego") and not name.startswith("../")
    }
    if not tests:
        return
    files = policy.program.modules | tests
    with scratch_folder(files) as folder:
        raise_errors(run_opa(folder, "check", "-f", "json", *files), policy.origin)
        done = run_opa(folder, "test", "-f", "json", *files)
    found = json.loads(done.stdout or "null") or []
    for name in tests.keys() - {test["location"]["file"] for test in found}:
        yield Result(policy.origin + name, 1, name, "It has no rule whose name starts `test_`.")
    for test in found:
        if not test.get("skip"):
            failed = test.get("error", {}).get("message") or (
                test.get("fail") and "It is not true."
            )
            place = policy.origin + test["location"]["file"], test["location"]["row"]
            yield Result(*place, test["name"], failed or None)


def _write_junit(path: Path, results: list[Result], failures: int) -> None:
    from xml.etree import ElementTree

    totals = {"tests": str(len(results)), "failures": str(failures)}
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, name="kraal policy")
    for file, line, name, failure in results:
        place = {"classname": one_line(file), "file": one_line(file), "line": str(line)}
        case = ElementTree.SubElement(suite, "testcase", place, name=one_line(name))
        if failure:
            ElementTree.SubElement(case, "failure", message=one_line(failure))
    path.parent.mkdir(parents=True, exist_ok=True)
    ElementTree.ElementTree(root).write(path, "utf-8", xml_declaration=True)
