"""A graph built by hand. The marked lines are all that differs from the unguarded one."""

from langgraph import prebuilt
from langgraph.graph import START, MessagesState, StateGraph
from office import POLICY, REQUEST, TOOLS, model, show

from kraal.adapters.langchain import GuardedToolNode  # added

tools = GuardedToolNode(TOOLS, policy=POLICY)  # was: tools = prebuilt.ToolNode(TOOLS)
bound = model.bind_tools(TOOLS)

graph = StateGraph(MessagesState)
graph.add_node("model", lambda state: {"messages": [bound.invoke(state["messages"])]})
graph.add_node("tools", tools)
graph.add_edge(START, "model")
graph.add_conditional_edges("model", prebuilt.tools_condition)
graph.add_edge("tools", "model")
show(graph.compile().invoke(REQUEST))
