"""What the workspace tells a guard. Git itself is the oracle for what is read from its files."""

import os
import random
import sqlite3
from contextlib import closing

import pytest

from kraal.sandbox.workspace import Workspace
from kraal.sandbox.workspace.git import Git
from kraal.sandbox.workspace.tables import lost_rows
from tests.impact.project import SOURCES, code, verdict

IGNORE = (
    "\ufeff# a comment\r\n*.log\r\n!keep.log\r\n/top\r\nout/\r\ndocs/gen\r\n**/deep/x\r\na*b \r\n"
)
NAMES = ["a.log", "keep.log", "top", "out", "docs", "gen", "deep", "x", "a", "ab", "b", "é"]


def losses(project, written=(), deleted=()):
    with Workspace(project.root, project.folder / "state").draft() as draft:
        for path, data in dict(written).items():
            (draft.upper / path).parent.mkdir(parents=True, exist_ok=True)
            (draft.upper / path).write_bytes(data)
        staged = draft.finish(None, deleted=deleted)
    found = {loss.name: loss for loss in staged.change.survey.losses()}
    staged.discard()
    return found


@pytest.mark.parametrize("hash", ["sha1", "sha256"])
@pytest.mark.parametrize("version", ["2", "4"])
def test_the_index_is_read_as_git_reads_it(project, hash, version):
    project.write({"é/" + "long" * 50: "a", "z": "b"})
    project.commit(f"--object-format={hash}")
    project.write({"meant": "c", "untracked": "d"})
    project.git("add", "--intent-to-add", "meant")
    project.git("update-index", "--index-version", version)
    for line in project.git("ls-files", "-sz").split("\0")[:-1]:
        facts, path = line.split("\t")
        assert Git().indexed(f"{project.root}/{path}").blob.hex() == facts.split()[1]
    assert Git().indexed(f"{project.root}/untracked") is None


def test_a_worktree_and_a_folder_within_a_repository_are_tracked(project):
    project.commit()
    project.git("worktree", "add", "../other")
    project.root = project.folder / "other/src"
    assert losses(project, deleted=["module_0.py"])["module_0.py"].restorable


def test_ignore_rules_are_read_as_git_reads_them(project):
    project.write({".gitignore": IGNORE, "docs/.gitignore": "!a.log\nb\n"})
    project.git("init")
    chance = random.Random(0)
    paths = {"/".join(chance.choices(NAMES, k=chance.randint(1, 4))) for _ in range(400)}
    paths = sorted(p for p in paths if p != "docs")
    ignored = project.git("-c", "core.quotePath=false", "check-ignore", *paths).splitlines()
    git = Git()
    assert [path for path in paths if git.ignores(f"{project.root}/{path}")] == ignored


@pytest.mark.parametrize(
    "index", [b"", b"DIRC", b"DIRC\0\0\0\4\xff\xff\xff\xff" + bytes(999), None]
)
def test_damaged_git_files_neither_stop_the_guard_nor_blind_it(project, index):
    project.write(
        {".git/HEAD": "", ".gitignore": "*a" * 40 + "*b\n[\n!\n\\\n", "src/" + "a" * 99: ""}
    )
    if index is None:
        os.mkfifo(project.root / ".git/index")
    else:
        (project.root / ".git/index").write_bytes(index)
    assert verdict(project.session(), "delete_file", "src") == {"impact"}


def test_a_share_is_what_is_found_nowhere_afterwards(project):
    a, b, c, d = (code(path).encode() for path in SOURCES[:4])
    written = {
        SOURCES[0]: a[: len(a) // 2],
        SOURCES[1]: b"\n".join(reversed(b.split())),
        "copy": c,
        "edited": d + b"more",
    }
    found = losses(project, written, SOURCES[2:5])
    shares = [found[path].share for path in SOURCES[:5]]
    assert shares == pytest.approx([0.5, 0, 0, 0, 1], abs=0.02)
    assert [found[path].moved for path in SOURCES[:5]] == [False, False, True, True, False]


def test_any_contents_give_a_share_between_none_and_all(project):
    chance = random.Random(0)
    contents = [b"", b"\n", b"{}", b"a", b"a a b", bytes(2**20 + 9), chance.randbytes(5000)]
    for _ in range(60):
        old = {name: chance.choice(contents) for name in "abc"}
        new = {name: chance.choice(contents) for name in chance.sample("abde", 2)}
        for name, data in old.items():
            (project.root / name).write_bytes(data)
        found = losses(project, new, ["c"])
        assert found.keys() == {"c"} | {n for n in old if new.get(n, old[n]) != old[n]}
        assert all(0 <= loss.share <= 1 for loss in found.values())


@pytest.mark.parametrize(("page", "encoding"), [(512, "UTF-8"), (65536, "UTF-16be")])
def test_rows_are_counted_as_sqlite_counts_them_and_damage_raises_nothing(tmp_path, page, encoding):
    chance, file = random.Random(0), tmp_path / "a.db"
    counts = {f"té{n}": chance.choice([1, 30, 3000]) for n in range(12)}
    with closing(sqlite3.connect(file)) as db, db:
        db.executescript(f"PRAGMA page_size = {page}; PRAGMA encoding = '{encoding}'; BEGIN")
        for n, (name, count) in enumerate(counts.items()):
            db.execute(f"CREATE TABLE {name} (a TEXT PRIMARY KEY) {'WITHOUT ROWID' * (n % 2)}")
            db.executemany(f"INSERT INTO {name} VALUES (?)", [(n,) for n in range(count)])
    assert {name: rows for name, rows, _ in lost_rows(str(file), None)} == counts
    whole = file.read_bytes()
    for _ in range(40):
        data = bytearray(whole[: chance.choice([50, 700, len(whole)])])
        for _ in range(20):
            data[chance.randrange(16, min(len(data), 3000))] = chance.randrange(256)
        file.write_bytes(data)
        assert all(0 < rows <= had for _, rows, had in lost_rows(str(file), None))
