"""How much of a device's memory is there for tensors. docs/memory.md gives the sources."""

from typing import NamedTuple

from ..facts import Capacity, MemoryUse, Target, Trace
from .backends import Backend, backend_of

GIB = 2**30


class Fit(NamedTuple):
    """One device's tensors beside its memory."""

    backend: Backend
    use: MemoryUse
    capacity: Capacity | None

    @property
    def allocator(self) -> int:
        """What is allowed for the allocator, on top of the tensors."""
        return int(self.use.peak * self.backend.allocator_share)

    @property
    def working_set(self) -> int | None:
        """The part of the memory that the device may use, where that is not all."""
        return self.backend.working_set(self.capacity.size) if self.capacity else None


def fullest(target: Target, trace: Trace) -> Fit | None:
    """The device whose peak is the largest share of its memory."""

    def share(fit: Fit) -> tuple[float, int]:
        return fit.use.peak / fit.capacity.size if fit.capacity else 0.0, fit.use.peak

    fits = (Fit(backend_of(target), use, _capacity(target, use.device)) for use in trace.memory)
    return max(fits, key=share, default=None)


def shown_size(size: int) -> str:
    """In binary units, to one decimal."""
    for unit, step in (("GiB", GIB), ("MiB", 2**20), ("KiB", 2**10)):
        if size >= step:
            return f"{size / step:.1f} {unit}"
    return f"{size} B"


def _capacity(target: Target, device: str) -> Capacity | None:
    if target.capacity:
        return target.capacity
    index = int(device.partition(":")[2] or 0)
    size = target.gpus[index].memory_bytes if index < len(target.gpus) else None
    return Capacity(size) if size else None
