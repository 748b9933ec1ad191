"""The one module that talks to the Dask scheduler."""

import gc
import logging
import os
import sys
import time
import traceback
import types
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle
import dask
import distributed
from dask.system import CPU_COUNT
from distributed.system import MEMORY_LIMIT

from probestore.analysis.engine.fingerprints import current_call, is_users, within
from probestore.analysis.engine.work import Pending, Work, fill
from probestore.analysis.engine.worker_cache import clear_leftovers
from probestore.common import host_memory
from probestore.common.errors import ProbestoreError, first_line
from probestore.common.messages import progress, say, size_in_words, warn
from probestore.store.records import Result
from probestore.store.repository import Repository

_WORKER_OVERHEAD = 500_000_000
_SECONDS_TO_WAIT_FOR_WORKERS = 600
_SECONDS_BETWEEN_CHECKS = 3
# Importing scikit-learn makes many lasting objects, which each collection would go through again.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_LOCAL_SETTINGS = {
    # Tasks hold no results, so there is nothing to spill, and pausing would only stall the run.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    # At Dask's own intervals, watching the workers takes time from them on a small machine.
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.worker.memory.monitor-interval": "500ms",
    # glibc would hand each batch's buffers back to the system, and fault them in again for the next.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 128 << 20,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 32 << 20,
}


def run(
    root: Path, todo: Mapping[str, Pending], description: str, workers: int | None, scheduler: str | None
) -> list[str]:
    """Run the work, and return what failed."""
    largest = max((entry.work for entry in todo.values()), key=lambda work: work.memory)
    need = largest.memory + max(entry.work.leaves for entry in todo.values()) + _WORKER_OVERHEAD
    if scheduler is None:
        memory = _memory_limit()
        workers = min(workers or max(1, min(CPU_COUNT, memory // need)), len(todo))
        _require_memory(largest, need, memory // workers)
        with _local(workers) as client:
            return _wait_for(client, _submit(client, root, None, todo), description)
    with Repository(root).token() as token, _remote(scheduler) as client:
        has_workers = bool(client.nthreads())
        if has_workers:
            _check_workers(client, root, token, largest, need)
        # Before any wait, since an adaptive cluster starts workers only once it has tasks.
        names = _submit(client, root, token, todo)
        if not has_workers:
            say("Waiting for a worker to join the scheduler.")
            _wait_for_a_worker(client)
            _check_workers(client, root, token, largest, need)
        return _wait_for(client, names, description)


def _sees_store(root: Path, token: str) -> bool:
    """Return whether this process can write to the very store that gave `token`."""
    return Repository(root).has_token(token)


def _cannot_see_store(address: str, root: Path) -> str:
    return (
        f"The worker at {address} cannot see the store at {root}, has only a copy of it, or cannot write to it. Put "
        "the store on a file system that every worker mounts at that path."
    )


def _memory_limit() -> int:
    """Dask knows a limit that `ulimit` sets, but misses that of a SLURM job."""
    return min(MEMORY_LIMIT, host_memory.memory_limit())


def _require_memory(work: Work, need: int, limit: int) -> None:
    if need <= limit:
        return
    message = (
        f"{work.name} needs about {size_in_words(need)} of memory, and a worker has {size_in_words(limit)}. "
        "Use fewer or larger workers, or extract with --max-train-sentences."
    )
    probe = work.cells[0].settings.get("probe")
    if isinstance(probe, Mapping) and probe.get("kind") == "mlp":
        message += " In place of an MLP, --probe ridge needs less."
    raise ProbestoreError(message)


def _packed(entry: Pending) -> bytes:
    """Packed here and unpacked in `_execute`, so that the scheduler need not be able to import a user's code."""
    try:
        return cloudpickle.dumps((entry.work.compute, current_call()))
    except Exception as error:  # Pickling runs the user's code.
        raise ProbestoreError(
            f"{entry.work.name} cannot be sent to a worker ({first_line(error)}). Pass --workers 0 to run it here."
        ) from None


def _execute(
    root: Path,
    token: str | None,
    name: str,
    packed: bytes,
    cells: Sequence[Result],
    again: bool,
    *earlier: str | None,
    beside: object,
) -> str | None:
    """Runs on a worker. Returns any failure in words, so that one cell cannot stop the rest.

    `earlier` are the outcomes of what it needs. `beside` is for Dask alone, which runs a task where its inputs are.
    `token` is that of `Repository.token`, or None on this machine.
    """
    if failure := next(filter(None, earlier), None):
        return failure
    # Each task checks, since a worker can join at any time.
    if token and not _sees_store(root, token):
        return _cannot_see_store(distributed.get_worker().address, root)
    try:
        compute, call = cloudpickle.loads(packed)
    except (ImportError, AttributeError) as error:
        return (
            f"A worker lacks the code of {cells[0].task} ({first_line(error)}). Install it there, or pass --workers 0."
        )
    try:
        with within(call):  # An analysis may work out a cell's address here too.
            return fill(root, compute, cells, again)
    except Exception as error:  # A user's estimator or analysis can raise anything.
        return (
            f"{name} failed with {type(error).__name__}: {first_line(error)}, {_place_of(error)}. "
            "--workers 0 gives the whole traceback."
        )


def _place_of(error: Exception) -> str:
    """The innermost line of the user's own code, or else the innermost of all."""
    frames = list(traceback.walk_tb(error.__traceback__))
    users_frames = [(frame, line) for frame, line in frames if is_users(frame.f_globals.get("__name__"))]
    frame, line = (users_frames or frames)[-1]
    return f"in {frame.f_code.co_name} at line {line} of {frame.f_globals.get('__name__')}"


def _submit(client: Any, root: Path, token: str | None, todo: Mapping[str, Pending]) -> dict[Any, str]:
    """Hands every task to the scheduler. Returns their futures, each with its work's name."""
    by_key: dict[str, list[Any]] = {}
    last_to_share: dict[Hashable, Any] = {}
    names: dict[Any, str] = {}
    divided = _to_divide(todo, sum(client.nthreads().values()))
    for place, (key, entry) in enumerate(todo.items()):
        work, earlier = entry.work, [future for need in entry.needs for future in by_key[need]]
        submit = partial(client.submit, _execute, root, token, work.name, _packed(entry), pure=False, priority=-place)
        parts = [[cell] for cell in entry.cells] if key in divided else [entry.cells]
        by_key[key] = [submit(cells, entry.again, *earlier, beside=last_to_share.get(work.shares)) for cells in parts]
        if work.shares is not None:
            last_to_share[work.shares] = by_key[key][-1]
        names |= dict.fromkeys(by_key[key], work.name)
    return names


def _to_divide(todo: Mapping[str, Pending], threads: int) -> set[str]:
    """The last work is run a cell at a time, or some workers would wait while others finish long tasks."""
    divisible = [key for key, entry in todo.items() if entry.work.divisible]
    return set(divisible[-threads:]) if threads > 1 else set()


def _wait_for(client: Any, names: Mapping[Any, str], description: str) -> list[str]:
    failures = []
    with progress(description, len(names)) as advance:
        for future in _as_completed(client, names):
            try:
                failures.append(future.result())
            except distributed.KilledWorker:
                failures.append(
                    f"{names[future]} killed its worker, most likely for lack of memory. Use fewer --workers."
                )
            except distributed.client.FutureCancelledError:
                raise ProbestoreError("The scheduler was lost. Repeat the command: finished work is kept.") from None
            advance(1)
    return [failure for failure in failures if failure]


def _as_completed(client: Any, futures: Iterable[Any]) -> Iterator[Any]:
    """Dask's own would wait for ever, and in silence, once the last worker has gone."""
    completed, checked = distributed.as_completed(futures, loop=client.loop), time.monotonic()
    while not completed.is_empty():
        if completed.has_ready():
            yield next(completed)
            checked = time.monotonic()
        elif time.monotonic() - checked < _SECONDS_BETWEEN_CHECKS:
            time.sleep(0.05)
        else:
            # A lost scheduler shows in the futures, and a local cluster replaces its own workers.
            with suppress(OSError, RuntimeError):
                if client.cluster is None and client.status == "running" and not client.nthreads():
                    warn("The scheduler has no worker left. Waiting for one to join; finished work is kept.")
                    _wait_for_a_worker(client)
            checked = time.monotonic()


def _wait_for_a_worker(client: Any) -> None:
    try:
        client.wait_for_workers(1, timeout=_SECONDS_TO_WAIT_FOR_WORKERS)
    except TimeoutError:
        raise ProbestoreError("No worker joined the scheduler. Start some with `dask worker ADDRESS`.") from None


@contextmanager
def _local(workers: int) -> Iterator[Any]:
    environment, main = dict(os.environ), sys.modules["__main__"]
    # Spawned workers would run the user's script again, unless it had a `__main__` guard.
    sys.modules["__main__"] = types.ModuleType("__main__")
    try:
        with (
            dask.config.set(_LOCAL_SETTINGS),
            distributed.LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                memory_limit=_memory_limit() // workers,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,
            ) as cluster,
            distributed.Client(cluster, set_as_default=False) as client,
        ):
            client.run(gc.set_threshold, _OBJECTS_BETWEEN_COLLECTIONS)
            yield client
    finally:
        sys.modules["__main__"] = main
        # The cluster leaves its one-thread settings in this process's environment.
        for name in set(os.environ) - set(environment):
            del os.environ[name]
        os.environ.update(environment)


@contextmanager
def _remote(address: str) -> Iterator[Any]:
    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError):
        raise ProbestoreError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler`, or leave out --scheduler."
        ) from None
    with client:
        yield client
        with suppress(OSError, RuntimeError):  # The work is done, so a scheduler that has just gone is no failure.
            client.run(clear_leftovers, on_error="ignore")


def _check_workers(client: Any, root: Path, token: str, largest: Work, need: int) -> None:
    """Refuse the run if a worker that has joined lacks probestore, the store, or the memory for `largest`."""
    for address, answer in client.run(_sees_store, root, token, on_error="return").items():
        if isinstance(answer, ImportError):
            raise ProbestoreError(f"The worker at {address} lacks probestore. Install the same version there.")
        if answer is not True:
            raise ProbestoreError(_cannot_see_store(address, root))
    for worker in client.scheduler_info(n_workers=-1)["workers"].values():
        if worker["memory_limit"]:
            threads = worker["nthreads"]
            _require_memory(largest, (need - _WORKER_OVERHEAD) * threads + _WORKER_OVERHEAD, worker["memory_limit"])
