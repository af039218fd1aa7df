"""Keeps one step's allocations, and folds them into the peaks when the step ends."""

from __future__ import annotations

import collections
from typing import Collection

from ...events import Events
from ...protocol.base import NOWHERE, Site
from .blocks import Block, Timeline
from .replay import Peaks

_LONGEST_TIMELINE = 200_000  # of a program that takes no steps
_LEAST = 512  # the allocator hands out multiples of this


class Level:
    """The bytes on one device, as a program can ask for them."""

    now = peak = since_emptied = gained = 0


class Ledger:
    def __init__(self, events: Events, home: str) -> None:
        self._events = events
        self._live: dict[Block, None] = {}
        self._timeline: Timeline = []
        self._peaks = {home: Peaks()}
        self._told: dict[str, object] = {}
        self._levels: dict[str, Level] = collections.defaultdict(Level)
        self._levelled = 0  # entries of the timeline
        self.batch: int | None = None
        self.layer_kind: str | None = None

    @property
    def live(self) -> list[Block]:
        return list(self._live)

    def open(self, device: str, size: int, site: Site = NOWHERE) -> Block:
        if len(self._timeline) > _LONGEST_TIMELINE + len(self._live):
            self.settle()
        block = Block(device, site)
        self._live[block] = None
        self.resize(block, size)
        return block

    def resize(self, block: Block, size: int) -> None:
        if size != block.size:
            self._timeline.append((block, size - block.size))
            block.size = size

    def close(self, block: Block) -> None:
        self._live.pop(block, None)
        self.resize(block, 0)

    def restart(self) -> Timeline:
        """Drops what has come and gone since the last settling."""
        self._update_levels()
        ended, self._timeline = self._timeline, [(block, block.size) for block in self.live]
        self._levelled = len(self._timeline)
        return ended

    def level(self, device: str) -> Level:
        self._update_levels()
        return self._levels[device]

    def _update_levels(self) -> None:
        """Only when asked, since whether a block counts is learnt after it is opened."""
        entries = self._timeline[self._levelled :]
        self._levelled += len(entries)
        for block, change in entries:
            if block.counted or block.in_level:
                before, block.in_level = block.in_level, block.in_level + change
                level, gain = (
                    self._levels[block.device],
                    _rounded(block.in_level) - _rounded(before),
                )
                level.now += gain
                if gain > 0:
                    level.gained += gain
                    level.peak = max(level.peak, level.now)
                    level.since_emptied = max(level.since_emptied, level.now)

    def count_only(self, kept: Collection[Block | None]) -> None:
        """Starts afresh, as if nothing else had ever been on a device."""
        for block in self._live:
            block.counted = block.counted and block in kept
        self.restart()
        self._peaks, self._told = {device: Peaks() for device in list(self._peaks)[:1]}, {}

    def settle(self) -> None:
        """Tells at once, since a process may be killed before it can sum up."""
        by_device: dict[str, Timeline] = {}
        for entry in self.restart():
            if entry[0].counted:
                by_device.setdefault(entry[0].device, []).append(entry)
        for device, timeline in by_device.items():
            self._peaks.setdefault(device, Peaks()).extend(timeline)
        for device, peaks in self._peaks.items():
            use = peaks.use(device, self.batch, self.layer_kind)
            if self._told.get(device) != use:
                self._told[device] = use
                self._events.emit(use)


def _rounded(size: int) -> int:
    return -(-max(size, 0) // _LEAST) * _LEAST
