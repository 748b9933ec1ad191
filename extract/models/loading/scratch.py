"""The temporary disk that weights wait on."""

import os
import shutil
import socket
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock

from probestore.common.errors import ProbestoreError
from probestore.common.messages import size_in_words

_PREFIX = "probestore-"
_LOCK, _MARKER, _CONTENTS = "owner.lock", "owner.txt", "weights"


class Scratch:
    """A temporary folder at `path`. It is deleted by `cleanup`, or else when this object or the process ends."""

    def __init__(self, outer: Path, lock: BaseFileLock) -> None:
        self.path = outer / _CONTENTS
        self._finalizer = weakref.finalize(self, _delete, outer, lock)

    def cleanup(self) -> None:
        """Delete the folder now. Whoever holds this method keeps the folder until then."""
        self._finalizer()


def scratch_folder(purpose: str) -> Scratch:
    """Make a temporary folder, after deleting those that killed processes of this user have left.

    Each folder holds a lock that ends when its process does, however that ends.
    """
    _delete_abandoned()
    outer = Path(tempfile.mkdtemp(prefix=f"{_PREFIX}{purpose}-")).resolve()
    lock = _lock_of(outer)
    scratch = Scratch(outer, lock)
    # Where there are no locks it gets no marker, and so no other process ever deletes it.
    with suppress(OSError, NotImplementedError):
        lock.acquire()
        (outer / _MARKER).write_bytes(_marker_of(outer))
    scratch.path.mkdir()
    return scratch


def _lock_of(outer: Path) -> BaseFileLock:
    # The garbage collector may release it from any thread.
    return FileLock(outer / _LOCK, blocking=False, thread_local=False, fallback_to_soft=False)


def _marker_of(outer: Path) -> bytes:
    """Name the host, as a shared disk may hide another's locks, and the folder, as a user's copy is not ours."""
    return f"{socket.gethostname()} {outer.name}\n".encode()


def _delete_abandoned() -> None:
    for outer in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):  # Its owner holds the lock, or it has no marker, or it has just gone.
            if _is_ours(outer):
                lock = _lock_of(outer)
                lock.acquire()
                _delete(outer, lock)


def _is_ours(outer: Path) -> bool:
    # On Windows, each user has a temporary folder to themselves.
    is_another_users = hasattr(os, "getuid") and outer.lstat().st_uid != os.getuid()
    if is_another_users or outer.is_symlink():
        return False
    return (outer / _MARKER).read_bytes() == _marker_of(outer)


def _delete(outer: Path, lock: BaseFileLock) -> None:
    # The marker outlasts the weights, so that a deletion that is killed is finished later.
    shutil.rmtree(outer / _CONTENTS, ignore_errors=True)
    lock.release()
    shutil.rmtree(outer, ignore_errors=True)


def require_disk(what: str, folder: Path, size: int, other_cures: str = "") -> None:
    if size > (free := shutil.disk_usage(folder).free):
        raise ProbestoreError(
            f"{what} needs {size_in_words(size)} of temporary disk, and {tempfile.gettempdir()} has "
            f"{size_in_words(free)} free. Set TMPDIR to a roomier folder{other_cures}."
        )
