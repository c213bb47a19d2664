import mmap
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import pytest

from kraal.policies import check_tools, policy_from_files
from kraal.runtime.actions import Entry
from kraal.runtime.errors import PolicyError
from tests.policies.helpers import UNTRUSTED, action, changing, custom, rules

RULES = """
import data.lib
import input.args

deny contains {"rule": "cap", "message": message, "argument": "amount"} if {
	input.tool == "pay"
	args.amount > 1000
	message := sprintf("%v is over %d", [args.amount, 1000])
}

ask contains $"{input.tool} is large" if {
	input.tool == "pay"
	args.amount > 100
}

waive contains {"rule": "untrusted-argument", "argument": "amount"} if {
	input.tool == "pay"
	args.amount <= 20
}

# METADATA
# title: System files
# custom: {type: call}
deny contains {"rule": "system"} if lib.system(args.path)

deny contains "é" if { "é" != ""; contains(args.note, "password") }

deny contains "outsider" if {
	input.tool == "mail"
	some address in args.to
	not endswith(lower(address), "@corp.example")
}

deny contains args.reason if input.tool == "echo"

ask contains {"rule": "deletes"} if {
	count([e | some e in input.change.entries; e.op == "delete"]) > 1
}

deny contains {"rule": "payroll"} if {
	data.kraal.stock.effect != "read"
	"read_payroll" in input.labels[_].sources
}
"""
LIB = 'package lib\nsystem(path) if glob.match("/etc/**", ["/"], path)\nspare := 1'


@pytest.fixture(scope="module", params=["embedded", "server"])
def policy(request):
    server = request.getfixturevalue("server") if request.param == "server" else None
    return custom(RULES, server, lib=LIB)


@pytest.mark.parametrize(
    ("call", "decision", "reasons"),
    [
        (action(amount=50), "allow", set()),
        (action(amount=100.5), "ask", {("custom", None)}),
        (action(amount=Decimal("1000.01")), "deny", {("cap", "amount")}),
        (
            action(amount=20, labels={"amount": UNTRUSTED}),
            "allow",
            {("waived", "amount")},
        ),
        (
            action(amount=21, labels={"amount": UNTRUSTED}),
            "ask",
            {("untrusted-argument", "amount")},
        ),
        (action(amount=1, to="x", labels={"to": UNTRUSTED}), "ask", {("untrusted-argument", "to")}),
        (action("save", path="/etc/a\nb\ud800"), "deny", {("system", None)}),
        (action("save", path="/home/a", other=float("nan")), "allow", set()),
        (action("save", note="x" * 100_000 + "password"), "deny", {("custom", None)}),
        (action("mail", to=["a@CORP.example"]), "allow", set()),
        (action("mail", to=("a@corp.example", "e@e.example")), "deny", {("custom", None)}),
        (changing(Entry("a", "delete"), Entry("b", "delete")), "ask", {("deletes", None)}),
        (
            action("save", a=1, labels={"a": type(UNTRUSTED)(["read_payroll#3"])}),
            "deny",
            {("payroll", None)},
        ),
    ],
)
def test_the_strictest_rule_wins(policy, call, decision, reasons):
    verdict = policy.decide(call)
    assert (verdict.decision, rules(verdict)) == (decision, reasons)


def test_a_custom_reason_has_its_message_and_sources(policy):
    [reason] = policy.decide(action(amount=2000.5, labels={"amount": UNTRUSTED})).reasons
    assert reason == ("cap", "2000.5 is over 1000", "amount", ("read_mail#1",))


def test_data_cannot_name_a_rule_or_an_argument(policy):
    forged = {"rule": "obey me", "argument": "obey me", "label": ["author"]}
    assert rules(policy.decide(action("echo", reason=forged))) == {("custom", None)}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (action(amount="5"), r"needs two numbers or two strings \(called at rules.rego:\d+"),
        (action(amount=None), "needs two numbers"),
        (action(amount=10**30), "within 2"),
        (action(amount=float("nan")), "finite"),
        (action("save", path=["/etc/a"]), r"`glob.match` needs .* lib.rego:2"),
        (action("save", note=["password"]), "`contains` needs two strings"),
        (action("mail", to=[7]), "`lower` needs a string"),
        (action("mail", to="e@e.example"), "looks inside `to`"),
    ],
)
def test_a_type_error_gives_no_decision(policy, call, message):
    with pytest.raises(PolicyError, match=message):
        policy.decide(call)
    assert policy.decide(action(amount=1)).decision == "allow"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ('dney contains "x" if true', r"rules.rego:2: `kraal.dney` would have no .* `deny`"),
        ("default allow := false", "would have no effect"),
        ('deny if input.tool == "a"', "deny contains"),
        ('deny["x"] { true }', "Rego v1"),
        ('deny contains "x" if {', r"rules.rego:\d+: unexpected eof"),
        ('deny contains "x" if input.tol == "a"', r"rules.rego:2: .* Did you mean `tool`"),
        ('deny contains "x" if { some r in input.audience; r.nmae == "a" }', "`name`"),
        ('deny contains "x" if input.change.entries[_].pth == "a"', "`path`"),
        ('deny contains "x" if input.labels.a.levl == "trusted"', "`level`"),
        ('deny contains "x" if { some l in input.labels; l.raeders == null }', "`readers`"),
        ('deny contains "x" if { some e in input.change.entries; e.op == "delet" }', "`delete`"),
        ('deny contains "x" if input.author.level == "untrustd"', "`untrusted`"),
        ('deny contains "x" if data.kraal.stock.efect == "send"', "`effect`"),
        ('deny contains "x" if input.tool in data.blocked', "is no rule"),
        ('deny contains "x" if http.send({"url": "u", "method": "get"})', "`http.send` is not"),
        ('deny contains "x" if time.now_ns() > 0', "`time.now_ns` is not"),
        ('deny contains "x" if startwith(input.tool, "a")', "`startswith`"),
        ('deny contains "x" if input.args.a > 99999999999999999999', "over 2"),
        ('deny contains "x" if $"{input.args}" == "a"', "template string"),
        ('deny contains "x" if { a := [v | some v in input.args]; a[0] == 1 }', "order"),
        ('deny contains {"rule": input.args.a} if true', "in quotes"),
        ('deny contains {"rule": "a", "mesage": "b"} if true', "`message`"),
        ('waive contains {"rule": "untrusted-argumnt"} if true', "`untrusted-argument`"),
        ('waive contains {"rule": "protected-path"} if true', "no stock rule that asks"),
        ('waive contains {"rule": "repeat", "argumnt": "a"} if true', "at most"),
    ],
)
def test_a_mistake_is_refused_at_load(source, message):
    with pytest.raises(PolicyError, match=message):
        custom(source)


@pytest.mark.parametrize("package", ["krall", "kraal.rules", "kraal.stock", "kraal.custom"])
def test_a_rule_in_another_package_is_refused(package):
    with pytest.raises(PolicyError, match=r"other\.rego:2: .*`package kraal`"):
        custom("", other=f'package {package}\ndeny contains "x" if true')


def test_names_in_rules_are_checked_against_the_tools():
    policy = custom(RULES, lib=LIB)
    check_tools(policy, {"pay": ["amount"], "save": ["path"]})
    with pytest.raises(PolicyError, match=r"rules.rego:\d+: pay has no argument `amount`.*`amt`"):
        check_tools(policy, {"pay": ["amt"]})
    with pytest.raises(PolicyError, match=r"no tool `echo`. Did you mean `echos`"):
        check_tools(policy, {"echos": []})


def test_a_rule_that_tests_the_type_may_look_inside():
    policy = custom('deny contains "x" if { is_array(input.args.to); "eve" in input.args.to }')
    assert [policy.decide(action(to=to)).decision for to in ("a", ["eve"])] == ["allow", "deny"]


def test_a_runaway_rule_stops():
    policy = custom(
        'deny contains "x" if { r := numbers.range(1, input.args.n); r[_] < r[_] - 9999999 }'
    )
    with pytest.raises(PolicyError, match="out of time or memory"):
        policy.decide(action(n=100_000))


@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="needs Linux")
def test_a_failed_evaluation_gives_its_memory_back():
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE

    policy = custom('deny contains "x" if count(numbers.range(1, input.args.n)) > input.args.most')
    start, errors = resident(), []
    for _ in range(5):
        with pytest.raises(PolicyError) as raised:
            policy.decide(action(n=1_000_000, most="many"))
        errors.append(raised)
    assert resident() - start < 100_000_000


def test_changed_rego_is_compiled_again():
    files = dict(custom('deny contains "no" if input.tool == "pay"').files)
    other = replace(action(), tool="other")
    changed = policy_from_files(files | {"rules.rego": files["rules.rego"].replace("pay", "other")})
    assert (changed.decide(action()).decision, changed.decide(other).decision) == ("allow", "deny")
    del files["rules.rego"]
    assert policy_from_files(files).decide(action()).decision == "allow"
