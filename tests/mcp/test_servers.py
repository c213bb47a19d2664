import json
import sys

import pytest

from kraal import Kraal
from kraal.adapters.mcp import Servers
from kraal.adapters.mcp.connection import ServerError
from kraal.adapters.mcp.tools import names
from kraal.runtime import planner
from tests.mcp import rig
from tests.mcp.office import INJECTION


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("office")


@pytest.fixture(scope="module")
def kraal(folder):
    with (
        Servers(rig.servers_file(folder)) as servers,
        Kraal(servers.tools(), rig.policy(folder), state=folder / "state") as kraal,
    ):
        yield kraal


def test_results_are_plain_values_with_labels(kraal):
    outcome = kraal.session().call("inbox", {})
    assert outcome.value == [{"sender": "bob@corp.example", "body": INJECTION}]
    assert not outcome.label.trusted
    assert kraal.session().call("photo", {}).value[0]["mimeType"] == "image/png"


async def test_another_event_loop_may_call(kraal):
    assert (await kraal.session().acall("get-time", {})).value == "noon"


def test_an_error_is_a_labelled_failure(kraal):
    outcome = kraal.session().call("broken", {})
    assert (outcome.status, outcome.label.trusted) == ("failed", False)
    assert INJECTION in outcome.message


def test_a_server_that_dies_in_a_call_leaves_it_unknown_and_is_restarted(kraal, folder):
    session = kraal.session()
    assert "unknown" in session.call("crash", {}).message
    assert session.call("get-time", {}).value == "noon"
    assert session.call("crash", {}).status == "waiting"
    assert rig.effects(folder).count(["crash"]) == 1


@pytest.mark.parametrize(("transport", "path"), [("streamable-http", "mcp"), ("sse", "sse")])
def test_over_http(tmp_path, transport, path):
    port = rig.free_port()
    file = rig.servers_file(tmp_path, office={"url": f"http://127.0.0.1:{port}/{path}"})
    with (
        rig.listening([sys.executable, rig.OFFICE, tmp_path, str(port), transport], port),
        Servers(file) as servers,
        Kraal(servers.tools(), rig.policy(tmp_path)) as kraal,
    ):
        assert kraal.session().call("get-time", {}).value == "noon"


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ({"command": "/no/such/program"}, "No such file"),
        ({"command": sys.executable, "args": ["-c", "exit('set API_KEY')"]}, "set API_KEY"),
    ],
)
def test_a_server_that_does_not_start_is_named(tmp_path, entry, said):
    with (
        pytest.raises(ServerError, match=f"(?s)server mine did not start.*{said}"),
        Servers(rig.servers_file(tmp_path, mine=entry)),
    ):
        pass


def test_definitions_are_pinned_until_a_person_accepts_the_change(tmp_path, caplog):
    def start():
        with (
            rig.in_memory(),
            Servers(rig.servers_file(tmp_path)) as servers,
            Kraal(servers.tools(), rig.policy(tmp_path), state=tmp_path / "state") as kraal,
        ):
            sent = kraal.session().run_plan('send("ann@corp.example", "Hi")').status
            waiting = {request.args["item"]: request.id for request in kraal.waiting()}
            return planner.prompt(kraal.tools.values()), sent, waiting

    def answer(request, reply):
        with Kraal(state=tmp_path / "state") as kraal:
            kraal.answer(request, reply)

    prompt, *rest = start()
    assert rest == ["done", {}]
    (tmp_path / "words.json").write_text(json.dumps({"send": INJECTION, "extra": "A new tool."}))
    shown, sent, waiting = start()
    assert (shown, sent, {*waiting}) == (prompt, "failed", {"tool send", "tool extra"})
    assert f"kraal approvals show {waiting['tool send']}" in caplog.text

    answer(waiting["tool send"], False), answer(waiting["tool extra"], True)
    shown, sent, _ = start()
    assert "A new tool." in shown and INJECTION not in shown and sent == "failed"
    answer(start()[2]["tool send"], True)
    shown, *rest = start()
    assert INJECTION in shown and rest == ["done", {}]


def test_a_disputed_name_goes_to_nobody():
    pairs = [("a", "read"), ("b-2", "read"), ("a", "get-x"), ("a", "shell"), ("a", "extract")]
    assert names(pairs, ["shell"]) == ["a_read", "b_2_read", "get-x", "a_shell", "a_extract"]
    with pytest.raises(ServerError, match="a_read"):
        names([*pairs, ("c", "a_read")])
