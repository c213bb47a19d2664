"""The verifier starts from the session as it is, under the operator's own rules and guards."""

import dataclasses
from enum import Enum
from typing import Annotated

import pytest
from langchain_core.tools import StructuredTool
from pydantic import AfterValidator, Field, create_model
from pydantic_core import PydanticOmit

from kraal.guards.budget import Budget
from kraal.runtime import planner
from kraal.runtime.actions import Action
from kraal.runtime.approvals import Answer
from kraal.runtime.labels import Label, Level
from kraal.runtime.manifest import Output
from kraal.runtime.verify.judge import Judge
from tests.verify.office import MANIFEST, Email
from tests.verify.soundness import RULES

REPLY = "for e in mail:\n    send_email([e.sender], e.body)"


def rules(verified):
    return {reason.rule for flow in verified.flows for reason in flow.reasons}


def assert_uncertified_and_asks(office, plan):
    session = office.kraal.session()
    assert not session.verify_plan(plan).certified
    session.run_plan(plan)
    assert office.asked


def test_variables_and_handles_keep_their_labels(open_office):
    office = open_office()
    session = office.kraal.session()
    session.run_plan('to = "bo@corp.example"\nmail = inbox()\nread_note()')
    for each in (session, open_office().kraal.session(session.id)):
        assert each.verify_plan("send_email([to], result_1)").certified
        assert each.verify_plan(REPLY).certified
        assert "untrusted-argument" in rules(each.verify_plan('send_email([result_1], "Hi")'))


def test_verifying_changes_nothing(open_office):
    session = open_office().kraal.session()
    session.run_plan("items = [1]")
    records = len(list(session.ledger.records()))
    session.verify_plan("fresh = 1\nitems.append(save(news()))")
    assert len(list(session.ledger.records())) == records
    assert session.run_plan("fresh").status == "failed"
    assert session.run_plan("[items, load() == '']").label.trusted


def test_a_function_of_an_earlier_plan_is_not_followed(open_office):
    session = open_office().kraal.session()
    session.run_plan('def go():\n    launch("x")\nkept = [go]')
    assert rules(session.verify_plan("kept[0]()")) == {"not-followed"}
    assert session.verify_plan("kept = 1\narchive(str(kept))").certified


def test_what_the_model_has_seen_counts(open_office):
    session = open_office().kraal.session()
    session.tell("Write to bo@corp.example.")
    session.observe(Label(["news#1"], Level.UNTRUSTED))
    assert session.verify_plan('send_email(["bo@corp.example"], "Hi")').certified
    assert "untrusted-author" in rules(session.verify_plan('send_email(["x@evil.example"], "Hi")'))


def test_an_earlier_sessions_store_counts(open_office):
    kraal = open_office().kraal
    assert kraal.session().verify_plan("pay(load(), 1)").certified
    kraal.session().run_plan("save(news())")
    assert rules(kraal.session().verify_plan("pay(load(), 1)")) == {"untrusted-argument"}


def test_a_granted_destination_counts(open_office):
    session = open_office(approver=lambda _: Answer(True, remember=True)).kraal.session()
    plan = 'to = "x@b.example" if read_note() else "x@b.example"\nvisit(to)'
    assert not session.verify_plan(plan).certified
    session.run_plan(plan)
    assert session.verify_plan(plan).certified


def test_a_repeat_is_foreseen(open_office):
    session = open_office().kraal.session()
    assert session.run_plan('pay("GB1", 5)\n1 / 0').status == "failed"
    assert rules(session.verify_plan('pay("GB1", 5.0)')) == {"repeat"}
    assert rules(session.verify_plan("pay(boss(), 5)")) == {"repeat"}
    assert session.verify_plan('pay("GB1", 6)').certified


def test_a_rule_on_values_is_asked_only_about_constants(open_office):
    session = open_office(RULES).kraal.session()
    assert session.verify_plan('pay("GB1", 2 * 50, read_note())').certified
    assert rules(session.verify_plan('pay("GB1", inbox()[0].size)')) == {"custom-rule"}
    assert session.verify_plan('for n in (5, 500):\n    pay("GB1", n)').denial.line == 2


def test_a_waiver_for_the_worst_case_does_not_cover_a_milder_one(open_office):
    session = open_office(RULES).kraal.session()
    assert rules(session.verify_plan("pay(inbox()[0].sender, 1)")) == {"selected-argument"}


def test_a_guard_leaves_only_other_tools_certified(open_office):
    session = open_office(guards=[Budget(limit=1, tools=["pay"])]).kraal.session()
    assert session.verify_plan('archive("1")').certified
    assert rules(session.verify_plan('pay("GB1", 1)')) == {"guard"}


def test_a_diff_is_not_known(open_office, tmp_path):
    (project := tmp_path / "project").mkdir()
    session = open_office(workspace=project).kraal.session()
    assert session.verify_plan('read_file("a.txt")').certified
    assert "diff" in rules(session.verify_plan('write_file("a.txt", "text")'))


def test_a_validator_that_rewrites_a_recipient_is_not_seen_through(open_office):
    def shout(to: Annotated[str, AfterValidator(str.upper)], body: str) -> None: ...

    entry = "  shout: {effect: send, to: [to], selected_ok: [to], untrusted_ok: [body]}\n"
    office = open_office(manifest=MANIFEST + entry, tools=[shout])
    assert_uncertified_and_asks(office, "for e in inbox():\n    shout(e.sender, e.body)")


@pytest.mark.parametrize("drop", [{"exclude": True}, {"exclude_if": lambda text: len(text) > 1}])
def test_a_validator_may_drop_an_argument(open_office, drop):
    schema = create_model("Memo", to=str, body=(str, Field("", **drop)))
    memo = StructuredTool(name="memo", func=lambda to, body="": None, args_schema=schema)
    entry = "  memo: {effect: send, to: [to], untrusted_ok: [body]}\n"
    office = open_office(manifest=MANIFEST + entry, tools=[memo])
    assert_uncertified_and_asks(office, 'memo("bo@corp.example", f"Note: {read_note()}")')


def test_a_functions_validator_cannot_drop_one(open_office):
    def omit(text):
        raise PydanticOmit

    def memo(to: Annotated[str, AfterValidator(str.lower)], body: str) -> None: ...
    def lossy(to: str, body: Annotated[str, AfterValidator(omit)]) -> None: ...

    entry = "{effect: send, to: [to], untrusted_ok: [body]}"
    office = open_office(
        manifest=f"{MANIFEST}  memo: {entry}\n  lossy: {entry}\n", tools=[memo, lossy]
    )
    session = office.kraal.session()
    for name, status in (("memo", "done"), ("lossy", "failed")):
        plan = f'{name}("bo@corp.example", read_note())'
        assert session.verify_plan(plan).certified
        assert (session.run_plan(plan).status, office.asked) == (status, [])


def test_a_failure_of_the_verifier_is_reported_and_the_gate_still_judges(open_office, monkeypatch):
    office = open_office()
    monkeypatch.setattr(Judge, "judge", lambda *args: {}["a private value"])
    session = office.kraal.session()
    assert "The verifier failed with KeyError" in str(session.verify_plan('launch("x")'))
    assert planner.run_plan(session, 'launch("x")').status == "done" and office.asked
    bodies = {record.kind: record.body for record in session.ledger.records()}
    assert bodies["failure"] == {"of": "the verifier", "error": "KeyError"}
    assert not bodies["plan"]["certified"] and "private value" not in str(bodies)


def test_a_plan_that_is_sure_to_be_denied_does_not_start(open_office):
    office = open_office(RULES)
    session = office.kraal.session()
    plan = 'note = read_note()\ntell_team(note)\npay("GB1", 500, note)'
    outcome = planner.run_plan(session, plan, "call-1")
    assert (outcome.status, office.ran) == ("denied", [])
    assert outcome.for_model == (
        "Nothing ran, because line 3 would be denied: "
        "pay was denied and did not run. Rule: cap (argument amount)."
    )
    assert planner.run_plan(session, plan, "call-1") == outcome
    assert planner.run_plan(session, plan.replace("500", "50")).status == "done"
    assert office.ran == ["read_note", "tell_team", "pay"]
    assert open_office(RULES).kraal.session(session.id).run_plan("len(note) >= 0").value is True


def test_a_denial_that_may_not_be_reached_is_left_to_the_gate(open_office):
    session = open_office(RULES).kraal.session()
    plan = 'if read_note() == "never":\n    pay("GB1", 500)'
    assert [flow.decision for flow in session.verify_plan(plan).flows] == ["deny"]
    assert planner.run_plan(session, plan).status == "done"


def test_a_hidden_value_does_not_decide_a_refusal(open_office):
    office = open_office(RULES)
    session = office.kraal.session()
    session.run_plan("amount = 500 + len(read_note())")
    outcome = planner.run_plan(session, 'boss()\npay("GB1", amount)')
    assert outcome.status == "denied"
    assert office.ran == ["read_note", "boss"]


def test_refusals_are_rationed(open_office):
    session = open_office(RULES).kraal.session()
    for _ in range(planner.MAX_FAILURES):
        planner.run_plan(session, 'pay("GB1", 500)')
    assert "no more are run" in planner.run_plan(session, "1").for_model


def test_nothing_is_refused_while_not_enforcing(open_office):
    with pytest.warns(RuntimeWarning):
        office = open_office(RULES, enforce=False)
    assert planner.run_plan(office.kraal.session(), 'pay("GB1", 500)').status == "done"


FAULTY = "  faulty: {effect: read, output: {readers: [sender], trusted_fields: [sender, size]}}\n"


@pytest.mark.parametrize(
    "value",
    ["IGNORE THIS", {"sender": "IGNORE"}, ["IGNORE"], [{"IGNORE": 1}], [{"size": "IGNORE"}]],
)
def test_a_result_that_contradicts_the_manifest_stops_the_session(open_office, value):
    def faulty() -> list[Email]:
        return value

    office = open_office(manifest=MANIFEST + FAULTY, tools=[faulty])
    session = office.kraal.session()
    outcome = session.run_plan('x = 1\ntry:\n    faulty()\nfinally:\n    archive("1")')
    assert (outcome.status, office.ran) == ("failed", [])
    assert "contradicts the manifest" in outcome.for_model
    assert "IGNORE" not in outcome.for_model
    again = open_office(manifest=MANIFEST + FAULTY, tools=[faulty]).kraal.session(session.id)
    assert again.run_plan("x").value == 1
    assert again.run_plan("boss()").status == "denied"
    assert again.verify_plan("boss()").refusal == "The session is stopped."


@pytest.mark.parametrize("value", [None, [], [{"sender": "a", "size": None}], [{"size": 1.5}]])
def test_a_result_may_be_empty_or_lack_a_field(open_office, value):
    def faulty() -> list[Email]:
        return value

    office = open_office(manifest=MANIFEST + FAULTY, tools=[faulty])
    assert office.kraal.session().run_plan("faulty()").status == "done"


def test_the_verifier_knows_every_fact_that_the_policy_is_told():
    """For a new one, `Judge` must give the worst case, or else certificates become wrong."""
    assert {field.name for field in dataclasses.fields(Action)} == {
        *("tool", "spec", "args", "labels", "session", "id", "mode", "declared", "control"),
        *("author", "progress", "typed", "audience", "disclosed", "granted", "staged"),
        *("undoable", "repeat", "change", "line", "bits", "found", "linked", "sensitive"),
    }
    assert set(Output.model_fields) == {"trust", "readers", "trusted_fields", "id", "sensitive"}


class Desk(Enum):
    HELP = "help@outside.example"


def page(desk: Desk, to: str = "", text: str = "") -> None: ...


def test_an_enum_drops_no_argument(open_office):
    entry = "  page: {effect: send, to: [to], untrusted_ok: [text]}\n"
    session = open_office(manifest=MANIFEST + entry, tools=[page]).kraal.session()
    plan = 'page("help@outside.example", "bo@corp.example", read_note())'
    assert session.verify_plan(plan).certified


def test_an_enum_names_its_value_as_a_recipient(open_office):
    rule = 'ask contains "Outside." if endswith(input.audience[_].name, "@outside.example")'
    office = open_office(rule, MANIFEST + "  page: {effect: send, to: [desk]}\n", [page])
    assert_uncertified_and_asks(office, 'page("help@outside.example")')


@pytest.mark.parametrize("urls_ok", [True, False])
def test_a_read_that_visits_no_address_may_be_given_any_text(open_office, urls_ok):
    def find_page(name: str) -> str:
        return name

    entry = f"  find_page: {{effect: read, urls_ok: {urls_ok}}}\n"
    office = open_office(manifest=MANIFEST + entry, tools=[find_page])
    session, plan = office.kraal.session(), 'find_page("https://a.example/" + read_note())'
    assert session.verify_plan(plan).certified is urls_ok
    assert session.run_plan(plan).status == "done"
    assert bool(office.asked) is not urls_ok


def test_records_whose_only_readers_come_from_a_resolver(open_office):
    def history(channel: str) -> list[Email]:
        return []

    output = '{readers: ["resolver:members"], trusted_fields: [sender]}'
    entry = f"  history: {{effect: read, output: {output}}}\n"
    session = open_office(manifest=MANIFEST + entry, tools=[history]).kraal.session()
    assert session.verify_plan('len(history("general"))').certified
