import asyncio
import dataclasses
import datetime
import decimal
import enum
import importlib.util
import os
import subprocess
import sys
import threading

import pytest
from pydantic import BaseModel, Field

from kraal.runtime.errors import SandboxError
from tests.sandbox.rig import Rig, need
from tests.workspace.trees import build, entries

RATE = 3
CALLS = []


class Size(enum.Enum):
    SMALL = 1
    LARGE = 2


@dataclasses.dataclass
class Line:
    name: str
    size: Size


class Order(BaseModel):
    number: int = Field(alias="no")
    lines: list[Line]
    placed: datetime.datetime


def scaled(n):
    return n * RATE


def grow(order: Order, by: int = 1) -> Order:
    CALLS.append(order)
    assert isinstance(order, Order)
    lines = [Line(line.name, Size.LARGE) for line in order.lines]
    return Order(no=order.number + scaled(by), lines=lines, placed=order.placed)


def test_typed_arguments_and_results(bare):
    order = {"no": "1", "lines": [{"name": "é", "size": 1}], "placed": "2020-01-02T03:04:05Z"}
    staged = bare.function(grow)(order=order)
    assert staged.value == Order(**order | {"no": 4, "lines": [Line("é", Size.LARGE)]})
    assert (staged.change.entries, staged.receipt, CALLS) == ((), None, [])


def test_it_runs_confined_and_afresh(bare, monkeypatch):
    monkeypatch.setenv("HOST_ONLY", "x")

    def look() -> tuple[bool, bool, bool, bool]:
        os.environ["SEEN"], seen = "1", "SEEN" in os.environ
        return os.getuid() == 0, os.path.exists(__file__), "HOST_ONLY" in os.environ, seen

    call = bare.function(look)
    assert call().value == call().value == (False, False, False, False)


def test_an_async_closure(bare):
    offset = 10

    async def add(n: int) -> int:
        await asyncio.sleep(0)
        print("printing does no harm")
        return n + offset

    assert bare.function(add)(n=1).value == 11


def test_plain_values_come_back_as_they_were(bare):
    def same(value):
        return value

    now = datetime.datetime.now(datetime.UTC)
    value = {
        1: (b"\xff", {2.5}, frozenset("a"), [None, True, 10**30, float("inf")]),
        ("list", "x"): [now, now.date(), now.time(), now - now, decimal.Decimal("0.10")],
        "\udcff": "x" * 1_000_000,
    }
    assert repr(bare.function(same)(value=value).value) == repr(value)


def test_errors(bare):
    class Missing(KeyError):
        pass

    def fail(how: str) -> int:
        ways = {
            "builtin": lambda: 1 / 0,
            "own": lambda: (_ for _ in ()).throw(Missing("k")),
            "exit": lambda: sys.exit(3),
            "die": lambda: os._exit(0),
            "mistyped": lambda: "many",
            "object": object,
        }
        return ways[how]()

    for how, kind, text in [
        ("builtin", ZeroDivisionError, "division by zero"),
        ("own", KeyError, "Missing"),
        ("exit", RuntimeError, "SystemExit: 3"),
        ("die", SandboxError, "no result"),
        ("mistyped", TypeError, "declared type"),
        ("object", TypeError, "cannot leave the sandbox"),
    ]:
        with pytest.raises(kind, match=text):
            bare.function(fail)(how=how)


def test_what_cannot_be_sent_is_named(bare):
    lock = threading.Lock()

    def locked() -> bool:
        return lock.locked()

    with pytest.raises(SandboxError, match=r"locked cannot be sent.*lock"):
        bare.function(locked)()


def test_a_forged_reply_builds_nothing(bare, tmp_path):
    def forge(reply: bytes):
        for fd in range(3, 64):
            try:  # noqa: SIM105
                os.write(fd, reply)
            except OSError:
                pass
        os._exit(0)

    pickled = f"cos\nmkdir\n(V{tmp_path}/made\ntR.".encode()
    for reply in (pickled, b'{"value": ["eval", "1"]}', b"[" * 100_000, b'{"error": 1}', b"7"):
        with pytest.raises(SandboxError, match="no result"):
            bare.function(forge)(reply=reply)
    with pytest.raises(RuntimeError):
        bare.function(forge)(reply=b'{"error": ["KeyboardInterrupt", "exec"], "message": "1"}')
    assert not (tmp_path / "made").exists()


def test_a_file_loaded_by_path_with_modules_of_its_own(bare, tmp_path, monkeypatch):
    tools = """
import near_top
def total(n: int) -> int:
    from near_late.inner import LATE
    return near_top.double(n) + LATE
"""
    files = {
        "tools.py": tools,
        "near_top.py": "def double(n): return 2 * n",
        "near_late/__init__.py": "",
        "near_late/inner.py": "from near_last import LATE",
        "near_last.py": "LATE = 100",
    }
    monkeypatch.syspath_prepend(build(tmp_path, files))
    spec = importlib.util.spec_from_file_location("their_tools", tmp_path / "tools.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    assert bare.function(module.total)(n=2).value == 104


def test_a_script_is_not_run_again(tmp_path):
    script = f"""
from pydantic import BaseModel
from kraal.sandbox import Sandbox
from tests.sandbox.rig import Rig
class Point(BaseModel):
    x: int
def flip(point: Point) -> Point:
    return Point(x=-point.x)
print(repr(Rig(Sandbox({need("docker")!r}), None).function(flip)(point={{"x": 1}}).value))
"""
    (tmp_path / "script.py").write_text(script)
    environment = os.environ | {"PYTHONPATH": os.getcwd()}
    said = subprocess.check_output([sys.executable, tmp_path / "script.py"], env=environment)
    assert said == b"Point(x=-1)\n"


def test_its_files_are_staged(bare, workspace):
    def shout(name: str, fail: bool = False) -> int:
        import csv  # Not the workspace's.

        with open(name, "a") as file:
            csv.writer(file).writerow(["A", "B"])
        return 1 // (not fail)

    (workspace.root / "csv.py").write_text("raise SystemExit")
    call = Rig(bare.sandbox, workspace).function(shout)
    with pytest.raises(ZeroDivisionError):
        call(name="a", fail=True)
    staged = call(name="a")
    assert entries(staged.change) == [("a", "modify", "file")]
    staged.commit()
    assert (workspace.root / "a").read_bytes() == b"one\nA,B\r\n"
    workspace.undo(staged.receipt)
    assert (workspace.root / "a").read_text() == "one\n"
