from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest
from langchain.agents.middleware.human_in_the_loop import HITLRequest
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command, interrupt
from pydantic import TypeAdapter

from kraal import KraalError
from tests.adapters.langchain.rig import APPROVE, ASK, REJECT, THREAD, asked, decide, launch
from tests.adapters.scripted import plan


def targets(rig):
    return [names[0] for names, _ in rig.sent]


def test_an_interrupt_has_langchains_own_shape(rig):
    (one,) = rig.agent(launch("x")).invoke(ASK, THREAD)["__interrupt__"]
    assert TypeAdapter(HITLRequest).validate_python(one.value, strict=True) == one.value
    assert one.value["review_configs"] == [
        {"action_name": "launch", "allowed_decisions": ["approve", "edit", "reject"]}
    ]


def test_parallel_interrupts_each_answer_their_own_call(rig):
    agent = rig.agent([launch("send"), launch("delete")])
    waiting = agent.invoke(ASK, THREAD)["__interrupt__"]
    ids = {one.value["action_requests"][0]["args"]["target"]: one.id for one in waiting}
    output = agent.invoke(Command(resume={ids["send"]: {"decisions": [APPROVE]}}), THREAD)
    assert (targets(rig), asked(output)) == (["send"], [launch("delete")])


async def test_a_node_asks_about_its_calls_together_and_in_order(rig):
    calls = [launch(str(n)) for n in range(6)]
    graph = rig.graph(calls)
    assert asked(await graph.ainvoke(ASK, THREAD)) == calls
    await graph.ainvoke(decide(REJECT, APPROVE, REJECT, REJECT, APPROVE, REJECT), THREAD)
    assert sorted(targets(rig)) == ["1", "4"]


two_calls = pytest.mark.parametrize(
    ("mode", "replies"),
    [("track", [launch("a"), launch("b")]), ("plan", [plan("launch('a')\nlaunch('b')")])],
)


@two_calls
def test_an_approval_sent_twice_does_not_approve_the_next_call(rig, mode, replies):
    agent = rig.agent(*replies, mode=mode)
    (first,) = agent.invoke(ASK, THREAD)["__interrupt__"]
    for _ in range(2):
        output = agent.invoke(Command(resume={first.id: {"decisions": [APPROVE]}}), THREAD)
    assert (targets(rig), asked(output)) == (["a"], [launch("b")])


@two_calls
def test_a_command_that_names_no_request_is_used_once(rig, mode, replies):
    agent, command = rig.agent(*replies, mode=mode), decide(APPROVE)
    agent.invoke(ASK, THREAD)
    for _ in range(2):
        assert (asked(agent.invoke(command, THREAD)), targets(rig)) == ([launch("b")], ["a"])
    with pytest.raises(KraalError, match="Make a new one"):
        agent.invoke(command, THREAD)
    assert targets(rig) == ["a"]
    assert (asked(agent.invoke(decide(APPROVE), THREAD)), targets(rig)) == ([], ["a", "b"])


def test_a_copy_that_overlaps_the_answer_does_not_approve_the_next_call(rig):
    first = rig.agent(plan("launch('a')\nlaunch('b')"), mode="plan")
    first.invoke(ASK, THREAD)
    copy = rig.agent(mode="plan").stream(decide(APPROVE), THREAD, stream_mode="values")
    next(copy)  # It has read the checkpoint, and run nothing.
    first.invoke(decide(APPROVE), THREAD)
    assert (asked([*copy][-1]), targets(rig)) == ([launch("b")], ["a"])


def test_a_retry_after_a_crash_does_not_approve_the_next_call(rig, monkeypatch):
    agent = rig.agent(plan("launch('a')\nlaunch('b')"), mode="plan")
    agent.invoke(ASK, THREAD)
    with monkeypatch.context() as patch, pytest.raises(ConnectionError):
        patch.setattr(rig.saver, "put_writes", Mock(side_effect=ConnectionError))
        agent.invoke(decide(APPROVE), THREAD)
    output = rig.agent(mode="plan").invoke(decide(APPROVE), THREAD)
    assert (asked(output), targets(rig)) == ([launch("b")], ["a"])


def test_the_answer_kept_in_a_checkpoint_does_not_approve_the_next_call(rig):
    agent = rig.agent(plan("launch('a')\nlaunch('b')"), mode="plan")
    agent.invoke(ASK, THREAD)
    agent.invoke(decide(APPROVE), THREAD)
    assert (asked(agent.invoke(None, THREAD)), targets(rig)) == ([launch("b")], ["a"])


def test_concurrent_resumes_run_the_call_once(rig):
    agents = [rig.agent(launch("x")), rig.agent(), rig.agent(), rig.agent()]
    agents[0].invoke(ASK, THREAD)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda agent: agent.invoke(decide(APPROVE), THREAD), agents))
    assert targets(rig) == ["x"]


def test_an_answer_from_the_terminal_is_taken_up(rig):
    agent = rig.agent(launch("x"))
    agent.invoke(ASK, THREAD)
    (request,) = rig.middleware.session(THREAD).waiting()
    rig.middleware.kraal.answer(request.id, True)
    assert (asked(agent.invoke(None, THREAD)), targets(rig)) == ([], ["x"])


@pytest.mark.parametrize(
    "value",
    [
        "yes",
        True,
        {"decisions": []},
        {"decisions": [APPROVE, APPROVE]},
        {"decisions": [{"type": "accept"}]},
        {"decisions": [{"type": "edit", "edited_action": {"name": "send_email", "args": {}}}]},
    ],
)
def test_a_malformed_answer_is_refused_and_can_be_given_again(rig, value):
    agent = rig.agent(launch("x"))
    agent.invoke(ASK, THREAD)
    with pytest.raises(KraalError, match=r"[Aa]pprove"):
        agent.invoke(Command(resume=value), THREAD)
    assert rig.sent == []
    agent.invoke(decide(APPROVE), THREAD)
    assert targets(rig) == ["x"]


def test_a_plan_extracts_after_a_restart_with_checkpoints_on_disk(rig):
    source = "pair = ('x', read_note())\nlaunch(pair[0])\n(pair, extract('a', pair[1], int))[1]"
    replies = (plan(source), '{"found": true, "value": 7}', "It is {{result_1}}")
    with SqliteSaver.from_conn_string(str(rig.folder / "checkpoints")) as rig.saver:
        rig.agent(*replies, mode="plan").invoke(ASK, THREAD)
    with SqliteSaver.from_conn_string(str(rig.folder / "checkpoints")) as rig.saver:
        output = rig.agent(mode="plan").invoke(decide(APPROVE), THREAD)
    assert output["kraal_answer"].startswith("It is \u27e67")
    assert (rig.reads, targets(rig)) == (1, ["x"])


@tool
def question(text: str) -> str:
    """Ask the user."""
    return f"{text}={interrupt(text)}"


def test_a_tools_own_interrupt_does_not_get_the_approval(rig):
    agent = rig.agent(("question", {"text": "colour"}), tools=[question])
    agent.invoke(ASK, THREAD)
    (own,) = agent.invoke(decide(APPROVE), THREAD)["__interrupt__"]
    assert own.value == "colour"
    assert agent.invoke(Command(resume="red"), THREAD)["messages"][-2].text == "colour=red"


def test_each_interrupting_tool_of_a_plan_gets_its_own_answer(rig):
    rig.declare("question: {effect: read, output: {trust: trusted}}")
    agent = rig.agent(plan("[question('a'), question('b')]"), tools=[question], mode="plan")
    agent.invoke(ASK, THREAD)
    assert agent.invoke(Command(resume="1"), THREAD)["__interrupt__"][0].value == "b"
    assert '["a=1", "b=2"]' in agent.invoke(Command(resume="2"), THREAD)["messages"][-2].text


def test_each_interrupting_tool_of_a_node_gets_its_own_answer(rig):
    rig.declare("question: {effect: read}")
    calls = [("question", {"text": "a"}), ("question", {"text": "b"})]
    graph = rig.graph(calls, tools=[question])
    assert graph.invoke(ASK, THREAD)["__interrupt__"][0].value == "a"
    assert graph.invoke(Command(resume="1"), THREAD)["__interrupt__"][0].value == "b"
    output = graph.invoke(Command(resume="2"), THREAD)
    assert [message.text for message in output["messages"][2:4]] == ["a=1", "b=2"]


def test_a_replica_follows_a_thread_that_began_anew_on_another(rig):
    one = rig.agent("Hello.", mode="plan")
    one.invoke(ASK, THREAD)
    rig.saver.delete_thread("t")
    two = rig.agent(plan("send_email(['ann@corp.example'], 'Hi')\nlaunch('x')"), mode="plan")
    assert asked(two.invoke(ASK, THREAD))
    output = one.invoke(decide(APPROVE), THREAD)
    assert targets(rig) == ["ann@corp.example", "x"] and not asked(output)
