"""How much more memory this machine can give, within a container's limit too."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

# For cgroup v2 and v1: the limit, the use, and the part of that use that the kernel can drop.
_V2 = ("memory.max", "memory.current", ("inactive_file", "active_file"))
_V1 = (
    "memory.limit_in_bytes",
    "memory.usage_in_bytes",
    ("total_inactive_file", "total_active_file"),
)
_LEAST_SPARE, _MOST_SPARE, _SPARE_SHARE = 128 * 2**20, 1536 * 2**20, 0.08


class Headroom(NamedTuple):
    available: int
    total: int

    @property
    def spare(self) -> int:
        """What must stay free: a process can take this much between two looks at it."""
        return min(max(int(self.total * _SPARE_SHARE), _LEAST_SPARE), _MOST_SPARE)


class Gauge:
    def __init__(self, root: Path = Path("/")) -> None:
        machine = psutil.virtual_memory().total
        self._limits = [limit for limit in _cgroup_limits(root) if limit[0] < machine]

    def read(self) -> Headroom:
        """The tightest of the machine's memory and its cgroups' limits."""
        machine = psutil.virtual_memory()
        rooms = [Headroom(machine.available, machine.total)]
        for limit, usage, droppable in self._limits:
            used = _number(usage)
            if used is not None:
                words = _text(usage.with_name("memory.stat")).split()
                stats = dict(zip(words[::2], words[1::2], strict=False))
                cached = sum(int(stats.get(name, 0)) for name in droppable)
                rooms.append(Headroom(limit - used + cached, limit))
        return min(rooms, key=lambda room: room.available - room.spare)


def _cgroup_limits(root: Path) -> Iterator[tuple[int, Path, tuple[str, ...]]]:
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        limit, usage, droppable = _V1 if controllers else _V2
        mount, inner = root / "sys/fs/cgroup" / controllers, Path(group.lstrip("/"))
        # A parent's limit holds too, and a container sees its own group as the top one.
        for folder in (mount / part for part in (inner, *inner.parents)):
            if size := _number(folder / limit):
                yield size, folder / usage, droppable


def _number(path: Path) -> int | None:
    text = _text(path).strip()
    return int(text) if text.isdigit() else None


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""
