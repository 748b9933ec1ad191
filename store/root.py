"""The store's folder: its marker, format version and locks."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from probestore.errors import ProbestoreError, listing
from probestore.messages import say, size_in_words
from probestore.store.files import digest, partial_name, write_atomically

FORMAT = 1
MARKER = "probestore.json"
MARKER_CONTENT = json.dumps({"format": FORMAT}).encode() + b"\n"
_OWN_NAMES = {MARKER, "vectors", "items", "results"}


def is_store(root: Path) -> bool:
    """Whether `root` is a store. Refuses a newer format, and a folder that holds other things."""
    if not root.exists():
        return False
    if not root.is_dir():
        raise ProbestoreError(f"{root} is a file. Give --store a new or empty folder.")
    names = {path.name for path in root.iterdir() if not path.name.startswith(".")}
    if MARKER in names:
        _refuse_newer(root)
        return True
    # A store that lost its marker still opens; `verify` reports the loss.
    if names <= _OWN_NAMES and next(root.glob("vectors/*/*/*/*.zarr"), None):
        return True
    if names:
        raise ProbestoreError(
            f"{root} is not a store and holds other things ({listing(sorted(names), 3)}). "
            "Give --store a new or empty folder."
        )
    return False


def _refuse_newer(root: Path) -> None:
    try:
        version = int(json.loads((root / MARKER).read_bytes())["format"])
    except (ValueError, KeyError, TypeError):
        return  # Damage, which `verify` reports.
    if version > FORMAT:
        raise ProbestoreError(
            f"{root / MARKER} says format {version}, which is newer than the format {FORMAT} that this "
            "version reads. Upgrade probestore to open the store."
        )


def require(root: Path) -> None:
    if not is_store(root):
        raise ProbestoreError(f"There is no store at {root}. Run `probestore extract` first, or pass --store.")


def marker_is_whole(root: Path) -> bool:
    return (root / MARKER).is_file() and (root / MARKER).read_bytes() == MARKER_CONTENT


def create(root: Path) -> None:
    if not (is_store(root) and marker_is_whole(root)):
        write_atomically(root / MARKER, MARKER_CONTENT)


def free_space(root: Path) -> int:
    existing = next(path for path in (root.absolute(), *root.absolute().parents) if path.exists())
    return shutil.disk_usage(existing).free


def require_space(root: Path, size: int, cure: str) -> None:
    free = free_space(root)
    if size > free:
        raise ProbestoreError(
            f"This needs {size_in_words(size)} of disk, and {root} has {size_in_words(free)} free. {cure}"
        )


@contextmanager
def lock(root: Path, *name: str) -> Iterator[None]:
    """Keep other processes off one part of the store. The lock ends when its process does."""
    guard = FileLock(root / ".locks" / digest(name))
    try:
        guard.acquire(timeout=2)
    except Timeout:
        say(f"Waiting for another process that is writing {' '.join(name)}")
        guard.acquire()
    try:
        yield
    finally:
        guard.release()


def discard(folder: Path) -> None:
    """Remove a folder so that a reader, or a crash, finds either all of it or none."""
    doomed = partial_name(folder)
    try:
        folder.rename(doomed)
    except FileNotFoundError:
        return
    shutil.rmtree(doomed, ignore_errors=True)
