"""Turn the fields of objects in a table's cells into columns of their own, so that no object is ever taken for text.

The column `data` with cells such as `{"text": "…"}` becomes the column `data.text`. A field of a list of objects, such
as `messages.content`, holds a list with that field of each.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from probestore.common.spellings import header_key
from probestore.extract.corpora.columns import Columns

_MAX_COLUMNS = 500  # That one column may turn into. An object with more fields is keyed by ids, and is left as it is.


def flatten_objects(columns: Columns) -> Columns:
    """Return the columns, with each one of objects replaced by a column for each field, at any depth.

    A column that mixes objects with other values is left as it is. Code that needs text there refuses it.
    """
    flat: Columns = {}
    for name, cells in columns.items():
        field_columns = _flatten_column(name, [_unwrap_choices(cell) for cell in cells])
        flat |= {path: values for path, values in field_columns.items() if path == name or path not in columns}
    return flat


def _unwrap_choices(cell: Any) -> Any:
    """Return the list in `{"choices": [...]}`, which Label Studio writes among plain labels where there are several."""
    return cell["choices"] if isinstance(cell, dict) and list(cell) == ["choices"] else cell


def _flatten_column(name: str, cells: list[Any]) -> Columns:
    flat: Columns = {}
    waiting = [(name, cells)]
    while waiting:
        path, values = waiting.pop()
        fields = _list_fields(values)
        if len(flat) + len(waiting) + len(fields) > _MAX_COLUMNS:
            return {name: cells}
        if not fields:
            flat[path] = values
        for field in reversed(fields):
            waiting.append((f"{path}.{field}", [_get_field(value, field) for value in values]))
    return flat


def _list_fields(cells: Sequence[Any]) -> list[str]:
    """Return the fields of a column's objects. Return none unless each cell is empty, an object or a list of them."""
    fields: dict[str, Any] = {}
    for cell in cells:
        for item in cell if isinstance(cell, list) else [cell]:
            if isinstance(item, dict):
                fields |= item
            elif item:
                return []
    return list(fields)


def _get_field(cell: Any, field: str) -> Any:
    """Return a field of an object, or a list with that field of each object in a list. It is "" where there is none."""
    if not isinstance(cell, list):
        return cell.get(field, "") if cell else ""
    values = [item.get(field, "") if item else "" for item in cell]
    if not any(values):
        return values if values else ""
    # One list within the list, or the same one from each annotator, is just that list.
    filled = [value for value in values if value]
    if isinstance(filled[0], list) and all(value == filled[0] for value in filled):
        return filled[0]
    return values


def find_fields(columns: Iterable[str], name: str) -> dict[str, str]:
    """Return the columns that came from the object `name`, each under its path within that object."""
    prefix = header_key(name) + "."
    depth = prefix.count(".")
    return {column.split(".", depth)[-1]: column for column in columns if header_key(column).startswith(prefix)}


def holds_nested_values(cells: Iterable[Any]) -> bool:
    """Return whether any cell is an object, or a list with an object or a list in it."""
    for cell in cells:
        if isinstance(cell, dict) or (isinstance(cell, list) and any(isinstance(item, list | dict) for item in cell)):
            return True
    return False
