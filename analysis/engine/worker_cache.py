"""A cache in each worker's process, in which one piece of work leaves costly values for the next.

It holds such things as a ridge probe's factorisation, or one layer of a transfer's target languages. It only saves
time, and never changes a result.
"""

from collections.abc import Hashable
from typing import Any

# For each use, its current subject and the values that are cached for that subject.
_cache_by_use: dict[str, tuple[Hashable, dict[Any, Any]]] = {}


def worker_cache(use: str, subject: Hashable) -> dict[Any, Any]:
    """Return a dictionary to cache values in. It lasts until the same `use` asks with another `subject`.

    `use` says what is cached, such as "targets". `subject` must name everything that the values depend on. The
    dictionary may be empty at any time, as it is on another worker. Threads can share it, so copy an array before you
    change it.
    """
    entry = _cache_by_use.get(use)
    if entry is None or entry[0] != subject:
        entry = (subject, {})
        _cache_by_use[use] = entry
    return entry[1]


def clear_worker_cache() -> None:
    _cache_by_use.clear()
