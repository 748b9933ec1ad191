"""Runs pending work on Dask workers: those of a local cluster that it starts, or those of the user's scheduler.

No other module talks to the scheduler. Workers read from the store and write to it themselves, so a task is sent only
addresses, and returns only None or the message of its failure.

The *store* is the folder of vectors and results, and an *address* says where in it a result lies (except where it is a
scheduler's or a worker's network address). A *task* here is a Dask task, except in `results[0].task`, which names an
analysis. The *worker cache* holds values that one piece of work leaves in its process for the next.
"""

import gc
import logging
import math
import os
import sys
import time
import traceback
import types
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import cloudpickle
import dask
import distributed
from dask.system import CPU_COUNT
from distributed.system import MEMORY_LIMIT

from probestore.analysis.engine.fingerprints import current_call, is_users_module, running_call
from probestore.analysis.engine.work import Pending, Work, compute_and_store, first_failure
from probestore.analysis.engine.worker_cache import clear_worker_cache
from probestore.common import host_memory
from probestore.common.errors import ProbestoreError, summarise_error
from probestore.common.messages import progress, say, size_in_words, warn
from probestore.store.records import Result
from probestore.store.repository import Repository

_WORKER_OVERHEAD_BYTES = 500_000_000
_USUAL_TASK_BYTES = 1_000_000_000  # Enough to probe a base-sized model on 200,000 words.
_BACKGROUND_NICENESS = 10
_SECONDS_TO_CONNECT = 10
_SECONDS_TO_WAIT_FOR_WORKERS = 600
_SECONDS_BETWEEN_WORKER_CHECKS = 3
_SECONDS_BETWEEN_POLLS = 0.05
# Importing scikit-learn makes many lasting objects, which each garbage collection would go through again.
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
    """Run the work, and return the messages of what failed.

    Parameters
    ----------
    root
        The store's folder.
    todo
        The pending work by key, each after all that it needs.
    description
        The label of the progress bar.
    workers
        How many local workers to start. None starts as many as the cores and the memory allow.
    scheduler
        The address of a running scheduler, whose workers are then used in place of local ones.
    """
    largest = max((pending.work for pending in todo.values()), key=lambda work: work.memory)
    # `memory` is the bytes that a work takes at its peak, and `leaves` is those that it leaves in the worker cache.
    task_bytes = largest.memory + max(pending.work.leaves for pending in todo.values())

    if scheduler is None:
        worker_bytes = task_bytes + _WORKER_OVERHEAD_BYTES
        memory = _memory_limit()
        if not workers:
            workers = max(1, min(CPU_COUNT, memory // worker_bytes))
        workers = min(workers, len(todo))
        _require_memory(largest, worker_bytes, memory // workers)
        with _start_local_cluster(workers, memory) as client:
            queue = TaskQueue(client, root)
            queue.submit(todo)
            return queue.wait(description)

    # A token is written in the store, so that each worker can prove that it sees this very store.
    with Repository(root).token() as token, _connect(scheduler) as client:
        has_workers = bool(client.nthreads())
        if has_workers:
            _check_workers(client, root, token, largest, task_bytes)
        # Submit before any wait, because an adaptive cluster starts workers only once it has tasks.
        queue = TaskQueue(client, root, token)
        queue.submit(todo)
        if not has_workers:
            say("Waiting for a worker to join the scheduler.")
            _wait_for_a_worker(client)
            _check_workers(client, root, token, largest, task_bytes)
        return queue.wait(description)


@contextmanager
def start_in_background(root: Path, workers: int | None, memory: int) -> Iterator["TaskQueue | None"]:
    """Start local workers in `memory` bytes before their work is known. Yield their queue, or None if none fits."""
    workers = min(workers or CPU_COUNT, memory // (_WORKER_OVERHEAD_BYTES + _USUAL_TASK_BYTES))
    if workers < 1:
        yield None
        return
    with _start_local_cluster(workers, memory) as client:
        for address in client.nthreads():
            distributed.fire_and_forget(client.submit(_get_ready, workers=[address], pure=False, priority=1))
        yield TaskQueue(client, root, max_task_bytes=memory // workers - _WORKER_OVERHEAD_BYTES)


# Starting or joining a cluster.


@contextmanager
def _start_local_cluster(workers: int, memory: int) -> Iterator[Any]:
    """Start single-threaded worker processes, which share `memory` bytes equally, and yield their client."""
    environment = dict(os.environ)
    main_module = sys.modules["__main__"]
    sys.modules["__main__"] = _hide_source_file(main_module)
    try:
        with (
            dask.config.set(_LOCAL_SETTINGS),
            distributed.LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                memory_limit=memory // workers,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,
            ) as cluster,
            distributed.Client(cluster, set_as_default=False) as client,
        ):
            _restore_environment(environment)
            client.run(gc.set_threshold, _OBJECTS_BETWEEN_COLLECTIONS)
            yield client
    finally:
        sys.modules["__main__"] = main_module
        _restore_environment(environment)


def _hide_source_file(main_module: types.ModuleType) -> types.ModuleType:
    """Return a stand-in for the user's script that has its classes and functions, but does not say where it lies.

    Spawned workers would otherwise run the script again, unless it had a `__main__` guard.
    """
    stand_in = types.ModuleType("__main__")
    vars(stand_in).update(vars(main_module), __file__=None, __spec__=None)
    return stand_in


def _restore_environment(environment: Mapping[str, str]) -> None:
    """Undo the one-thread settings that Dask leaves in this process's environment whenever it starts a worker."""
    for name in set(os.environ) - set(environment):
        del os.environ[name]
    os.environ.update(environment)


@contextmanager
def _connect(address: str) -> Iterator[Any]:
    """Yield a client of the user's scheduler. Afterwards, empty the caches of its workers, which live on."""
    try:
        client = distributed.Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError):
        raise ProbestoreError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler`, or leave out --scheduler."
        ) from None
    with client:
        yield client
        with suppress(OSError, RuntimeError):  # The work is done, so a scheduler that has just gone is no failure.
            client.run(clear_worker_cache, on_error="ignore")


def _wait_for_a_worker(client: Any) -> None:
    try:
        client.wait_for_workers(1, timeout=_SECONDS_TO_WAIT_FOR_WORKERS)
    except TimeoutError:
        raise ProbestoreError("No worker joined the scheduler. Start some with `dask worker ADDRESS`.") from None


def _check_workers(client: Any, root: Path, token: str, largest: Work, task_bytes: int) -> None:
    """Raise if a worker that has joined lacks probestore, the store, or `task_bytes` for each of its threads."""
    for address, answer in client.run(_sees_store, root, token, on_error="return").items():
        if isinstance(answer, ImportError):
            raise ProbestoreError(f"The worker at {address} lacks probestore. Install the same version there.")
        if answer is not True:
            raise ProbestoreError(_cannot_see_store_message(address, root))
    for worker in client.scheduler_info(n_workers=-1)["workers"].values():
        if worker["memory_limit"]:
            worker_bytes = task_bytes * worker["nthreads"] + _WORKER_OVERHEAD_BYTES
            _require_memory(largest, worker_bytes, worker["memory_limit"])


def _sees_store(root: Path, token: str) -> bool:
    """Return whether this process can write to the very store that gave `token`."""
    return Repository(root).has_token(token)


def _cannot_see_store_message(address: str, root: Path) -> str:
    return (
        f"The worker at {address} cannot see the store at {root}, has only a copy of it, or cannot write to it. Put "
        "the store on a file system that every worker mounts at that path."
    )


def _memory_limit() -> int:
    """Return the bytes that this machine allows. Dask knows a limit that `ulimit` sets, but misses a SLURM job's."""
    return min(MEMORY_LIMIT, host_memory.memory_limit())


def _require_memory(work: Work, needed_bytes: int, available_bytes: int) -> None:
    """Raise if a worker has less memory than `work` needs."""
    if needed_bytes <= available_bytes:
        return
    message = (
        f"{work.name} needs about {size_in_words(needed_bytes)} of memory, and a worker has "
        f"{size_in_words(available_bytes)}. Use fewer or larger workers, or extract with --max-train-sentences."
    )
    probe = work.cells[0].settings.get("probe")
    if isinstance(probe, Mapping) and probe.get("kind") == "mlp":
        message += " In place of an MLP, --probe ridge needs less."
    raise ProbestoreError(message)


# Submitting tasks, and waiting for them.


class TaskQueue:
    """The tasks that have been handed to one scheduler. A local cluster needs no `token`.

    `max_task_bytes` is the most memory that a task may take, if the workers started before their work was known.
    """

    def __init__(self, client: Any, root: Path, token: str | None = None, max_task_bytes: float = math.inf) -> None:
        self.max_task_bytes = max_task_bytes
        self._client = client
        self._root = root
        self._token = token
        self._futures_by_key: dict[str, list[Any]] = {}
        self._name_by_future: dict[Any, str] = {}

    def submit(self, todo: Mapping[str, Pending]) -> None:
        """Hand over the work that the queue has not had yet, with earlier work at a higher priority."""
        todo = {key: pending for key, pending in todo.items() if key not in self._futures_by_key}
        last_future_by_shares: dict[Hashable, Any] = {}
        keys_to_divide = _choose_work_to_divide(todo, sum(self._client.nthreads().values()))

        for key, pending in todo.items():
            work = pending.work
            needed_futures = []
            for need in pending.needs:
                needed_futures += self._futures_by_key[need]
            batches = [pending.results]
            if key in keys_to_divide:
                batches = [[result] for result in pending.results]

            task = (_execute, self._root, self._token, work.name, _pickle(work))
            submit = partial(self._client.submit, *task, pure=False, priority=-len(self._futures_by_key))
            # Work with equal `shares` can use the same cached values, so it is steered to one worker. See `_execute`.
            beside = last_future_by_shares.get(work.shares)
            futures = [submit(results, pending.overwrites, *needed_futures, beside=beside) for results in batches]
            self._futures_by_key[key] = futures
            if work.shares is not None:
                last_future_by_shares[work.shares] = futures[-1]
            self._name_by_future |= dict.fromkeys(futures, work.name)

    def wait(self, description: str) -> list[str]:
        """Wait for all the tasks, with a progress bar, and return the messages of those that failed."""
        return _collect_failures(self._client, self._name_by_future, description)


def _choose_work_to_divide(todo: Mapping[str, Pending], threads: int) -> set[str]:
    """Return the keys of the work to run as one task for each result.

    These are the last pieces of divisible work, as many as there are threads. Work is divisible if its results take
    little longer one by one than together. Left whole, it would keep some workers busy at the end while others idle.
    """
    if threads <= 1:  # There is no other thread to share the work with.
        return set()
    divisible = [key for key, pending in todo.items() if pending.work.divisible]
    return set(divisible[-threads:])


def _pickle(work: Work) -> bytes:
    """Pickle the work's function, with the record of the running call to `probestore.api`, which addresses can use.

    A user's code that declares no `version` may have changed since the last call. So its results' addresses hold a
    random mark, which is new for each call and is kept in that record. See `fingerprints.py`.
    Only `_execute` unpickles the bytes, on the worker, so the scheduler need not be able to import a user's code.
    """
    try:
        return cloudpickle.dumps((work.compute, current_call()))
    except Exception as error:  # Pickling runs the user's code.
        raise ProbestoreError(
            f"{work.name} cannot be sent to a worker ({summarise_error(error)}). Pass --workers 0 to run it here."
        ) from None


def _collect_failures(client: Any, name_by_future: Mapping[Any, str], description: str) -> list[str]:
    """Wait for all the tasks, with a progress bar, and return the messages of those that failed."""
    failures = []
    with progress(description, len(name_by_future)) as advance:
        for future in _as_completed(client, name_by_future):
            try:
                failure = future.result()
            except distributed.KilledWorker:
                name = name_by_future[future]
                failure = f"{name} killed its worker, most likely for lack of memory. Use fewer --workers."
            except distributed.client.FutureCancelledError:
                raise ProbestoreError("The scheduler was lost. Repeat the command: finished work is kept.") from None
            if failure:
                failures.append(failure)
            advance(1)
    return failures


def _as_completed(client: Any, futures: Iterable[Any]) -> Iterator[Any]:
    """Yield futures as they finish. Dask's own would wait for ever, in silence, once the last worker is gone."""
    completed = distributed.as_completed(futures, loop=client.loop)
    last_sign_of_life = time.monotonic()
    while not completed.is_empty():
        if completed.has_ready():
            yield next(completed)
            last_sign_of_life = time.monotonic()
        elif time.monotonic() - last_sign_of_life < _SECONDS_BETWEEN_WORKER_CHECKS:
            time.sleep(_SECONDS_BETWEEN_POLLS)
        else:
            # Only the user's own scheduler is checked, since a local cluster replaces its workers. If the scheduler is
            # lost, the error is ignored here, because the futures are then cancelled and the caller reports that.
            with suppress(OSError, RuntimeError):
                if client.cluster is None and client.status == "running" and not client.nthreads():
                    warn("The scheduler has no worker left. Waiting for one to join; finished work is kept.")
                    _wait_for_a_worker(client)
            last_sign_of_life = time.monotonic()


# On a worker.


def _get_ready() -> None:
    """Import what probes need while the first model loads, and give way to the process that feeds the GPU."""
    if hasattr(os, "nice"):
        os.nice(_BACKGROUND_NICENESS)
    import_module("sklearn.neural_network")


def _execute(
    root: Path,
    token: str | None,
    name: str,
    pickled: bytes,
    results: Sequence[Result],
    overwrite: bool,
    *needed_outcomes: str | None,
    beside: object,
) -> str | None:
    """Compute and store some results. Return any failure as a message, so that one task cannot stop the rest.

    Parameters
    ----------
    root, token
        The store's folder, and the token that proves it to be the client's. A local worker gets no token.
    name, pickled
        The work's name, and what `_pickle` made of it.
    results, overwrite
        The results to compute, and whether they may replace stored ones.
    *needed_outcomes
        What the tasks that this one needs returned. If any of them failed, this returns the same message.
    beside
        The outcome of an earlier task, whose worker cache this one can use. Its value is not read. Dask prefers to run
        a task where its inputs are, so passing it steers this task to the same worker.
    """
    failure = first_failure(needed_outcomes)
    if failure:
        return failure
    # Each task checks, because a worker can join at any time.
    if token and not _sees_store(root, token):
        return _cannot_see_store_message(distributed.get_worker().address, root)
    try:
        compute, call = cloudpickle.loads(pickled)
    except (ImportError, AttributeError) as error:
        task = results[0].task
        return f"A worker lacks the code of {task} ({summarise_error(error)}). Install it there, or pass --workers 0."
    try:
        with running_call(call):  # An analysis may work out a result's address here too.
            return compute_and_store(root, compute, results, overwrite)
    except Exception as error:  # A user's estimator or analysis can raise anything.
        return (
            f"{name} failed with {type(error).__name__}: {summarise_error(error)}, {_describe_origin(error)}. "
            "--workers 0 gives the whole traceback."
        )


def _describe_origin(error: Exception) -> str:
    """Say where an error arose: at the innermost line of the user's own code, or else at the innermost of all."""
    frames = list(traceback.walk_tb(error.__traceback__))
    users_frames = [(frame, line) for frame, line in frames if is_users_module(frame.f_globals.get("__name__"))]
    frame, line = (users_frames or frames)[-1]
    return f"in {frame.f_code.co_name} at line {line} of {frame.f_globals.get('__name__')}"
