"""Asks the person at the terminal about a request."""

from __future__ import annotations

import json
import sys
import termios
from typing import Any, TextIO, cast

from prompt_toolkit import PromptSession
from prompt_toolkit.application import create_app_session
from prompt_toolkit.input.typeahead import clear_typeahead
from prompt_toolkit.output import create_output
from prompt_toolkit.output.plain_text import PlainTextOutput
from rich.text import Text

from kraal.adapters.terminal import requests
from kraal.adapters.terminal.screen import Screen, joined, words
from kraal.runtime.approvals import Answer, Request
from kraal.runtime.showing import as_json
from kraal.runtime.text import inert


def ask(screen: Screen, request: Request) -> Answer | None:
    """`None` leaves it waiting. There is no default, so a stray Enter approves nothing."""
    screen.show(Text(), requests.draw(request, more="v shows all."))
    make = PlainTextOutput if screen.console.is_dumb_terminal else create_output
    with create_app_session(output=make(cast(TextIO, screen.console.file))):
        return _choose(screen, PromptSession(), request)


def _choose(screen: Screen, prompt: PromptSession[str], request: Request) -> Answer | None:
    action = request.action
    choices = {"y": "approve once", "n": "reject (n REASON)", "e": "edit"}
    choices |= {"v": "view all", "l": "later"}
    if request.tool == "reveal" or (action.change and action.spec.network):
        del choices["e"]
    menu = Text("  ").join(_choice(*item) for item in choices.items())
    if destination := requests.destination(action):
        choices["a"] = f"approve {destination} for {action.tool}, for this session"
        menu = joined([menu, _choice("a", choices["a"])])
    # What was typed before the question appeared is no answer to it.
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    clear_typeahead(prompt.input)
    while True:
        screen.show(menu)
        try:
            word, _, note = prompt.prompt("Approve? ").strip().partition(" ")
            word = {"yes": "y", "no": "n", "edit": "e"}.get(word.lower(), word.lower())
            if word == "n":
                return Answer(False, note=note.strip())
            if note or word not in choices:
                continue
            if word in ("y", "a"):
                return Answer(True, remember=word == "a")
            if word == "l":
                return None
            if word == "v":
                screen.show(requests.draw(request, whole=True))
            elif (args := _edit(screen, prompt, request)) is not None:
                return Answer(True, args)
        except EOFError:
            return None


def _choice(key: str, said: str) -> Text:
    return Text.assemble((f"[{key}] ", "bold cyan"), words(said))


def _edit(screen: Screen, prompt: PromptSession[str], request: Request) -> dict[str, Any] | None:
    """Text is edited as it is, and the rest as JSON, in which hidden characters are spelt out."""
    screen.show(words("Enter keeps a value. The edited call is judged again.", "dim"))
    given = {k: v for k, v in request.args.items() if k in request.action.labels}
    edited = dict(given)
    for name, value in given.items():
        plain = isinstance(value, str) and inert(value) == value
        text = before = value if plain else json.dumps(json.loads(as_json(value)))
        while (text := prompt.prompt(f"{words(name).plain}: ", default=text)) != before:
            try:
                edited[name] = text if plain else json.loads(text)
                break
            except ValueError as error:
                screen.show(words(f"That is not JSON: {error}.", "red"))
    if edited == given:
        screen.show(words("Nothing was changed.", "dim"))
        return None
    return edited
