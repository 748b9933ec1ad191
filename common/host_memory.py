"""Find how much main memory this process may use, and give back what it has freed.

psutil reports the whole machine's memory. A container or a batch job is often allowed less, through Linux's control
groups (cgroups), so their limits are read too.
"""

import ctypes
import platform
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

_MEMBERSHIP = Path("/proc/self/cgroup")  # Lists this process's cgroups, as `id:controllers:path` on each line.
_CGROUPS = Path("/sys/fs/cgroup")


class _CgroupLayout(NamedTuple):
    """The names under which one version of cgroups reports on memory."""

    folder: str  # Under _CGROUPS.
    limit_file: str
    usage_file: str
    file_cache_entries: tuple[str, ...]  # In memory.stat. The kernel frees these bytes when they are needed.


class _CgroupMemory(NamedTuple):
    """One cgroup's limit and its usage apart from the file cache, in bytes."""

    limit: int
    usage: int


_VERSION_1 = _CgroupLayout(
    "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")
)
_VERSION_2 = _CgroupLayout("", "memory.max", "memory.current", ("active_file", "inactive_file"))


def memory_limit() -> int:
    """Return the bytes that this process and its children may use in all."""
    limit = psutil.virtual_memory().total
    for cgroup in _read_limited_cgroups():
        limit = min(limit, cgroup.limit)
    return limit


def available_memory() -> int:
    """Return the bytes that this process can still allocate."""
    available = psutil.virtual_memory().available
    for cgroup in _read_limited_cgroups():
        available = min(available, max(cgroup.limit - cgroup.usage, 0))
    return available


def _read_limited_cgroups() -> Iterator[_CgroupMemory]:
    """Yield the limit and usage of each cgroup that contains this process and limits its memory."""
    if not _MEMBERSHIP.exists():
        return
    for line in _MEMBERSHIP.read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:
            layout = _VERSION_2
        elif "memory" in controllers.split(","):
            layout = _VERSION_1
        else:
            continue
        innermost = Path(path.lstrip("/"))
        # The enclosing cgroups count too: SLURM sets its limit a few levels up.
        for level in (innermost, *innermost.parents):
            memory = _read_cgroup(_CGROUPS / layout.folder / level, layout)
            if memory is not None:
                yield memory


def _read_cgroup(folder: Path, layout: _CgroupLayout) -> _CgroupMemory | None:
    """Return a cgroup's limit and usage, or None if it is hidden from a container or its limit is "max"."""
    try:
        limit = int((folder / layout.limit_file).read_text())
        usage = int((folder / layout.usage_file).read_text())
        statistics = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
    except (OSError, ValueError):
        return None
    file_cache = sum(int(statistics.get(name, 0)) for name in layout.file_cache_entries)
    return _CgroupMemory(limit, usage - file_cache)


def release_freed_memory() -> None:
    """Have glibc give back what is free. Batches of ever new shapes leave holes that it cannot reuse."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
