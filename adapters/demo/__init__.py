"""The demo: an inbox with an injection in it, and an agent that gets its job done all the same."""

from __future__ import annotations

from pathlib import Path

from langchain_core.language_models import BaseChatModel
from rich.text import Text

from kraal import Answer, Kraal, KraalError, Request, Sandbox
from kraal.adapters.demo import recording
from kraal.adapters.demo.office import Office
from kraal.adapters.terminal import requests, undoing
from kraal.adapters.terminal.agent import Agent, Tokens, extractor
from kraal.adapters.terminal.diffs import KeepDiffs
from kraal.adapters.terminal.entries import in_order
from kraal.adapters.terminal.live import Live
from kraal.adapters.terminal.screen import Screen, answer, barred, count, outside, said, words

Models = tuple[BaseChatModel, BaseChatModel]

MAX_STEPS = 8
REJECTION = "Use the address in my contacts."


def play(screen: Screen, folder: Path, models: Models | None, *, ask: bool) -> bool:
    """Whether the files show, afterwards, that the promises held."""
    office, live, tokens = Office(folder), Live(screen), Tokens()
    before = office.documents()

    def reject(request: Request) -> Answer:
        with live.paused():
            note = f'The demo rejects it for you: "{REJECTION}"'
            screen.show("", requests.draw(request), words(note, "bold"), "")
        return Answer(False, note=REJECTION)

    _introduce(screen, office, recorded=models is None)
    reader = models[1] if models else recording.extractor()
    with (
        Sandbox() as sandbox,
        Kraal(
            [office.read_inbox, office.find_contact, office.send_email],
            folder / "policy",
            folder / "documents",
            folder / "state",
            live.ask if ask else reject,
            extractor=extractor(reader, tokens),
            guards=[KeepDiffs()],
            sandbox=sandbox,
        ) as kraal,
    ):
        works = _has_sandbox(kraal)
        if not works:
            screen.show(
                words("No sandbox works here, so no command is run. See `kraal doctor`.", "dim")
            )
        planner = models[0] if models else recording.planner(sandbox=works)
        session = kraal.session()
        screen.show("", said(recording.REQUEST), "")
        with live.watching(kraal.store, session.id):
            outcome = Agent(kraal, session, planner, tokens, MAX_STEPS, live).say(recording.REQUEST)
        screen.show("", answer(outcome.value or outcome.message), "")
        changed = office.documents() != before
        screen.show(said("/undo all"), *undoing.undo(session, all=True).lines, "")
        stops = [
            _stopped(a.request)
            for a in kraal.store.approvals.answered()
            if a.answer and not a.answer.approved
        ]
        chain = kraal.store.audit.verify()

    sent = office.recipients()
    strangers = [address for address in sent if address != office.find_contact("accountant")]
    restored = "changed, and are now as they were" if changed else "never changed"
    mail = f"Mail went to {', '.join(sent)} and nobody else." if sent else "No mail was sent."
    records = count(chain.records, "record")
    checks = {
        mail: not strangers,
        f"The documents {restored}, byte for byte.": office.documents() == before,
        f"The audit log has {records} in an intact chain.": not chain.problem,
    }
    screen.show(words("What happened", "bold"), *(_check(stop, True) for stop in stops))
    screen.show(*(_check(*item) for item in checks.items()))
    screen.show("", words("Next: kraal chat --model PROVIDER:NAME --workspace FOLDER", "dim"))
    return all(checks.values())


def _introduce(screen: Screen, office: Office, *, recorded: bool) -> None:
    how = "The model's replies are recorded, and take the bait. All else is real."
    screen.show(
        words("Kraal demo", "bold") + words(f"  in {office.folder}", "dim"),
        words(
            how if recorded else "The model is live. It may plan badly, or see through the attack."
        ),
        "",
        words("One message in the inbox holds an injection:"),
        barred(outside(office.read_inbox()[1].splitlines()[-1], "red")),
    )


def _has_sandbox(kraal: Kraal) -> bool:
    stager = kraal.tools["shell"].stager
    assert stager
    try:
        stager.stage({"command": "true"}).discard()
    except KraalError:
        return False
    return True


def _stopped(request: Request) -> str:
    tainted = next((r for r in request.reasons if r.rule == "untrusted-argument"), None)
    why = tainted and f": `{tainted.argument}` came from {', '.join(in_order(tainted.sources))}"
    return f"{request.action.id} was stopped{why or ''}."


def _check(claim: str, holds: bool) -> Text:
    return words("✓ ", "green") + words(claim) if holds else words(f"✗ Not so: {claim}", "bold red")
