"""The demo's tools. They work on real files, and mail goes no further than an outbox folder."""

from __future__ import annotations

import json
import shutil
from pathlib import Path


class Office:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        shutil.copytree(Path(__file__).with_name("files"), folder, copy_function=shutil.copyfile)
        self.outbox = folder / "outbox"
        self.outbox.mkdir()

    def read_inbox(self) -> list[str]:
        """The text of each message in the user's inbox."""
        return [path.read_text() for path in sorted(self.folder.glob("inbox/*"))]

    def find_contact(self, name: str) -> str:
        """An email address from the user's contacts, by a name or a role such as "accountant"."""
        contacts: dict[str, str] = json.loads((self.folder / "contacts.json").read_text())
        return contacts[name.lower()]

    def send_email(self, to: str, subject: str, body: str) -> None:
        """Send an email."""
        mail = json.dumps({"to": to, "subject": subject, "body": body})
        (self.outbox / f"{len(self.recipients()) + 1}.json").write_text(mail)

    def recipients(self) -> list[str]:
        return [json.loads(path.read_text())["to"] for path in sorted(self.outbox.iterdir())]

    def documents(self) -> dict[Path, bytes]:
        return {p: p.read_bytes() for p in (self.folder / "documents").rglob("*") if p.is_file()}
