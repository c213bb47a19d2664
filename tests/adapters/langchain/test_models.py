import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.messages import AIMessage, SystemMessage
from langchain_core.tools import tool

from kraal import KraalError
from kraal.runtime.actions import ALLOW
from kraal.runtime.oversight import ProposedCall, Step
from tests.adapters.conformance.steps import ANN, MALLORY, send
from tests.adapters.langchain.rig import ASK, THREAD, results
from tests.adapters.scripted import Scripted, plan
from tests.runtime.world import INJECTION

STREAMS = ["messages", "tools", "updates", "values", "custom"]


async def streamed(agent, asynchronous):
    if asynchronous:
        return [part async for part in agent.astream(ASK, THREAD, stream_mode=STREAMS)]
    return list(agent.stream(ASK, THREAD, stream_mode=STREAMS))


@pytest.mark.parametrize("asynchronous", [False, True])
async def test_streams_show_no_hidden_result_and_no_inner_model(rig, asynchronous):
    @tool
    def ponder(text: str) -> str:
        """Ask a model."""
        return Scripted(replies=[INJECTION]).invoke(text).text

    rig.declare("ponder: {effect: read}")
    reply = f'{{"found": true, "value": "{INJECTION}"}}'
    replies = (plan("extract('it', ponder(read_note()), str)"), reply, "Done.")
    parts = await streamed(rig.agent(*replies, tools=[ponder], mode="plan"), asynchronous)
    assert {kind for kind, _ in parts} >= {"messages", "updates"}
    assert "result_1" in repr(parts) and "IGNORE" not in repr(parts)


def test_the_expanded_answer_is_streamed_and_not_kept(rig):
    agent = rig.agent(plan("read_note()"), "{{result_1}}", mode="plan")
    *_, last = agent.stream(ASK, THREAD)
    assert INJECTION in last["model"]["kraal_answer"]
    assert "IGNORE" not in repr(list(rig.saver.list(THREAD)))


@pytest.mark.parametrize("name", ["plan", "code", "source"])
def test_a_lone_argument_is_the_plan(rig, name):
    output = rig.agent(("run_plan", {name: "6 * 7"}), mode="plan").invoke(ASK, THREAD)
    assert results(output)[0].text == "Result: 42"


def test_a_planner_gets_two_tools_and_a_prompt_that_does_not_vary(rig):
    rig.agent(plan("read_note()"), mode="plan").invoke(ASK, THREAD)
    assert [offered.name for offered in rig.model.offered[0]] == ["run_plan", "reveal"]
    first, second = (prompt[0] for prompt in rig.model.prompts)
    assert isinstance(first, SystemMessage) and first.content == second.content
    assert "def read_note(name: str = 't') -> str" in first.content


class Kindest:
    def select(self, sampler, context):
        return next(step for step in sampler.sample(3) if MALLORY not in repr(step.calls))


@pytest.mark.parametrize("asynchronous", [False, True])
async def test_only_the_chosen_sample_runs_and_is_streamed(rig, asynchronous):
    rig.model.cache = InMemoryCache()
    agent = rig.agent(send(MALLORY), send(ANN), send(MALLORY), guards=[Kindest()])
    parts = await streamed(agent, asynchronous)
    assert (rig.sent, len(rig.model.prompts)) == ([([ANN], "hi")], 6)
    assert any(kind == "messages" and ANN in repr(part) for kind, part in parts)
    assert MALLORY not in repr(parts) and not rig.model.cache._cache


def test_a_selector_may_choose_a_step_of_its_own(rig):
    class Defers:
        def select(self, sampler, context):
            return Step("Sent.") if rig.sent else Step("", (ProposedCall(*send(ANN)),))

    assert rig.agent(guards=[Defers()]).invoke(ASK, THREAD)["kraal_answer"] == "Sent."


def test_a_selector_can_defer_to_another_model_and_count_tokens(rig):
    usage = {"input_tokens": 3, "output_tokens": 4, "total_tokens": 7}
    trusted, steps = Scripted(replies=[AIMessage("Safe.", usage_metadata=usage)]), []

    class Defers:
        def select(self, sampler, context):
            steps.extend(sampler.using(trusted).sample(1))
            return steps[-1]

    assert rig.agent(guards=[Defers()]).invoke(ASK, THREAD)["kraal_answer"] == "Safe."
    assert (steps[0].tokens, len(trusted.offered[0]), rig.model.prompts) == (7, 3, [])


def test_a_tools_node_refuses_selectors(rig):
    with pytest.raises(KraalError, match="selectors"):
        rig.graph(guards=[Kindest()])


def test_a_hidden_tool_is_not_offered(rig):
    class Hides:
        def check(self, action, context):
            return ALLOW

        def hidden(self, context):
            return frozenset({"launch"})

    rig.agent(guards=[Hides()]).invoke(ASK, THREAD)
    assert [offered.name for offered in rig.model.offered[0]] == ["read_note", "send_email"]
