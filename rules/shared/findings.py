"""What the rules about a rehearsal do alike."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any, TypeVar

from torchdoctor.facts import Confidence, Finding, Fix, Incident, Site
from torchdoctor.facts.lines import grouped

_Seen = TypeVar("_Seen", bound=Incident)
_CATCHES_ALL = {"Exception", "BaseException"}


def unless_caught(finding: Finding, site: Site, *exceptions: str) -> Finding:
    """Code that catches the error has a path of its own, which the rehearsal did not take."""
    caught = set(site.innermost.caught if site.innermost else ())
    if finding.severity != "error" or not caught & {*exceptions, *_CATCHES_ALL}:
        return finding
    return finding.doubted(
        f"{finding.message} A try block catches the error; its handler was not rehearsed."
    )


def line_of(*sites: Site) -> Hashable:
    """What makes two events one finding: the line to change, and the library that it leads to."""
    known = [(frame, site.frames[0].package) for site in sites if (frame := site.blamed)]
    chosen = next((pair for pair in known if pair[0].user), known[0] if known else None)
    return chosen and (chosen[0].file, chosen[0].line, chosen[1])


def distinct(incidents: Iterable[_Seen], by_cause: bool = False) -> list[_Seen]:
    """One for each line. Every step, rank and worker reports the same ones."""

    def line(incident: Incident) -> Hashable:
        return line_of(incident.made, incident.site) if by_cause else line_of(incident.site)

    return [first for first, *_ in grouped(incidents, line)]


def error(
    rule: str,
    message: str,
    *fixes: Fix | str | None,
    confidence: Confidence = "observed",
    **evidence: Any,
) -> Finding:
    """One whose claim is that a line raises. A plain text is a fix of the kind advice."""
    return Finding(
        rule, "error", confidence, message, evidence=evidence, fixes=as_fixes(fixes), raises=True
    )


def as_fixes(fixes: Iterable[Fix | str | None]) -> tuple[Fix, ...]:
    """A plain text is advice, and None is left out."""
    return tuple(Fix("advice", fix) if isinstance(fix, str) else fix for fix in fixes if fix)


def observed_error(rule: str, message: str, incident: Incident, *fixes: Fix | str) -> Finding:
    """With the incident as its evidence."""
    return replace(error(rule, message, *fixes), evidence=incident.evidence)
