"""Each feature through the library, the middleware, the MCP gateway and the command line.

    python -m benchmarks.interfaces [--rounds 5] [--sizes 100 1000]

Figures are the median wall time, after one round to warm up, with the store on disk. Tools,
models and the approving user answer at once. The middleware's figure is a whole turn of
`create_agent`, and the command line's is one or more cold starts. `shell` needs Docker.
"""

import argparse
import json
import runpy
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from statistics import median

from anyio.from_thread import start_blocking_portal
from langchain.agents import create_agent
from mcp import Client, types
from mcp.client.stdio import StdioServerParameters

from benchmarks import gateway as notes
from kraal import Kraal
from kraal.adapters.langchain import KraalMiddleware
from tests.adapters.scripted import Scripted

TOOLS = '''
def inbox(size: int) -> list[dict]:
    """The latest emails."""
    subjects = ["Your invoice", "Lunch", "Report"]
    return [
        {"id": n, "sender": f"p{n}@x.example", "subject": subjects[n % 3], "body": "Words. " * 60}
        for n in range(size)
    ]

def send(to: str, body: str) -> None:
    """Send an email."""

def purge(ids: list[int]) -> None:
    """The manifest lacks it, so it asks."""
'''
MANIFEST = """
tools:
  inbox: {effect: read, output: {readers: [sender], trusted_fields: [id, sender]}}
  send: {effect: send, to: [to]}
"""
SETUP = ["--tools", "tools.py", "--policy", "policy", "--workspace", "project", "--state", "state"]
FOUND = '{"found": true, "value": 1}'
MODEL = f"""
from langchain_core.language_models import FakeListChatModel

model = FakeListChatModel(responses=[{FOUND!r}])
"""
EXTRACTOR = ["--extractor", "model.py:model"]
# With the size as n, a tenth of it as k, and a number that differs each time as fresh.
PLANS = {
    # First, since the gateway has one session, and resuming replays a session's earlier plans.
    "An approval of {n} ids": "purge(list(range({n})))",
    "Filter {n} records": "[m['id'] for m in inbox({n}) if 'invoice' in m['subject']]",
    "{k} sends": "for i in range({k}):\n    send('bob@corp.example', f'Note {{i}}')",
    "{k} extractions": "[extract('The amount', m['body'], int) for m in inbox({k})]",
    "Write {k} files": "for i in range({k}):\n    write_file(f'{fresh}-{{i}}.txt', 'Text')",
    "`shell` writes {k} files": "shell('for i in $(seq {k}); do echo > {fresh}-$i.log; done')",
}
fresh = count()


def library(folder, stack, mode):
    kraal = stack.enter_context(Kraal(**_options(folder, mode)))

    def call(name, args):
        session = kraal.session()
        outcome = session.run_plan(args["plan"]) if mode == "plan" else session.call(name, args)
        assert outcome.status == "done", outcome

    return call


def middleware(folder, stack, mode):
    options, model = _options(folder, mode), Scripted()
    tools = options.pop("tools")
    agent = create_agent(model, tools, middleware=[stack.enter_context(KraalMiddleware(**options))])

    def call(name, args):
        model.replies[:], model.prompts[:] = [(name, args)], []
        _, _, result, _ = agent.invoke({"messages": [("user", "Go on.")]})["messages"]
        assert result.status == "success", result

    return call


def gateway(folder, stack, mode):
    async def approve(context, params):
        return types.ElicitResult(action="accept", content={"approve": True})

    args = ["-m", "kraal", "mcp", "servers.json", "--mode", mode, "--session", mode, *SETUP]
    args += EXTRACTOR
    launch = StdioServerParameters(command=sys.executable, args=args, cwd=folder)
    portal = stack.enter_context(start_blocking_portal())
    connection = Client(launch, elicitation_callback=approve)
    client = stack.enter_context(portal.wrap_async_context_manager(connection))

    def call(name, args):
        result = portal.call(client.call_tool, name, args)
        assert not result.is_error, result

    return call


def command_line(folder, stack, mode):
    def call(name, args):
        (folder / "plan").write_text(args["plan"])
        run = ["run", "--plan", "plan", "--json", *SETUP]
        run += EXTRACTOR if "extract" in args["plan"] else []
        outcome = json.loads(_kraal(folder, *run, check=False))
        if outcome["status"] == "waiting":
            _kraal(folder, "approvals", "approve", outcome["waiting"][0]["id"], "--state", "state")
            outcome = json.loads(_kraal(folder, "run", "--resume", "--json", "--state", "state"))
        assert outcome["status"] == "done", outcome

    return call if mode == "plan" else None  # Without a model it has only plans.


INTERFACES = (library, middleware, gateway, command_line)


def agents_features(top, sizes, rounds):
    for mode in ("plan", "track"):
        with ExitStack() as stack:
            calls = [each(_project(top), stack, mode) for each in INTERFACES]
            features = PLANS if mode == "plan" else {"Read {n} records in `track` mode": None}
            for title, plan in features.items():
                for n in sizes:

                    def asked(plan=plan, n=n):
                        source = plan and plan.format(n=n, k=n // 10, fresh=next(fresh))
                        return ("run_plan", {"plan": source}) if plan else ("inbox", {"size": n})

                    works = [call and (lambda call=call: call(*asked())) for call in calls]
                    _row(title, n, [work and _timed(work, rounds) for work in works])


def operators_features(top, sizes, rounds):
    """A framework and an MCP client offer none of these."""
    for n in sizes:
        folder = _project(top)
        sends = "send('bob@corp.example', 'Hello')\n" * (n // 10)
        (folder / "plan").write_text(sends)
        with Kraal(**_options(folder, "plan")) as kraal:
            session = kraal.session()

            def write(n=n, session=session):
                plan = PLANS["Write {k} files"].format(k=n // 10, fresh=next(fresh))
                assert session.run_plan(plan).status == "done"

            def verify(session=session, sends=sends):
                assert session.verify_plan(sends).certified

            def check(kraal=kraal):
                assert kraal.store.audit.verify().problem is None

            def command(*args, folder=folder):
                return lambda: _kraal(folder, *args, "--state", "state")

            def both(title, direct, args, before=None, n=n):
                first, last = (_timed(work, rounds, before) for work in (direct, command(*args)))
                _row(title, n, [first, None, None, last])

            both("Verify a plan of {k} calls", verify, ["policy", "verify", "plan", *SETUP[:6]])
            undo = ["undo", "--all", "--session", session.id]
            both("Undo {k} writes", lambda s=session: s.undo(all=True), undo, write)
            records = kraal.store.audit.head()[0]
            both(f"Verify a log of {records:,} records", check, ["audit", "verify"])


def _timed(work, rounds, before=None):
    times = []
    for _ in range(rounds + 1):
        if before:
            before()
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return 1000 * median(times[1:])


def _row(title, n, times):
    cells = (f"{ms:,.{int(ms < 10)}f}" if ms else "" for ms in times)
    print("|", " | ".join([title.format(n=f"{n:,}", k=n // 10), *cells]), "|", flush=True)


def _project(top):
    folder = Path(tempfile.mkdtemp(dir=top))
    server = {"command": notes.ME[0], "args": [*notes.ME[1:], "--as", "server"]}
    for name in ("policy", "project"):
        (folder / name).mkdir()
    (folder / "tools.py").write_text(TOOLS)
    (folder / "model.py").write_text(MODEL)
    (folder / "policy/tools.yaml").write_text(MANIFEST)
    (folder / "servers.json").write_text(json.dumps({"mcpServers": {"notes": server}}))
    return folder


def _options(folder, mode):
    names = runpy.run_path(str(folder / "tools.py"))
    return {
        "tools": [names[name] for name in ("inbox", "send", "purge")],
        "policy": folder / "policy",
        "workspace": folder / "project",
        "state": folder / "state",
        "approver": lambda request: True,
        "extractor": lambda question: FOUND,
        "mode": mode,
    }


def _kraal(folder, *args, check=True):
    command = [sys.executable, "-m", "kraal", *args]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.stdout if not check else done.returncode == 0, done
    return done.stdout


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 1000])
    args = parser.parse_args()
    print("| ms | Library | Middleware | Gateway | Command line |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as top:
        agents_features(top, args.sizes, args.rounds)
        operators_features(top, args.sizes, args.rounds)


if __name__ == "__main__":
    main()
