"""How many cores this process may use."""

from __future__ import annotations

import math
import os
from contextlib import suppress


def allowed_cores() -> set[int]:
    """The cores that this process may run on."""
    has_affinity = hasattr(os, "sched_getaffinity")
    return os.sched_getaffinity(0) if has_affinity else set(range(os.cpu_count() or 1))


def default_threads(cores: float, processes: int = 1) -> int:
    """OMP_NUM_THREADS if it is set; else that many cores, within a share of any CPU quota."""
    if (requested := os.environ.get("OMP_NUM_THREADS", "")).isdigit():
        return max(int(requested), 1)
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # cgroup 2 and 1
        with suppress(OSError, ValueError):
            quota, period = (
                int(word) for name in files for word in _words(f"/sys/fs/cgroup/{name}")
            )
            if quota > 0:
                cores = min(cores, math.ceil(quota / period) / processes)
    return max(int(cores + 1e-6), 1)


def _words(path: str) -> list[str]:
    with open(path) as file:
        return file.read().split()
