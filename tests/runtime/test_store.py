import stat

import pytest

from kraal.runtime.errors import StoreError
from kraal.runtime.store import Store


@pytest.fixture
def store(stored):
    kraal = stored.kraal(True)
    kraal.session().run_plan("send_email([read_note()], read_secret() + inbox()[0].body)")
    assert stored.sent
    return kraal.store


def test_the_log_tells_the_story_without_a_value(store):
    records = list(store.audit.read())
    kinds = [record.kind for record in records]
    assert kinds[:2] == ["session", "plan"] and kinds[-5:-1] == [
        "verdict",
        "answer",
        "verdict",
        "result",
    ]
    assert records[-5].body["reasons"][0]["sources"]
    text = "".join(record.text for record in records)
    assert not any(value in text for value in ("mallory", "hunter2", "corp.example"))
    assert store.audit.verify() == (len(records), records[-1].hash, None)


@pytest.mark.parametrize(
    "statements",
    [
        ["UPDATE audit SET body = '{}' WHERE seq = 3"],
        ["UPDATE audit SET session = 'other' WHERE seq = 3"],
        ["UPDATE audit SET time = time + 1 WHERE seq = 3"],
        ["DELETE FROM audit WHERE seq = 3"],
        [
            f"UPDATE audit SET seq = {new} WHERE seq = {old}"
            for old, new in [(3, 99), (4, 3), (99, 4)]
        ],
    ],
)
def test_verify_finds_tampering(store, statements):
    for statement in statements:
        store.db.run(statement)
    assert "record 3" in store.audit.verify().problem


def test_verify_finds_a_cut_off_end_given_the_head(store):
    last, head = store.audit.head()
    store.audit.append("s", "later", {})
    assert store.audit.verify(head).problem is None
    store.db.run("DELETE FROM audit WHERE seq >= ?", last)
    assert store.audit.verify().problem is None and "cut off" in store.audit.verify(head).problem


def test_an_action_that_is_cut_off_while_staging_is_in_the_log(world, monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    (project := world.folder / "project").mkdir()
    kraal = world.kraal(workspace=project)
    monkeypatch.setattr(kraal.workspace, "draft", interrupt)
    with pytest.raises(KeyboardInterrupt):
        kraal.session().run_plan("write_file('a', 'b')")
    assert ("staging", {"action": "write_file#1"}) in [
        (r.kind, r.body) for r in kraal.store.audit.read()
    ]


def test_a_newer_format_is_refused(store, stored):
    store.db.run("UPDATE kraal SET format = 99")
    with pytest.raises(StoreError, match="Upgrade Kraal"):
        Store(stored.state)


def test_an_edited_stored_policy_is_refused(store):
    store.db.run("UPDATE policies SET files = '{}'")
    with pytest.raises(StoreError, match="damaged"):
        store.policy_files(store.sessions()[0].policy)


def test_the_store_is_private_to_the_user(world):
    world.state.mkdir(mode=0o755)
    world.run("read_note()")
    files = [path for path in world.state.iterdir() if path.is_file()]
    assert len(files) > 2 and {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}
