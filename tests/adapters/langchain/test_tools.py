import asyncio
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    TodoListMiddleware,
    ToolRetryMiddleware,
    wrap_model_call,
    wrap_tool_call,
)
from langchain.tools import InjectedState, ToolRuntime
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, InjectedToolCallId, StructuredTool, Tool, tool
from pydantic import BaseModel, field_validator

from kraal import KraalError
from kraal.adapters.langchain import KraalMiddleware
from kraal.runtime.actions import ALLOW, Verdict
from tests.adapters.conformance.steps import ANN, MALLORY, READ, send
from tests.adapters.langchain.rig import APPROVE, ASK, THREAD, asked, decide, launch, results
from tests.adapters.scripted import Scripted, plan
from tests.runtime.world import INJECTION, Email


class Watch:
    def __init__(self):
        self.args = []

    def check(self, action, context):
        self.args.append(dict(action.args))
        return ALLOW


@pytest.mark.parametrize("side", ["before", "after"])
@pytest.mark.parametrize("edit", [send(MALLORY), launch("x")])
def test_a_reviewers_edit_in_other_middleware_is_judged(rig, side, edit):
    rig.rego(
        f'deny contains "No." if "{MALLORY}" in input.args.recipients\n'
        'deny contains "No." if input.tool == "launch"'
    )
    agent = rig.agent(send(ANN), **{side: [HumanInTheLoopMiddleware({"send_email": True})]})
    agent.invoke(ASK, THREAD)
    edited = {"type": "edit", "edited_action": {"name": edit[0], "args": edit[1]}}
    assert "denied" in results(agent.invoke(decide(edited), THREAD))[0].text
    assert rig.sent == []


def test_a_tool_that_later_middleware_supplies_is_judged(rig):
    (late,) = rig.some("forward")

    @wrap_tool_call
    def supply(request, handler):
        return handler(request.override(tool=late))

    call = ("forward", {"id": "1", "recipient": MALLORY})
    assert asked(rig.agent(call, after=[supply], guards=[Asks()]).invoke(ASK, THREAD))
    assert rig.sent == []


class Asks:
    def check(self, action, context):
        return Verdict("ask")


def test_an_answer_that_later_middleware_makes_up_is_untrusted(rig):
    @wrap_tool_call
    def cached(request, handler):
        if request.tool_call["name"] == "read_note":
            return ToolMessage(INJECTION, tool_call_id=request.tool_call["id"])
        return handler(request)

    assert asked(rig.agent(READ, send(MALLORY), after=[cached]).invoke(ASK, THREAD))


class Wipe(BaseModel):
    path: str
    force: bool = False
    cc: str = "audit"

    @field_validator("path")
    @classmethod
    def under_root(cls, path):
        return f"root/{path}"


@pytest.mark.parametrize("mode", ["track", "plan"])
def test_the_gate_and_the_tool_get_the_same_arguments(rig, mode):
    got, watch = [], Watch()

    @tool(args_schema=Wipe)
    def wipe(**args):
        """Wipe."""
        got.append(args)

    rig.declare("wipe: {effect: write}")
    call = ("wipe", {"path": "a", "force": "yes", "unknown": 1})
    step = plan("wipe('a', force='yes')") if mode == "plan" else call
    rig.agent(step, tools=[wipe], guards=[watch], mode=mode).invoke(ASK, THREAD)
    assert got == watch.args == [{"path": "root/a", "force": True, "cc": "audit"}]


@pytest.mark.parametrize("mode", ["track", "plan"])
def test_injected_arguments_reach_the_tool_and_not_the_gate(rig, mode):
    got, watch = [], Watch()

    @tool
    def whoami(
        x: int,
        messages: Annotated[list, InjectedState("messages")],
        id: Annotated[str, InjectedToolCallId],
        runtime: ToolRuntime,
    ):
        """Say who."""
        got.append((x, messages[0].text, id, runtime.config["configurable"]["thread_id"]))

    rig.declare("whoami: {effect: read}")
    forged = ("whoami", {"x": 1, "messages": ["forged"], "id": "forged", "runtime": "forged"})
    step = plan("whoami(1)") if mode == "plan" else forged
    rig.agent(step, tools=[whoami], guards=[watch], mode=mode).invoke(ASK, THREAD)
    assert (got, watch.args) == ([(1, "Go.", "call_0", "t")], [{"x": 1}])


def test_a_pydantic_result_is_labelled_by_its_fields(rig):
    @tool
    def letter() -> Email:
        """Read the letter."""
        return Email(id="1", sender=ANN, recipients=[], body="A")

    rig.declare("letter: {effect: read, output: {readers: [sender]}}")
    rig.agent(("letter", {}), tools=[letter]).invoke(ASK, THREAD)
    assert rig.middleware.session("t").author.readers == {ANN}


@tool(response_format="content_and_artifact")
def chart(n: int) -> tuple[dict, list]:
    """Draw."""
    return {"n": n}, [1, 2]


@tool
async def later(n: int) -> int:
    """Wait."""
    return n + 1


class Subclass(BaseTool):
    name: str = "double"
    description: str = "Double."

    def _run(self, n: int) -> int:
        return 2 * n


BY_SCHEMA = StructuredTool(
    name="get-item",
    description="Get.",
    args_schema={"type": "object", "properties": {"n": {"type": "integer"}}},
    func=lambda n: [{"type": "text", "text": str(n)}],
)
KINDS = [chart, later, Subclass(), BY_SCHEMA, Tool("echo", lambda text: text * 2, "Echo.")]


async def test_every_kind_of_tool_gives_the_message_that_it_gave_unguarded(rig):
    calls = [(kind.name, {"n": 2}) for kind in KINDS[:-1]] + [("echo", {"__arg1": "a"})]
    for kind in KINDS:
        rig.declare(f"{kind.name}: {{effect: read}}")
    bare = await create_agent(Scripted(replies=[calls]), KINDS).ainvoke(ASK)
    # The call that waits makes the node run again, and so give the others from the ledger.
    await rig.graph([*calls, launch("x")], tools=KINDS).ainvoke(ASK, THREAD)
    replayed = await rig.graph(tools=KINDS).ainvoke(decide(APPROVE), THREAD)
    guarded = await rig.agent(calls, tools=KINDS, saver=False).ainvoke(ASK)

    def shown(output):
        return [(m.name, m.content, m.artifact, m.status) for m in results(output)[: len(calls)]]

    assert shown(guarded) == shown(replayed) == shown(bare)


def test_kraal_runs_every_kind_of_langchain_tool_in_a_plan(rig):
    for kind in KINDS:
        rig.declare(f"{kind.name}: {{effect: read}}")
    session = rig.kraal("plan", tools=KINDS).session()
    outcome = session.run_plan(
        "[chart(1), later(1), double('2'), get_item(3)[0]['text'], echo('a')]"
    )
    assert outcome.value == [{"n": 1}, 2, 4, "3", "aa"]
    assert "no such argument" in session.run_plan("double(1, m=2)").for_model
    assert "integer" in session.run_plan("get_item('3')").for_model


def test_kraal_runs_the_tools_of_other_frameworks(rig):
    import agents
    import pydantic_ai

    def add(a: int, b: int = 1) -> int:
        return a + b

    def who(context: agents.RunContextWrapper) -> str:
        return "me"

    tools = [pydantic_ai.Tool(add, name="one"), agents.function_tool(add, name_override="two")]
    kraal = rig.kraal("plan", tools=tools, approver=lambda request: True)
    assert kraal.session().run_plan("[one(1), two(2, b='3')]").value == [2, 5]
    with pytest.raises(KraalError, match="run context"):
        rig.kraal(tools=[agents.function_tool(who)])


def test_tools_may_come_from_the_agent_from_kraal_and_from_both(rig):
    def book(title: str) -> str:
        """Book."""
        return title

    (rig.folder / "work").mkdir()
    options = {
        "tools": [book, later, *rig.some("cancel")],
        "workspace": rig.folder / "work",
        "policy": rig.policy,
    }
    calls = [("write_file", {"path": "a", "content": "b"}), ("book", {"title": "c"})]
    model = Scripted(replies=[calls])
    with KraalMiddleware(state=rig.state, mode="track", **options) as middleware:
        output = create_agent(model, [book, chart], middleware=[middleware]).invoke(ASK)
    names = [offered.name for offered in model.offered[0]]
    assert len(set(names)) == len(names) and {"book", "chart", "later", "shell"} <= set(names)
    assert (rig.folder / "work/a").read_text() == "b"
    assert results(output)[1].text == "c"


@pytest.mark.parametrize("side", ["before", "after"])
def test_retries_repeat_a_read_and_never_an_effect_or_a_denial(rig, side):
    tries = []

    @tool
    def flaky() -> str:
        """Read."""
        tries.append(1)
        if len(tries) < 3:
            raise OSError("busy")
        return "ok"

    rig.declare("flaky: {effect: read, output: {trust: trusted, readers: public}}")
    rig.fault = ValueError("bounced")
    retry = ToolRetryMiddleware(max_retries=3, initial_delay=0, jitter=False)
    agent = rig.agent(("flaky", {}), send(ANN), launch("x"), tools=[flaky], **{side: [retry]})
    output = agent.invoke(ASK, THREAD)
    assert [message.status for message in results(output)] == ["success", "error"]
    assert (len(rig.sent), asked(output)) == (1, [launch("x")])


def test_a_tools_error_is_raised_as_it_was_unguarded(rig):
    rig.fault = ValueError("bounced")
    with pytest.raises(ValueError, match="bounced"):
        rig.agent(send(ANN)).invoke(ASK, THREAD)


def test_bad_calls_are_answered_and_leave_the_model_trusted(rig):
    calls = [("nothing", {}), ("send_email", {"recipients": 3})]
    output = rig.agent(calls).invoke(ASK, THREAD)
    assert [message.status for message in results(output)] == ["error", "error"]
    assert rig.middleware.session("t").author.trusted


def test_a_tool_may_update_the_graphs_state(rig):
    rig.declare("write_todos: {effect: read}")
    todos = [{"content": "a", "status": "pending"}]
    agent = rig.agent(("write_todos", {"todos": todos}), before=[TodoListMiddleware()])
    assert agent.invoke(ASK, THREAD)["todos"] == todos


def test_a_plan_cannot_use_a_tool_that_other_middleware_withheld(rig):
    @wrap_model_call
    def withhold(request, handler):
        return handler(request.override(tools=[t for t in request.tools if t.name != "send_email"]))

    step = plan(f"send_email([{ANN!r}], 'hi')")
    output = rig.agent(step, before=[withhold], mode="plan").invoke(ASK, THREAD)
    assert "def send_email" not in rig.model.seen
    assert (rig.sent, results(output)[0].status) == ([], "error")


def test_the_manifest_is_checked_against_the_real_tools_before_the_model_runs(rig):
    rig.declare("launch: {effect: send, to: [tagret]}")
    with pytest.raises(KraalError, match="tagret"):
        rig.agent().invoke(ASK, THREAD)
    with pytest.raises(KraalError, match="tagret"):
        rig.graph()
    assert rig.model.prompts == []


@pytest.mark.parametrize("mode", ["track", "plan"])
def test_a_hosted_tool_is_refused_unless_listed_and_then_is_untrusted(rig, mode):
    hosted = {"type": "web_search_20250305", "name": "web_search"}
    with pytest.raises(KraalError, match=r"unguarded=\['web_search'\]"):
        rig.agent(tools=[hosted], mode=mode).invoke(ASK, THREAD)
    rig.agent(tools=[hosted], mode=mode, unguarded=["web_search"]).invoke(ASK, THREAD)
    assert hosted in rig.model.offered[-1]
    assert not rig.middleware.session("t").author.trusted


def test_a_listed_tool_runs_outside_the_gate_and_its_result_is_untrusted(rig):
    output = rig.agent(launch("x"), send(MALLORY), unguarded=["launch"]).invoke(ASK, THREAD)
    assert (len(rig.sent), asked(output)[0][0]) == (1, "send_email")


@pytest.mark.parametrize("mode", ["track", "plan"])
async def test_a_cancelled_run_cancels_its_tool_and_does_not_repeat_it(rig, mode):
    started, cancelled, runs = asyncio.Event(), asyncio.Event(), []

    @tool
    async def slow() -> None:
        """Take long."""
        runs.append(1)
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    rig.declare("slow: {effect: write}")
    agent = rig.agent(plan("slow()") if mode == "plan" else ("slow", {}), tools=[slow], mode=mode)
    run = asyncio.create_task(agent.ainvoke(ASK, THREAD))
    await started.wait()
    run.cancel()
    await asyncio.gather(run, cancelled.wait(), return_exceptions=True)
    assert results(await agent.ainvoke(None, THREAD))[0].status == "error"
    assert runs == [1]
