"""Every call that the store makes to the file system. Another kind of file system is a change here alone."""

import errno
import os
import re
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

_PARTIAL_NAME = re.compile(r".*\.[0-9a-f]{32}\.partial")  # Zarr's and ours.
# What file systems, file managers and network drives leave in any folder, beside names that start with a dot.
_CLUTTER = {
    "#recycle", "$recycle.bin", "@eadir", "__macosx", "desktop.ini", "icon\r", "lost+found",
    "system volume information", "thumbs.db",
}  # fmt: skip
_IN_USE_ON_WINDOWS = (5, 32, 33)  # Access denied, sharing violation and lock violation.
_SECONDS_BETWEEN_TRIES = (0.01, 0.05, 0.25, 1, 2, 4)

IsOurs = Callable[[str], object]


def partial_name(path: Path) -> Path:
    """Return a hidden name beside `path`, for a file or a folder that is not whole."""
    return path.with_name(f".{uuid.uuid4().hex}.partial")


def is_partial(name: str) -> bool:
    return bool(_PARTIAL_NAME.fullmatch(name))


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name.casefold() in _CLUTTER


def is_disk_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


# Reading.


def exists(path: Path) -> bool:
    return path.exists()


def is_folder(path: Path) -> bool:
    return path.is_dir()


def read_bytes(path: Path) -> bytes:
    return path.read_bytes()


def read_if_there(path: Path) -> bytes | None:
    with suppress(FileNotFoundError):
        return path.read_bytes()
    return None


def names_in(path: Path) -> list[str]:
    """List the names in a folder, in order; none if it is no folder."""
    try:
        return sorted(os.listdir(path))  # noqa: PTH208 - making a Path of each name takes several times as long
    except (FileNotFoundError, NotADirectoryError):
        return []


def folders_in(path: Path, is_ours: IsOurs = lambda name: not is_clutter(name)) -> list[Path]:
    """List the subfolders of `path` whose name `is_ours`, in order; none if it does not exist."""
    try:
        with os.scandir(path) as entries:
            names = sorted(entry.name for entry in entries if is_ours(entry.name) and entry.is_dir())
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [path / name for name in names]


def any_match(folder: Path, pattern: str) -> bool:
    """Tell whether a folder holds anything that fits a glob. What vanishes meanwhile does not count."""
    with suppress(FileNotFoundError):
        return any(folder.glob(pattern))
    return False


def file_size(path: Path) -> int | None:
    """Return a file's bytes, or None if it is not there."""
    with suppress(FileNotFoundError):
        return path.stat().st_size
    return None


def size_of(path: Path) -> int:
    """Return the bytes of a file, or of all in a folder. What vanishes meanwhile counts as none."""
    inside = [Path(place, name) for place, _, names in os.walk(path) for name in names]
    return sum(file_size(file) or 0 for file in ([path] if path.is_file() else inside))


def modified_at(path: Path) -> float:
    """Return when a file or a folder was last changed, by the clock of its file system."""
    if path.is_dir():
        return path.stat().st_mtime
    with path.open("rb") as file:  # Opened, since NFS may answer a plain stat from its cache.
        return os.fstat(file.fileno()).st_mtime


def free_space(folder: Path) -> int:
    """Return the free bytes where a folder is, or would be made."""
    return shutil.disk_usage(_nearest_existing(folder)).free


def may_write(path: Path) -> bool:
    """Tell whether a file or a folder is there, and its permissions let this process write to it."""
    return os.access(path, os.W_OK)


def is_read_only(folder: Path) -> bool:
    """Tell whether this process is barred from writing in a folder, or from making it."""
    if not folder.exists():
        return not may_write(_nearest_existing(folder))
    trial = partial_name(folder / "trial")  # Network drives can refuse what `os.access` allows.
    try:
        trial.open("wb").close()
        trial.unlink()
    except OSError as error:
        return error.errno in (errno.EACCES, errno.EPERM, errno.EROFS)
    return False


def _nearest_existing(path: Path) -> Path:
    return next(place for place in (path.absolute(), *path.absolute().parents) if place.exists())


def zarr_store(folder: Path) -> Any:
    """Return what Zarr reads a folder through."""
    from zarr.storage import LocalStore

    return LocalStore(folder, read_only=True)


# Writing.


def make_folder(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)


def touch(path: Path) -> None:
    """Make an empty file, or bring its time up to date."""
    make_folder(path.parent)
    path.touch()


def refresh(path: Path) -> None:
    """Bring a file's time up to date, and never make it."""
    os.utime(path)


def write_atomically(path: Path, *pieces: bytes | memoryview) -> None:
    """Write a file so that it appears whole or not at all."""
    make_folder(path.parent)
    partial = partial_name(path)
    try:
        with partial.open("wb") as file:
            file.writelines(pieces)
        move(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def move(path: Path, target: Path) -> None:
    """Move a file over any that is at `target`, in one step."""
    _patiently(lambda: path.replace(target))


def rename_folder(folder: Path, target: Path) -> None:
    """Move a folder in one step. It fails with OSError if `target` holds anything."""
    _patiently(lambda: folder.rename(target))


def _patiently(change: Callable[[], object]) -> None:
    """Make a change, and try again for some seconds where Windows refuses it because a reader has the file open."""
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
def flock(path: Path, patience: float, on_waiting: Callable[[], None]) -> Iterator[None]:
    """Hold the system's lock on a file. `on_waiting` is called if that takes more than `patience` seconds."""
    guard = FileLock(path, fallback_to_soft=False)
    try:
        guard.acquire(timeout=patience)
    except Timeout:
        on_waiting()
        guard.acquire()
    try:
        yield
    finally:
        guard.release()


# Deleting.


def delete(path: Path) -> None:
    """Delete a file, if it is there."""
    _patiently(lambda: path.unlink(missing_ok=True))


def delete_tree(folder: Path) -> None:
    """Delete as much as can be of a folder that holds nothing of the user's."""
    shutil.rmtree(folder, ignore_errors=True)


def delete_partial_files(folder: Path) -> None:
    """Delete what a killed process was writing anywhere in a folder."""
    for place, _, names in os.walk(folder):
        for name in filter(is_partial, names):
            delete(Path(place, name))


def delete_own(folder: Path, is_ours: IsOurs) -> None:
    """Delete the files whose path from `folder` `is_ours`, and the folders that this empties."""
    for place, _, names in os.walk(folder, topdown=False):
        for path in (Path(place, name) for name in names):
            if is_ours(path.relative_to(folder).as_posix()) or is_partial(path.name):
                delete(path)
        with suppress(OSError):  # It holds something else.
            Path(place).rmdir()


def discard(folder: Path, is_ours: IsOurs) -> None:
    """Delete as `delete_own` does, but so that a reader, or a crash, finds either all of our files or none."""
    doomed = partial_name(folder)
    try:
        rename_folder(folder, doomed)
    except FileNotFoundError:
        return
    delete_own(doomed, is_ours)
    with suppress(OSError):  # Nothing is left of it.
        doomed.rename(folder)


def delete_if_empty(folder: Path, top: Path) -> None:
    """Delete a folder if it is empty, and likewise those above it, short of `top`."""
    with suppress(OSError):  # It still holds something.
        while folder != top:
            folder.rmdir()
            folder = folder.parent
