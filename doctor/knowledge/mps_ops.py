"""Which ops MPS has, by torch release."""

from collections.abc import Iterator
from functools import cache

from packaging.version import Version

from ..facts import TorchBuild
from . import table
from .torch_sources import ABSENT, FALLBACK, MISSING, NATIVE, PYTHON


@cache
def versions() -> list[Version]:
    """The table's releases, oldest first."""
    return [Version(minor) for minor in table("mps_ops")["versions"]]


def status(name: str, build: TorchBuild) -> str:
    """One of the characters in torch_sources. The build must not predate the table."""
    row = table("mps_ops")["ops"].get(name)
    known: str = row[versions().index(min(build.minor, versions()[-1]))] if row else ABSENT
    if build.mps_ops is None:
        return known
    own = build.mps_ops.get(name, ABSENT)
    # A release's YAML does not list fallbacks, so the last known ones are carried forward.
    return known if own == MISSING and known in (FALLBACK, PYTHON) else own


def is_off_the_path(call: str, op: str, build: TorchBuild) -> bool:
    """Whether this release computes the call without an op that newer ones use for it."""
    return any(
        (row["call"], row["op"]) == (call, op) and build.minor <= Version(row["until"])
        for row in table("mps_paths")["unreached"]
    )


def overloads(base: str) -> list[str]:
    """The full names, such as add.Tensor, of an op in any release."""
    return _overloads().get(base, [])


def error_name(name: str) -> str:
    """The name that torch's own error gives: a structured op's delegate."""
    delegate: str = table("mps_ops")["delegates"].get(name, name)
    return delegate


def first_native(name: str, after: Version) -> Version | None:
    """The first release after this one with a kernel of MPS's own."""
    return next((v for v, code in _history(name) if v > after and code == NATIVE), None)


def first_release_with(base: str) -> Version | None:
    """In which torch has the op at all, on any device."""
    seen = [v for name in overloads(base) for v, code in _history(name) if code != ABSENT]
    return min(seen, default=None)


def linear_double_backward_from() -> Version:
    """The first release in which MPS can differentiate linear's backward."""
    return Version(table("mps_ops")["linear_double_backward_from"])


def _history(name: str) -> Iterator[tuple[Version, str]]:
    return zip(versions(), table("mps_ops")["ops"].get(name, ""), strict=False)


@cache
def _overloads() -> dict[str, list[str]]:
    grouped: dict[str, list[str]] = {}
    for name in table("mps_ops")["ops"]:
        grouped.setdefault(name.partition(".")[0], []).append(name)
    return grouped
