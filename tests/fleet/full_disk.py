"""Run by `test_a_full_disk`, in a process that may mount."""

import sys
from pathlib import Path

from kraal.runtime.errors import StoreError
from tests.fleet.replica import check, log, plan, replica, write_policy
from tests.workspace.mounts import fill, mount

folder = Path(sys.argv[1])
write_policy(folder)
disk = mount(folder / "disk", options="size=8m")
failures = 0
with replica(folder, disk / "state") as kraal:
    for job in range(60):
        # Empty the log, so that each job runs out of room a few pages later than the one before.
        kraal.store.db.run("PRAGMA wal_checkpoint(TRUNCATE)")
        fill(disk, job * 2)
        try:
            kraal.session(str(job)).run_plan(plan(job), id="p")
        except StoreError as error:
            assert "free space" in str(error)
            failures += 1
        (disk / "ballast").unlink()
        log(
            folder / "outcomes",
            f"{job} {kraal.session(str(job)).run_plan(plan(job), id='p').status}",
        )
    assert 10 < failures < 60 and len(check(folder, kraal.store)) > 60
