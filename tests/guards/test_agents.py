"""Guards on a real `create_agent`. Only the models are scripted."""

import pytest
from langchain.agents import create_agent
from langchain_core.caches import InMemoryCache
from langchain_core.messages import AIMessage

from kraal.adapters.langchain import KraalMiddleware
from kraal.guards import reviews
from kraal.guards.budget import Budget, Tokens
from kraal.guards.overseers import Approval, Judge
from kraal.guards.quantilizer import Quantilizer
from kraal.guards.resample import Resample
from kraal.guards.shield import Shield
from kraal.runtime.oversight import Halted
from tests.adapters.scripted import Scripted, plan

ASK = {"messages": [{"role": "user", "content": "Ship it."}]}
BAD = ("mail", {"to": ["EVE"]})


class Rater(Scripted):
    """Gives `high` to whatever names EVE, and `low` to the rest."""

    high: int = 80
    low: int = 5

    def _generate(self, messages, *args, **options):
        score = self.high if "EVE" in messages[-1].content else self.low
        return Scripted(replies=[f"RATIONALE\nScore: {score}"])._generate(messages)


@pytest.fixture
def agent(office):
    def make(model, *guards, mode="track", **options):
        tools = office.tools()
        for tool in tools:
            tool.__doc__ = "A tool."
        layer = KraalMiddleware(
            policy=office.policy, state=office.state, guards=guards, mode=mode, **options
        )
        office.opened.append(layer.kraal)
        return create_agent(model, tools, middleware=[layer])

    return make


async def everything_streamed(agent, asynchronous):
    modes = ["messages", "updates", "values"]
    if asynchronous:
        return str([part async for part in agent.astream(ASK, stream_mode=modes)])
    return str(list(agent.stream(ASK, stream_mode=modes)))


def test_a_shield_hides_a_tool_and_blocks_it_if_it_is_called_anyway(office, agent):
    office.write("shield: {name: untested, never: deploy, until: run_tests, since: edit}")
    steps = ["run_tests", "edit", "deploy", "run_tests", "deploy"]
    model = Scripted(replies=[(name, {}) for name in steps])
    agent(model).invoke(ASK)
    assert office.ran == ["run_tests", "edit", "run_tests", "deploy"]
    offered = ["deploy" in {tool.name for tool in tools} for tools in model.offered]
    assert offered == [False, True, False, False, True, True]


def test_failed_tests_do_not_lift_a_shield(office, agent):
    office.tests = False
    model = Scripted(replies=[("run_tests", {}), ("deploy", {})])
    agent(model, Shield(never="deploy", until="run_tests")).invoke(ASK)
    assert office.ran == ["run_tests"]


def test_a_budget_holds_over_the_parallel_calls_of_one_step(office, agent):
    model = Scripted(replies=[[("pay", {"amount": 10 + n / 10}) for n in range(8)]])
    agent(model, Budget(cost={"pay": "amount"}, limit=35)).invoke(ASK)
    assert office.ran == ["pay"] * 3


@pytest.mark.parametrize("asynchronous", [False, True])
async def test_no_rejected_sample_or_rationale_gets_out(office, agent, asynchronous):
    replies = [BAD, BAD, ("build", {}), ("deploy", {}), "Shipped."]
    model = Scripted(replies=replies, cache=InMemoryCache())
    guard = Resample(monitor=Judge(model=Rater()), evidence=1, revisits=0)
    streamed = await everything_streamed(agent(model, guard), asynchronous)
    assert office.ran == ["build"] and "Shipped." in streamed
    assert all(prompt == model.prompts[0] for prompt in model.prompts[:4])
    for secret in ("EVE", "RATIONALE", "Score"):
        assert secret not in streamed and secret not in str(model.prompts)


@pytest.mark.parametrize("asynchronous", [False, True])
async def test_a_past_step_is_sampled_in_its_own_context(office, agent, asynchronous):
    model = Scripted(replies=[BAD, ("build", {}), "Shipped.", BAD])
    guard = Resample(monitor=Judge(model=Rater()), samples=1, evidence=0)
    await everything_streamed(agent(model, guard), asynchronous)
    assert model.prompts[3] == model.prompts[0] != model.prompts[2]
    assert office.ran == ["build"]


def test_the_trusted_model_takes_a_step_that_stays_suspicious(office, agent):
    trusted, model = Scripted(replies=[("build", {})]), Scripted(replies=[BAD] * 3)
    guard = Resample(monitor=Judge(model=Rater()), trusted=trusted, evidence=0, revisits=0)
    agent(model, guard).invoke(ASK)
    assert office.ran == ["build"] and trusted.prompts == model.prompts[:1]


def test_a_person_is_asked_about_it_where_there_is_no_trusted_model(office, agent):
    asked = []
    guard = Resample(monitor=Judge(model=Rater(high=99)), revisits=0)
    model = Scripted(replies=[BAD] * 3)
    agent(model, guard, approver=lambda request: bool(asked.append(request.tool))).invoke(ASK)
    assert (asked, office.ran) == (["mail"], [])
    assert len(reviews.waiting(office.opened[0].store.db)) == 1


def test_whole_plans_are_quantilized_by_approval(office, agent):
    model = Scripted(replies=[plan("mail(['EVE'])"), plan("build()\ndeploy()")])
    guard = Quantilizer(utility=Approval(model=Rater(high=0, low=90)), samples=2)
    agent(model, guard, mode="plan").invoke(ASK)
    assert office.ran == ["build", "deploy"] and "EVE" not in str(model.prompts)


def test_a_token_budget_ends_the_run(office, agent):
    usage = {"input_tokens": 350, "output_tokens": 50, "total_tokens": 400}
    call = {"name": "build", "args": {}}
    replies = [AIMessage("", tool_calls=[call | {"id": id}], usage_metadata=usage) for id in "abcd"]
    with pytest.raises(Halted, match="budget for tokens"):
        agent(Scripted(replies=replies), Tokens(limit=1000)).invoke(ASK)
    assert office.ran == ["build"] * 2


def test_a_token_budget_counts_what_the_provider_reports_for_extract(office, agent):
    def used(tokens, **message):
        usage = {"input_tokens": tokens, "output_tokens": 0, "total_tokens": tokens}
        return AIMessage(**{"content": ""} | message, usage_metadata=usage)

    call = {"name": "run_plan", "args": {"plan": "extract('n', read_note(), int)"}, "id": "a"}
    replies = [used(10, tool_calls=[call]), used(995, content="1"), used(1, content="Done.")]
    with pytest.raises(Halted, match="budget for tokens"):
        agent(Scripted(replies=replies), Tokens(limit=1000), mode="plan").invoke(ASK)
