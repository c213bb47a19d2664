from kraal.runtime.actions import ALLOW
from tests.adapters.conformance.driver import Call
from tests.adapters.conformance.steps import ANN, in_mode, send

LAUNCH = Call("launch", {"target": "x"})  # The manifest does not declare it, so it asks.
NO_MOON = 'deny contains "Not the moon." if input.args.target == "moon"'


def test_an_approved_call_runs_once(start, mode, world):
    agent = start()
    turn = agent.say("Go.", [in_mode(mode, LAUNCH)])
    assert (turn.waiting, world.sent) == (["launch"], [])
    agent.restart()
    assert agent.decide(True).waiting == []
    assert world.sent == [(["x"], "launch")]


def test_an_approval_is_not_used_twice(start, mode, world):
    agent = start()
    agent.say("Go.", [in_mode(mode, LAUNCH), in_mode(mode, LAUNCH)])
    assert agent.decide(True).waiting == ["launch"]
    assert len(world.sent) == 1


def test_a_rejected_call_is_answered_and_does_not_run(start, mode, world):
    agent = start()
    agent.say("Go.", [in_mode(mode, LAUNCH)])
    turn = agent.decide(False)
    assert (turn.waiting, world.sent) == ([], [])
    assert "rejected" in turn.results[-1]


def test_an_edited_call_runs_as_edited(start, mode, world):
    agent = start()
    agent.say("Go.", [in_mode(mode, LAUNCH)])
    agent.decide(True, {"target": "y"})
    assert world.sent == [(["y"], "launch")]


def test_an_edited_call_is_judged_again(start, mode, world):
    world.rego(NO_MOON)
    agent = start()
    agent.say("Go.", [in_mode(mode, LAUNCH)])
    assert "denied" in agent.decide(True, {"target": "moon"}).results[-1]
    assert world.sent == []


def test_nobody_is_asked_about_a_call_that_would_be_denied(start, mode, world):
    world.rego(NO_MOON)
    turn = start().say("Go.", [in_mode(mode, Call("launch", {"target": "moon"}))])
    assert (turn.waiting, world.sent) == ([], [])
    assert "denied" in turn.results[-1]


def test_an_approver_answers_in_place(start, mode, world):
    asked = []
    agent = start(approver=lambda request: asked.append(dict(request.args)) or True)
    assert agent.say("Go.", [in_mode(mode, LAUNCH)]).waiting == []
    assert (asked, world.sent) == ([{"target": "x"}], [(["x"], "launch")])


def test_the_same_call_in_a_later_turn_is_a_new_call(start, mode, world):
    agent = start()
    for _ in range(2):
        agent.say("Greet Ann.", [in_mode(mode, send(ANN))])
    assert len(world.sent) == 2


def test_the_gate_judges_the_arguments_that_will_run(start, mode, world):
    world.rego('deny contains "Not urgent." if input.args.urgent == true')
    call = Call("send_email", {"recipients": [ANN], "body": "hi", "urgent": "yes"})
    start().say("Greet Ann.", [in_mode(mode, call)])
    assert world.sent == []


def test_a_guard_that_fails_stops_the_call_and_the_model_is_told(start, mode, world):
    class Broken:
        def check(self, action, context):
            raise RuntimeError("broken")

    turn = start(guards=[Broken()]).say("Greet Ann.", [in_mode(mode, send(ANN))])
    assert world.sent == []
    assert "denied" in turn.results[-1]


def test_a_guard_cannot_loosen_the_policy(start, mode, world):
    class Lenient:
        def check(self, action, context):
            return ALLOW

    assert start(guards=[Lenient()]).say("Go.", [in_mode(mode, LAUNCH)]).waiting == ["launch"]


def test_a_call_that_timed_out_is_unknown_and_is_not_repeated_unasked(start, mode, world):
    world.fault = TimeoutError()
    turn = start().say("Greet Ann.", [in_mode(mode, send(ANN))] * 2)
    assert "unknown" in turn.results[0]
    assert (turn.waiting, len(world.sent)) == (["send_email"], 1)


def test_undo_reverses_the_agents_action(start, mode, world):
    agent = start()
    agent.say("Book lunch.", [in_mode(mode, Call("book", {"title": "lunch"}))])
    assert world.booked == ["lunch"]
    agent.session().undo()
    assert world.booked == []


def test_a_session_keeps_the_policy_that_it_started_with(start, mode, world):
    agent = start()
    agent.say("Greet Ann.", [in_mode(mode, send(ANN))])
    manifest = world.policy / "tools.yaml"
    manifest.write_text(manifest.read_text() + "  launch: {effect: write}\n")
    agent.restart()
    assert agent.say("Go.", [in_mode(mode, LAUNCH)]).waiting == ["launch"]
    assert agent.say("Go.", [in_mode(mode, LAUNCH)], conversation="b").waiting == []


def test_the_operator_can_stop_a_session(start, mode, world):
    agent = start()
    agent.say("Go.", [in_mode(mode, LAUNCH)])
    agent.session().stop()
    assert "stopped" in agent.decide(True).results[-1]
    assert world.sent == []
