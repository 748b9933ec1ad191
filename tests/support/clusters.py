"""A Dask scheduler and its workers, each in a process that runs Dask's own command, as on a real cluster."""

import gc
import json
import os
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import dask
from forking import CONTEXT

_TESTS = Path(__file__).resolve().parents[1]
# With Dask's own intervals, the idle processes would take a tenth of the suite's time to watch themselves.
_CALM = {
    "distributed.worker.profile.enabled": False,
    "distributed.worker.memory.monitor-interval": "2s",
    "distributed.admin.tick.interval": "2s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
}


def _run_dask(role, flags, folder):
    """Do what `dask scheduler` or `dask worker` does, in `folder` and with no log."""
    from distributed.cli import dask_scheduler, dask_worker

    gc.freeze()
    gc.set_threshold(100_000)
    os.chdir(folder)
    # A worker on another machine could not import the tests' code.
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() not in (_TESTS.parent, _TESTS / "support")]
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    dask.config.set(_CALM)
    {"scheduler": dask_scheduler, "worker": dask_worker}[role].main(flags)


@contextmanager
def cluster(folder, workers):
    """Yield the scheduler's address and the workers' processes."""
    file = folder / "scheduler.json"
    shared = ["--scheduler-file", str(file), "--host", "127.0.0.1"]
    shared += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    processes = []

    def start(role, *flags):
        process = CONTEXT.Process(target=_run_dask, args=(role, [*flags, *shared], folder))
        process.start()
        processes.append(process)

    try:
        start("scheduler", "--port", "0")
        deadline = time.monotonic() + 120
        while not (file.exists() and file.read_text().endswith("}")):
            assert time.monotonic() < deadline, "the scheduler did not start"
            time.sleep(0.02)
        for _ in range(workers):
            start("worker", "--nthreads", "1", "--no-nanny", "--memory-limit", "3GB")
        yield json.loads(file.read_text())["address"], processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.join()
