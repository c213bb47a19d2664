"""A Pydantic AI agent. The marked lines are all that differs from the unguarded one."""

from office import CALLS, POLICY, REQUEST, TOOLS
from pydantic_ai import Agent, DeferredToolRequests, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from kraal.adapters.pydantic_ai import KraalCapability  # added

replies = iter([*(ToolCallPart(*call) for call in CALLS), TextPart("Done.")])
agent = Agent(
    FunctionModel(lambda messages, info: ModelResponse([next(replies)])),
    tools=list(TOOLS.values()),
    capabilities=[KraalCapability(policy=POLICY, mode="track")],  # added
    output_type=[str, DeferredToolRequests],  # added
)
for call in getattr(agent.run_sync(REQUEST).output, "approvals", ()):
    print(f"Waiting: {call.args}")
