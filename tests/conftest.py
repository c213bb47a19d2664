import os

import pytest

from tests.postgres import postgres_url  # noqa: F401


@pytest.fixture(autouse=True, scope="session")
def private_home(tmp_path_factory):
    """No test may touch the real store, or reach a hosted model by accident."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        for name in list(os.environ):
            if name.endswith("_API_KEY") or name.startswith(("LANGSMITH_", "LANGCHAIN_")):
                patch.delenv(name)
        yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI has every real part, so a skip there would hide a test."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
    return report
