"""CPU time of one guarded call, beside FIDES, at several lengths of history.

Each side alternates a read of untrusted text with an allowed send. FIDES is timed through its
framework's own function-invocation step, which keeps its labels and audit log in memory. Kraal
validates, decides, and writes its ledger and audit log to SQLite. The store is on a memory file
system, so that disk sync can be reported apart: the last row has it on disk, by the wall clock.
"""

import asyncio
import logging
import random
import tempfile
import time
import warnings
from operator import truediv
from pathlib import Path
from statistics import median

from kraal import Kraal
from kraal.runtime.tools import Tool

HISTORIES = (10, 1_000, 10_000)
PAIRS, ROUNDS = 20, 41
NOTE = "The quarterly numbers are attached. " * 8
SEND = {"recipients": ["bob@corp.example"], "subject": "Numbers", "body": NOTE}
MANIFEST = """
tools:
  read_note: {effect: read}
  send_email: {effect: send, to: [recipients], untrusted_ok: [subject, body], typed_ok: true}
"""


async def async_read_note(name: str) -> str:
    return NOTE


async def async_send_email(recipients: list[str], subject: str, body: str) -> str:
    return "sent"


def read_note(name: str) -> str:
    return NOTE


def send_email(recipients: list[str], subject: str, body: str) -> str:
    return "sent"


PLAIN, ASYNC = (read_note, send_email), (async_read_note, async_send_email)


def fides(guarded, functions=ASYNC):
    """Async tools spare it a hop to a thread."""
    from agent_framework import Content, FunctionTool, _middleware, _tools
    from agent_framework.security import SecureAgentConfig

    untrusted = {"source_integrity": "untrusted"}
    tools = {
        "read_note": FunctionTool(
            name="read_note", func=functions[0], additional_properties=untrusted
        ),
        "send_email": FunctionTool(name="send_email", func=functions[1]),
    }
    security = SecureAgentConfig(auto_hide_untrusted=False, allow_untrusted_tools=set(tools))
    pipeline = (
        _middleware.FunctionMiddlewarePipeline(*security.get_middleware()) if guarded else None
    )
    config = _tools.normalize_function_invocation_configuration(None)

    async def pairs(count):
        for n in range(count):
            for name, args in (("read_note", {"name": "a"}), ("send_email", SEND)):
                call = Content.from_function_call(call_id=f"{name}{n}", name=name, arguments=args)
                result = await _tools._auto_invoke_function(
                    call, config=config, tool_map=tools, middleware_pipeline=pipeline
                )
        assert result.result == "sent", result

    return pairs


def kraal(folder, way, functions=PLAIN):
    (folder / "tools.yaml").write_text(MANIFEST)
    mode = "plan" if way == "plan" else "track"
    state = tempfile.mkdtemp(dir=folder)
    tools = map(Tool.from_function, functions, ("read_note", "send_email"))
    session = Kraal(tools, folder / "tools.yaml", state=state, mode=mode).session()
    ids = iter(lambda: f"call_{random.getrandbits(64):x}", None)
    session.tell("Send the note to bob@corp.example.")

    async def pairs(count):
        if way == "plan":
            send = "send_email(['bob@corp.example'], 'Numbers', read_note('a'))"
            outcome = session.run_plan(f"for i in range({count}):\n    {send}")
        for _ in range(count if way == "call" else 0):
            session.call("read_note", {"name": "a"}, id=next(ids))
            outcome = session.call("send_email", SEND, id=next(ids))
        for _ in range(count if way == "acall" else 0):
            await session.acall("read_note", {"name": "a"}, id=next(ids))
            outcome = await session.acall("send_email", SEND, id=next(ids))
        assert outcome.status == "done", outcome

    return pairs


async def measure(memory, disk, history):
    sides = {
        "FIDES": (fides(True), time.process_time),
        "FIDES, plain tools": (fides(True, PLAIN), time.process_time),
        "its framework, unguarded": (fides(False), time.process_time),
        "Kraal, session.call": (kraal(memory, "call"), time.process_time),
        "Kraal, session.acall": (kraal(memory, "acall"), time.process_time),
        "Kraal, acall of async tools": (kraal(memory, "acall", ASYNC), time.process_time),
        "Kraal, in a plan": (kraal(memory, "plan"), time.process_time),
        "session.call, synced to disk": (kraal(disk, "call"), time.perf_counter),
    }
    times = {name: [] for name in sides}
    for pairs, _ in sides.values():
        await pairs(history // 2)
    for _ in range(ROUNDS):
        for name, (pairs, clock) in sides.items():
            start = clock()
            await pairs(PAIRS)
            times[name].append((clock() - start) / (2 * PAIRS) * 1000)
    # A machine's speed drifts, so each round is compared with the peer's turn in that round.
    return {
        name: (median(each), median(map(truediv, each, times["FIDES"])))
        for name, each in times.items()
    }


def main():
    warnings.simplefilter("ignore")
    logging.disable()
    with (
        tempfile.TemporaryDirectory(dir="/dev/shm") as memory,
        tempfile.TemporaryDirectory() as disk,
    ):
        columns = [asyncio.run(measure(Path(memory), Path(disk), n)) for n in HISTORIES]
    print(f"{'ms a call, after this many calls':34}" + "".join(f"{n:>16,}" for n in HISTORIES))
    for name in columns[0]:
        cells = (f"{c[name][0]:.3f} ({c[name][1]:.2f}x)" for c in columns)
        print(f"{name:34}" + "".join(f"{cell:>16}" for cell in cells))


if __name__ == "__main__":
    main()
