"""What one piece of work leaves in its process for the next."""

from collections.abc import Hashable
from typing import Any

_by_use: dict[str, tuple[Hashable, dict[Any, Any]]] = {}


def leftovers(use: str, subject: Hashable) -> dict[Any, Any]:
    """A dictionary that lasts until this `use` has another `subject`, which names all that the values depend on.

    It may be empty at any time, as in another worker. Threads can share it, so copy an array before you change it.
    """
    entry = _by_use.get(use)
    if entry is None or entry[0] != subject:
        entry = _by_use[use] = (subject, {})
    return entry[1]


def clear_leftovers() -> None:
    _by_use.clear()
