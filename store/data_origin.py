"""Check whether a corpus's stored text came from the data that a command names, or from somewhere else.

Two different folders can be given the same corpus name. Each stored table of words or sentences records the locations
that it was read from (see `store/locations.py`), and those are compared here with the command's. `root` is the store's
folder, and an `Items` identifies one such table. In its metadata, `data` is the location that it was last read from,
and `also_at` lists others that gave the same text and labels.
"""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from probestore.common.errors import DamageError
from probestore.store import files, items, locations
from probestore.store.items import Items, TableMetadata


def find_other_origin(root: Path, current_tables: Collection[Items], requested: str) -> str:
    """Return where one language's current tables came from, if that is known not to be `requested`. Otherwise "".

    That is known in either of two cases:

    - None of the tables is from the requested folder, and the folder that they are from still exists.
    - A table is from elsewhere, but an earlier version of it was from the requested location. So other data has
      replaced the requested data under this corpus's name.
    """
    origins = {}  # For each table that is not from the requested location, where it is from.
    for table in current_tables:
        metadata = table.read_metadata(root)
        if not _came_from(root, metadata, requested):
            origins[table] = metadata.data
    is_another_folder = len(origins) == len(current_tables) and locations.folder_of(root, requested)
    for table, origin in origins.items():
        if not origin:
            continue
        folder = locations.folder_of(root, origin)
        # A folder that is gone may just have been moved to the requested place.
        if is_another_folder and folder and files.exists(folder):
            return str(folder)
        if any(_came_from(root, metadata, requested) for metadata in _read_every_version(root, table)):
            return str(folder or origin)
    return ""


def _came_from(root: Path, metadata: TableMetadata, requested: str) -> bool:
    """Return whether `requested` is one of the locations that a table's metadata records, or overlaps one."""
    return any(locations.is_same_data(root, location, requested) for location in (metadata.data, *metadata.also_at))


def _read_every_version(root: Path, table: Items) -> list[TableMetadata]:
    """Read the metadata of each text and each set of labels that a table's split has had."""
    versions = []
    for file in items.tables_in(table.path(root).parent):
        if file.split == table.split and file.unit == table.unit:  # The unit is "word" or "sentence".
            with suppress(DamageError):
                versions.append(items.read_metadata(file.path))
    return versions
