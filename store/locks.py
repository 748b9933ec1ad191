"""Keeping processes out of each other's way. Queries take no lock."""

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
_LEASE_SECONDS = 30
_SECONDS_BEFORE_SAYING = 2
_LIST_OF_USERS = "the list of what is in use"
_USER = ".user"
_our_users: ContextVar[tuple[Path, ...]] = ContextVar("our users", default=())
T = TypeVar("T")


@contextmanager
def lock(root: Path, *name: str) -> Iterator[None]:
    """Keep other processes off one part of the folder `root`.

    The lock ends when its process does or, where there is no `flock`, once another has waited half a minute.
    """
    with _held(root / _FOLDER / digest(name), f"Waiting for another process that is writing {' '.join(name)}"):
        yield


@contextmanager
def using(root: Path, names: Collection[str]) -> Iterator[None]:
    """Keep `when_unused` from deleting any of `names` meanwhile. Many processes can use one name at once."""
    user = root / _FOLDER / f"{uuid.uuid4().hex}{_USER}"
    with ExitStack() as held:
        held.callback(files.delete, user.with_suffix(""))
        held.enter_context(_held(user.with_suffix(""), ""))
        with lock(root, _LIST_OF_USERS):
            files.write_atomically(user, json.dumps(list(names)).encode())
        held.callback(files.delete, user)
        held.callback(_our_users.reset, _our_users.set((*_our_users.get(), user)))
        yield


@contextmanager
def when_unused(root: Path, find: Callable[[], T], names_in: Callable[[T], Collection[str]]) -> Iterator[T]:
    """Give what `find` returns, once no other command is `using` any of its names. None can start meanwhile."""
    while True:
        with lock(root, _LIST_OF_USERS):
            found = find()
            users = _users_of(root, set(names_in(found)))
            if not users:
                yield found
                return
        for user in users:
            with _held(user.with_suffix(""), "Waiting for another command that uses what is to be deleted"):
                files.delete(user)  # It is still there if its process was killed.
            files.delete(user.with_suffix(""))


def _users_of(root: Path, names: set[str]) -> list[Path]:
    users = []
    for name in files.names_in(root / _FOLDER):
        path = root / _FOLDER / name
        is_another = name.endswith(_USER) and not files.is_clutter(name) and path not in _our_users.get()
        if is_another and not names.isdisjoint(json.loads(files.read_if_there(path) or "[]")):
            users.append(path)
    return users


def time_after(times: Iterable[float]) -> float:
    """Return now, or just past the last of `times` if the clock of the machine that wrote it was ahead."""
    return max(time.time(), max(times) + 0.001)


@contextmanager
def token(root: Path) -> Iterator[str]:
    """Leave a file with a random name in the store meanwhile, and give that name. No copy of the store has it."""
    name = f"{uuid.uuid4().hex}.run"
    files.touch(root / _FOLDER / name)
    try:
        yield name
    finally:
        files.delete(root / _FOLDER / name)


def has_token(root: Path, name: str) -> bool:
    """Tell whether this process sees a token, and may write to its store."""
    return files.may_write(root) and files.exists(root / _FOLDER / name)


@contextmanager
def _held(path: Path, waiting: str) -> Iterator[None]:
    with ExitStack() as held:
        try:
            held.enter_context(files.flock(path, _SECONDS_BEFORE_SAYING, lambda: say(waiting)))
        except OSError:  # Network drives have many ways to say that they have no `flock`.
            try:
                held.enter_context(_lease(path, f"{waiting}. If it was killed, this takes half a minute."))
            except OSError as error:
                # No one holds a lock that there is no room for, and pruning has to work on a full disk.
                if not files.is_disk_full(error):
                    raise
        yield


@contextmanager
def _lease(path: Path, waiting: str) -> Iterator[None]:
    """Hold an empty file, and keep touching it.

    filelock's own lease is taken from a dead process by swapping two names, which FUSE mounts and NFS may refuse, and
    it then waits for ever. Here each lease has its own name, so deleting a dead one cannot hit its successor.
    """
    lease, released = path.with_suffix(f".{uuid.uuid4().hex}.lease"), threading.Event()

    def keep_fresh() -> None:
        while not released.wait(_LEASE_SECONDS / 6):
            with suppress(OSError):  # A network drive may be back for the next.
                files.refresh(lease)

    try:
        _take(lease, waiting)
        threading.Thread(target=keep_fresh, daemon=True).start()
        yield
    finally:
        released.set()
        files.delete(lease)


def _take(lease: Path, waiting: str) -> None:
    # Timed by our own clock, as another host's clock and process ids tell nothing.
    first_seen: dict[tuple[Path, float], float] = {}
    started, has_said = time.monotonic(), False
    while True:
        if not (rivals := _rivals(lease)):
            files.touch(lease)
            if not _rivals(lease):
                return
            files.delete(lease)  # Another came at the same moment.
        for rival in rivals:
            with suppress(FileNotFoundError):
                touched, now = files.modified_at(rival), time.monotonic()
                if now - first_seen.setdefault((rival, touched), now) > _LEASE_SECONDS:
                    files.delete(rival)
        if not has_said and time.monotonic() - started > _SECONDS_BEFORE_SAYING:
            say(waiting)
            has_said = True
        time.sleep(random.SystemRandom().uniform(0.05, 0.25))  # Or two could keep giving way to each other.


def _rivals(lease: Path) -> list[Path]:
    stem = lease.name.partition(".")[0]
    leases = (name for name in files.names_in(lease.parent) if name.startswith(stem) and name.endswith(".lease"))
    return [lease.with_name(name) for name in leases if name != lease.name]
