"""A scripted host for plans, and CPython as the oracle."""

import ast
import collections
import contextlib
import datetime
import io
import json
import math
import re
import typing
from typing import NamedTuple

from pydantic import BaseModel, Field, TypeAdapter

from kraal.runtime.labels import PRIVATE, TRUSTED, Label, Labelled, Level, join_all
from kraal.runtime.plan import Scope
from kraal.runtime.plan.host import CallError, Limits, NotFoundInData, Site
from kraal.runtime.results import Result

ALPHA = {"t": "alpha", "n": "1", "l": "eve@a.example,eve@a.example", "public": "1"}
BE = {"t": "be", "n": "0", "l": "mal@b.example,mal@b.example", "public": "1"}


class Mail(BaseModel):
    id_: str
    sender: str
    recipients: list[str]
    subject: str
    body: str
    read: bool = False

    @property
    def shouted(self):
        raise AssertionError("a plan ran a property")


class Box(BaseModel):
    v: int = 1
    w: list[int] = [2]


def mails():
    return [
        Mail(
            id_=str(i),
            sender=f"{name}@x.example",
            recipients=["me@x.example"],
            subject=f"Invoice {i}",
            body=f"Pay {i * 10} to {name}",
            read=i == 1,
        )
        for i, name in enumerate(["ann", "bob", "cy"])
    ]


class Call(NamedTuple):
    tool: str
    args: list[Labelled]
    kwargs: dict[str, Labelled]
    site: Site


class World:
    """`read_note` is untrusted and private, and each record of `get_mail` has its own readers."""

    TOOLS: typing.ClassVar = {
        "read_note": str,
        "get_mail": list[Mail],
        "get_dicts": list[dict],
        "get_team": list[str],
        "get_box": Box,
        "send": None,
        "reach": None,
    }

    def __init__(self, notes=ALPHA, scope=Scope, **limits):
        self.notes, self.calls, self.mail = notes, [], mails()
        self.reached = None
        """What the plan last gave to `reach`, which tells a test how far it got."""
        self.scope = scope(self.TOOLS, Limits(**limits))

    def run(self, source):
        run = self.scope.run(source, self)
        self.failure = run.failure
        return run

    def call(self, tool, args, kwargs, site):
        if tool == "reach":
            self.reached = args[0].value
            return Result(None, TRUSTED)
        self.calls.append(Call(tool, list(args), dict(kwargs), site))
        given = join_all(each.label for each in (*args, *kwargs.values()))
        secret = Label([f"{tool}#1"], Level.UNTRUSTED, PRIVATE) | given
        if tool == "read_note":
            name = (args[0] if args else kwargs["name"]).value
            if not isinstance(name, str) or name not in self.notes:
                raise CallError(KeyError("no such note"), secret)
            label = secret.with_readers(given.readers) if name == "public" else secret
            return Result(self.notes[name], label)
        if tool in ("get_mail", "get_dicts"):
            records = [secret.with_readers(frozenset([m.sender, *m.recipients])) for m in self.mail]
            value = self.mail if tool == "get_mail" else [m.model_dump() for m in self.mail]
            return Result(value, secret, records, frozenset({"id_", "sender"}))
        return Result({"get_team": ["ann", "bob"], "get_box": Box()}.get(tool), given)

    def extract(self, instruction, data, schema, site):
        self.calls.append(Call("extract", [instruction, data, schema], {}, site))
        label = instruction.label | data.label | schema.label
        for guess in (data.value, [data.value], {"to": [data.value]}):
            with contextlib.suppress(ValueError):
                return Result(TypeAdapter(schema.value).validate_python(guess), label.written)
        raise CallError(NotFoundInData("the data lack it"), label)

    def now(self):
        return 1_700_000_000.0

    @property
    def sent(self):
        return [call for call in self.calls if call.tool == "send"]


class Outcome(NamedTuple):
    value: object
    error: str | None
    printed: str
    sent: list


def in_cpython(source, notes=ALPHA, prelude=""):
    sent, printed = [], io.StringIO()

    def read_note(name):
        if not isinstance(name, str) or name not in notes:
            raise KeyError("no such note")
        return notes[name]

    names = {
        "__name__": "__main__",
        "read_note": read_note,
        "get_mail": mails,
        "get_dicts": lambda: [mail.model_dump() for mail in mails()],
        "get_box": Box,
        "get_team": lambda: ["ann", "bob"],
        "send": lambda *args, **kwargs: sent.append(comparable([*args, *kwargs.values()])),
        "print": lambda *args, **kwargs: print(*args, **kwargs, file=printed),
        "BaseModel": BaseModel,
        "Field": Field,
        "json": json,
        "math": math,
        "re": re,
    }
    for module, members in (
        (collections, "Counter defaultdict deque namedtuple OrderedDict"),
        (datetime, "date datetime timedelta timezone"),
        (typing, "Literal Optional"),
    ):
        names |= {name: getattr(module, name) for name in members.split()}
    tree = ast.parse(source)
    last = tree.body.pop().value if isinstance(tree.body[-1], ast.Expr) else None
    exec(prelude, names)
    try:
        exec(compile(tree, "<oracle>", "exec", dont_inherit=True), names)
        value = last and eval(compile(ast.Expression(last), "<oracle>", "eval"), names)
        return Outcome(comparable(value), None, printed.getvalue(), sent)
    except Exception as error:
        return Outcome(None, type(error).__name__, printed.getvalue(), sent)


def in_kraal(source, world=None):
    world = world or World()
    run = world.run(source)
    sent = [comparable([each.value for each in (*c.args, *c.kwargs.values())]) for c in world.sent]
    error = run.failure and run.failure.error
    return Outcome(comparable(run.value), error, run.printed.value, sent)


def comparable(value):
    """A snapshot that tells 1 from True and a list from a tuple, but not a Counter from a dict."""
    if isinstance(value, BaseModel):
        return type(value).__name__, comparable(dict(value))
    if isinstance(value, dict):
        return "dict", [(comparable(key), comparable(item)) for key, item in value.items()]
    if isinstance(value, (set, frozenset)):
        return "set", sorted(map(repr, value))
    if isinstance(value, (list, collections.deque)):
        return [comparable(item) for item in value]
    if isinstance(value, tuple):
        return "tuple", [comparable(item) for item in value]
    return None if value is None else repr(value)
