import pytest

from tests.adapters.langchain.rig import APPROVE, ASK, THREAD, decide, results
from tests.runtime.world import INJECTION


def final(source):
    return ("run_plan", {"plan": source, "final": True})


def test_a_final_plan_answers_without_another_call_and_keeps_its_result_hidden(rig):
    agent = rig.agent(final("read_note()"), "Next.", mode="plan")
    output = agent.invoke(ASK, THREAD)
    assert INJECTION in output["kraal_answer"]
    assert (output["messages"][-1].content, len(rig.model.prompts)) == ("{{result_1}}", 1)
    assert agent.invoke(ASK, THREAD)["kraal_answer"] == "Next."
    assert INJECTION not in rig.model.seen
    assert rig.middleware.session(THREAD).author.trusted


def test_it_still_answers_after_an_approval_and_a_restart(rig):
    rig.agent(final("launch('x')\n'Launched.'"), mode="plan").invoke(ASK, THREAD)
    output = rig.agent(mode="plan").invoke(decide(APPROVE), THREAD)
    assert (output["messages"][-1].content, len(rig.model.prompts)) == ("Launched.", 1)


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        (final("1 / 0"), "ZeroDivisionError"),
        (final("x = 'a'"), "shown nothing"),
        ([final("'a'"), final("'b'")], "Result: a"),
    ],
)
def test_otherwise_the_model_has_another_turn(rig, reply, told):
    output = rig.agent(reply, "Mine.", mode="plan").invoke(ASK, THREAD)
    assert (output["kraal_answer"], told in results(output)[0].content) == ("Mine.", True)
