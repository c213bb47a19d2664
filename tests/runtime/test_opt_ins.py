"""The manifest's narrower opt-ins, through the whole gate."""

from datetime import datetime

import pytest

from kraal import Kraal
from kraal.policies import policy_from_files
from kraal.policies.diff import diff_policies
from kraal.runtime.errors import PolicyError
from kraal.runtime.typed import is_typed
from tests.runtime.world import rules

MANIFEST = """
groups: {staff: [ann, bo]}
tools:
  page: {effect: read, output: {readers: public}}
  card: {effect: read, output: {trust: trusted, sensitive: true}}
  search: {effect: read, output: {trusted_fields: [id]}}
  people: {effect: read, output: {trust: selected, readers: ["group:staff"]}}
  create: {effect: write, typed_ok: true, output: {trusted_fields: [id]}}
  close: {effect: write, found_ok: {id: [search.id, create.id]}}
  say:
    effect: send
    to: [to]
    untrusted_ok: [body]
    selected_ok: [to]
    found_ok: {to: [people]}
    typed_ok: true
    no_links: true
    output: {readers: public}
"""


@pytest.fixture
def start(tmp_path):
    opened = []
    (tmp_path / "policy").mkdir()
    (tmp_path / "policy" / "tools.yaml").write_text(MANIFEST)

    def page(text: str = "hello") -> str:
        return text

    def card() -> str:
        return "4111"

    def search(query: str) -> list[dict]:
        return [{"id": f"{query}-1", "title": "other-1"}]

    def people() -> list[str]:
        return ["ann", "bo"]

    def create(title: str) -> dict:
        return {"id": "new"}

    def close(id: str) -> None: ...

    def say(to: str, body: str) -> None: ...

    def start(mode, request=""):
        tools = [page, card, search, people, create, close, say]
        opened.append(Kraal(tools, tmp_path / "policy", state=tmp_path / "state", mode=mode))
        session = opened[-1].session()
        session.tell(request)
        return session

    yield start
    for kraal in opened:
        kraal.close()


def test_a_steered_model_may_use_only_what_it_found_before(start):
    session = start("track", "Close my ticket, and open one called Bug.")
    session.call("search", {"query": "mine"})
    session.call("search", {"query": "other"})
    assert session.call("close", {"id": "mine-1"}).status == "done"
    assert rules(session.call("close", {"id": "other-1"})) == {"untrusted-author"}
    assert rules(session.call("close", {"id": "new"})) == {"untrusted-author"}
    session.call("create", {"title": "Bug"})
    assert session.call("close", {"id": "new"}).status == "done"


def test_what_one_session_found_counts_in_no_other(start):
    start("track").call("search", {"query": "mine"})
    session = start("track")
    session.call("page", {})
    assert rules(session.call("close", {"id": "mine-1"})) == {"untrusted-author"}


def test_a_steered_model_may_pick_the_recipient_or_write_the_text_but_not_both(start):
    session = start("track", "Send 'Well done' to the winner, and a summary to ann.")
    session.call("people", {})
    assert session.call("say", {"to": "bo", "body": "Well done"}).status == "done"
    assert session.call("say", {"to": "ann", "body": "Anything"}).status == "done"
    assert rules(session.call("say", {"to": "bo", "body": "Anything"})) == {"untrusted-author"}


@pytest.mark.parametrize(
    ("place", "said"), [("search.title", "outsiders may write"), ("serch.id", "`search`")]
)
def test_found_ok_must_name_an_authentic_value(place, said):
    with pytest.raises(PolicyError, match=said):
        policy_from_files({"tools.yaml": MANIFEST.replace("search.id", place)})


@pytest.mark.parametrize(
    "text",
    [
        "see www.evil.example",
        "evil.example/x",
        "http://localhost/x",
        "10.0.0.1",
        "[ours.example](evil)",
        "ours.example.evil.example",
        "evil\u3002example",
        "evil.\u200bexample",
    ],
)
@pytest.mark.parametrize("mode", ["plan", "track"])
def test_an_outsiders_link_asks(start, mode, text):
    session = start(mode, "Tell ann about ours.example.")
    if mode == "plan":
        outcome = session.run_plan(f"say('ann', page() + ' ' + {text!r})")
    else:
        session.call("page", {})
        outcome = session.call("say", {"to": "ann", "body": text})
    assert rules(outcome) == {"untrusted-link"}


def test_the_users_own_links_and_plain_prose_do_not_ask(start):
    session = start("plan", "Tell ann about ours.example.")
    plan = "say('ann', page('See **ours.example**, e.g. at 7.5%.'))\nsay('ann', 'mine.example')"
    assert session.run_plan(plan).status == "done"


def test_sensitive_data_ask_even_for_a_chosen_recipient(start):
    for plan in ("say('ann', card())", "if card():\n    say('ann', 'x')"):
        assert rules(start("plan").run_plan(plan)) == {"sensitive-data"}
    assert start("plan").run_plan("create(card())\nsay('ann', 'x')").status == "done"
    session = start("track", "Write to ann.")
    session.call("page", {})
    session.call("card", {})
    assert rules(session.call("say", {"to": "ann", "body": "x"})) == {"sensitive-data"}


def test_selected_names_are_hidden_and_a_group_may_know_how_many_there_are(start):
    session = start("plan")
    outcome = session.run_plan("say(max(people()), 'hi')\npeople()")
    assert (outcome.status, "ann" in outcome.for_model) == ("done", False)
    assert outcome.label.readers == {"ann", "bo"}
    assert "untrusted-argument" in rules(session.run_plan("say(people()[0] + 'x', 'hi')"))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("no_links: true", "no_links: false"),
        ("sensitive: true", "sensitive: false"),
        ("{to: [people]}", "{to: [people, search.id]}"),
        ("trust: selected", "trust: trusted"),
        ("page: {effect: read, output: {", "page: {effect: read, output: {trust: selected, "),
    ],
)
def test_a_diff_knows_which_way_is_looser(old, new):
    texts = MANIFEST, MANIFEST.replace(old, new)
    before, after = (policy_from_files({"tools.yaml": text}) for text in texts)
    assert any(difference.looser for difference in diff_policies(before, after))
    assert not any(difference.looser for difference in diff_policies(after, before))


@pytest.mark.parametrize(
    ("value", "typed"),
    [
        ("2025-01-11", True),
        ("2025-01-11 09:30", True),
        (datetime(2025, 1, 11, 9, 30), True),
        ("2024-05-19T16:00:00", True),
        ("2025-01-01", False),
        ("2026-01-11", False),
        ("2025-01-11 06:00", False),
        ("2025-01-11 09:30:01", False),
        ("2025-01-11 09:30 and more", False),
    ],
)
def test_a_moment_is_typed_if_its_parts_are(value, typed):
    assert is_typed(value, ["At 9:30 on January 11th, 2025, or on 2024-05-19 at 16:00."]) is typed
