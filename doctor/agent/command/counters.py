"""Lets a loop's last turn stand for all the turns that are left out.

A test such as `step % 500 == 0` or `epoch >= 30` is answered as it will be later, provided that
the counter would get there. The counter's own value is never changed.
"""

from __future__ import annotations

import operator
from typing import Any, Callable

from .loop import Loop

_FURTHEST = 10**7  # turns. A bound beyond it is a way of saying never.
_Order = Callable[[int, int], bool]


class Counter:
    """One expression, as the turns of the loops around it move it."""

    def __init__(self, value: int, innermost: Loop, tick: int) -> None:
        self.first = self.value = value
        self.tick, self._turn = tick, (innermost.began, innermost.turns)
        self.end = float("inf")  # at which a test of it leaves the loop
        self.passed: set[tuple[_Order, int]] = set()  # thresholds, which stay behind it
        # For a turn of each loop; 0 where it is erratic.
        self._strides: dict[tuple[str, int], float] = {}
        self._sure: set[tuple[str, int]] = set()

    def observe(self, value: int, innermost: Loop, tick: int) -> None:
        """Only the first look in a turn counts, since the turn may go on to increase it."""
        loops = innermost.outwards()
        mover = next((loop for loop in loops if loop.began <= self.tick < loop.turn_began), None)
        if mover is None:
            return
        turns = mover.turns - self._turn[1] if mover.began == self._turn[0] else 1
        change, self.value = (value - self.value) / turns, value
        self.tick, self._turn = tick, (innermost.began, innermost.turns)
        if change < 0:
            self.first = value
            self.passed.clear()
        if change:
            before = self._strides.get(mover.place)
            if change <= 1 or change == before:
                self._sure.add(mover.place)
            is_steady = change > 0 and (before in (None, change) or mover is not innermost)
            self._strides[mover.place] = change if is_steady else 0

    def movers(self, innermost: Loop) -> list[Loop]:
        """The loop that counts it up, and those around it that do not start it anew."""
        movers: list[Loop] = []
        for loop in innermost.outwards():
            if self._strides.get(loop.place) and (movers or loop.place in self._sure):
                movers.append(loop)
            elif movers:
                break
        return movers

    def stride(self, movers: list[Loop]) -> float:
        return self._strides[movers[0].place]

    def last(self, movers: list[Loop], now: int) -> float:
        """Its highest value at this point of a turn, had nothing been cut."""
        turns = 1.0
        for loop in movers:
            turns *= loop.length
        in_this_loop = self.value + self.stride(movers) * min(movers[0].remaining, _FURTHEST)
        in_all = self.first + self.stride(movers) * (min(turns, _FURTHEST) - 1)
        return min(max(in_this_loop, in_all if len(movers) > 1 else 0) + now - self.value, self.end)


class Count(int):
    """A counter's value, for the one test that it is about to meet."""

    counter: Counter
    movers: list[Loop]
    role: str  # a branch, a while's test, an exit, or a finale: an exit that does more
    on_bend: Callable[[], None]

    def __mod__(self, period: Any) -> Any:
        rest = int(self) % period
        period = _whole(period)
        if type(period) is not int or period <= 0 or not self._stands_for_all():
            return rest
        remainder = _Remainder(rest)
        remainder.count, remainder.period = self, period
        return remainder

    def comes_to(self, value: int) -> bool:
        if comes := value <= self.counter.last(self.movers, int(self)):
            self.on_bend()
        return comes

    def _stands_for_all(self) -> bool:
        """In a closing turn of an outer loop, one turn of the inner loop does."""
        own = self.movers[0]
        closing = (loop for loop in self.movers if loop.closing == 1)
        return any(c.bent.setdefault(own.place, own.turn_began) == own.turn_began for c in closing)

    def _compare(self, order: _Order, bound: Any) -> Any:
        bound = _whole(bound)
        if type(bound) is not int:
            return order(int(self), bound) if isinstance(bound, int) else NotImplemented
        now, counter, loop = order(int(self), bound), self.counter, self.movers[0]
        turning = bound + (order in (operator.gt, operator.le))
        if turning <= int(self):
            return now
        if self.role == "branch":
            is_due = (order, bound) in counter.passed or (
                self._stands_for_all() and self.comes_to(turning)
            )
            if is_due and order not in (operator.eq, operator.ne):
                counter.passed.add((order, bound))
            return now != is_due
        counter.end = min(counter.end, turning)
        turns = (turning - int(self)) // counter.stride(self.movers) - (self.role == "while")
        loop.limit = min(loop.limit, loop.turns + turns)
        if self.role == "finale" and turning <= counter.last(self.movers, int(self)):
            loop.has_finale = True
            return now != (loop.closing == 2 and self.comes_to(turning))
        return now

    def __eq__(self, bound: object) -> Any:
        return self._compare(operator.eq, bound)

    def __ne__(self, bound: object) -> Any:
        return self._compare(operator.ne, bound)

    def __lt__(self, bound: Any) -> Any:
        return self._compare(operator.lt, bound)

    def __le__(self, bound: Any) -> Any:
        return self._compare(operator.le, bound)

    def __gt__(self, bound: Any) -> Any:
        return self._compare(operator.gt, bound)

    def __ge__(self, bound: Any) -> Any:
        return self._compare(operator.ge, bound)

    __hash__ = int.__hash__


class _Remainder(int):
    count: Count
    period: int

    def __eq__(self, wanted: object) -> Any:
        if type(wanted) is not int or not 0 <= wanted < self.period or wanted == int(self):
            return int(self) == wanted
        return self.count.comes_to(int(self.count) + (wanted - int(self)) % self.period)

    def __ne__(self, wanted: object) -> Any:
        return not self == wanted if type(wanted) is int else int(self) != wanted

    def __bool__(self) -> bool:
        return bool(self != 0)

    __hash__ = int.__hash__


def _whole(number: Any) -> Any:
    """People write 5e3."""
    return int(number) if type(number) is float and number.is_integer() else number
