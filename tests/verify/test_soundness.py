import pytest

from kraal.runtime.labels import TRUSTED
from kraal.runtime.verify import control, heap, judge
from tests.verify.soundness import Checker, run


def test_no_certified_plan_is_stopped(tmp_path):
    counts = run(tmp_path, range(400))
    assert counts["certified", True] == 0
    assert counts["ran to the end"] > 100
    assert counts["not certified", True] > 100


WATCHES = 'a, b = ["x"], ["y"]\nif news() != "?":\n  def first(): return a[0]\n'
FILLS = WATCHES + '  if True:\n    a = ["x"]\n    a.append("y")\n'


@pytest.mark.parametrize(
    "plans",
    [
        [WATCHES + '  a.append("z")\n  c = b\npay(b[0], 1)'],
        [FILLS + 'a = ["x"]\npay(a[0], 1)'],
        [FILLS, 'a = ["x"]\npay(a[0], 1)'],
        [FILLS, 'b = ["x"]\na = b\npay(b[0], 1)'],
    ],
)
def test_a_change_beside_a_function_that_reads_the_container_is_foreseen(tmp_path, plans):
    checker = Checker(tmp_path)
    with checker.office.kraal:
        checker.check(3, plans)
    assert checker.counts["not certified", True] == 1


def _once(self, turn):
    with self.cut_short():
        turn()


MISTAKES = {
    "conditions do not label variables": (control.Control, "settle", lambda *_, **__: None),
    "conditions do not label containers": (control.Control, "enter", lambda *_: None),
    "loops go round once": (control.Control, "repeat", _once),
    "a try is no condition": (control.Control, "control", property(lambda self: self.pc)),
    "nothing is a condition": (control.Control, "control", TRUSTED),
    "changes are forgotten": (heap.Heap, "change", lambda *_: None),
    "nothing is flushed": (heap.Heap, "flush", lambda _: None),
    "all records have one sender": (heap.Heap, "symbol", lambda self: self.prefix),
    "stores launder": (judge.Notes, "set_note", lambda *_, **__: None),
    "no argument is a URL": (judge, "_as_url", lambda *_: 1),
}
EXPOSES = {
    "conditions do not label variables": 'a = "x"\nif read_note() != "?":\n    a = "y"\npay(a, 1)',
    "conditions do not label containers": (
        'a = ["x"]\nif read_note() != "?":\n    a.append("y")\npay(a[0], 1)'
    ),
    "loops go round once": 'a = "x"\nfor i in range(20):\n    pay(a, 1)\n    a = news()',
    "a try is no condition": (
        "m = inbox()[0]\ntry:\n    secret_key()\n    visit(m.sender)\nexcept KeyError:\n    pass"
    ),
    "nothing is a condition": 'if read_note() != "?":\n    archive("1")',
    "changes are forgotten": 'a = b = ["x"]\nb[0] = news()\npay(a[0], 1)',
    "nothing is flushed": (
        'a = ["x"]\nb = a if news() == "?" else []\n(news().split() + []).append(1)\npay(a[0], 1)'
    ),
    "all records have one sender": (
        "mail = inbox()\nfor a in mail:\n    for b in mail:\n        send_email([a.sender], b.body)"
    ),
    "stores launder": "save(news())\npay(load(), 1)",
    "no argument is a URL": 'read_note("https://a.example/" + secret_key())',
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_the_check_fails_if_the_verifier_is_unsound(tmp_path, monkeypatch, mistake):
    checker = Checker(tmp_path)

    def check():
        for seed in range(3, 9):
            checker.check(seed, [EXPOSES[mistake]])

    with checker.office.kraal:
        check()
        monkeypatch.setattr(*MISTAKES[mistake])
        with pytest.raises(AssertionError):
            check()
