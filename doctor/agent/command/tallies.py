"""Credits a program's lists and sums with the turns that were left out.

Each of those counts as the turn before it did. So `len(losses) == epochs` holds, as does
`seen == len(dataset)`. It is for a program that has tripped over a plain cut.
"""

from __future__ import annotations

import collections
import time
from typing import Any, Iterator

_MOST_ITEMS = 5 * 10**6  # that one list is given
_SECONDS_TO_SKIP = 10


class Tallies:
    """Of one loop."""

    def __init__(self) -> None:
        self.sums: collections.Counter[int] = collections.Counter()  # by statement, in this turn
        self.owed: dict[int, Any] = {}
        self._lists: dict[int, tuple[list[Any], int]] = {}  # with their lengths as the turn began
        self._lists_before: set[int] = set()

    def grows(self, items: list[Any]) -> None:
        self._lists.setdefault(id(items), (items, len(items)))

    def next_turn(self) -> None:
        self._lists_before, self._lists = set(self._lists), {}
        self.sums.clear()

    def credit(self, turns: int) -> None:
        """After a turn. A list that is new in it, or grew in no earlier one, is left alone."""
        self.owed = {statement: total * turns for statement, total in self.sums.items()}
        for items, length in self._lists.values():
            if id(items) in self._lists_before and (len(items) - length) * turns <= _MOST_ITEMS:
                items.extend(items[length:] * turns)


def skip_to_last(source: Any, items: Iterator[Any], remaining: int) -> list[Any]:
    """The last item, or the latest one in reach. It is empty where there is none."""
    if isinstance(source, range):
        return [source[-1]]
    last: list[Any] = []
    deadline = time.monotonic() + _SECONDS_TO_SKIP
    for _, item in zip(range(remaining), items):
        last = [item]
        if time.monotonic() > deadline:
            break
    return last
