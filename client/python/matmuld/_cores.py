"""How many cores this process may keep busy."""

from __future__ import annotations

import contextlib
import functools
import math
import os
from pathlib import Path

_MEMBERSHIP = Path("/proc/self/cgroup")
_MOUNT = Path("/sys/fs/cgroup")


def allowed_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.lru_cache(maxsize=1)
def quota_cores() -> float:
    """The least CPU quota of this process's control groups and their ancestors."""
    least = math.inf
    for line in _MEMBERSHIP.read_text(errors="replace").splitlines() if os.access(_MEMBERSHIP, os.R_OK) else ():
        _, controllers, group = line.split(":", 2)  # version 2 lists no controllers
        if controllers and "cpu" not in controllers.split(","):
            continue
        mount, names = (
            (_MOUNT / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]) if controllers else (_MOUNT, ["cpu.max"])
        )
        own = Path(group.lstrip("/"))
        for folder in own, *own.parents:
            with contextlib.suppress(OSError, ValueError):  # no quota is "max", or -1
                quota_us, period_us = map(int, " ".join((mount / folder / name).read_text() for name in names).split())
                least = min(least, quota_us / period_us if quota_us > 0 else math.inf)
    return least
