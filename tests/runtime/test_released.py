"""A store that release 0.1 wrote must open whole. Never write the file again: add a migration."""

import gzip
import sqlite3
from contextlib import closing
from pathlib import Path

DUMP = Path(__file__).with_name("format1.sql.gz")


def test_a_session_of_format_1_verifies_resumes_and_undoes(world):
    world.state.mkdir()
    with closing(sqlite3.connect(world.state / "kraal.db")) as db:
        db.executescript(gzip.decompress(DUMP.read_bytes()).decode())
    kraal = world.kraal()
    assert kraal.store.audit.verify().problem is None
    (request,) = kraal.waiting()
    assert request.args == {"target": "ann@corp.example 7"}
    kraal.answer(request.id, True)
    session = kraal.session("old")
    assert session.resume().value == 2024
    assert world.sent == [(["ann@corp.example 7"], "launch")]
    assert "eve@evil.example" in session.expand("{{result_1[1].sender}}")
    world.booked.append("lunch")
    assert session.undo("book#2").undone == ["book#2"] and not world.booked
