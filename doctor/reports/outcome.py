"""Verdicts as people read them: the closing line, and several targets side by side."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from ..facts import Finding, Report, Target, TargetReport
from ..facts.finding import worst_first
from ..facts.wording import PHASE_NAMES, counted

LET_THROUGH = "errors found"
_STOPS = {
    "program": "the program failed by itself",
    "input": "the program lacks an input",
    "timeout": "the program ran out of time",
    "tool": "the program was stopped by torchdoctor",
}


def _tally(findings: Iterable[Finding]) -> str:
    counts = Counter(finding.severity for finding in worst_first(findings))
    return ", ".join(counted(count, severity) for severity, count in counts.items())


def standing(judged: Report | TargetReport) -> str:
    """The verdict for people, to whom errors that --fail-on lets through are no pass."""
    parts = judged.targets if isinstance(judged, Report) else (judged,)
    has_errors = any(finding.severity == "error" for part in parts for finding in part.findings)
    return LET_THROUGH if judged.verdict == "pass" and has_errors else judged.verdict


def described(target: Target) -> str:
    """As in: virtual mps with torch 2.5.1."""
    name = f"virtual {target.name}" if target.virtual else target.name
    return f"{name} with torch {target.torch.version}" if target.torch else name


def outcome(report: Report, only: TargetReport | None = None) -> str:
    """Of the whole report, or of one of its targets."""
    parts, word = (only,) if only else report.targets, standing(only or report)
    found = _tally(finding for part in parts for finding in part.findings) or "no findings"
    names = [part.target.name for part in parts if standing(part) == word]
    where = f"{len(names)} of {len(parts)} targets ({', '.join(names)})"
    if len(parts) == 1:
        where = described(parts[0].target)
    if word != LET_THROUGH:
        return "; ".join([f"{word} on {where}: {found}", *_reservations(parts)])
    effect = "fails on none" if report.exit_code else "keeps the exit code at 0"
    return f"{found} on {where}; --fail-on never {effect}"


def _reservations(parts: Sequence[TargetReport]) -> Iterator[str]:
    yield from dict.fromkeys(_STOPS[part.stopped.stopped] for part in parts if part.stopped)
    missed = (phase for part in parts if part.trace for phase in part.trace.unreached)
    if names := [PHASE_NAMES[phase] for phase in dict.fromkeys(missed)]:
        yield f"{' and '.join(names)} not reached"


def matrix_rows(report: Report) -> list[tuple[str, ...]]:
    """A heading, a row for each rule that found something (the worst first), and the verdicts."""
    parts = report.targets
    rules = dict.fromkeys(f.rule for f in worst_first(f for part in parts for f in part.findings))
    rows = [(rule, *(_cell(part, rule) for part in parts)) for rule in rules]
    builds = [part.target.torch for part in parts]
    if any(build != report.environment.torch for build in builds):
        rows.append(("torch", *(build.version if build else "none" for build in builds)))
    names = (part.target.name for part in parts)
    return [("rule", *names), *rows, ("verdict", *map(standing, parts))]


def _cell(part: TargetReport, rule: str) -> str:
    if found := _tally(finding for finding in part.findings if finding.rule == rule):
        return found
    skips = [skip for skip in part.skipped if skip.rule == rule]
    if skips and not any(skip.applies for skip in skips):
        return "n/a"
    return "ok" if rule in part.checked and not skips else "not checked"
