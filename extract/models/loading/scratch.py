"""Makes temporary folders for model weights, and deletes those that killed processes have left behind.

Weights can take many gigabytes, so an abandoned folder must not stay for ever. Each folder holds a lock, which ends
when its process does, however that ends. A later process that can take the lock knows that it may delete the folder.

    probestore-PURPOSE-xxxx/    The root.
        owner.lock
        owner.txt               The marker: it shows that probestore made this folder, on this host.
        weights/                What callers get as `path`.
"""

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
_LOCK = "owner.lock"
_MARKER = "owner.txt"
_CONTENTS = "weights"


class ScratchFolder:
    """A temporary folder at `path`. It is deleted by `cleanup`, or else when this object or the process ends."""

    def __init__(self, root: Path, lock: BaseFileLock) -> None:
        self.path = root / _CONTENTS
        self._finalizer = weakref.finalize(self, _delete, root, lock)

    def cleanup(self) -> None:
        """Delete the folder now. A caller that holds `scratch.cleanup` for later also keeps the folder alive."""
        self._finalizer()


def make_scratch_folder(purpose: str) -> ScratchFolder:
    """Make a temporary folder with `purpose` in its name, after deleting this user's abandoned ones."""
    _delete_abandoned()
    root = Path(tempfile.mkdtemp(prefix=f"{_PREFIX}{purpose}-")).resolve()
    lock = _make_lock(root)
    scratch = ScratchFolder(root, lock)
    # On a file system without locks the folder gets no marker, and so no other process ever deletes it.
    with suppress(OSError, NotImplementedError):
        lock.acquire()
        (root / _MARKER).write_bytes(_marker_text(root))
    scratch.path.mkdir()
    return scratch


def _make_lock(root: Path) -> BaseFileLock:
    # Not thread-local, since the garbage collector may release it from any thread.
    return FileLock(root / _LOCK, blocking=False, thread_local=False, fallback_to_soft=False)


def _marker_text(root: Path) -> bytes:
    """Return what a folder's marker must hold for this process to delete the folder.

    It names the host, since a shared disk may hide another host's locks. It names the folder, so that a copy that the
    user made under another name is never deleted.
    """
    return f"{socket.gethostname()} {root.name}\n".encode()


def _delete_abandoned() -> None:
    """Delete each of this user's folders whose lock no process holds."""
    for root in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):  # Its process holds the lock, or it has no marker, or it has just gone.
            if _is_ours(root):
                lock = _make_lock(root)
                lock.acquire()
                _delete(root, lock)


def _is_ours(root: Path) -> bool:
    """Return whether probestore made this folder, for this user and on this host."""
    # Windows has no getuid, and gives each user a separate temporary folder.
    is_another_users = hasattr(os, "getuid") and root.lstat().st_uid != os.getuid()
    if is_another_users or root.is_symlink():
        return False
    return (root / _MARKER).read_bytes() == _marker_text(root)


def _delete(root: Path, lock: BaseFileLock) -> None:
    # The marker outlasts the weights, so that a deletion that is killed is finished later.
    shutil.rmtree(root / _CONTENTS, ignore_errors=True)
    lock.release()
    shutil.rmtree(root, ignore_errors=True)


def require_disk(subject: str, folder: Path, size: int, other_remedies: str = "") -> None:
    """Raise if the disk of `folder` has fewer than `size` bytes free.

    `subject` opens the message and says what needs the space. `other_remedies` continues its last sentence.
    """
    free = shutil.disk_usage(folder).free
    if size > free:
        raise ProbestoreError(
            f"{subject} needs {size_in_words(size)} of temporary disk, and {tempfile.gettempdir()} has "
            f"{size_in_words(free)} free. Set TMPDIR to a roomier folder{other_remedies}."
        )
