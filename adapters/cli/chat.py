"""`kraal chat`."""

from __future__ import annotations

import shlex
from argparse import ArgumentParser, Namespace

from kraal.adapters.cli import Exit, describe, models, options, working


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "Type /help in the chat for its commands."
    working.add_options(parser)


def run(args: Namespace) -> Exit:
    from kraal.adapters.terminal.agent import Agent, Tokens, extractor
    from kraal.adapters.terminal.chat import Chat
    from kraal.adapters.terminal.diffs import KeepDiffs
    from kraal.adapters.terminal.live import Live
    from kraal.adapters.terminal.screen import Screen, count, words

    working.recall(args)
    planner, reader = models.load_models(args)
    screen, tokens, interactive = Screen(), Tokens(), options.has_terminal()
    live = Live(screen)
    with working.open_session(
        args,
        approver=live.ask if interactive else None,
        extractor=extractor(reader, tokens),
        guards=[KeepDiffs()],
    ) as (kraal, session):
        mode = f"{session.mode} mode" if kraal.enforce else "NOT ENFORCING"
        where = f" in {kraal.workspace.root}" if kraal.workspace else ""
        screen.show(
            words("Kraal", "bold") + words(f"  {count(len(session.tools), 'tool')}{where}"),
            words(f"Session {session.id}. /help lists the commands.", "dim"),
            "",
        )
        agent = Agent(kraal, session, planner, tokens, args.max_steps, live)
        title = words(f"{args.model.rpartition('/')[2]} · {mode}").plain
        Chat(kraal, agent, live, title).run(interactive, describe)
        again = f"kraal chat --resume {shlex.quote(session.id)}{options.state_option(args)}"
        screen.show(*(words(line, "dim") for line in (str(tokens), f"To go on: {again}") if line))
        return Exit.WAITING if session.waiting() else Exit.DONE
