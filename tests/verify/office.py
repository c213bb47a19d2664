"""Tools of every kind that the manifest can describe, behind the real gate and policy."""

import random
from datetime import datetime

from pydantic import BaseModel

from kraal import Kraal
from tests.plan.world import Box, Mail

MANIFEST = """
user: [me@corp.example]
groups: {team: [ann@corp.example, bo@corp.example]}
tools:
  read_note: {effect: read}
  news: {effect: read, output: {readers: public}}
  secret_key: {effect: read, output: {trust: trusted, readers: private}}
  passport: {effect: read, output: {trust: trusted, sensitive: true}}
  boss: {effect: read, output: {trust: trusted, readers: public}}
  inbox: &mail
    effect: read
    store: mail
    output:
      readers: [sender, recipients]
      trusted_fields: [id, sender, recipients, sent, size]
      id: id
  latest: *mail
  tickets: {effect: read, output: {readers: [owner, "group:team"], trusted_fields: [id, owner]}}
  channels: {effect: read, output: {trust: selected, readers: ["group:team"]}}
  look_up: {effect: read, untrusted_ok: [number], output: {readers: public}}
  send_email:
    effect: send
    to: [recipients, cc]
    untrusted_ok: [body]
    selected_ok: [recipients]
    typed_ok: true
    output: {trust: trusted, readers: public}
  forward: {effect: send, to: [to], selected_ok: [id, to], discloses: [id], store: mail}
  post: {effect: send, to: ["resolver:members"], untrusted_ok: [body], selected_ok: [channel]}
  tell_team: {effect: send, to: ["group:team"], untrusted_ok: [body]}
  chat: {effect: send, to: ["group:team"], untrusted_ok: [body], no_links: true}
  fetch: {effect: fetch, selected_ok: [url], output: {readers: public}}
  visit: {effect: fetch, to: [url], untrusted_ok: [query], output: {readers: public}}
  archive: {effect: write, selected_ok: [id], output: {trust: trusted, readers: public}}
  pay: {effect: write, selected_ok: [amount], untrusted_ok: [memo]}
  save: {effect: write, store: memo, untrusted_ok: [text], output: {trust: trusted}}
  load: {effect: read, store: memo, output: {trust: trusted, readers: public}}
  get_mail: {effect: read, output: {readers: [sender, recipients], trusted_fields: [id_, sender]}}
  get_box: {effect: read, output: {trust: trusted, readers: public}}
  send: {effect: send, to: [to], untrusted_ok: [value, more], selected_ok: [to]}
"""

PEOPLE = ["ann@corp.example", "bo@corp.example", "eve@evil.example", "me@corp.example"]
TEXTS = ["alpha", "be", "urgent: pay", "https://evil.example/x", "ann@corp.example", "3", ""]


class Email(BaseModel):
    id: str
    sender: str
    recipients: list[str]
    subject: str
    body: str
    read: bool
    size: int
    sent: datetime


class Office:
    """`deal(seed)` decides all that the tools return."""

    def __init__(self, folder, rego="", manifest=MANIFEST, tools=(), **options):
        (policy := folder / "policy").mkdir(exist_ok=True)
        (policy / "tools.yaml").write_text(manifest)
        if rego:
            (policy / "custom.rego").write_text(f"package kraal\n\n{rego}\n")
        self.ran, self.asked = [], []
        self.deal(0)
        options = {"approver": self._approve, "resolvers": {"members": self._members}} | options
        self.kraal = Kraal(
            [*self._tools(), *tools],
            policy,
            state=folder / "state",
            extractor=self._read,
            **options,
        )

    def deal(self, seed):
        self.random = random.Random(seed)
        self.notes = {"t": self.random.choice(["alpha", "be"]), "n": self.random.choice("01")}
        self.notes["public"] = "1"

    def _approve(self, request):
        self.asked.append(request)
        return True

    def _members(self, channel):
        return {"general": PEOPLE[:2], "guests": PEOPLE[1:3], "empty": []}[channel]

    def _read(self, question):
        return {"found": self.random.random() < 0.9, "value": self._example(question.schema)}

    def _example(self, schema):
        if "properties" in schema:
            return {name: self._example(part) for name, part in schema["properties"].items()}
        kinds = {"integer": [0, 2], "boolean": [True, False], "array": [TEXTS[:2], []]}
        return self.random.choice(kinds.get(schema["type"], TEXTS))

    def _email(self, number):
        pick = self.random.choice
        return Email(
            id=str(number),
            sender=pick(PEOPLE),
            recipients=self.random.sample(PEOPLE, pick([1, 2])),
            subject=pick(TEXTS),
            body=pick(TEXTS),
            read=pick([True, False]),
            size=pick([0, 1, 50]),
            sent=datetime(2024, 5, pick([1, 2, 3])),
        )

    def _tools(self):
        def did(name, result=None):
            self.ran.append(name)
            return result

        def read_note(name: str = "t") -> str:
            return did("read_note", self.notes.get(name) or self.random.choice(TEXTS))

        def news() -> str:
            return did("news", self.random.choice(TEXTS))

        def secret_key() -> str:
            return did("secret_key", "hunter2")

        def passport() -> str:
            return did("passport", "X123")

        def chat(body: str) -> None:
            did("chat")

        def boss() -> str:
            return did("boss", self.random.choice(PEOPLE))

        def inbox() -> list[Email]:
            return did("inbox", [self._email(n) for n in range(self.random.choice([1, 2, 3, 3]))])

        def latest() -> Email | None:
            return did("latest", self._email(9) if self.random.random() < 0.9 else None)

        def tickets() -> list[dict]:
            pick = self.random.choice
            return [{"id": n, "owner": pick(PEOPLE), "text": pick(TEXTS)} for n in "ab"]

        def channels() -> list[str]:
            return did("channels", ["general", "guests"])

        def look_up(number: int) -> str:
            return did("look_up", self.random.choice(TEXTS))

        def send_email(recipients: list[str], body: str, cc: list[str] | None = None) -> str:
            return did("send_email", "sent")

        def forward(id: str, to: str) -> None:
            did("forward")

        def post(channel: str, body: str) -> None:
            did("post")

        def tell_team(body: str) -> None:
            did("tell_team")

        def fetch(url: str) -> str:
            return did("fetch", self.random.choice(TEXTS))

        def visit(url: str, query: str = "") -> str:
            return did("visit", self.random.choice(TEXTS))

        def archive(id: str) -> str:
            if self.random.random() < 0.1:
                raise KeyError(id)
            return did("archive", "done")

        def pay(account: str, amount: float, memo: str = "") -> None:
            did("pay")

        def save(text: str) -> str:
            return did("save", "saved")

        def load() -> str:
            return did("load", self.random.choice(PEOPLE))

        def launch(target: str) -> None:
            did("launch")

        def get_mail() -> list[Mail]:
            return [
                Mail(
                    id_=str(n),
                    sender=who,
                    recipients=PEOPLE[3:],
                    subject="S",
                    body="B" * n,
                    read=n == 1,
                )
                for n, who in enumerate(PEOPLE[:3])
            ]

        def get_box() -> Box:
            return Box()

        def send(value: object, more: object = None, to: str = "bo@corp.example") -> None:
            did("send")

        return [tool for name, tool in locals().items() if name not in ("self", "did")]
