"""Whether the text that a corpus's name stands for came from the data that a command names."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from probestore.common.errors import DamageError
from probestore.store import files, items, locations
from probestore.store.items import About, Items


def other_origin(root: Path, current: Collection[Items], given: str) -> str:
    """Return where one language's `current` tables came from, if that is known not to be `given`. Otherwise ""."""

    def is_from_given(about: About) -> bool:
        return any(locations.is_same_data(root, place, given) for place in (about.data, *about.also_at))

    others = {}
    for table in current:
        about = table.about(root)
        if not is_from_given(about):
            others[table] = about.data
    is_another_folder = len(others) == len(current) and locations.folder_of(root, given)
    for table, origin in others.items():
        folder = locations.folder_of(root, origin)
        # A folder that is gone may just have been moved to the given place.
        is_elsewhere = is_another_folder and folder and files.exists(folder)
        if origin and (is_elsewhere or any(map(is_from_given, _every_version(root, table)))):
            return str(folder or origin)
    return ""


def _every_version(root: Path, table: Items) -> list[About]:
    """Describe each text and each set of labels that a table's split has had."""
    found = []
    for file in items.tables_in(table.path(root).parent):
        if (file.split, file.unit) == (table.split, table.unit):
            with suppress(DamageError):
                found.append(items.read_about(file.path))
    return found
