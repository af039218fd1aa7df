"""Turns call stacks into a finding's location and related lines."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from typing import TypeVar

from torchdoctor.facts import Finding, Fix, Incident, Location, Related, Site

T = TypeVar("T")
_Seen = TypeVar("_Seen", bound=Incident)
_MOST_RELATED = 8
_CATCHES_ALL = {"Exception", "BaseException"}


def located(finding: Finding, *steps: tuple[Site, str]) -> Finding:
    """The first site that has a line is the location, unless a later one is the user's own."""
    blamed = [(site, note, frame) for site, note in steps if (frame := site.blamed)]
    if not blamed:
        return finding
    main = next((step for step in blamed if step[2].user), blamed[0])
    location = Location(main[2].file, main[2].line)
    lines = {(location.file, location.line): ""}
    for site, note, frame in (main, *blamed):
        lines.setdefault((frame.file, frame.line), note)
        lines.setdefault((site.frames[0].file, site.frames[0].line), note)
    for site, _, _ in (main, *blamed):
        for frame in site.by_package:
            lines.setdefault((frame.file, frame.line), f"through {frame.package}")
    callers = [frame for frame in main[0].frames if frame.user]
    for frame in callers[1:3]:
        lines.setdefault((frame.file, frame.line), "called from here")
    related = [Related(file, line, note) for (file, line), note in lines.items()][1:]
    return replace(finding, location=location, related=tuple(related[:_MOST_RELATED]))


def unless_caught(finding: Finding, site: Site, *exceptions: str) -> Finding:
    """Code that catches the error has a path of its own, which the rehearsal did not take."""
    caught = set(site.innermost.caught if site.innermost else ())
    if finding.severity != "error" or not caught & {*exceptions, *_CATCHES_ALL}:
        return finding
    message = f"{finding.message} A try block catches the error; its handler was not rehearsed."
    return replace(finding, severity="warning", confidence="suspected", message=message)


def line_of(*sites: Site) -> Hashable:
    """What makes two events one finding: the line to change, and the library that it leads to."""
    known = [(frame, site.frames[0].package) for site in sites if (frame := site.blamed)]
    chosen = next((pair for pair in known if pair[0].user), known[0] if known else None)
    return chosen and (chosen[0].file, chosen[0].line, chosen[1])


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def distinct(incidents: Iterable[_Seen], by_cause: bool = False) -> list[_Seen]:
    """One for each line. Every step, rank and worker reports the same ones."""

    def line(incident: Incident) -> Hashable:
        return line_of(incident.made, incident.site) if by_cause else line_of(incident.site)

    return [first for first, *_ in grouped(incidents, line)]


def observed_error(rule: str, message: str, incident: Incident, *advice: str) -> Finding:
    fixes = tuple(Fix("advice", text) for text in advice)
    return Finding(
        rule, "error", "observed", message, evidence=incident.evidence, fixes=fixes, raises=True
    )
