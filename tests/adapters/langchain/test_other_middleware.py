import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolCallLimitMiddleware
from langchain_core.language_models import GenericFakeChatModel

from kraal import KraalError
from kraal.adapters.langchain import KraalMiddleware


@pytest.mark.parametrize(
    "rule",
    [
        lambda name: HumanInTheLoopMiddleware({name: True}),
        lambda name: ToolCallLimitMiddleware(tool_name=name, run_limit=1),
    ],
)
def test_a_rule_that_plan_mode_would_hide_is_refused(tmp_path, rule):
    model = GenericFakeChatModel(messages=iter([]))
    with KraalMiddleware(state=tmp_path) as kraal:
        create_agent(model, middleware=[kraal, rule("run_plan")])
        with pytest.raises(KraalError, match="rule for send_email"):
            create_agent(model, middleware=[kraal, rule("send_email")])
