"""Kraal under load: `python -m benchmarks.load [rate] [lag] [memory]`.

The tools do nothing, so the figures are Kraal's and its store's. Each case has a process of its
own. Both stores sync to the disk of the temporary folder, and PostgreSQL is on a local socket.
"""

import asyncio
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from kraal import Kraal
from tests.postgres import Postgres

SECONDS, CALLS = 4, 100_000
MANIFEST = """
tools:
  read: {effect: read}
  think: {effect: read}
  write: {effect: write, untrusted_ok: [text]}
"""


def read(key: int) -> str:
    return f"Note {key}. " * 20


def write(text: str) -> None:
    pass


async def think() -> None:
    await asyncio.sleep(1)


def open_kraal(folder, state):
    return Kraal([read, write, think], folder / "tools.yaml", state=state)


def apart(function, *arguments, processes=1):
    with ProcessPoolExecutor(processes, get_context("spawn")) as pool:
        futures = [pool.submit(function, *arguments) for _ in range(processes)]
        return [future.result() for future in futures]


def resident():
    """In MB."""
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def call_for_a_while(folder, state, call, barrier):
    with open_kraal(folder, state) as kraal:
        plan = f"for n in range(10): {call}"
        kraal.session().run_plan(plan)
        barrier.wait()
        calls, start, cpu = 0, time.monotonic(), time.process_time()
        while (passed := time.monotonic() - start) < SECONDS:
            assert kraal.session().run_plan(plan).status == "done"
            calls += 10
        return calls / passed, (time.process_time() - cpu) / calls


def rate(folder):
    print("store       call   processes  calls/s  CPU per call, without the server's")
    stores = {"SQLite": folder / "rate", "PostgreSQL": Postgres(fsync=True).url()}
    with get_context("spawn").Manager() as manager:
        for name, state in stores.items():
            for call in ("read(n)", "write(str(n))"):
                for count in (1, 4):
                    barrier = manager.Barrier(count)
                    found = apart(call_for_a_while, folder, state, call, barrier, processes=count)
                    total, cpu = map(sum, zip(*found, strict=True))
                    kind = call.partition("(")[0]
                    print(f"{name:11} {kind:6} {count:9} {total:8.0f}  {cpu / count * 1e3:.2f} ms")


async def watch_the_loop(folder, plan, count):
    lags, peak = [], 0.0
    async with open_kraal(folder, folder / "lag") as kraal:
        await kraal.session().arun_plan("read(0)")
        sessions, before = [kraal.session() for _ in range(count)], resident()
        work = asyncio.gather(asyncio.sleep(2), *(s.arun_plan(plan) for s in sessions))
        while not work.done():
            start = time.monotonic()
            await asyncio.sleep(0.01)
            lags.append(time.monotonic() - start - 0.01)
            peak = max(peak, resident() - before)
        assert all(outcome.status == "done" for outcome in work.result()[1:])
    return sorted(lags)[len(lags) // 2], max(lags), peak


def lag_of(*arguments):
    return asyncio.run(watch_the_loop(*arguments))


def lag(folder):
    print("plans started at once        median lag  worst lag  more memory")
    waits = "think()\nwrite(read(1))"
    computes = "t = 0\nfor n in range(1_000_000): t += n"
    cases = [("idle", "", 0), ("computing", computes, 1), ("computing", computes, 4)]
    for name, plan, count in cases + [("calling tools", waits, n) for n in (10, 100, 1000)]:
        ((median, worst, grown),) = apart(lag_of, folder, plan, count)
        print(f"{count:5} {name:20} {median * 1e3:9.1f} ms {worst * 1e3:7.0f} ms {grown:9.0f} MB")


def grow(folder, case):
    sizes = []
    with open_kraal(folder, folder / case) as kraal:
        session = kraal.session()
        for done in range(10, CALLS + 1, 10):
            plan = f"for n in range(9): text = read({done} + n)\nwrite(text)"
            if case == "one session, single calls":
                outcomes = [session.call("read", {"key": done + n}) for n in range(10)]
            else:
                outcomes = [(session if "one" in case else kraal.session()).run_plan(plan)]
            assert all(outcome.status == "done" for outcome in outcomes)
            if done % (CALLS // 4) == 0 or done == 1000:
                sizes.append(resident())
    return sizes, (folder / case / "kraal.db").stat().st_size / CALLS


def memory(folder):
    print("resident MB after calls:      1,000  25,000  50,000  75,000 100,000  store per call")
    for case in ("a session for each plan", "one session, plans", "one session, single calls"):
        ((sizes, stored),) = apart(grow, folder, case)
        print(
            f"{case:27}", *(f"{size:7.1f}" for size in sizes), f" {stored:,.0f} bytes", flush=True
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (rate, lag, memory)}
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "tools.yaml").write_text(MANIFEST)
        for name in sys.argv[1:] or parts:
            parts[name](Path(scratch))
            print(f"Load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores.\n", flush=True)
