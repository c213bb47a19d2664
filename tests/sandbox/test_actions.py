"""What every back end gives an action and takes from it, with either kind of staging."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from kraal.runtime.errors import ConflictError
from tests.workspace.test_sequences import check
from tests.workspace.trees import entries, snapshot

SEQUENCES = int(os.environ.get("KRAAL_SEQUENCES", "5"))


def test_results(rig):
    assert rig.shell("ls") == "README.md\npolicy\nsrc\nvar\n"
    failing = "printf out; echo err >&2; exit 3"
    assert rig.shell(failing) == "out\nerr\n[exit code 3]"
    assert rig.shell(failing, parts=True) == {"stdout": "out", "stderr": "err\n", "exit_code": 3}
    assert rig.shell("kill -9 $$") == "[exit code 137]"
    assert rig.shell(r"printf '\xff\303\251'; cat; yes | head -1") == "\ufffd\xe9y\n"
    assert rig.shell(f"wc -c <<'END'\n{'x' * 400_000}\nEND") == "400001\n"
    with pytest.raises(ValueError, match="command"):
        rig.shell("echo \0")


def test_python_behaves_as_a_script(rig):
    code = """
import atexit, threading, time, pydantic
from src.app import x
unclosed = open('unclosed', 'w')
unclosed.write('kept')
atexit.register(print, 'last')
threading.Thread(target=lambda: (time.sleep(0.05), print('thread'))).start()
print(__name__, x)
"""
    staged = rig.stage(code, tool="python")
    assert staged.value == "__main__ 1\nthread\nlast\n"
    assert entries(staged.change) == [("unclosed", "add", "file")]
    staged.commit()
    assert (rig.root / "unclosed").read_text() == "kept"
    failure = rig.python("x = 1\nx / 0")
    assert failure.startswith('Traceback (most recent call last):\n  File "<python>", line 2')
    assert failure.endswith("ZeroDivisionError: division by zero\n[exit code 1]")
    assert rig.python("raise SystemExit(4)") == "[exit code 4]"
    assert "SyntaxError" in rig.python("def")
    assert rig.python("import os, pty; print(os.isatty(pty.openpty()[1]))") == "True\n"
    pool = """
import multiprocessing
def square(n): return n * n
if __name__ == '__main__':
    with multiprocessing.get_context('forkserver').Pool(1) as pool:
        print(pool.map_async(square, [2, 3]).get(60))
"""
    assert rig.python(pool) == "[4, 9]\n"


def test_a_change_is_seen_first_and_can_be_undone(rig):
    before = snapshot(rig.root, exact=True)
    staged = rig.stage("echo two >> README.md; rm -r src/lib; mkdir new; mv src/app.py new; : >> x")
    assert snapshot(rig.root, exact=True) == before
    assert entries(staged.change) == [
        ("README.md", "modify", "file"),
        ("new", "add", "folder"),
        ("new/app.py", "add", "file"),
        ("src/app.py", "delete", "file"),
        ("src/lib", "delete", "folder"),
        ("src/lib/util.py", "delete", "file"),
        ("x", "add", "file"),
    ]
    staged.commit()
    assert (rig.root / "README.md").read_text() == "one\ntwo\n"
    assert (rig.root / "new/app.py").stat().st_uid == rig.root.stat().st_uid
    rig.workspace.undo(staged.receipt)
    assert snapshot(rig.root, exact=True) == before
    assert rig.shell("cat README.md src/app.py; ls") == "one\nx = 1\nREADME.md\npolicy\nsrc\nvar\n"


def test_each_action_sees_the_latest_edits(rig):
    for text in ("aaa", "bbb", "ccc"):
        (rig.root / "README.md").write_text(text)
        os.utime(rig.root / "README.md", (1, 1))
        assert rig.shell("cat README.md") == text
    (rig.root / "src").rename(rig.root / "moved")
    (rig.root / "src").symlink_to("moved/lib")
    assert rig.shell("ls moved src/") == "moved:\napp.py\nlib\n\nsrc/:\nutil.py\n"


def test_a_discarded_change_is_gone(rig):
    look = "find . -printf '%p %m %y\\n' | sort; cat README.md src/app.py"
    before = rig.shell(look)
    rig.stage("echo x > README.md; mv src a; touch src; mkdir -p b/c; chmod 0 b policy .").discard()
    assert rig.shell(look) == before


def test_a_change_cannot_be_hidden(rig):
    code = """
import mmap, os
was = os.stat('README.md')
with open('README.md', 'r+b') as file, mmap.mmap(file.fileno(), 0) as data:
    data[0] = data[1]
os.utime('src/app.py', ns=(0, 0))
"""
    staged = rig.stage(code, tool="python")
    assert entries(staged.change) == [("README.md", "modify", "file")]
    staged = rig.stage(
        "cd src; cp -p app.py /tmp; echo x = 2 > app.py; touch -r /tmp/app.py app.py"
    )
    assert entries(staged.change) == [("src/app.py", "modify", "file")]


def test_locked_folders_and_files(rig):
    rig.shell("mkdir -p a/b; echo x > a/b/c; chmod 400 a/b/c; chmod 555 a/b a")
    assert rig.shell("stat -c %a a a/b a/b/c") == "555\n555\n400\n"
    rig.shell("chmod u+w a/b/c; echo y > a/b/c")
    assert rig.shell("cat a/b/c") == (rig.root / "a/b/c").read_text() == "y\n"
    rig.shell("mkdir d; echo z > d/e; chmod 0 d/e d")
    assert snapshot(rig.root)["d/e"] == (0o100000, b"z\n")


@pytest.mark.parametrize("edit", [lambda path: path.write_text("mine"), os.unlink])
def test_the_users_change_to_the_same_path_is_a_conflict(rig, edit):
    staged = rig.stage("echo theirs >> README.md")
    edit(rig.root / "README.md")
    with pytest.raises(ConflictError):
        staged.commit()


def test_a_folder_can_be_renamed(rig):
    assert rig.python("import os; open('log', 'a').write('once'); os.rename('src', 'code')") == ""
    assert (rig.root / "code/lib/util.py").read_text() == "y = 2\n"
    assert (rig.root / "log").read_text() == "once"


def test_files_of_another_owner_or_group(rig):
    """Root may give a file away, and other users may give it to another of their groups."""
    groups = [1234] if os.getuid() == 0 else list(set(os.getgroups()) - {os.getgid()})
    owner = (os.getuid() or 1234, groups[0] if groups else os.getgid())
    for path in ("src/lib", "src/lib/util.py"):
        os.chown(rig.root / path, *owner)
    assert rig.shell("echo z = 3 >> src/lib/util.py") == ""
    found = (rig.root / "src/lib/util.py").stat()
    assert (found.st_uid, found.st_gid, found.st_size) == (*owner, 12)


def test_git(rig):
    git = "git -c user.name=a -c user.email=a@example.com"
    subprocess.run(f"git init -q; git add src; {git} commit -qm one", shell=True, cwd=rig.root)
    staged = rig.stage("git status --short src; git log --format=%s")
    assert (staged.value, staged.change.entries) == ("one\n", ())
    commit = "echo z >> src/app.py; git commit -qam two; git log --format='%s by %an' -1"
    assert rig.shell(commit) == "two by Agent\n"
    subprocess.run(["git", "config", "user.name", "Ada"], cwd=rig.root)
    assert rig.shell(commit) == "two by Ada\n"
    assert subprocess.check_output(["git", "status", "--short", "src"], cwd=rig.root) == b""


def test_actions_at_once_do_not_see_each_other(rig):
    def run(name):
        return rig.stage(f"touch {name}.txt /tmp/{name}.txt; sleep 0.1; echo *.txt /tmp/*.txt")

    with ThreadPoolExecutor(2) as pool:
        staged = dict(zip("ab", pool.map(run, "ab"), strict=True))
    for name, action in staged.items():
        assert action.value == f"{name}.txt /tmp/{name}.txt\n"
        action.commit()
    assert rig.shell("echo *.txt") == "a.txt b.txt\n"


def test_generated_sequences_match_a_plain_folder(rig, tmp_path):
    """KRAAL_SEQUENCES=1000 runs more of them."""
    subprocess.run(["find", rig.root, "-mindepth", "1", "-delete"], check=True)
    for seed in range(SEQUENCES):
        check(seed, rig.root, tmp_path / "plain", rig.workspace, rig.stage)
