"""The allocator's statistics, read from the ledger."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..state import State

_SEGMENT = 2 * 2**20  # the least that the allocator reserves
_BYTES = ("allocated_bytes", "active_bytes", "requested_bytes")
_COUNTS = ("allocation", "segment", "active", "inactive_split", "inactive_split_bytes")
_TOTALS = "num_alloc_retries num_ooms num_sync_all_streams num_device_alloc num_device_free"


class Counters:
    """Each method takes a device's index. What is reserved stays so until the cache is emptied."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._most_reserved: dict[int, int] = {}

    def allocated(self, index: int = 0) -> int:
        return self._state.ledger.level(f"{self._state.kind}:{index}").now

    def reserved(self, index: int = 0) -> int:
        needed = self._state.ledger.level(f"{self._state.kind}:{index}").since_emptied
        return -(-needed // _SEGMENT) * _SEGMENT

    def total(self, index: int = 0) -> int:
        spec = self._state.spec
        size = spec.gpus[index].memory_bytes if index < len(spec.gpus) else spec.working_set
        return size or 16 * 2**30

    def free_and_total(self, index: int) -> tuple[int, int]:
        return max(self.total(index) - self.reserved(index), 0), self.total(index)

    def stats(self, index: int) -> dict[str, Any]:
        """As c10's DeviceStats. Only the bytes are counted, and all of them in the large pool."""
        level, reserved = (
            self._state.ledger.level(f"{self._state.kind}:{index}"),
            self.reserved(index),
        )
        most_reserved = max(self._most_reserved.get(index, 0), reserved)
        return {
            **dict.fromkeys(_BYTES, _by_pool(level.now, level.peak, level.gained)),
            **dict.fromkeys(_COUNTS, _by_pool(0, 0, 0)),
            **dict.fromkeys(("oversize_allocations", "oversize_segments"), _stat(0, 0, 0)),
            **dict.fromkeys(_TOTALS.split(), 0),
            "reserved_bytes": _by_pool(reserved, most_reserved, most_reserved),
            "max_split_size": -1,
        }

    def reset_peak(self, index: int) -> None:
        level = self._state.ledger.level(f"{self._state.kind}:{index}")
        level.peak = level.now
        self._most_reserved.pop(index, None)

    def empty_cache(self) -> None:
        for index in range(self._state.count):
            self._most_reserved[index] = max(
                self._most_reserved.get(index, 0), self.reserved(index)
            )
            level = self._state.ledger.level(f"{self._state.kind}:{index}")
            level.since_emptied = level.now


def _stat(now: int, peak: int, gained: int) -> dict[str, int]:
    return {"current": now, "peak": peak, "allocated": gained, "freed": max(gained - now, 0)}


def _by_pool(now: int, peak: int, gained: int) -> dict[str, Any]:
    whole = _stat(now, peak, gained)
    return {"all": whole, "large_pool": whole, "small_pool": _stat(0, 0, 0)}
