"""What the rules about a rehearsal do alike."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from torchdoctor.facts import Finding, Fix, Incident, Severity, Site
from torchdoctor.facts.finding import as_fixes
from torchdoctor.facts.lines import Step, grouped, located

_Seen = TypeVar("_Seen", bound=Incident)
_CATCH_ALL = {"Exception", "BaseException"}


def raised(finding: Finding, exceptions: str, *steps: Step) -> Finding:
    """As `located`, for a fault that raises one of these at its first step that made nothing.

    Code that catches the error has a path of its own, which the rehearsal need not have taken.
    """
    frame = next(step.site for step in steps if step.role != "made").innermost
    caught = {*exceptions.split(), *_CATCH_ALL}.intersection(frame.caught if frame else ())
    if caught and finding.severity == "error":
        doubt = "A try block catches the error. Check that its handler does what you want."
        finding = finding.adding(doubt).doubted()
    return located(finding, *steps)


def line_of(*sites: Site) -> Hashable:
    """What makes two events one finding: the line to change, and the library that it leads to."""
    known = [(frame, site.frames[0].package) for site in sites if (frame := site.blamed)]
    chosen = next((pair for pair in known if pair[0].user), known[0] if known else None)
    return chosen and (chosen[0].file, chosen[0].line, chosen[0].cell, chosen[1])


def distinct(incidents: Iterable[_Seen], by_cause: bool = False) -> list[_Seen]:
    """One for each line. Every step, rank and worker reports the same ones."""

    def line(incident: Incident) -> Hashable:
        return line_of(incident.made, incident.site) if by_cause else line_of(incident.site)

    return [first for first, *_ in grouped(incidents, line)]


def error(rule: str, message: str, *fixes: Fix | str | None, **evidence: Any) -> Finding:
    """One whose claim is that a line raises. A plain text is a fix of the kind advice."""
    found = Finding(rule, "error", "observed", message, fixes=as_fixes(fixes), raises=True)
    return found.adding(**evidence)


def derived(rule: str, message: str, *fixes: Fix | str | None, **evidence: Any) -> Finding:
    """The same, where a table says so."""
    return replace(error(rule, message, *fixes, **evidence), confidence="derived")


def fault(
    rule: str, message: str, *fixes: Fix | str | None, of: str | None = None, **evidence: Any
) -> Finding:
    """An error that was seen on the machine. `of` is the package to change."""
    found = error(rule, message, *fixes, **evidence)
    return replace(found, raises=False, packages=(of,) if of else ())


def misfit(
    rule: str, severity: Severity, message: str, versions: Mapping[str, object], *fixes: Fix
) -> Finding:
    """Of packages that do not suit each other or the machine, the one that breaks first."""
    evidence = {"packages": {name: str(version) for name, version in versions.items()}}
    return Finding(
        rule, severity, "derived", message, evidence=evidence, fixes=fixes, packages=tuple(versions)
    )


def observed_error(rule: str, message: str, incident: Incident, *fixes: Fix | str) -> Finding:
    """With the incident as its evidence."""
    return replace(error(rule, message, *fixes), evidence=incident.evidence)
