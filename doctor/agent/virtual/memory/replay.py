"""Replays a timeline as it was, and as it would be with another batch, dtype or checkpointing."""

from __future__ import annotations

import collections
from typing import Iterable

from ...protocol.base import NOWHERE, Site
from ...protocol.observed import MemoryUse
from .blocks import ROLES, Timeline


class Peaks:
    """Of one device, over all the timelines so far."""

    def __init__(self) -> None:
        self._split = dict.fromkeys(ROLES, 0)
        self._site: Site = NOWHERE
        self._moments: list[tuple[int, int]] = []
        self._in_bfloat16 = self._checkpointed = 0

    def use(self, device: str, batch: int | None, layer_kind: str | None) -> MemoryUse:
        return MemoryUse(
            device,
            **self._split,
            site=self._site,
            batch=batch,
            moments=tuple(self._moments),
            in_bfloat16=self._in_bfloat16,
            checkpointed=self._checkpointed,
            layer_kind=layer_kind,
        )

    def extend(self, timeline: Timeline) -> None:
        lasting = [(block, size) for block, size in timeline if block.lasting and size > 0]
        timeline = lasting + [entry for entry in timeline if not entry[0].lasting]
        split, peak = dict.fromkeys(ROLES, 0), sum(self._split.values())
        total = scaling = halved = 0
        most_scaling = dict(self._moments)  # by the bytes that do not scale
        for block, change in timeline:
            split[block.role] += change
            total += change
            scaling += change if block.scales else 0
            halved += change // 2 if block.is_float32 else change
            if change < 0:
                continue
            if total > peak:
                peak, self._split, self._site = total, dict(split), block.site
            if halved > self._in_bfloat16:
                self._in_bfloat16 = halved
            if scaling > most_scaling.get(total - scaling, -1):
                most_scaling[total - scaling] = scaling
        self._moments = hull(most_scaling.items())
        self._checkpointed = max(self._checkpointed, _peak_with_checkpoints(timeline))


def hull(moments: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """The (fixed, scaling) pairs that are the peak at some batch size."""
    kept: list[tuple[int, int]] = []
    for fixed, scaling in sorted(moments, reverse=True):
        if kept and scaling <= kept[-1][1]:
            continue
        while len(kept) > 1:
            (f0, s0), (f1, s1) = kept[-2:]
            if (f1 - f0) * (scaling - s0) > (fixed - f0) * (s1 - s0):
                break
            kept.pop()
        kept.append((fixed, scaling))
    return kept


def _peak_with_checkpoints(timeline: Timeline) -> int:
    """Only the layer that is running holds its own tensors. Each layer keeps its inputs."""
    own: collections.Counter[object] = collections.Counter()
    kept: collections.Counter[object] = collections.Counter()
    running = None
    shared = peak = 0
    for block, change in timeline:
        if block.layer is not None:
            running = block.layer
            own[running] += change
            if not own[running]:
                shared -= kept.pop(running, 0)
        elif change < 0 and own[block.feeds]:
            kept[block.feeds] -= change
        else:
            shared += change
            if change > 0 and not block.in_backward:
                running = None
        peak = max(peak, shared + own[running])
    return peak
