import hashlib
import json
import re
import signal
import sqlite3
from contextlib import closing
from html.parser import HTMLParser

import pytest

from kraal.runtime.store import Store
from tests.cli.rig import HIJACKED, SECRET, assert_inert, process


@pytest.fixture
def logged(kraal):
    kraal.plan('write_file("private-name", "x")', "--session", "first")
    kraal.plan(HIJACKED, "--session", "second")
    return kraal


def tamper(sql):
    with closing(sqlite3.connect("home/kraal/kraal.db")) as db, db:
        db.executescript(sql)


def test_a_session_is_shown_with_its_provenance(logged):
    text = logged("audit", "show").out
    assert re.search(r"\? ask +send_email#2", text)
    assert "to ← read_note#1 (untrusted, private)" in text
    assert "write_file" not in text
    assert "write_file#1" in logged("audit", "show", "first").out


@pytest.mark.parametrize(
    "argv", [["tail"], ["show", "--json"], ["export"], ["export", "--format", "html"]]
)
def test_values_appear_only_when_asked_for(logged, argv):
    plain, valued = logged("audit", *argv).out, logged("audit", *argv, "--values").out
    assert not re.search(f"{SECRET}|private-name|eve@|note.split", plain)
    assert SECRET in valued
    assert "note.split()" in valued
    assert_inert(valued)


@pytest.mark.parametrize(
    ("argv", "kinds"),
    [
        (["-n", "2"], ["result", "verdict"]),
        (["-n", "0"], []),
        (["--decision", "ask"], ["verdict"]),
        (["--tool", "read_note"], ["verdict", "result"]),
        (["--tool", "read"], []),
        (["--kind", "session", "--since", "1h"], ["session", "session"]),
        (["--session", "first", "-n", "1"], ["outcome"]),
        (["--since", "2999-01-01"], []),
    ],
)
def test_filters(logged, argv, kinds):
    assert [record["kind"] for record in logged("audit", "tail", "--json", *argv).lines] == kinds


def test_tail_follows_another_process(logged):
    with process("audit", "tail", "-f", "-n", "1", "--json") as tail:
        try:
            last = json.loads(tail.stdout.readline())["seq"]
            logged.plan("1")
            assert [json.loads(tail.stdout.readline())["seq"] - last for _ in "123"] == [1, 2, 3]
        finally:
            tail.send_signal(signal.SIGTERM)


@pytest.mark.parametrize(
    ("sql", "problem"),
    [
        ("UPDATE audit SET body = replace(body, 'ask', 'allow')", "edited"),
        ("UPDATE audit SET body = '[' WHERE seq = 3", "record 3 was edited"),
        ("DELETE FROM audit WHERE seq = 4", "record 4 is missing"),
        ("UPDATE audit SET seq = -seq WHERE seq IN (2, 3);"
         "UPDATE audit SET seq = 5 + seq WHERE seq < 0", "record 2 was edited or moved"),
        ("DELETE FROM audit WHERE seq > 6", "cut off"),
    ],
)  # fmt: skip
def test_verify_finds_tampering_and_the_log_can_still_be_read(logged, sql, problem):
    head = logged("audit", "verify", "--json").data["head"]
    assert logged("audit", "verify", "--head", head.upper()).code == 0
    tamper(sql)
    done = logged("audit", "verify", "--head", head)
    assert (done.code, problem in done.out) == (1, True)
    for argv in (["tail"], ["export"], ["export", "--format", "html", "--session", "first"]):
        assert logged("audit", *argv).code == 0


def test_an_export_can_be_checked_without_kraal(logged):
    logged("audit", "export", "-o", "log.jsonl")
    path, previous = logged.folder / "log.jsonl", "kraal-audit-1"
    for r in map(json.loads, path.read_text().splitlines()):
        body = json.dumps(r["body"], separators=(",", ":"))
        line = "\n".join(map(str, (previous, r["seq"], r["time"], r["session"], r["kind"], body)))
        previous = hashlib.sha256(line.encode()).hexdigest()
        assert r["hash"] == previous
    assert previous == logged("audit", "verify", "--json").data["head"]
    assert path.stat().st_mode & 0o077 == 0


def test_the_page_stands_alone_and_draws_the_flow(logged):
    with closing(Store()) as store:
        store.ledger("second").record("<img src=x>", {"action": '"><script>', "\x1b[2J": 1})
    logged("audit", "export", "-o", "page.html", "--values")
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed((logged.folder / "page.html").read_text())
    assert not {"script", "img", "link", "a"} & {tag for tag, _ in tags}
    assert [a["class"] for tag, a in tags if tag == "rect"] == ["good", "ask"]
    lines = [a["class"] for tag, a in tags if tag == "path" and "V" in a["d"]]
    assert lines == ["flow untrusted"] * 2  # To `to` and to `body`.


def test_a_postgres_store(kraal, postgres_url):
    kraal.plan(HIJACKED, "--state", postgres_url)
    assert "send_email#2" in kraal("audit", "tail", "--state", postgres_url).out
    assert kraal("audit", "verify", "--state", postgres_url).code == 0
