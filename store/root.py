"""The store's folder: its marker, its format and its free space."""

import json
import shutil
from pathlib import Path

from probestore.errors import ProbestoreError, listing
from probestore.messages import size_in_words
from probestore.store.files import is_clutter, write_atomically

FORMAT = 2
MARKER = "probestore.json"
_MARKERS = {number: json.dumps({"format": number}).encode() + b"\n" for number in range(1, FORMAT + 1)}
_OWN_NAMES = {
    MARKER,
    "probestore-holders.json",
    "probestore-labels.json",
    "probestore-tasks.json",
    "vectors",
    "items",
    "results",
    "settings",
    "damaged",
}


def is_store(root: Path) -> bool:
    """Whether `root` is a store. Refuses a newer format, and a folder that holds other things."""
    if not root.exists():
        return False
    if not root.is_dir():
        raise ProbestoreError(f"{root} is a file. Give --store a new or empty folder.")
    names = {path.name for path in root.iterdir() if not is_clutter(path.name)}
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
    except (ValueError, KeyError, TypeError, RecursionError):
        return  # Damage, which `verify` reports.
    if version > FORMAT:
        raise ProbestoreError(
            f"{root / MARKER} says format {version}, which is newer than the format {FORMAT} that this "
            "version reads. Upgrade probestore to open the store."
        )


def require(root: Path) -> None:
    if not is_store(root):
        raise ProbestoreError(f"There is no store at {root}. Run `probestore extract` first, or pass --store.")


def _marker(root: Path) -> bytes:
    return (root / MARKER).read_bytes() if (root / MARKER).is_file() else b""


def marker_is_whole(root: Path) -> bool:
    return _marker(root) in _MARKERS.values()


def create(root: Path) -> None:
    """Mark a folder as a store of today's format."""
    if not (is_store(root) and _marker(root) == _MARKERS[FORMAT]):
        write_atomically(root / MARKER, _MARKERS[FORMAT])


def free_space(root: Path) -> int:
    existing = next(path for path in (root.absolute(), *root.absolute().parents) if path.exists())
    return shutil.disk_usage(existing).free


def lack_of_space(root: Path, size: int) -> str:
    """In words; "" if there is room."""
    free = free_space(root)
    if size <= free:
        return ""
    return f"This needs {size_in_words(size)} of disk, and {root} has {size_in_words(free)} free."
