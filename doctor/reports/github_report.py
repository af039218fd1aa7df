"""Workflow commands, which GitHub Actions shows as annotations."""

from collections.abc import Iterable, Iterator

from ..base.printable import printable
from ..facts import Report
from . import merged, wording
from .repository import Repository

_LEVELS = {"error": "error", "warning": "warning", "note": "notice"}
_IN_MESSAGE = {ord(character): f"%{ord(character):02X}" for character in "%\r\n"}
_IN_PROPERTY = _IN_MESSAGE | {ord(":"): "%3A", ord(","): "%2C"}


def render(report: Report) -> str:
    repository, gaps = Repository(), merged.gaps(report)
    # GitHub shows only a step's first ten errors, and a gap must not be the one that is lost.
    commands = [
        _command("error", "not checked", [wording.not_checked(gap, report)])
        for gap in gaps
        if gap.blocking
    ]
    commands += [_annotation(fault, report, repository) for fault in merged.faults(report)]
    commands.append(_command("notice", report.verdict, _summary(report, gaps)))
    return "".join(commands)


def _annotation(fault: merged.Fault, report: Report, repository: Repository) -> str:
    finding, lines = fault.worst, list(wording.story(fault, report, repository))
    place = repository.line_for(finding) or finding.location
    if finding.location and place != finding.location:
        lines.append(f"At {repository.shown(finding.location.file)}:{finding.location.line}")
    where = {"file": repository.shown(place.file), "line": str(max(place.line, 1))} if place else {}
    return _command(_LEVELS[finding.severity], finding.rule, lines, **where)


def _summary(report: Report, gaps: list[merged.Gap]) -> Iterator[str]:
    yield from wording.overview(report)
    yield from (f"Not checked: {wording.not_checked(g, report)}" for g in gaps if not g.blocking)


def _command(level: str, title: str, lines: Iterable[str], **where: str) -> str:
    properties = ",".join(
        f"{name}={printable(value).translate(_IN_PROPERTY)}"
        for name, value in {**where, "title": f"torchdoctor ({title})"}.items()
    )
    message = wording.publishable("\n".join(lines)).translate(_IN_MESSAGE)
    return f"::{level} {properties}::{message}\n"
