"""Every call that the store makes to the file system.

A path within a store at an address is a `PublishedPath`, which only the functions that read can take.

Other processes may write or delete at any moment. So a file is written under a hidden name that ends in ".partial" and
then renamed, and most functions here treat a file that vanishes as one that was never there. Users may keep files of
their own inside a store, so the functions that delete take a filter that tells which files are the store's.
"""

import errno
import os
import re
import shutil
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, cast

from filelock import FileLock, Timeout

from probestore.store.published.published_paths import PublishedPath

_PARTIAL_NAME = re.compile(r".*\.[0-9a-f]{32}\.partial")  # Matches both Zarr's temporary files and ours.
# What file systems, file managers and network drives leave in any folder, besides names that start with a dot.
_CLUTTER = {
    "#recycle", "$recycle.bin", "@eadir", "__macosx", "desktop.ini", "icon\r", "lost+found",
    "system volume information", "thumbs.db",
}  # fmt: skip
_TEMPORARY_PREFIX = "probestore-upload-"
_IN_USE_ON_WINDOWS = (5, 32, 33)  # Access denied, sharing violation and lock violation.
_SECONDS_BETWEEN_TRIES = (0.01, 0.05, 0.25, 1, 2, 4)

NameFilter = Callable[[str], object]  # Returns something true for a name that it accepts, as `re.fullmatch` does.


def partial_path(path: Path) -> Path:
    """Return a new hidden path beside `path`, for a file or a folder that is still being written or deleted."""
    return path.with_name(f".{uuid.uuid4().hex}.partial")


def is_partial(name: str) -> bool:
    """Return whether a name is that of an unfinished file or folder, as `partial_path` makes them."""
    return bool(_PARTIAL_NAME.fullmatch(name))


def is_clutter(name: str) -> bool:
    """Return whether a name is hidden, or is one that operating systems leave in folders, such as Thumbs.db."""
    return name.startswith(".") or name.casefold() in _CLUTTER


def is_disk_full(error: OSError) -> bool:
    """Return whether an error means that the disk or the user's quota is full."""
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


# Reading.


def is_published(path: Path) -> bool:
    """Return whether a path is within a store at an address."""
    return isinstance(path, PublishedPath)


def fetch_ahead(paths: Sequence[Path]) -> None:
    """Say that some files of one store are about to be read. At an address, they then take far fewer requests."""
    if paths and is_published(paths[0]):
        published = cast(Sequence[PublishedPath], paths)
        published[0].publication.fetch_ahead(path.inner for path in published)


def exists(path: Path) -> bool:
    return path.exists()


def is_folder(path: Path) -> bool:
    return path.is_dir()


def read_bytes(path: Path) -> bytes:
    return path.read_bytes()


def read_if_there(path: Path) -> bytes | None:
    """Return a file's content, or None if it does not exist."""
    with suppress(FileNotFoundError):
        return path.read_bytes()
    return None


def names_in(path: Path) -> list[str]:
    """Return the sorted names in a folder, or an empty list if `path` is not a folder."""
    if isinstance(path, PublishedPath):
        return sorted(path.publication.list_folder(path.inner))
    try:
        return sorted(os.listdir(path))  # noqa: PTH208 - making a Path of each name takes several times as long
    except (FileNotFoundError, NotADirectoryError):
        return []


def folders_in(path: Path, accepts: NameFilter = lambda name: not is_clutter(name)) -> list[Path]:
    """Return the sorted subfolders whose names the filter accepts, or an empty list if `path` is not a folder."""
    if isinstance(path, PublishedPath):
        listing = path.publication.list_folder(path.inner)
        return [path / name for name in sorted(listing) if listing[name] and accepts(name)]
    try:
        with os.scandir(path) as entries:
            names = sorted(entry.name for entry in entries if accepts(entry.name) and entry.is_dir())
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [path / name for name in names]


def list_files(folder: Path) -> list[str]:
    """List the paths of the files at any depth in a folder of this machine, apart from hidden ones and clutter."""
    paths = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    return sorted(path.as_posix() for path in paths if not any(map(is_clutter, path.parts)))


def any_match(folder: Path, pattern: str) -> bool:
    """Return whether a folder holds anything that matches a glob. What vanishes meanwhile does not count."""
    with suppress(FileNotFoundError):
        return any(folder.glob(pattern))
    return False


def file_size(path: Path) -> int | None:
    """Return a file's size in bytes, or None if it does not exist."""
    if isinstance(path, PublishedPath):
        return path.publication.get_size(path.inner)
    with suppress(FileNotFoundError):
        return path.stat().st_size
    return None


def size_of(path: Path) -> int:
    """Return the size in bytes of a file, or of all the files under a folder. What vanishes meanwhile counts as 0."""
    if not path.is_dir():
        return file_size(path) or 0
    if is_published(path):
        return sum(size_of(path / name) for name in names_in(path))
    total = 0
    for folder, _, names in os.walk(path):
        for name in names:
            total += file_size(Path(folder, name)) or 0
    return total


def modified_at(path: Path) -> float:
    """Return when a file or a folder was last changed, by the clock of its file system."""
    if path.is_dir():
        return path.stat().st_mtime
    with path.open("rb") as file:  # Opened, since NFS may answer a plain stat from its cache.
        return os.fstat(file.fileno()).st_mtime


def free_space(folder: Path) -> int:
    """Return the free bytes on the disk where a folder is, or would be made."""
    return shutil.disk_usage(_nearest_existing(folder)).free


def may_write(path: Path) -> bool:
    """Return whether a file or a folder exists, and its permissions let this process write to it."""
    return os.access(path, os.W_OK)


def is_read_only(folder: Path) -> bool:
    """Return whether this process is barred from writing in a folder, or from making it."""
    if is_published(folder):
        return True
    if not folder.exists():
        return not may_write(_nearest_existing(folder))
    # Really write a file, because network drives can refuse what `os.access` allows.
    trial = partial_path(folder / "trial")
    try:
        trial.open("wb").close()
        trial.unlink()
    except OSError as error:
        return error.errno in (errno.EACCES, errno.EPERM, errno.EROFS)
    return False


def _nearest_existing(path: Path) -> Path:
    """Return `path` if it exists, or else the closest folder above it that does."""
    path = path.absolute()
    return next(candidate for candidate in (path, *path.parents) if candidate.exists())


def zarr_store(folder: Path) -> Any:
    """Return the read-only Zarr store through which Zarr reads a folder."""
    from zarr.storage import LocalStore

    return LocalStore(folder, read_only=True)


# Writing.


def make_folder(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """Yield a new, private folder, and delete it afterwards. First delete any that killed processes have left."""
    for lock_path in Path(tempfile.gettempdir()).glob(f"{_TEMPORARY_PREFIX}*/.lock"):
        with suppress(OSError), FileLock(lock_path, timeout=0):  # `Timeout` is an OSError.
            delete_tree(lock_path.parent)
    with (
        tempfile.TemporaryDirectory(prefix=_TEMPORARY_PREFIX, ignore_cleanup_errors=True) as folder,
        FileLock(Path(folder, ".lock")),
    ):
        yield Path(folder)


def touch(path: Path) -> None:
    """Make an empty file with any missing folders, or set an existing file's modification time to now."""
    make_folder(path.parent)
    path.touch()


def refresh(path: Path) -> None:
    """Set a file's modification time to now. Unlike `touch`, this fails if the file does not exist."""
    os.utime(path)


def write_atomically(path: Path, *pieces: bytes | memoryview) -> None:
    """Write `pieces`, one after another, to a file that appears whole or not at all."""
    make_folder(path.parent)
    partial = partial_path(path)
    try:
        with partial.open("wb") as file:
            file.writelines(pieces)
        move(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def move(path: Path, target: Path) -> None:
    """Move a file in one step, replacing any file at `target`."""
    _retry_while_in_use(lambda: path.replace(target))


def rename_folder(folder: Path, target: Path) -> None:
    """Move a folder in one step. Raise OSError if `target` holds anything."""
    _retry_while_in_use(lambda: folder.rename(target))


def _retry_while_in_use(change: Callable[[], object]) -> None:
    """Call `change`, and try again for some seconds if Windows refuses it because a reader has the file open."""
    for seconds in _SECONDS_BETWEEN_TRIES:
        try:
            change()
            return
        except PermissionError as error:
            if getattr(error, "winerror", None) not in _IN_USE_ON_WINDOWS:
                raise
        time.sleep(seconds)
    change()


@contextmanager
def flock(path: Path, quiet_seconds: float, on_waiting: Callable[[], None]) -> Iterator[None]:
    """Hold the operating system's lock on a file. Call `on_waiting` if getting it takes more than `quiet_seconds`."""
    file_lock = FileLock(path, fallback_to_soft=False)
    try:
        file_lock.acquire(timeout=quiet_seconds)
    except Timeout:
        on_waiting()
        file_lock.acquire()
    try:
        yield
    finally:
        file_lock.release()


# Deleting.


def delete(path: Path) -> None:
    """Delete a file, if it exists."""
    _retry_while_in_use(lambda: path.unlink(missing_ok=True))


def delete_tree(folder: Path) -> None:
    """Delete a folder and all its contents, ignoring errors. Use it only where nothing is the user's."""
    shutil.rmtree(folder, ignore_errors=True)


def delete_partial_files(folder: Path) -> None:
    """Delete the unfinished files that a killed process left anywhere under a folder."""
    for subfolder, _, names in os.walk(folder):
        for name in names:
            if is_partial(name):
                delete(Path(subfolder, name))


def delete_our_files(folder: Path, is_ours: NameFilter) -> None:
    """Delete the store's files and any unfinished ones under a folder, and the folders that this empties.

    `is_ours` gets each file's path from `folder`, with forward slashes.
    """
    for subfolder, _, names in os.walk(folder, topdown=False):
        for name in names:
            path = Path(subfolder, name)
            if is_ours(path.relative_to(folder).as_posix()) or is_partial(name):
                delete(path)
        with suppress(OSError):  # It holds something else.
            Path(subfolder).rmdir()


def discard(folder: Path, is_ours: NameFilter) -> None:
    """Delete as `delete_our_files` does, but so that a reader, or a crash, finds either all of our files or none.

    The folder first gets a name from `partial_path`. If it still holds a user's files at the end, it gets its name
    back.
    """
    hidden_folder = partial_path(folder)
    try:
        rename_folder(folder, hidden_folder)
    except FileNotFoundError:
        return
    delete_our_files(hidden_folder, is_ours)
    with suppress(OSError):  # The folder is gone, as it held nothing of the user's.
        hidden_folder.rename(folder)


def delete_if_empty(folder: Path, top: Path) -> None:
    """Delete a folder if it is empty, and likewise each folder above it, up to but not including `top`."""
    with suppress(OSError):  # It still holds something.
        while folder != top:
            folder.rmdir()
            folder = folder.parent
