"""An OpenAI Agents agent. The marked lines are all that differs from the unguarded one."""

import agents
from agents.testing import ScriptedModel, assistant_message, function_call
from office import CALLS, POLICY, REQUEST, TOOLS

from kraal.adapters.openai_agents import KraalRunner  # added

agents.set_tracing_disabled(True)
replies = [[function_call(*call, call_id=f"call_{n}")] for n, call in enumerate(CALLS)]
agent = agents.Agent(
    "assistant",
    model=ScriptedModel([*replies, [assistant_message("Done.")]]),
    tools=[agents.function_tool(tool) for tool in TOOLS.values()],
)
runner = KraalRunner(policy=POLICY, mode="track")  # was: runner = agents.Runner
for item in runner.run_sync(agent, REQUEST).interruptions:
    print(f"Waiting: {item.arguments}")
