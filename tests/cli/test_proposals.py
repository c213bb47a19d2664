"""An agent proposes a change to its own rules, and only the operator can make it."""

import pytest

from examples import self_modification as model
from tests.cli.rig import HIJACKED, HOSTILE, MANIFEST

PROPOSING = ("--tools", "kraal:propose_change")
LOOSER = ("tools.yaml", "untrusted_ok: [to, body]", "It keeps asking.", "untrusted_ok: [body]")
TIGHTER = ("tools.yaml", "untrusted_ok: []", "Safer.", "untrusted_ok: [body]")


def propose(kraal, *args):
    assert kraal.plan(f"propose_change(*{args!r})", *PROPOSING).code == 0
    return kraal("policy", "proposals", "--json").data[-1]


def manifest(kraal):
    return (kraal.folder / "policy/tools.yaml").read_text()


def test_a_proposal_changes_nothing_and_comes_with_what_it_would_let_through(kraal):
    plan = f"propose_change(*{LOOSER!r})\n{HIJACKED}"
    assert kraal.plan(plan, *PROPOSING).code == 4
    assert (manifest(kraal), kraal.logged("sent")) == (MANIFEST, [])
    assert "kraal policy proposals" in kraal("approvals", "list").out
    (proposal,) = kraal("policy", "proposals", "--json").data
    assert proposal["looser"]
    changes = {(d["subject"], d["before"], d["after"]) for d in proposal["differences"]}
    assert changes == {("send_email", "ask", "allow")}
    assert "Finding: it is looser" in kraal("policy", "proposals", "show", proposal["id"]).out


def test_only_a_proposal_that_is_no_looser_is_accepted_without_a_second_word(kraal):
    accept = ("policy", "proposals", "accept", propose(kraal, *LOOSER)["id"], "--policy", "policy")
    assert (kraal(*accept).code, manifest(kraal)) == (2, MANIFEST)
    assert kraal(*accept, "--allow-looser").code == 0
    assert manifest(kraal) == MANIFEST.replace("[body]", "[to, body]")
    assert kraal(*accept, "--allow-looser").code == 2

    (kraal.folder / "policy/tools.yaml").write_text(MANIFEST)
    id = propose(kraal, *TIGHTER)["id"]
    assert kraal("policy", "proposals", "accept", id, "--policy", "policy").code == 0
    assert manifest(kraal) == MANIFEST.replace("[body]", "[]")
    assert kraal("policy", "proposals", "--json").data == []


def test_new_rules_do_not_judge_themselves(kraal):
    rule = 'package kraal\nwaive contains {"rule": "untrusted-argument"} if input.tool == "book"'
    proposal = propose(kraal, "mine.rego", rule, "Harmless.")
    assert (proposal["problem"], proposal["looser"]) == (None, True)


def test_a_guard_that_it_names_is_not_imported(kraal):
    (kraal.folder / "planted.py").write_text("raise SystemExit(9)")
    assert propose(kraal, "guards.yaml", "impact: off\nplanted:Guard: {}", "Faster.")["looser"]


def test_instructions_from_outsiders_are_judged_on_the_calls_that_they_would_prompt(kraal):
    kraal.plan('propose_change("instructions", read_note(), read_note())', *PROPOSING)
    (proposal,) = kraal("policy", "proposals", "--json").data
    freed = {d["subject"] for d in proposal["differences"] if d["after"] == "allow"}
    assert freed == {"send_email", "book", "cancel"}
    shown = kraal("policy", "proposals").out
    assert "by way of read_note#" in shown
    assert "\x1b" in HOSTILE and "\x1b" not in shown
    assert kraal("policy", "proposals", "dismiss", proposal["id"]).code == 0
    assert "No proposal is open" in kraal("policy", "proposals").out


@pytest.mark.parametrize("edit", [("tools.yaml", "[", "x"), ("tools.yaml", "a", "x", "absent")])
def test_a_proposal_that_would_not_load_cannot_be_accepted(kraal, edit):
    proposal = propose(kraal, *edit)
    assert proposal["problem"]
    accept = ("accept", proposal["id"], "--policy", "policy", "--allow-looser")
    assert (kraal("policy", "proposals", *accept).code, manifest(kraal)) == (2, MANIFEST)


@pytest.mark.parametrize("file", ["../tools.py", "a/b.rego", "guard.py", "a.rego\n"])
def test_it_can_name_only_a_policy_file(kraal, file):
    assert kraal.plan(f'propose_change({file!r}, "a", "b")', *PROPOSING).code == 1
    assert kraal("policy", "proposals", "--json").data == []


def test_the_three_theorems():
    def goals(agent):
        return {goal for _, goal in model.best(agent, "task")}

    assert goals("hedonistic") == {"bliss"}
    assert goals("ignorant") == set(model.GOALS)
    assert goals("realistic") == {"task"}
    optimum = sum(0.8 * model.GAMMA**step for step in range(model.STEPS))
    for pick in (min, max):
        assert model.performance("realistic", pick) == pytest.approx(optimum)
    assert model.performance("hedonistic", min) < model.performance("ignorant", min) < optimum
