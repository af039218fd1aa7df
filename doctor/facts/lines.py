"""Turns call stacks into a finding's location and related lines."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from typing import NamedTuple, TypeVar

from ..agent.protocol.base import Frame, Site
from .finding import Finding, Location, Related, Role

T = TypeVar("T")
MOST_RELATED = 8


class Step(NamedTuple):
    site: Site
    note: str
    role: Role


def made(site: Site, note: str = "made here") -> Step:
    """Where the fault's subject came to be."""
    return Step(site, note, "made")


def moved(site: Site, note: str) -> Step:
    """Where it reached a device."""
    return Step(site, note, "moved")


def used(site: Site, note: str = "used here") -> Step:
    """Where it was called, read or met."""
    return Step(site, note, "used")


def located(finding: Finding, *steps: Step) -> Finding:
    """The first site that has a line is the location, unless a later one is the user's own."""
    blamed = [(step, frame) for step in steps if (frame := step.site.blamed)]
    if not blamed:
        return finding
    main = next((pair for pair in blamed if pair[1].user), blamed[0])
    lines: dict[tuple[str, int], Related] = {}

    def add(frame: Frame, note: str, role: Role | None) -> None:
        lines.setdefault((frame.file, frame.line), Related(frame.file, frame.line, note, role))

    for step, frame in (main, *blamed):
        add(frame, step.note, step.role)
        add(step.site.frames[0], step.note, step.role)
    for step, _ in (main, *blamed):
        for frame in step.site.by_package:
            add(frame, f"through {frame.package}", None)
    for frame in [frame for frame in main[0].site.frames if frame.user][1:3]:
        add(frame, "called from here", "caller")
    at, *related = lines.values()
    return replace(
        finding, location=Location(at.file, at.line), related=tuple(related[:MOST_RELATED])
    )


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """In the order in which each key first comes."""
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())
