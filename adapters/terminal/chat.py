"""The chat: reads a line, and gives it to the agent or to one of the commands."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.history import FileHistory
from prompt_toolkit.styles import Style
from rich.text import Text

from kraal.adapters.terminal import explaining, log, undoing
from kraal.adapters.terminal.agent import Agent
from kraal.adapters.terminal.diffs import kept_diff
from kraal.adapters.terminal.live import Live
from kraal.adapters.terminal.screen import answer, diff, indented, outside, said, words
from kraal.runtime.errors import UsageError
from kraal.runtime.undo import standing

if TYPE_CHECKING:
    from kraal import Kraal, Outcome

HELP = {
    "/undo": "[ACTION | to ACTION | all]  take back the latest action, or those named",
    "/redo": " redo the action that was undone last",
    "/diff": "[ACTION]  what this session's actions changed",
    "/why": "[ACTION]  why a call got its verdict",
    "/log": " this session's audit log",
    "/tools": " the tools, and what each may do",
    "/resume": " go on with a call that waits for approval",
    "/help": " this list",
    "/exit": " leave (or Ctrl-D)",
}
_KEYS = "Ctrl-C stops an action and discards what it staged.\nA \\ at its end continues a line."


class Chat:
    def __init__(self, kraal: Kraal, agent: Agent, live: Live, title: str) -> None:
        self._kraal, self._agent, self._live, self._title = kraal, agent, live, title
        self._session, self._screen = agent.session, live.screen
        self._news: list[str] = []

    def run(self, interactive: bool, on_error: Callable[[Exception], str]) -> None:
        """Nothing that goes wrong in one turn ends the chat."""
        self._recap()
        for line in self._typed() if interactive else self._piped():
            if line in ("/exit", "/quit"):
                break
            try:
                self._take(line)
            except KeyboardInterrupt:
                self._screen.show(words("Interrupted. Nothing that was staged is kept.", "yellow"))
            except BrokenPipeError:
                raise
            except Exception as error:
                self._screen.show(indented(outside(on_error(error), "red")))
            self._screen.show("")

    def _take(self, line: str) -> None:
        name, _, rest = line.partition(" ")
        if name in HELP:
            getattr(self, f"_{name[1:]}")(rest.strip())
        elif name[0] == "/" and name[1:].isalpha():
            raise UsageError(f"There is no command {name}. /help lists them.")
        else:
            news, self._news = "".join(self._news), []
            self._work(lambda: self._agent.say(news + line))

    def _work(self, step: Callable[[], Outcome]) -> None:
        with self._live.watching(self._kraal.store, self._session.id):
            outcome = step()
        if outcome.value:
            self._screen.show("", answer(outcome.value))
        if outcome.status == "failed" and not outcome.value:
            self._screen.show(indented(outside(outcome.message, "red")))
        if request := outcome.request:
            how = f"Answer with /resume, or with `kraal approvals approve {request.id}`."
            self._screen.show(words(f"{request.action.id} waits for approval. {how}", "yellow"))

    def _recap(self) -> None:
        for by_user, text in self._agent.history():
            self._screen.show(said(text) if by_user else answer(text), "")
        if self._agent.paused:
            self._screen.show(words("A call waits for approval. /resume goes on.", "yellow"), "")

    def _piped(self) -> Iterator[str]:
        for line in filter(None, map(str.strip, sys.stdin)):
            self._screen.show(said(line))
            yield line

    def _typed(self) -> Iterator[str]:
        history = self._kraal.store.folder / "chat-history"
        os.close(os.open(history, os.O_CREAT, 0o600))
        prompt: PromptSession[str] = PromptSession(
            history=FileHistory(history),
            completer=WordCompleter(list(HELP), sentence=True, meta_dict=_summaries()),
            complete_while_typing=False,
            reserve_space_for_menu=0,
            style=Style.from_dict({"bottom-toolbar": "noreverse ansibrightblack"}),
            bottom_toolbar=lambda: " · ".join(filter(None, (self._title, str(self._live.tokens)))),
            prompt_continuation="  ",
        )
        while True:
            try:
                line = prompt.prompt([("bold ansicyan", "> ")])
                while line.endswith("\\"):
                    line = f"{line[:-1]}\n{prompt.prompt('  ')}"
            except KeyboardInterrupt:
                self._screen.show(words("Ctrl-D leaves.", "dim"))
                continue
            except EOFError:
                return
            if line := line.strip():
                yield line

    def _undo(self, what: str) -> None:
        word, _, to = what.partition(" ")
        named = what if what and what != "all" and word != "to" else None
        view = undoing.undo(self._session, named, to if word == "to" else None, what == "all")
        self._news += (f"(I undid {id}.) " for id in view.data["undone"])
        self._screen.show(*view.lines)

    def _redo(self, _: str) -> None:
        view = undoing.redo(self._session)
        self._news.append(f"(I redid {view.data['redone']}.) ")
        self._screen.show(*view.lines)

    def _diff(self, name: str) -> None:
        ledger = self._session.ledger
        calls = [ledger.get(name)] if name else list(reversed(standing(ledger)))
        found = [(call.id, text) for call in calls if call and (text := kept_diff(ledger, call))]
        for id, text in found:
            self._screen.show(words(id, "bold"), diff(text))
        if not found:
            self._screen.show(words(f"{name or 'This session'} has changed nothing."))

    def _why(self, name: str) -> None:
        self._screen.show(*explaining.why(self._kraal.store.audit, self._session.ledger, name))

    def _log(self, _: str) -> None:
        for record in self._kraal.store.audit.read(session=self._session.id):
            self._screen.show(log.record(record, self._session.ledger))

    def _tools(self, _: str) -> None:
        declared = self._session.policy.manifest.tools
        width = max(map(len, self._session.tools), default=0)
        for name, tool in self._session.tools.items():
            spec = declared.get(name) or tool.spec
            does = spec.effect if spec else "not in the policy, so it always asks"
            staged = ", staged" if tool.stager else ""
            self._screen.show(words(f"{name:<{width}}  ", "bold") + words(does + staged, "dim"))

    def _resume(self, _: str) -> None:
        self._work(self._agent.resume)

    def _help(self, _: str) -> None:
        for name, text in HELP.items():
            usage, _, summary = text.rpartition("  ")
            left = f"{name} {usage}"
            self._screen.show(Text.assemble((f"{left:<35}", "cyan"), summary.strip()))
        self._screen.show(outside(_KEYS, "dim"))


def _summaries() -> dict[str, str]:
    return {name: text.rpartition("  ")[2].strip() for name, text in HELP.items()}
