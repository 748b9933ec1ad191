"""Keeping other processes off one part of a store. Readers take no lock."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLease, Timeout

from probestore.messages import say
from probestore.store.files import digest

# How network drives, and Google Drive, say that they have no `flock`.
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@contextmanager
def lock(root: Path, *name: str) -> Iterator[None]:
    """The lock ends when its process does or, where there is no `flock`, half a minute later at most."""
    path = root / ".locks" / digest(name)
    try:
        guard = _acquired(FileLock(path, fallback_to_soft=False), name)
    except OSError as error:
        if error.errno not in _NO_FLOCK:
            raise
        guard = _acquired(SoftFileLease(path.with_suffix(".lease")), name)
    try:
        yield
    finally:
        guard.release()


def _acquired(guard: BaseFileLock, name: tuple[str, ...]) -> BaseFileLock:
    try:
        guard.acquire(timeout=2)
    except Timeout:
        say(f"Waiting for another process that is writing {' '.join(name)}")
        guard.acquire()
    return guard
