import shutil
import subprocess
import sys

import pytest

import kraal.oversight
from kraal.guards import KINDS
from kraal.guards.loading import find
from kraal.guards.monitors import Watch
from kraal.oversight import WORKSPACE_TOOLS, check_guards
from kraal.policies import load_policy
from kraal.runtime.actions import ALLOW
from kraal.runtime.errors import PolicyError, UsageError

OWN = """
from kraal.runtime.actions import ALLOW, Reason, Verdict

class Cap:
    def __init__(self, most=5):
        self.most = most

    def check(self, action, context):
        too_much = action.args.get("amount", 0) > self.most
        return Verdict("deny", (Reason("cap", "Too much."),)) if too_much else ALLOW

def wary(step, context):
    return 0.9 if step.calls[0].tool == "deploy" else 0.1
"""


@pytest.fixture
def own(office, monkeypatch):
    """A module of guards in the policy's folder."""
    monkeypatch.setattr(sys, "path", sys.path[:])
    (office.policy / "house_rules.py").write_text(OWN)
    yield
    sys.modules.pop("house_rules", None)


def test_own_guards_and_monitors_are_named_by_import_path(office, own):
    text = "\ufeffhouse_rules:Cap:\r\n  most: 7\r\nwatch:\r\n  monitor: house_rules:wary\r\n"
    session = office.session(yaml=text)
    assert session.call("pay", {"amount": 7}).status == "done"
    assert session.call("pay", {"amount": 8}).status == "denied"
    assert session.call("deploy", {}).status == "waiting"


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        ("\nwach: {}", 2, "Did you mean `watch`?"),
        ("- watch", 1, "`kind: settings`"),
        ("watch:\n  ask: 0.5", 1, "needs the key `monitor`"),
        ("watch: 3", 1, "`key: value`"),
        ("watch:\n  monitor: house_rules:wary\n  aks: 0.5", 3, "Did you mean `ask`?"),
        ("watch:\n  monitor: house_rules:wary\n  ask: 1", 3, "less than 1"),
        ("watch:\n  monitor:\n    jugde: {model: m}", 3, "Did you mean `judge`?"),
        ("watch:\n  monitor:\n    judge:\n      model: m\n      modle: m", 5, "`model`?"),
        ("watch:\n  monitor:\n    approval: {model: m}", 2, "no `score` method"),
        ("watch:\n  monitor: {judge: off}", 2, "at least one"),
        ("watch:\n  monitor: house_rules:wary\n  tools:\n  - pay\n  - depoly", 5, "`deploy`?"),
        ("approval: {model: m}", 1, "is no guard"),
        ("house_rules:Cap:\n  mots: 1", 2, "Did you mean `most`?"),
        ("house_rules:Cup:", 1, "cannot import"),
        ("nowhere:Cap:", 1, "cannot import"),
    ],
)
def test_a_mistake_names_its_line_and_fix(office, own, text, line, said):
    office.write(text)
    for start in (office.kraal, lambda: check_guards(load_policy(office.policy))):
        with pytest.raises(PolicyError) as caught:
            start()
        assert f"guards.yaml:{line}: " in str(caught.value)
        assert said in str(caught.value)


def test_mistakes_in_python_fail_at_start_up(office):
    with pytest.raises(UsageError, match="no guard"):
        office.kraal(object())
    with pytest.raises(UsageError, match=r"Write Watch\(\)"):
        office.kraal(Watch)
    with pytest.raises(UsageError, match="Did you mean `deploy`"):
        office.kraal(Watch(monitor=lambda step, context: 0, tools="depoly"))


def test_a_session_keeps_the_guards_that_it_started_with(office, own):
    office.session(id="old", yaml="house_rules:Cap:")
    later = office.kraal(yaml="")
    assert later.session("old").call("pay", {"amount": 9}).status == "denied"
    assert later.session().call("pay", {"amount": 9}).status == "done"


def test_a_session_whose_guards_are_gone_denies_but_can_still_be_undone(office, own):
    project = office.folder / "project"
    project.mkdir()
    session = office.session(id="old", yaml="house_rules:Cap:", workspace=project)
    assert session.call("write_file", {"path": "a", "content": "1"}).status == "done"
    (office.policy / "house_rules.py").unlink()
    del sys.modules["house_rules"]
    session = office.session(id="old", yaml="", workspace=project)
    assert "cannot import" in session.call("look", {}).message
    session.undo()
    assert not (project / "a").exists()


@pytest.mark.parametrize("text", ["house_rules:Cap:", "watch: {monitor: 'house_rules:wary'}"])
def test_the_source_of_an_own_guard_is_protected(office, monkeypatch, text):
    project = office.folder / "project"
    project.mkdir()
    (project / "house_rules.py").write_text(OWN)
    monkeypatch.syspath_prepend(project)
    office.session(id="old", yaml=text, workspace=project)
    for yaml in (text, ""):
        session = office.session(id="old", yaml=yaml, workspace=project)
        outcome = session.call("write_file", {"path": "house_rules.py", "content": ""})
        assert [entry.protected for entry in outcome.request.action.change.entries] == ["tools"]
    del sys.modules["house_rules"]


def test_a_policy_inherits_each_kind_that_it_does_not_name(office, own):
    office.write("house_rules:Cap: {most: 1}\nwatch: {monitor: 'house_rules:wary'}")
    child = office.folder / "child"
    child.mkdir()
    (child / "tools.yaml").write_text("extends: ../policy")
    (child / "guards.yaml").write_text("house_rules:Cap: {most: 2}")
    cap, watch = check_guards(load_policy(child)).guards
    assert (cap.most, type(watch)) == (2, Watch)


def test_another_policys_module_is_not_taken_for_this_ones(office, own):
    office.kraal(yaml="house_rules:Cap:")
    other = shutil.copytree(office.policy, office.folder / "other")
    with pytest.raises(PolicyError, match="Rename"):
        check_guards(load_policy(other))


class Default:
    def check(self, action, context):
        return ALLOW


def test_a_default_is_on_for_a_workspace_unless_it_is_set(office, monkeypatch):
    monkeypatch.setitem(KINDS, "default", f"{__name__}:Default")
    monkeypatch.setattr(kraal.oversight, "WORKSPACE_DEFAULTS", ("default",))
    project = office.folder / "project"
    project.mkdir()
    assert not office.kraal().oversight.guards
    first = office.kraal(workspace=project)
    assert [type(guard) for guard in first.oversight.guards] == [Default]
    assert set(first.tools) - set(office.kraal().tools) == set(WORKSPACE_TOOLS)
    assert office.kraal(mine := Default(), workspace=project).oversight.guards == (mine,)
    assert not office.kraal(yaml="default: off", workspace=project).oversight.guards


def test_every_kind_can_describe_its_settings():
    assert all(find(kind).model_json_schema()["type"] == "object" for kind in KINDS)


def test_guards_that_are_not_used_are_not_imported(tmp_path):
    code = f"import sys, kraal; kraal.Kraal(state={str(tmp_path)!r}); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert [name for name in loaded.split() if "kraal.guards" in name] == ["kraal.guards"]
