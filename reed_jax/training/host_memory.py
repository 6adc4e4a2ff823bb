"""The memory that this process may use on its host, within any limit that is set on it."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil

MEMBERSHIPS, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# Addresses that compiling and running will reserve and never fill: threads' stacks and arenas.
_RESERVED_BYTES = 0.3e9


def host_memory() -> float:
    """Bytes, including those that the process holds already."""
    held = psutil.Process().memory_info()
    limits = [psutil.virtual_memory().available + held.rss, *_group_limits(held.rss)]
    if sys.platform != "win32":
        import resource

        addresses = resource.getrlimit(resource.RLIMIT_AS)[0]  # `ulimit -v`
        if addresses != resource.RLIM_INFINITY:
            limits.append(addresses - (held.vms - held.rss) - _RESERVED_BYTES)
        if (data := resource.getrlimit(resource.RLIMIT_DATA)[0]) != resource.RLIM_INFINITY:
            limits.append(data)
    return max(min(limits), 0)


def _groups() -> Iterator[tuple[Path, str, str]]:
    """Each control group around this process, its limit's file, and its word for memory in use."""
    lines = MEMBERSHIPS.read_text().splitlines() if MEMBERSHIPS.exists() else []
    for _, controllers, name in (line.split(":", 2) for line in lines):
        group = PurePosixPath(name.lstrip("/"))
        for level in (group, *group.parents):
            if not controllers:
                yield GROUPS / level, "memory.max", "anon"
            elif "memory" in controllers.split(","):  # version 1
                yield GROUPS / "memory" / level, "memory.limit_in_bytes", "total_rss"


def _group_limits(own: int) -> Iterator[int]:
    """Each limit, less what the group's other processes hold. Cached files can be dropped."""
    for folder, limit_file, in_use in _groups():
        with contextlib.suppress(OSError, ValueError):  # it is out of sight, or its limit is "max"
            limit = int((folder / limit_file).read_text())
            yield limit
            counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
            yield limit - (int(counts.get(in_use, 0)) - own)
