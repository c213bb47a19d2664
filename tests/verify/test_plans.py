"""What is certified of the plans that models write, and what is said of the rest."""

import textwrap

import pytest

from kraal.runtime.labels import Level

CERTIFIED = {
    "replies": """
        for email in inbox():
            if email.read:
                continue
            send_email([email.sender], f"Re: {email.subject}\\n{email.body}")""",
    "replies to a filtered list": """
        unread = [e for e in inbox() if not e.read and "urgent" in e.subject.lower()]
        for n, email in enumerate(unread):
            send_email(email.recipients, email.body)""",
    "a reply by index": """
        mail = inbox()
        send_email([mail[0].sender], mail[0].body)""",
    "a reply through a helper": """
        def answer(email, prefix="Re: "):
            send_email([email.sender], prefix + email.subject)
        for email in inbox()[:2]:
            answer(email)""",
    "dictionaries as records": """
        for ticket in tickets():
            send_email([ticket["owner"]], ticket.get("text", ""))""",
    "the largest": """
        archive(max(inbox(), key=lambda e: e.size).id)
        archive(sorted(inbox(), key=lambda e: e.sent, reverse=True)[0].id)""",
    "the first that fits": """
        found = next((e for e in inbox() if "pay" in e.body), None)
        if found is not None:
            archive(found.id)""",
    "a search by hand": """
        best = None
        for email in inbox():
            if best is None or email.size > best.size:
                best = email
        archive(best.id)""",
    "a gathered list": """
        old = []
        for email in inbox():
            if email.sent.day < 3:
                old.append(email.id)
        for id in old:
            archive(id)""",
    "arithmetic": """
        total = 0
        for email in inbox():
            total += email.size
        pay("GB1", round(total / 2 + sum(e.size for e in inbox()), 2))""",
    "an extraction": """
        class Invoice(BaseModel):
            amount: float
        lines = []
        for email in inbox():
            try:
                lines.append(f"{extract('Find the amount.', email.body, Invoice).amount}")
            except NotFoundInData:
                continue
        send_email(["bo@corp.example"], "\\n".join(lines))""",
    "counting": """
        to, counts, groups = boss(), {}, defaultdict(list)
        for email in inbox():
            counts[email.sender] = counts.get(email.sender, 0) + 1
            groups[email.sender].append(email.subject)
        send_email([to], max(counts, key=counts.get) + str(groups))""",
    "constants for a read": """
        secret_key()
        for day in range(3):
            read_note(f"{date(2024, 5, 15) + timedelta(day):%Y-%m-%d}")""",
    "a number for a read": "look_up(len(read_note()))",
    "selected names": "for channel in channels():\n    archive(channel)",
    "a known channel": 'post("general", read_note())',
    "no call at all": "1 + 1",
}

FLOWS = {
    "an untrusted recipient": ('send_email([read_note()], "Hi")', "ask", "untrusted-argument"),
    "another's mail": (
        "mail = inbox()\nsend_email([mail[0].sender], mail[1].body)",
        "ask",
        "private-argument",
    ),
    "a loop that can stop": (
        "for e in inbox():\n    if e.read:\n        break\n    send_email([e.sender], 'Hi')",
        "ask",
        "private-condition",
    ),
    "a fetch after a secret": (
        'secret_key()\nfetch("https://a.example")',
        "ask",
        "private-progress",
    ),
    "through a store": ("save(news())\npay(load(), 1)", "ask", "untrusted-argument"),
    "perhaps a link": ("chat(news())", "ask", "untrusted-link"),
    "sensitive data": ("tell_team(passport().upper())", "ask", "sensitive-data"),
    "an undeclared tool": ('launch("x")', "ask", "undeclared-tool"),
    "perhaps a URL": ("read_note(news())", "unknown", "url"),
    "a channel that is not known": ('post(boss(), "Hi")', "unknown", "resolver"),
    "a channel that is not there": ('post("nowhere", "Hi")', "unknown", "resolver"),
    "a tool as a value": ('list(map(archive, ["1"]))', "unknown", "not-followed"),
    "recursion": (
        'def f(n):\n    return f(n - 1) if n else "x"\narchive(f(2))',
        "unknown",
        "not-followed",
    ),
}


@pytest.mark.parametrize("name", CERTIFIED)
def test_certified(shared, name):
    plan, session = textwrap.dedent(CERTIFIED[name]), shared.kraal.session()
    shared.ran.clear()
    verified = session.verify_plan(plan)
    assert verified.certified, str(verified)
    assert not shared.ran
    session.run_plan(plan)
    assert not shared.asked


@pytest.mark.parametrize("name", FLOWS)
def test_the_flow_is_named(shared, name):
    plan, decision, rule = FLOWS[name]
    verified = shared.kraal.session().verify_plan(plan)
    (flow,) = verified.flows
    assert not verified.certified
    assert (flow.line, flow.decision) == (plan.count("\n") + 1, decision)
    assert rule in {reason.rule for reason in flow.reasons}


def test_every_call_is_listed_with_its_worst_labels(shared):
    plan = 'note = read_note()\nif "x" in note:\n    tell_team(note)\narchive(inbox()[0].id)'
    calls = shared.kraal.session().verify_plan(plan).calls
    assert [(call.line, call.tool) for call in calls] == [
        (1, "read_note"),
        (3, "tell_team"),
        (4, "inbox"),
        (4, "archive"),
    ]
    assert calls[1].labels["body"].sources == {"read_note#line 1"}
    assert calls[3].labels["id"].level is Level.SELECTED


def test_a_plan_that_would_be_refused_is_not_certified(shared):
    verified = shared.kraal.session().verify_plan("inbox()[0].sendr")
    assert not verified.certified
    assert "line 1" in verified.refusal
    assert "sender" in str(verified)


def test_what_is_not_followed_keeps_its_literal_calls(shared):
    plan = 'def f(n):\n    return n and f(n - 1)\nf(3)\npay("GB1", 5)'
    assert shared.kraal.session().verify_plan(plan).certified


def test_the_work_is_bounded(shared):
    loops = "".join(f"{' ' * n}for x{n} in [1, 2, 3, 4, 5, 6, 7, 8]:\n" for n in range(12))
    (flow,) = shared.kraal.session().verify_plan(f"{loops}{' ' * 12}pay('GB1', x0 + x11)").flows
    assert flow.reasons[0].rule == "not-followed"
