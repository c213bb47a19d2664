"""An agent from `create_agent`. The marked lines are all that differs from the unguarded one."""

from langchain.agents import create_agent
from office import POLICY, REQUEST, TOOLS, model, show

from kraal.adapters.langchain import KraalMiddleware  # added

agent = create_agent(
    model,
    TOOLS,
    middleware=[KraalMiddleware(policy=POLICY, mode="track")],  # added
)
show(agent.invoke(REQUEST))
