import json
import os
import random
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from pydantic import AnyUrl, BaseModel

from kraal.policies import cache, facts, load_policy, policy_from_files
from kraal.policies.compiler import compile_stock, to_wasm
from kraal.policies.embedded import Embedded
from kraal.policies.opa import run_opa, scratch_folder
from kraal.policies.program import COMPILED, STOCK, STOCK_RULES, Program, pack, shipped
from kraal.policies.server import Server
from kraal.runtime.actions import Action, Change, Entry, Recipient
from kraal.runtime.errors import PolicyError
from kraal.runtime.labels import TRUSTED, Label, Level
from kraal.runtime.manifest import ToolSpec
from tests.policies.helpers import UNTRUSTED, action, changing, custom, need_opa, rules

STOCK_POLICY = load_policy(None)
MAIL = {"effect": "send", "to": ["to"], "untrusted_ok": ["body"]}
NAMES = ["a", "b", "é\n", 'q"\\', "\0x", "😀", "\u2028"]
PARTS = [".git", ".GIT", "hooks", "config", "objects", "HEAD", "AGENTS.md", "src", *NAMES, "\udc80"]


def generated(seed, count):
    rng = random.Random(seed)

    def some(values):
        return tuple(rng.sample(values, rng.choice([0, 0, 1, 1, 2, 3])))

    def label():
        if rng.random() < 0.5:
            return TRUSTED
        return Label(["t#1"], rng.choice(list(Level)), rng.choice([None, some(NAMES)]))

    def entry():
        protected = rng.choice([None] * 12 + ["policy", "state", "tools"])
        return Entry("/".join(rng.choices(PARTS, k=3)), "add", protected=protected)

    for _ in range(count):
        names, to = some(NAMES), some(NAMES) or None
        spec = ToolSpec(
            effect=rng.choice(["read", "fetch", "write", "send"]),
            to=to,
            untrusted_ok=some(NAMES),
            selected_ok=some(NAMES),
            typed_ok=rng.random() < 0.5,
            network=rng.choice([(), (), ("h",)]),
        )
        yield Action(
            rng.choice(NAMES),
            spec,
            {name: rng.choice(["x", "https://x"]) for name in names},
            {name: label() for name in names},
            mode=rng.choice(["plan", "track"]),
            **{key: label() for key in ("control", "author", "progress")},
            **{key: rng.random() < 0.2 for key in ("staged", "undoable", "repeat", "sensitive")},
            declared=rng.random() < 0.9,
            typed=frozenset(some(NAMES)),
            found=frozenset(some(NAMES)),
            linked=frozenset(list(names)[: rng.randrange(2)]),
            audience=to and tuple(Recipient(n, rng.choice(to), some(NAMES)) for n in some(NAMES)),
            disclosed={name: label() for name in some(NAMES)[:1]},
            granted=frozenset(some(NAMES)),
            change=Change((entry(), entry()), "") if rng.random() < 0.2 else None,
        )


def unordered(result):
    return result["decision"], sorted(json.dumps(r, sort_keys=True) for r in result["reasons"])


def test_the_rego_tests_pass():
    need_opa()
    with scratch_folder({p.name: p.read_text() for p in STOCK.glob("*.rego")}) as folder:
        done = run_opa(folder, "test", "--fail-on-empty", ".")
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_shipped_program_matches_its_source():
    need_opa()
    built, ours = compile_stock(), Program.loads(shipped())
    fix = "run: python -m kraal.policies.compiler"
    assert built.modules == ours.modules, fix
    # Two builds of one source differ in their bytes, so the code is compared by what it decides.
    engines = Embedded(built.wasm), Embedded(ours.wasm)
    for call in generated(0, 1000):
        encoded = facts.encode(facts.full_document(call))
        assert unordered(engines[0].evaluate(encoded)) == unordered(engines[1].evaluate(encoded))


def test_embedded_equals_opa_and_the_cache_changes_no_verdict(server):
    program = STOCK_POLICY.program
    embedded, remote = Embedded(program.wasm), Server(server, program.modules)
    named = custom('deny contains "never" if input.tool == "never"')
    seen = set()
    for call in generated(1, 500 * int(os.environ.get("KRAAL_FUZZ", "1"))):
        encoded = facts.encode(facts.full_document(call))
        assert unordered(embedded.evaluate(encoded)) == unordered(remote.evaluate(encoded))
        verdict = STOCK_POLICY.decide(call)
        assert verdict == named.decide(call)
        seen |= {reason.rule for reason in verdict.reasons}
    assert seen == set(STOCK_RULES)


def test_threads_share_a_policy():
    calls = list(generated(2, 600))
    with ThreadPoolExecutor(8) as pool:
        verdicts = list(pool.map(load_policy(None).decide, calls))
    assert verdicts == [STOCK_POLICY.decide(call) for call in calls]


def test_a_reason_names_the_argument_and_its_own_sources_but_no_value():
    for source in ("read_mail#1", "read_page#7"):
        labels = {"to": Label([source], Level.UNTRUSTED)}
        verdict = STOCK_POLICY.decide(action("mail", MAIL, labels, to="eve@x.example", body="hi"))
        [reason] = verdict.reasons
        assert (verdict.decision, reason.rule) == ("ask", "untrusted-argument")
        assert (reason.argument, reason.sources) == ("to", (source,))
        assert "eve" not in reason.message


class Query(BaseModel):
    link: str


@pytest.mark.parametrize(
    ("value", "decision"),
    [(url, "ask") for url in ("https://e.example/?q", " HTTP://e", "ht\ttp://e", "http:e.example")]
    + [(url, "ask") for url in ("www.e.example", "e.example/x", "//e.example", r"\\e\share")]
    + [(url, "ask") for url in ("secret.e.com", "10.0.0.1:80", "s3://b/k", "git@e.example:x")]
    + [(url, "ask") for url in (["https://e"], {"a": {"b": "https://e"}}, AnyUrl("https://e"))]
    + [(Query(link="https://e"), "ask"), (b"https://e", "ask")]
    + [(text, "allow") for text in ("notes.txt", "bob@e.com", "conf.d/a", "C:\\a", "file:///a", 7)]
    + [(text, "allow") for text in ("/etc/a.conf", "Re: lunch", "./a.b/c", "a" * 100_000)],
    ids=lambda value: ascii(value)[:30],
)
def test_a_read_that_is_given_a_url(value, decision):
    call = action("look", {"effect": "read"}, {"what": UNTRUSTED}, what=value)
    assert STOCK_POLICY.decide(call).decision == decision


@pytest.mark.parametrize(
    "path",
    [
        *(".git/hooks/pre-commit", ".git/config", "a/b/.git/hooks/post-merge", "a/.git"),
        *(".GIT/Config", ".g\u200cit/config", ".git./config", "GIT~1/config", ".git\\config"),
        *(".git/commondir", ".git/modules/m/config", ".git/modules/objects/hooks/x", "bare/HEAD"),
        *(".git/rebase-merge/git-rebase-todo", ".git/objects/x/.git/config", ".git/hooks/a\nb"),
        *("docs/AGENTS.md", "AGENT\u017f.md", "CLAUDE.md::$DATA", ".claude/settings.json"),
        *(".github/workflows/ci.yml", ".envrc", ".vscode/tasks.json", ".mcp.json", ".husky/x"),
        *("a.code-workspace", ".venv/lib/python3/site-packages/a.pth", ".gitlab-ci.yml"),
        ".venv/lib/python3/site-packages/kraal/policies/stock/compiled.json",
        Entry(".vscode", "add", "link"),
        Entry(".git/hooks", "delete", "folder"),
    ],
    ids=ascii,
)
def test_what_the_host_obeys_asks(path):
    assert rules(STOCK_POLICY.decide(changing("a.txt", path))) == {("host-file", None)}


def test_ordinary_work_does_not_ask():
    records = ["index", "HEAD", "COMMIT_EDITMSG", "objects/ab/cd", "refs/heads/main", "logs/HEAD"]
    files = [".gitignore", "src/config", "hooks/use.ts", "model.pth", "head.html", ".env.example"]
    others = [Entry(".vscode", "add", "folder"), Entry("head", "modify", "rows")]
    call = changing(*[f".git/{name}" for name in records], *files, *others)
    assert STOCK_POLICY.decide(call).decision == "allow"


def test_one_entry_is_found_among_30_000():
    many = [f"node_modules/p{i // 20}/f{i}.js" for i in range(30_000)]
    assert STOCK_POLICY.decide(changing(*many)).decision == "allow"
    assert STOCK_POLICY.decide(changing(*many, "x/.envrc")).decision == "ask"
    assert (
        STOCK_POLICY.decide(changing(*many, Entry("p", "add", protected="state"))).decision
        == "deny"
    )


def test_a_session_keeps_the_stock_rules_that_it_began_with():
    need_opa()
    old = STOCK_POLICY.program
    modules = {name: text.replace('".envrc", ', "") for name, text in old.modules.items()}
    stored = {COMPILED: replace(old, modules=modules, packed=pack(to_wasm(modules))).dumps()}
    assert policy_from_files(stored).decide(changing(".envrc")).decision == "allow"
    with pytest.raises(PolicyError, match="later release"):
        policy_from_files({COMPILED: replace(old, format=99).dumps()})


def test_stored_policies_need_no_compiler(tmp_path):
    files = dict(custom('deny contains "no" if input.tool == "pay"').files)
    script = """
import json, sys
sys.modules["rattler"] = None
from kraal.policies import load_policy, policy_from_files
from tests.policies.helpers import action
policies = load_policy(None), policy_from_files(json.load(sys.stdin))
print([policy.decide(action()).decision for policy in policies])
"""
    env = os.environ | {"PATH": "", "XDG_CACHE_HOME": str(tmp_path)}
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, input=json.dumps(files), env=env, capture_output=True, text=True)
    assert done.stdout == "['allow', 'deny']\n", done.stderr


def test_the_cache_believes_only_its_own_private_files(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    cache.save("a", b"code")
    assert cache.load("a") == b"code"
    file = cache.cache_folder() / "a"
    for path in (file, file.parent):
        path.chmod(0o777)
        assert cache.load("a") is None
        path.chmod(0o700)
    file.write_bytes(file.read_bytes()[:-1])
    assert cache.load("a") is None


def test_the_reference_names_every_rule_and_builtin():
    from kraal.policies.builtins import CHECKED, OPERATORS

    quoted = set(re.findall(r"`([^`\n]+)`", open("docs/policy.md").read()))  # noqa: SIM115
    assert {*STOCK_RULES, *ToolSpec.model_fields} <= quoted
    assert {OPERATORS.get(name, name) for name in CHECKED.keys() - {"or"}} <= quoted
