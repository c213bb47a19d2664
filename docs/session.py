"""Draws session.svg from a real `kraal chat` in tmux, with the demo's recorded replies.

python docs/session.py
"""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

from kraal.adapters.demo.recording import REQUEST

COLUMNS, ROWS = 108, 80
SETUP = """\
from pathlib import Path
from kraal.adapters.demo import Office, recording

office = Office(Path("office").resolve())
TOOLS = [office.read_inbox, office.find_contact, office.send_email]
planner, extractor = recording.planner(sandbox=True), recording.extractor()
"""
CHAT = (
    "chat --model setup.py:planner --extractor setup.py:extractor --tools setup.py"
    " --policy office/policy --workspace office/documents --state state"
)


def capture(folder: Path) -> str:
    def tmux(*words: str) -> str:
        command = ["tmux", "-u", "-S", str(folder / "tmux"), "-f", "/dev/null", *words]
        return subprocess.check_output(command, cwd=folder, text=True)

    def screen_with(text: str) -> str:
        while text not in tmux("capture-pane", "-p"):
            time.sleep(0.2)
        return tmux("capture-pane", "-p", "-e")

    (folder / "setup.py").write_text(SETUP)
    size = ("-x", str(COLUMNS), "-y", str(ROWS))
    tmux("new-session", "-d", *size, sys.executable, "-m", "kraal", *CHAT.split())
    try:
        screen_with("\n>")
        tmux("send-keys", REQUEST, "Enter")
        return screen_with("Approve?")
    finally:
        tmux("kill-server")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        lines = Text.from_ansi(capture(Path(folder)).rstrip()).split()
    start = next(n for n, line in enumerate(lines) if line.plain.startswith(">"))
    console = Console(width=COLUMNS, record=True)
    console.print(Text("\n").join(lines[start:]))
    svg = console.export_svg(title="kraal chat", theme=MONOKAI, unique_id="kraal")
    without_web_fonts = re.sub(r"\s*@font-face \{.*?\}", "", svg, flags=re.DOTALL)
    Path(__file__).with_suffix(".svg").write_text(without_web_fonts)


if __name__ == "__main__":
    main()
