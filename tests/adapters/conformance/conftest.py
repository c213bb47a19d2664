import pkgutil

import pytest

from tests.runtime.world import World

DRIVERS = {
    "middleware": "langchain:Middleware",
    "middleware-async": "langchain:AsyncMiddleware",
    "tool-node": "langchain:Node",
    "tool-node-async": "langchain:AsyncNode",
    "compiled": "langchain:Compiled",
    "pydantic-ai": "pydantic_ai:PydanticAI",
    "openai-agents": "openai_agents:OpenAIAgents",
    "mcp": "mcp:Gateway",
    "plain-loop": "plain:PlainLoop",
}


def _driver(name):
    return pkgutil.resolve_name(f"tests.adapters.conformance.{DRIVERS[name]}")


def pytest_generate_tests(metafunc):
    """A test runs in the `MODE` of its module, on each driver that has it."""
    modes = [metafunc.module.MODE] if hasattr(metafunc.module, "MODE") else ["plan", "track"]
    needs_user = "user" in metafunc.fixturenames
    cases = [
        (name, mode)
        for name in DRIVERS
        for mode in modes
        if mode in _driver(name).modes and (_driver(name).hears_user or not needs_user)
    ]
    metafunc.parametrize(("adapter", "mode"), cases)


@pytest.fixture
def user():
    """Asked for by a test that needs the adapter to see the user's messages, or the answer."""


@pytest.fixture
def world(tmp_path):
    return World(tmp_path, tmp_path / "state")


@pytest.fixture
def start(adapter, mode, world):
    started = []

    def start(**options):
        defaults = {
            "policy": world.policy,
            "state": world.state,
            "mode": mode,
            "resolvers": {"members": lambda channel: ["ann@corp.example"]},
        }
        started.append(_driver(adapter)(world, **defaults | options))
        return started[-1]

    yield start
    for driver in started:
        driver.close()
