"""One session as one web page, which runs no script and loads nothing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from importlib.resources import files
from string import Template

from kraal.adapters.terminal.entries import describe, when
from kraal.adapters.terminal.flow import escape, picture
from kraal.runtime.audit import Record, Verification
from kraal.runtime.ledger import Ledger
from kraal.runtime.runs import read_runs


def page(
    session: str, records: Sequence[Record], chain: Verification, values: Ledger | None
) -> str:
    """It is all ASCII, so no pipe or editor can spoil its encoding."""
    verdicts = Counter(describe(record).word for record in records if record.kind == "verdict")
    facts = [f"{when(record):%F %R %Z}" for record in records[:1]]
    facts += (f"{verdicts[word]:,} {word}" for word in ("allow", "ask", "deny"))
    facts.append("with private values" if values else "without arguments or results")
    intact = f"The store's hash chain is intact up to {chain.head}."
    text = Template(files(__package__).joinpath("page.html").read_text()).substitute(
        session=escape(session),
        facts=escape(" · ".join(facts)),
        chain_tone="bad" if chain.problem else "plain",
        chain=escape(f"The log is NOT intact: {chain.problem}." if chain.problem else intact),
        picture=picture(records),
        rows="\n".join(_row(record, values) for record in records),
    )
    return text.encode("ascii", "xmlcharrefreplace").decode()


def _row(record: Record, values: Ledger | None) -> str:
    said = describe(record, values)
    notes = "".join(f"<div>{escape(note)}</div>" for note in said.notes)
    if values and said.word == "start":
        for run in read_runs(values, "number = ?", record.body["run"]):
            notes += "<pre>" + "\n".join(map(escape, run.source.split("\n"))) + "</pre>"
    return (
        f'<tr><td class="plain">{record.seq}<td class="plain">{when(record):%T}'
        f'<td class="{said.tone}">{escape(said.word)}<td><b>{escape(said.subject)}</b> '
        f'<bdi class="plain">{escape(said.detail)}</bdi>{notes}'
    )
