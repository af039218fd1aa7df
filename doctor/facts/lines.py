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
    lines: dict[Hashable, Related] = {}

    def add(frame: Frame, note: str, role: Role | None) -> None:
        note = f"{note} ({in_cell(frame)})" if frame.cell else note
        line = Related(frame.file, frame.line, note, role)
        lines.setdefault((frame.file, frame.line, frame.cell), line)

    for step, frame in (main, *blamed):
        add(frame, step.note, step.role)
        add(step.site.frames[0], step.note, step.role)
    for step, _ in (main, *blamed):
        for frame in step.site.by_package:
            add(frame, f"through {frame.package}", None)
    for frame in [frame for frame in main[0].site.frames if frame.user][1:3]:
        add(frame, "called from here", "caller")
    at, *related = lines.values()
    if cell := main[1].cell:
        finding = replace(finding, message=f"In {in_cell(main[1])}: {finding.message}")
        finding = finding.adding(cell=cell.number, cell_line=cell.line)
    location = Location(at.file, at.line, cell and cell.text)
    return replace(finding, location=location, related=tuple(related[:MOST_RELATED]))


def in_cell(frame: Frame) -> str:
    """Its place as a notebook's user sees it. Empty for any other file."""
    return f"cell {frame.cell.number}, line {frame.cell.line}" if frame.cell else ""


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """In the order in which each key first comes."""
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())
