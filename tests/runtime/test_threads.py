"""The threads that async callers are handed to."""

import asyncio
import subprocess
import sys
import threading

import pytest

from kraal.runtime.threads import in_thread


async def test_calls_that_wait_for_each_other_all_get_a_thread():
    barrier = threading.Barrier(50, timeout=30)
    places = await asyncio.gather(*(in_thread(barrier.wait) for _ in range(50)))
    assert sorted(places) == list(range(50))


async def test_what_a_call_raises_reaches_its_caller():
    with pytest.raises(ZeroDivisionError):
        await in_thread(divmod, 1, 0)


def test_a_call_under_way_is_finished_before_python_exits():
    program = """
import asyncio, time
from kraal.runtime.threads import in_thread

async def main():
    asyncio.create_task(in_thread(lambda: time.sleep(0.2) or print("recorded")))
    await asyncio.sleep(0)

asyncio.run(main())
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("recorded\n", "")
