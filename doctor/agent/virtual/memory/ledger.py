"""Keeps one step's allocations, and folds them into the peaks when the step ends."""

from __future__ import annotations

from ...events import Events
from ...protocol.base import NOWHERE, Site
from .blocks import Block, Timeline
from .replay import Peaks

_LONGEST_TIMELINE = 200_000  # of a program that takes no steps


class Ledger:
    def __init__(self, events: Events, home: str) -> None:
        self._events = events
        self._live: dict[Block, None] = {}
        self._timeline: Timeline = []
        self._peaks = {home: Peaks()}
        self._told: dict[str, object] = {}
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
        ended, self._timeline = self._timeline, [(block, block.size) for block in self.live]
        return ended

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
