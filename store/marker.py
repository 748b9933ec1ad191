"""The file that marks a folder as a store, and gives its format."""

import json
from pathlib import Path

from probestore.common.errors import ProbestoreError, listing
from probestore.store import files

FORMAT = 3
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
    "studies",
    "damaged",
}


def is_store(root: Path) -> bool:
    """Tell whether `root` is a store. Refuse a newer format, and a folder that holds other things."""
    if not files.exists(root):
        return False
    if not files.is_folder(root):
        raise ProbestoreError(f"{root} is a file. Give --store a new or empty folder.")
    names = {name for name in files.names_in(root) if not files.is_clutter(name)}
    if MARKER in names:
        _refuse_newer(root)
        return True
    # A store that lost its marker still opens; `verify` reports the loss.
    if names <= _OWN_NAMES and files.any_match(root, "vectors/*/*/*/*.zarr"):
        return True
    if names:
        raise ProbestoreError(
            f"{root} is not a store and holds other things ({listing(sorted(names), 3)}). "
            "Give --store a new or empty folder."
        )
    return False


def _refuse_newer(root: Path) -> None:
    try:
        version = int(json.loads(files.read_bytes(root / MARKER))["format"])
    except (ValueError, KeyError, TypeError, RecursionError):
        return  # Damage, which `verify` reports.
    if version > FORMAT:
        raise ProbestoreError(
            f"{root / MARKER} says format {version}, which is newer than the format {FORMAT} that this "
            "version reads. Upgrade probestore to open the store."
        )


def is_whole(root: Path) -> bool:
    return files.read_if_there(root / MARKER) in _MARKERS.values()


def write(root: Path) -> None:
    """Mark a folder as a store of today's format."""
    if not (is_store(root) and files.read_if_there(root / MARKER) == _MARKERS[FORMAT]):
        files.write_atomically(root / MARKER, _MARKERS[FORMAT])
