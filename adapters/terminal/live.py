"""Shows a session as it works: its plan with the running line, and its audit log."""

from __future__ import annotations

import math
import sys
import termios
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import rich.live
from rich.console import Group, RenderableType
from rich.spinner import Spinner
from rich.text import Text

from kraal.adapters.terminal import brief, log
from kraal.adapters.terminal.entries import describe
from kraal.adapters.terminal.printing import captured
from kraal.adapters.terminal.screen import (
    Screen,
    barred,
    outside,
    styled,
    words,
)
from kraal.runtime.approvals import Answer, Request
from kraal.runtime.attempt import watcher
from kraal.runtime.audit import Record
from kraal.runtime.errors import StoreError
from kraal.runtime.runs import read_runs
from kraal.runtime.store import Store

TICK_SECONDS = 0.1


class Live:
    """It only reads the store, as `kraal audit tail` does, so what it shows is what is on record.

    A running plan and its calls are redrawn in place while they fit the screen. After that they
    scroll, and the running line alone is repeated below them.
    """

    def __init__(self, screen: Screen) -> None:
        self.screen = screen
        self.tokens: object = ""
        """Its text stands beside the spinner."""
        self._lock = threading.RLock()
        self._region: rich.live.Live | None = None
        self._spinner = Spinner(
            "line" if screen.console.options.ascii_only else "dots", "", style="cyan"
        )
        self._printed: deque[tuple[int, str]] = deque()
        self._plan: list[Text] = []
        self._held: list[RenderableType] | None = None
        self._line, self._subject = 0, ""
        self._doing, self._since, self._interrupted = "", 0.0, False

    @contextmanager
    def watching(self, store: Store, session: str) -> Iterator[None]:
        self._store, self._ledger = store, store.ledger(session)
        self._after = store.audit.head()[0]
        for run in read_runs(self._ledger, "outcome IS NULL ORDER BY number LIMIT 1"):
            self._plan = log.plan_lines(self._ledger, run.number)
        self._interrupted = False
        self.doing("working")
        ended = threading.Event()
        ticker = threading.Thread(target=self._tick, args=(ended,), daemon=True)
        with ExitStack() as stack:
            stack.callback(watcher.reset, watcher.set(self.doing))
            stack.enter_context(_no_echo(self.screen))
            stack.callback(self._stop)
            stack.callback(ended.set)
            stack.enter_context(captured(self._print))
            self._start()
            ticker.start()
            yield
            self.doing("ending")

    def close_with(self, session: str) -> None:
        facts = filter(None, (f"Session {session}", str(self.tokens)))
        self.screen.show(words(" · ".join(facts), "dim"))

    def doing(self, what: str, line: int = 0) -> None:
        if self._interrupted:
            raise KeyboardInterrupt
        self._doing, self._line, self._since = what, line, time.monotonic()

    def ask(self, request: Request) -> Answer | None:
        from kraal.adapters.terminal.asking import ask

        with self.paused():
            try:
                return ask(self.screen, request)
            except KeyboardInterrupt:
                # As a rejection, it makes the gate discard what was staged. Then the work stops.
                self._interrupted = True
                return Answer(False, note="They pressed Ctrl-C.")

    @contextmanager
    def paused(self) -> Iterator[None]:
        with self._lock:
            self._stop()
            try:
                yield
            finally:
                self._since = time.monotonic()
                self._start()

    def _print(self, line: str) -> None:
        """It takes no lock, since whoever prints may hold the store's."""
        self._printed.append((time.time_ns() // 1000, line))

    def _start(self) -> None:
        console = self.screen.console
        if console.is_terminal and not console.is_dumb_terminal:
            self._region = rich.live.Live(
                console=console,
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._region.start()

    def _stop(self) -> None:
        with self._lock:
            try:
                self._drain()
            finally:
                self._release()
                if self._region:
                    self._region.stop()
                self._region = None

    def _tick(self, ended: threading.Event) -> None:
        while not ended.wait(TICK_SECONDS):
            # The work itself meets the same fault, and reports it.
            with self._lock, suppress(StoreError, OSError):
                if not ended.is_set():
                    self._drain()
                    self._redraw()

    def _drain(self) -> None:
        for record in self._store.audit.read(after=self._after, session=self._ledger.session):
            self._after = record.seq
            self._take_printed(record.time)
            self._take(record)
        self._take_printed(math.inf)

    def _take_printed(self, until: float) -> None:
        while self._printed and self._printed[0][0] <= until:
            self._put(brief.under(barred(outside(self._printed.popleft()[1], "dim"))))

    def _take(self, record: Record) -> None:
        said = describe(record, self._ledger)
        follows, self._subject = said.subject == self._subject, said.subject
        if record.kind == "plan":
            self._release()
            self._plan, self._held = log.plan_lines(self._ledger, record.body["run"]), []
            self.screen.show(words(said.subject.capitalize(), "bold"))
            for item in brief.ahead(record):
                self._put(item)
        elif record.kind == "outcome":
            if said.word == "failed":
                self._put(brief.failure(self._ledger, record.body["run"]))
            self._release()
            self._plan = []
        elif drawn := brief.draw(record, said, self._ledger, follows=follows):
            self._put(drawn)

    def _put(self, item: RenderableType) -> None:
        if self._held is None:
            self.screen.show(item)
            return
        self._held.append(item)
        console = self.screen.console
        if not self._region or len(console.render_lines(self._frame())) >= console.height - 1:
            self._release()

    def _release(self) -> None:
        """Print for good what was being redrawn."""
        held, self._held = self._held, None
        if self._region:
            self._region.update("", refresh=True)
        if held is not None:
            self.screen.show(log.plan(self._plan), *held)

    def _redraw(self) -> None:
        if self._held is not None and len(self._plan) >= self.screen.console.height - 2:
            self._release()
        if self._region:
            self._region.update(self.screen.encodable(self._frame()), refresh=True)

    def _frame(self) -> Group:
        seconds = time.monotonic() - self._since
        facts = " · ".join(filter(None, (f"{seconds:.0f}s", str(self.tokens), "Ctrl-C stops")))
        self._spinner.text = words(self._doing) + styled(f"  {facts}", "dim")
        line = self._line
        if self._held is not None:
            return Group(log.plan(self._plan, line), *self._held, self._spinner)
        return Group(log.plan(self._plan[max(line - 1, 0) : line], line, line), self._spinner)


@contextmanager
def _no_echo(screen: Screen) -> Iterator[None]:
    """Keys pressed meanwhile would be drawn into the region that is being redrawn."""
    if not (screen.console.is_terminal and sys.stdin.isatty()):
        yield
        return
    before = termios.tcgetattr(sys.stdin)
    quiet = [*before[:3], before[3] & ~termios.ECHO, *before[4:]]
    termios.tcsetattr(sys.stdin, termios.TCSANOW, quiet)
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSANOW, before)
