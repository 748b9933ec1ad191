"""How much memory this process may use, within the limits of a container or a batch job."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")


class _Layout(NamedTuple):
    """Where a version of Linux's control groups keeps its figures."""

    folder: str
    limit: str
    usage: str
    file_cache: tuple[str, ...]  # Entries of memory.stat. The kernel gives these bytes back when they are needed.


_VERSION_1 = _Layout(
    "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")
)
_VERSION_2 = _Layout("", "memory.max", "memory.current", ("active_file", "inactive_file"))


def memory_limit() -> int:
    """Return the bytes that this process and its children may use in all."""
    return min([psutil.virtual_memory().total, *(limit for limit, _ in _limits_and_usage())])


def available_memory() -> int:
    """Return the bytes that this process can still take."""
    left = [max(limit - usage, 0) for limit, usage in _limits_and_usage()]
    return min([psutil.virtual_memory().available, *left])


def _limits_and_usage() -> Iterator[tuple[int, int]]:
    """Yield those of each control group that holds this process. SLURM sets its limit a few levels up."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        layout, innermost = _VERSION_1 if controllers else _VERSION_2, Path(path.lstrip("/"))
        for level in (innermost, *innermost.parents):
            folder = _CGROUPS / layout.folder / level
            try:
                limit, usage = (int((folder / name).read_text()) for name in (layout.limit, layout.usage))
                statistics = dict(entry.split() for entry in (folder / "memory.stat").read_text().splitlines())
            except (OSError, ValueError):  # This level is hidden from a container, or its limit is "max".
                continue
            yield limit, usage - sum(int(statistics.get(name, 0)) for name in layout.file_cache)
