"""What MPS refuses or gets wrong although the op exists, and the macOS that it needs."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from packaging.version import Version

from . import table


class Limit(NamedTuple):
    id: str
    rule: str
    effect: str  # error, warning, wrong_result or cpu_fallback
    message: str
    torch: Sequence[str | None]
    verified: bool
    macos_below: str | None = None
    ops: Sequence[str] = ()
    condition: str | None = None
    dtypes: Sequence[str] = ()
    instead: str | None = None  # a dtype that works
    advice: str | None = None
    permanent: bool = False
    sized: bool = False  # depends on the size of the input
    rare: bool = False  # most programs that meet the condition are healthy
    fixed_in: str | None = None  # where the release after the range is not known to be fixed

    def holds(self, minor: Version, macos: Version | None) -> bool:
        """No macOS means the newest."""
        if self.macos_below and (macos is None or macos >= Version(self.macos_below)):
            return False
        return _within(minor, self.torch)


@cache
def limits(rule: str | None = None) -> list[Limit]:
    """Those of one rule, or all."""
    return [
        Limit(**{key: value for key, value in row.items() if key in Limit._fields})
        for row in table("mps_limits")["limits"]
        if rule in (None, row["rule"])
    ]


@cache
def in_force(minor: Version, macos: Version | None) -> list[Limit]:
    """The rows that hold for this release of torch, on this macOS."""
    return [limit for limit in limits() if limit.holds(minor, macos)]


def minimum_macos(minor: Version) -> Version | None:
    """The oldest on which this release of torch opens MPS."""
    rows = table("mps_limits")["minimum_macos"]
    return next((Version(row["macos"]) for row in rows if _within(minor, row["torch"])), None)


def _within(minor: Version, span: Sequence[str | None]) -> bool:
    first, last = span
    return Version(first or "0") <= minor and (last is None or minor <= Version(last))
