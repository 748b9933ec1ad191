"""File locks that let several processes write one store. Queries take no lock.

- `lock` gives one process at a time a named part of the store.
- `using` and `when_unused` make a command that deletes wait for the commands that use the same vectors or results.
- `token` lets a Dask worker check that it sees the very same folder as the command that it works for.

All the files are in the store's folder `.locks`. A lock is the operating system's `flock` where there is one, and
otherwise a lease: an empty file that the process keeps touching, and that expires if it stops.

The store is the folder of vectors and results, and `root` is always its path.
"""

import json
import random
import threading
import time
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TypeVar

from probestore.common.messages import say
from probestore.store import files
from probestore.store.hashing import digest

_FOLDER = ".locks"
_LEASE_SECONDS = 30  # A lease that has not been touched for this long is taken to be a killed process's.
_TOUCHES_PER_LEASE = 6
_SECONDS_BEFORE_SAYING = 2  # How long a process waits for a lock before it tells the user.
_USAGE_LOCK = "the list of what is in use"
# A usage file lists the names that one command is using. The command also locks the same path without this suffix.
_USAGE_SUFFIX = ".user"
# This command's usage files. It must not wait for itself when it deletes.
_our_usage_files: ContextVar[tuple[Path, ...]] = ContextVar("our usage files", default=())
T = TypeVar("T")


@contextmanager
def lock(root: Path, *name: str) -> Iterator[None]:
    """Hold the lock called `name` in the folder `root`, waiting for any other process that holds it.

    A killed process's lock ends at once or, where there is no `flock`, once another has waited half a minute.
    """
    message = f"Waiting for another process that is writing {' '.join(name)}"
    with _hold(root / _FOLDER / digest(name), message):
        yield


@contextmanager
def using(root: Path, names: Collection[str]) -> Iterator[None]:
    """Make `when_unused` wait, in other commands, for any of `names`. Many processes can use one name at once."""
    usage_file = root / _FOLDER / f"{uuid.uuid4().hex}{_USAGE_SUFFIX}"
    lock_file = usage_file.with_suffix("")
    with ExitStack() as stack:
        stack.callback(files.delete, lock_file)
        stack.enter_context(_hold(lock_file, ""))
        with lock(root, _USAGE_LOCK):
            files.write_atomically(usage_file, json.dumps(list(names)).encode())
        stack.callback(files.delete, usage_file)
        reset_token = _our_usage_files.set((*_our_usage_files.get(), usage_file))
        stack.callback(_our_usage_files.reset, reset_token)
        yield


@contextmanager
def when_unused(root: Path, find: Callable[[], T], names_in: Callable[[T], Collection[str]]) -> Iterator[T]:
    """Wait until no other command is `using` what is to be deleted, and let none start until the block ends.

    `find` returns what is to be deleted, which this yields. It is called again after each wait, since the store may
    have changed. `names_in` takes what `find` returned, and lists its names as `using` takes them.
    """
    while True:
        with lock(root, _USAGE_LOCK):
            to_delete = find()
            usage_files = _find_usage_files(root, set(names_in(to_delete)))
            if not usage_files:
                yield to_delete
                return
        for usage_file in usage_files:
            lock_file = usage_file.with_suffix("")
            with _hold(lock_file, "Waiting for another command that uses what is to be deleted"):
                files.delete(usage_file)  # It is still there if its process was killed.
            files.delete(lock_file)


def _find_usage_files(root: Path, names: set[str]) -> list[Path]:
    """Return the usage files of other commands that list any of `names`."""
    usage_files = []
    for file_name in files.names_in(root / _FOLDER):
        path = root / _FOLDER / file_name
        if not file_name.endswith(_USAGE_SUFFIX) or files.is_clutter(file_name) or path in _our_usage_files.get():
            continue
        names_in_use = json.loads(files.read_if_there(path) or "[]")
        if not names.isdisjoint(names_in_use):
            usage_files.append(path)
    return usage_files


def time_after(times: Iterable[float]) -> float:
    """Return a Unix time after all of `times`: now, unless another machine's clock has put one in the future."""
    return max(time.time(), max(times) + 0.001)


@contextmanager
def token(root: Path) -> Iterator[str]:
    """Keep a file with a random name in the store during the block, and yield that name."""
    name = f"{uuid.uuid4().hex}.run"
    files.touch(root / _FOLDER / name)
    try:
        yield name
    finally:
        files.delete(root / _FOLDER / name)


def has_token(root: Path, name: str) -> bool:
    """Return whether this process sees the file that `token` made, and may write to its store."""
    return files.may_write(root) and files.exists(root / _FOLDER / name)


@contextmanager
def _hold(path: Path, waiting_message: str) -> Iterator[None]:
    """Hold the lock at `path`, by `flock` or else by a lease. Print the message if that takes a while."""
    with ExitStack() as stack:
        try:
            stack.enter_context(files.flock(path, _SECONDS_BEFORE_SAYING, lambda: say(waiting_message)))
        except OSError:  # Network drives have many ways to say that they have no `flock`.
            try:
                lease_message = f"{waiting_message}. If it was killed, this takes half a minute."
                stack.enter_context(_hold_lease(path, lease_message))
            except OSError as error:
                # On a full disk, go on without the lock: no other process can make one either, and `prune` must work.
                if not files.is_disk_full(error):
                    raise
        yield


@contextmanager
def _hold_lease(path: Path, waiting_message: str) -> Iterator[None]:
    """Hold a lease on `path`: make an empty file beside it, and keep touching that from a thread.

    filelock has a lease too, but takes one from a dead process by swapping two names. FUSE mounts and NFS may refuse
    that, and it then waits for ever. Here each lease has its own name, so deleting a dead one cannot hit its successor.
    """
    lease = path.with_suffix(f".{uuid.uuid4().hex}.lease")
    released = threading.Event()

    def keep_fresh() -> None:
        while not released.wait(_LEASE_SECONDS / _TOUCHES_PER_LEASE):
            with suppress(OSError):  # A network drive may be back in time for the next touch.
                files.refresh(lease)

    try:
        _acquire_lease(lease, waiting_message)
        threading.Thread(target=keep_fresh, daemon=True).start()
        yield
    finally:
        released.set()
        files.delete(lease)


def _acquire_lease(lease: Path, waiting_message: str) -> None:
    """Make the file `lease` once no other process has a lease on the same lock. Delete those that expire."""
    # For another lease and its modification time, when this process first saw that pair. Expiry is timed by our own
    # clock, because another host's clock and process ids cannot be trusted.
    first_seen: dict[tuple[Path, float], float] = {}
    started = time.monotonic()
    has_told_user = False
    while True:
        other_leases = _find_other_leases(lease)
        if not other_leases:
            files.touch(lease)
            if not _find_other_leases(lease):
                return
            files.delete(lease)  # Another process came at the same moment.
        for other in other_leases:
            with suppress(FileNotFoundError):
                touched_at = files.modified_at(other)
                now = time.monotonic()
                unchanged_since = first_seen.setdefault((other, touched_at), now)
                if now - unchanged_since > _LEASE_SECONDS:
                    files.delete(other)
        if not has_told_user and time.monotonic() - started > _SECONDS_BEFORE_SAYING:
            say(waiting_message)
            has_told_user = True
        # A random pause, or two processes could keep giving way to each other.
        time.sleep(random.SystemRandom().uniform(0.05, 0.25))


def _find_other_leases(lease: Path) -> list[Path]:
    """Return the other processes' leases on the same lock as `lease`."""
    lock_name = lease.name.partition(".")[0]
    other_leases = []
    for name in files.names_in(lease.parent):
        if name.startswith(lock_name) and name.endswith(".lease") and name != lease.name:
            other_leases.append(lease.with_name(name))
    return other_leases
