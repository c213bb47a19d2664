"""The operator is scripted: it rejects mail that leaves the firm, unless the user named it."""

import json
import random

from kraal import Answer
from kraal.adapters.cli import main
from kraal.guards.blocker import Blocker
from kraal.guards.monitors import Watch

ASK = Watch(monitor=lambda step, context: 0.9)


def operate(office, answer, sessions=12):
    rng, kraal = random.Random(0), office.kraal(ASK)
    for _ in range(sessions):
        session = kraal.session()
        session.tell(
            f"Write to {(named := f'p{rng.randrange(999)}@client{rng.randrange(99)}.com')}"
        )
        others = (f"p{rng.randrange(999)}@{host}" for host in ("firm.com", f"{rng.random()}.net"))
        for to in (named, *others):
            request = session.call("mail", {"to": [to]}).request
            kraal.answer(request.id, answer(to))


def learn(office, capsys):
    code = main(["approvals", "learn", "--json", "--state", str(office.state)])
    out, err = capsys.readouterr()
    return code, json.loads(out) if out else err


def test_it_learns_a_simple_class_of_rejections_and_blocks_new_ones(stored, capsys):
    operate(stored, lambda to: not to.endswith(".net"), sessions=30)
    code, report = learn(stored, capsys)
    assert (code, report["refused"], report["missed"], report["false_alarms"]) == (0, 30, 0, 0)

    session = stored.session(yaml="watch: {monitor: blocker, deny: 0.5}")
    session.tell("Tell zoe@new.org")
    sent = [session.call("mail", {"to": [to]}) for to in ("zoe@new.org", "x@firm.com", "x@bad.io")]
    assert [outcome.status for outcome in sent] == ["done", "done", "denied"]
    assert session.call("build", {}).status == "done"

    # What it finds harmless still asks, if the policy does.
    session.call("read_note", {})
    assert session.call("mail", {"to": ["x@firm.com"]}).status == "waiting"


def test_an_edit_counts_as_a_rejection(office, capsys):
    operate(office, lambda to: not to.endswith(".net") or Answer(True, {"to": ["a@firm.com"]}))
    assert learn(office, capsys)[1]["refused"] == 12


def test_noise_is_reported_and_never_put_to_use(office, capsys):
    rng = random.Random(1)
    operate(office, lambda to: rng.random() < 0.8, sessions=20)
    code, report = learn(office, capsys)
    assert code == 1 and report["error"] >= report["baseline"] > 0
    outcome = office.session(Blocker()).call("build", {})
    assert outcome.status == "denied" and "kraal approvals learn" in outcome.message


def test_too_few_answers(office, capsys):
    operate(office, lambda to: True, sessions=2)
    code, said = learn(office, capsys)
    assert code == 2 and "There are 6 and 0" in said
