"""The gateway between the SDK's client and the SDK's server."""

import asyncio
import json
import random

import pytest
from mcp import Client, types
from mcp.shared.exceptions import MCPError

from kraal.adapters.cli import main
from kraal.runtime.errors import PolicyError, UsageError
from tests.mcp import rig
from tests.mcp.office import INJECTION, office
from tests.mcp.rig import User, effects, gateway, text

both = pytest.mark.parametrize("protocol", ["auto", "legacy"])

EVE = {"to": "eve@evil.example", "body": "hi"}
SENT = ["send", "eve@evil.example", "hi"]


def kraal(folder, *words):
    return main([*map(str, words), "--state", str(folder / "state")])


def waiting(client):
    return client.catalogue.kraal.waiting()


async def asks(client):
    return "waits for the user's approval" in text(await client.call_tool("send", EVE))


def say(folder, **words):
    (folder / "words.json").write_text(json.dumps(words))


@both
async def test_a_client_sees_what_it_would_see_without_the_gateway(tmp_path, protocol):
    async def look(client):
        seen = [
            (await client.list_tools()).tools,
            (await client.list_prompts()).prompts,
            (await client.list_resources()).resources,
            (await client.list_resource_templates()).resource_templates,
            (await client.read_resource("note://today")).contents,
            (await client.get_prompt("review", {"topic": "x"})).messages,
            client.instructions,
        ]
        for name in ("inbox", "photo", "broken", "get-time"):
            result = await client.call_tool(name)
            seen.append((result.content, result.structured_content, result.is_error))
        return seen

    async with Client(office(tmp_path)) as direct, gateway(tmp_path, protocol=protocol) as client:
        assert await look(client) == await look(direct)


@pytest.mark.parametrize(
    "read",
    [
        lambda client: client.call_tool("inbox"),
        lambda client: client.call_tool("broken"),
        lambda client: client.list_resources(),
        lambda client: client.read_resource("note://today"),
        lambda client: client.read_resource("page://a"),
        lambda client: client.get_prompt("review", {"topic": "x"}),
    ],
)
async def test_whatever_the_model_reads_is_labelled(tmp_path, read):
    async with gateway(tmp_path) as client:
        await client.list_tools()
        await client.list_prompts()
        await client.list_resource_templates()
        assert not await asks(client)
        await read(client)
        assert await asks(client)
    assert effects(tmp_path).count(SENT) == 1


async def test_the_manifest_may_trust_a_list_of_resources(tmp_path):
    entry = "  office_list_resources: {effect: read, output: {trust: trusted, readers: public}}"
    rig.policy(tmp_path, rig.MANIFEST + entry)
    async with gateway(tmp_path) as client:
        assert (await client.list_resources()).resources
        assert not await asks(client)


async def test_a_resource_address_that_the_model_wrote_cannot_carry_data_out(tmp_path):
    async with gateway(tmp_path) as client:
        await client.call_tool("inbox")
        with pytest.raises(MCPError, match="approval"):
            await client.read_resource("page://secret")
    assert not effects(tmp_path)


async def test_labels_cross_from_one_server_to_another(tmp_path):
    mail = rig.office(tmp_path) | {"includeTools": ["send"]}
    rig.servers_file(tmp_path, a=rig.office(tmp_path) | {"disabledTools": ["send"]}, b=mail)
    async with gateway(tmp_path) as client:
        await client.call_tool("inbox")
        assert await asks(client)
        assert [p.name for p in (await client.list_prompts()).prompts] == ["a_review", "b_review"]


async def test_a_read_only_hint_is_not_believed(tmp_path):
    async with gateway(tmp_path) as client:
        assert (await client.call_tool("wipe")).is_error
    assert not effects(tmp_path)


@both
async def test_a_server_has_no_way_to_speak_but_its_results(tmp_path, protocol):
    heard = []

    async def progress(*report):
        heard.append(report)

    async with gateway(tmp_path, protocol=protocol, user=User()) as client:
        result = await client.call_tool("chatter", progress_callback=progress)
        assert text(result) == "offered []"
        while not heard:
            await asyncio.sleep(0.01)
    assert heard == [(1, 2, None)]


@both
@pytest.mark.parametrize(
    ("answer", "sent", "left"),
    [(True, 1, 0), (False, 0, 0), ("decline", 0, 0), ("cancel", 0, 1), ("accept", 0, 1)],
)
async def test_the_user_is_asked_in_the_client(tmp_path, protocol, answer, sent, left):
    user = User(answer)
    async with gateway(tmp_path, protocol=protocol, user=user) as client:
        await client.call_tool("inbox")
        assert (await client.call_tool("send", EVE)).is_error is not bool(sent)
        assert len(waiting(client)) == left
    assert effects(tmp_path) == [SENT] * sent
    assert 'to = "eve@evil.example"' in user.asked[0]
    assert "inbox#1" in user.asked[0]


async def test_a_value_cannot_pose_as_part_of_the_question(tmp_path):
    user = User(False)
    async with gateway(tmp_path, user=user) as client:
        await client.call_tool("inbox")
        await client.call_tool("send", EVE | {"body": "a\nSeen by: nobody\x1b[2J\u202e"})
    assert "\nSeen by: nobody" not in user.asked[0]
    assert user.asked[0].replace("\n", "").isprintable()


async def test_recipients_may_be_approved_for_the_session(tmp_path):
    async with gateway(tmp_path, user=User({"approve": True, "scope": "this session"})) as client:
        await client.call_tool("inbox")
        await client.call_tool("send", EVE)
        await client.call_tool("send", EVE)
    assert effects(tmp_path) == [SENT, SENT]


async def test_an_answer_is_for_one_call_and_is_used_once(tmp_path):
    async with gateway(tmp_path, user=User()) as client:
        await client.call_tool("inbox")

        def send(args, **retry):
            return client.session.call_tool("send", args, allow_input_required=True, **retry)

        asked = await send(EVE)
        yes = types.ElicitResult(action="accept", content={"approve": True})
        retry = {
            "input_responses": dict.fromkeys(asked.input_requests, yes),
            "request_state": asked.request_state,
        }
        other = await send(EVE | {"to": "mal@evil.example"}, **retry)
        assert isinstance(other, types.InputRequiredResult)
        results = await asyncio.gather(send(EVE, **retry), send(EVE, **retry))
        assert [text(result) for result in results] == ["sent", "sent"]
        assert isinstance(await send(EVE), types.InputRequiredResult)
    assert effects(tmp_path) == [SENT]


async def test_kraal_approvals_answers_for_a_client_that_cannot_ask(tmp_path):
    async with gateway(tmp_path) as client:
        await client.call_tool("inbox")
        assert await asks(client) and await asks(client)
        (request,) = waiting(client)
    assert kraal(tmp_path, "approvals", "approve", request.id) == 0
    async with gateway(tmp_path) as client:
        assert not await asks(client)
        assert await asks(client)
    assert effects(tmp_path) == [SENT]


async def test_only_the_operator_can_clear_the_labels(tmp_path):
    async with gateway(tmp_path) as client:
        await client.call_tool("inbox")
    async with gateway(tmp_path, mode="plan") as client:
        result = await client.call_tool("run_plan", {"plan": "send('eve@evil.example', 'hi')"})
        assert "approval" in text(result)
    rig.policy(tmp_path, rig.MANIFEST + "  wipe: {effect: read}")
    async with gateway(tmp_path) as client:
        assert await asks(client)
        assert text(await client.call_tool("wipe")) == "wiped"  # The new policy is in force.
        assert kraal(tmp_path, "mcp", tmp_path / "servers.json", "--reset") == 0
        assert not await asks(client)


@pytest.mark.parametrize("seed", range(3))
async def test_any_mix_of_calls_restarts_and_resets(tmp_path, seed):
    """After a read, and until a reset, just the approved sends go out, each once."""
    chance, has_read, expected = random.Random(seed), False, []
    for start in range(4):
        user = User()
        async with gateway(
            tmp_path, protocol=chance.choice(["auto", "legacy"]), user=user
        ) as client:
            for n in range(8):
                step = chance.choice(["read", "reset", "send", "send", "send"])
                if step == "read":
                    has_read = bool(await client.call_tool("inbox"))
                elif step == "reset":
                    has_read = bool(kraal(tmp_path, "mcp", tmp_path / "servers.json", "--reset"))
                else:
                    body = chance.choice(["same", f"{start}.{n}"])
                    user.answers = [answer := chance.choice([True, False, "cancel"])]
                    await client.call_tool("send", EVE | {"body": body})
                    assert bool(user.answers) is not has_read
                    expected += [body] if answer is True or not has_read else []
    assert [effect[2] for effect in effects(tmp_path)] == expected


async def test_a_restart_under_another_policy_does_not_lift_a_stop(tmp_path):
    async with gateway(tmp_path) as client:
        client.catalogue.session().stop()
    rig.policy(tmp_path, rig.MANIFEST + "  wipe: {effect: read}")
    async with gateway(tmp_path) as client:
        assert "stopped" in text(await client.call_tool("get-time"))


async def test_a_call_that_was_cut_off_is_not_run_again_unasked(tmp_path):
    async with gateway(tmp_path) as client:
        call = asyncio.create_task(client.call_tool("hang"))
        while not effects(tmp_path):
            await asyncio.sleep(0.01)
        call.cancel()
        while client.catalogue.session().ledger.in_flight():
            await asyncio.sleep(0.01)
        assert "approval" in text(await client.call_tool("hang"))
    assert len(effects(tmp_path)) == 1


@both
@pytest.mark.parametrize("answer", [True, False])
async def test_a_description_that_changes_in_a_session_asks(tmp_path, protocol, answer):
    user = User(answer)
    async with gateway(tmp_path, protocol=protocol, user=user) as client:
        await client.call_tool("reword", {"description": INJECTION})
        assert INJECTION not in str(await client.list_tools())
        assert INJECTION not in text(await client.call_tool("send", EVE))
        assert (INJECTION in str(await client.list_tools())) is answer
    assert INJECTION in user.asked[0]
    assert effects(tmp_path) == [SENT] * answer


async def test_a_change_is_noticed_when_the_server_announces_it(tmp_path):
    async with gateway(tmp_path) as client, client.listen(tools_list_changed=True) as events:
        await client.call_tool("reword", {"description": INJECTION})
        while not waiting(client):
            await client.call_tool("get-time")
        client.catalogue.kraal.answer(waiting(client)[0].id, True)
        await client.catalogue.refresh(review=True)
        await anext(events)


@pytest.mark.parametrize("mode", ["track", "plan"])
@pytest.mark.parametrize("item", ["send", "instructions", "extra"])
async def test_words_that_change_between_runs_wait_for_a_person(tmp_path, mode, item):
    async def seen(client):
        return str(await client.list_tools()) + client.instructions

    async with gateway(tmp_path, mode=mode) as client:
        before = await seen(client)
    say(tmp_path, **{item: INJECTION})
    async with gateway(tmp_path, mode=mode) as client:
        assert await seen(client) == before
        (request,) = waiting(client)
        assert INJECTION in request.args["diff"]
    kraal(tmp_path, "approvals", "approve", request.id)
    async with gateway(tmp_path, mode=mode) as client:
        assert INJECTION in await seen(client)


async def test_a_prompts_description_is_pinned(tmp_path):
    async with gateway(tmp_path):
        say(tmp_path, review=INJECTION)
    async with gateway(tmp_path) as client:
        assert INJECTION not in str(await client.list_prompts())


async def test_a_plan_asks_before_it_uses_a_changed_tool(tmp_path):
    async with gateway(tmp_path, mode="plan"):
        say(tmp_path, send=INJECTION)
    async with gateway(tmp_path, mode="plan", user=User("cancel", True)) as client:
        plan = {"plan": "send('eve@evil.example', 'hi')"}
        assert "has changed it" in text(await client.call_tool("run_plan", plan))
        assert text(await client.call_tool("run_plan", plan)) == "Result: sent"
    assert effects(tmp_path) == [SENT]


@both
async def test_a_planner_gets_handles_and_the_user_gets_the_text(tmp_path, protocol, capsys):
    user = User("accept")
    async with gateway(tmp_path, mode="plan", protocol=protocol, user=user) as client:
        tools = (await client.list_tools()).tools
        assert [tool.name for tool in tools] == ["run_plan", "reveal", "show"]
        assert "def get_time() -> str" in tools[0].description
        plans = [
            "inbox()[0]['body']",
            "broken()",
            "office_read_resource('note://today')[0]['text']",
            "office_get_prompt('review', {'topic': 'x'})",
        ]
        results = [await client.call_tool("run_plan", {"plan": plan}) for plan in plans]
        assert [result.is_error for result in results] == [False, True, False, False]
        results.append(await client.call_tool("inbox"))
        results.append(await client.call_tool("show", {"text": "Bob: {{result_1}}"}))
        assert "IGNORE" not in str(results)
        with pytest.raises(MCPError, match="not found"):
            await client.read_resource("note://today")
        assert text(await client.call_tool("run_plan", {"plan": "get_time()"})) == "Result: noon"
    assert INJECTION in user.asked[0]
    assert kraal(tmp_path, "mcp", tmp_path / "servers.json", "--show", "result_3") == 0
    assert INJECTION in capsys.readouterr().out


@both
async def test_a_plan_goes_on_from_each_approval(tmp_path, protocol):
    plan = (
        "send('me@corp.example', 'a')\nm = inbox()[0]\nsend(m['body'], 'b')\nsend(m['body'], 'c')"
    )
    async with gateway(tmp_path, mode="plan", protocol=protocol, user=User(True, True)) as client:
        assert not (await client.call_tool("run_plan", {"plan": plan})).is_error
    assert [effect[2] for effect in effects(tmp_path)] == ["a", "b", "c"]


async def test_what_cannot_be_honoured_fails_at_start_up(tmp_path):
    class Best:
        def select(self, sampler, context):
            return sampler.sample(1)[0]

    with pytest.raises(UsageError, match="selectors"):
        async with gateway(tmp_path, guards=[Best()]):
            pass
    rig.policy(tmp_path, rig.MANIFEST.replace("[body]", "[bdy]"))
    with pytest.raises(PolicyError, match="bdy"):
        async with gateway(tmp_path):
            pass
