"""A graph that is compiled already. The marked lines are all that differs from the unguarded."""

from langchain.agents import create_agent
from office import POLICY, REQUEST, TOOLS, model, show

from kraal.adapters.langchain import guard  # added

agent = create_agent(model, TOOLS)
agent = guard(agent, policy=POLICY)  # added
show(agent.invoke(REQUEST))
