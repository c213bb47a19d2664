import pytest
from langchain.agents import create_agent
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableLambda
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

from kraal import KraalError
from kraal.adapters.langchain import guard
from tests.adapters.conformance.steps import ANN, MALLORY, READ, send
from tests.adapters.langchain.rig import APPROVE, ASK, THREAD, asked, decide, launch
from tests.adapters.scripted import Scripted, by_hand


def wrappers(ran):
    def wrap(request, handler):
        ran.append(request.tool.name)
        return handler(request)

    async def awrap(request, handler):
        ran.append(request.tool.name)
        return await handler(request)

    return {"wrap_tool_call": wrap, "awrap_tool_call": awrap}


@pytest.mark.parametrize("kind", ["wrap_tool_call", "awrap_tool_call"])
@pytest.mark.parametrize("asynchronous", [False, True])
async def test_a_nodes_own_wrapper_still_runs(rig, kind, asynchronous):
    ran = []
    node = ToolNode(rig.some("read_note", "send_email"), **{kind: wrappers(ran)[kind]})
    graph = guard(by_hand(Scripted(replies=[READ, send(MALLORY)]), node), kraal=rig.kraal())
    assert asked(await graph.ainvoke(ASK) if asynchronous else graph.invoke(ASK))
    assert (ran, rig.sent) == (["read_note", "send_email"], [])


def test_siblings_run_once_however_often_the_node_is_resumed(rig):
    graph = rig.graph([send(ANN), launch("a"), READ])
    graph.invoke(ASK, THREAD)
    graph.invoke(None, THREAD)
    graph.invoke(decide(APPROVE), THREAD)
    assert (rig.reads, rig.sent) == (1, [([ANN], "hi"), (["a"], "launch")])


def test_the_original_graph_is_left_alone_and_the_unguarded_nodes_are_named(rig, caplog):
    original = create_agent(Scripted(replies=[launch("a"), launch("b")]), rig.some("launch"))
    assert asked(guard(original, kraal=rig.kraal()).invoke(ASK))
    assert not asked(original.invoke(ASK))
    assert rig.sent == [(["b"], "launch")]
    assert caplog.messages[0].endswith("does: model.")


def test_nodes_in_subgraphs_are_guarded(rig):
    node = ToolNode(rig.some("launch")).with_config(tags=["mine"])
    outer = StateGraph(MessagesState)
    outer.add_node("inner", by_hand(Scripted(replies=[launch("a")]), node)).add_edge(START, "inner")
    graph = guard(outer.compile(checkpointer=rig.saver), kraal=rig.kraal())
    assert asked(graph.invoke(ASK, THREAD)) == [launch("a")]
    graph.invoke(decide(APPROVE), THREAD)
    assert len(rig.sent) == 1


@pytest.mark.parametrize("config", [{}, {"callbacks": [BaseCallbackHandler()]}])
def test_a_tool_that_a_node_calls_itself_is_refused_unless_listed(rig, config):
    (tool,) = rig.some("launch")
    graph = StateGraph(MessagesState)
    graph.add_node("own", lambda state: tool.invoke({"target": "a"})).add_edge(START, "own")
    graph.add_node("tools", ToolNode(rig.some("read_note")))
    with pytest.raises(KraalError, match="outside a ToolNode"):
        guard(graph.compile(), kraal=rig.kraal()).invoke(ASK, config)
    assert rig.sent == []
    guard(graph.compile(), kraal=rig.kraal(), unguarded=["launch"]).invoke(ASK, config)
    assert len(rig.sent) == 1


def test_a_hosted_tool_on_a_compiled_graphs_model_is_refused(rig):
    model = Scripted().bind(tools=[{"type": "web_search"}])
    graph = guard(by_hand(model, ToolNode(rig.some("launch"))), kraal=rig.kraal())
    with pytest.raises(KraalError, match="web_search runs at the model's provider"):
        graph.invoke(ASK)


def test_what_cannot_be_guarded_is_refused_at_the_start(rig):
    with pytest.raises(KraalError, match="no ToolNode"):
        guard(by_hand(Scripted(), lambda state: state), kraal=rig.kraal())
    with pytest.raises(KraalError, match="mode='track'"):
        guard(create_agent(Scripted(), rig.some("launch")), kraal=rig.kraal("plan"))
    node = ToolNode(rig.some("launch")).with_fallbacks([RunnableLambda(lambda state: state)])
    with pytest.raises(KraalError, match="handle_tool_errors"):
        guard(by_hand(Scripted(), node), kraal=rig.kraal())
    for guarded in (rig.agent(), rig.graph()):
        with pytest.raises(KraalError, match="already"):
            guard(guarded, kraal=rig.kraal())
