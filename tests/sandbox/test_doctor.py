import json

from kraal.adapters.cli import main
from tests.sandbox.rig import need


def test_it_reports_what_works(capsys, tmp_path):
    need("docker")
    assert main(["doctor", "--json", "--state", str(tmp_path)]) == 0
    checks = {check["name"]: check for check in json.loads(capsys.readouterr().out)["checks"]}
    assert checks["docker"]["ok"] and checks["docker overlays"]["ok"] and checks["state"]["ok"]
    assert str(tmp_path) in checks["state"]["detail"]


def test_it_says_how_to_fix_the_rest(capsys, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "file").touch()
    assert main(["doctor", "--state", str(tmp_path / "file")]) == 1
    said = capsys.readouterr().out
    for words in ("install and start Docker", "`bubblewrap`", "--state", "cannot run code"):
        assert words in said
