"""Read and write `probestore.json`, the file that marks a folder as a store and gives the version of its format.

A store is the folder of vectors and results, and `root` is its path.
"""

import json
from pathlib import Path

from probestore.common.errors import ProbestoreError, join_names
from probestore.store import files

FORMAT = 3
MARKER = "probestore.json"
# The exact content of the marker in each format. It has no checksum, so it is compared byte for byte.
_CONTENT_BY_FORMAT = {number: json.dumps({"format": number}).encode() + b"\n" for number in range(1, FORMAT + 1)}
_TOP_LEVEL_NAMES = {
    MARKER,
    "probestore-holders.json",  # The list of each name's versions.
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
    """Return True if `root` is a store, and False if it is a new or empty folder. Raise for anything else.

    A store in a format that is newer than this code raises too.
    """
    if not files.exists(root):
        return False
    if not files.is_folder(root):
        raise ProbestoreError(f"{root} is a file. Give --store a new or empty folder.")
    names = {name for name in files.names_in(root) if not files.is_clutter(name)}
    if MARKER in names:
        _refuse_newer_format(root)
        return True
    # A store that lost its marker still opens, and `verify` reports the loss.
    if names <= _TOP_LEVEL_NAMES and files.any_match(root, "vectors/*/*/*/*.zarr"):
        return True
    if names:
        raise ProbestoreError(
            f"{root} is not a store and holds other things ({join_names(sorted(names), 3)}). "
            "Give --store a new or empty folder."
        )
    return False


def _refuse_newer_format(root: Path) -> None:
    """Raise if the marker gives a format that this code cannot read."""
    content = files.read_bytes(root / MARKER)
    try:
        version = int(json.loads(content)["format"])
    except (ValueError, KeyError, TypeError, RecursionError):
        return  # The marker is damaged, which `verify` reports.
    if version > FORMAT:
        raise ProbestoreError(
            f"{root / MARKER} says format {version}, which is newer than the format {FORMAT} that this "
            "version reads. Upgrade probestore to open the store."
        )


def is_intact(root: Path) -> bool:
    """Return whether the marker exists and is exactly that of some format."""
    return files.read_if_there(root / MARKER) in _CONTENT_BY_FORMAT.values()


def is_current(root: Path) -> bool:
    """Return whether the marker is exactly that of the current format."""
    return files.read_if_there(root / MARKER) == _CONTENT_BY_FORMAT[FORMAT]


def write(root: Path) -> None:
    """Mark a folder as a store of the current format. Raise if it holds other things."""
    if not (is_store(root) and is_current(root)):
        files.write_atomically(root / MARKER, _CONTENT_BY_FORMAT[FORMAT])
