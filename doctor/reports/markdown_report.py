"""Markdown, for a job summary or a bug report."""

import re
from collections.abc import Iterable, Iterator, Sequence

from ..base.source_lines import source_line
from ..base.version import __version__
from ..facts import Environment, Location, Plan, Related, Report, TargetReport
from . import merged, wording
from .memory_bar import peak
from .outcome import matrix_rows, outcome, standing
from .repository import Repository

# GitHub drops a job summary of more than 1 MiB. Findings leave room for what follows them.
_MOST_BYTES, _MOST_FOR_FINDINGS = 1_000_000, 800_000
_LONGEST_SOURCE_LINE = 200
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "`": "&#96;"}
_MARKUP = re.compile(r"[&<>`\\*\[\]|~#]|(?<![^\W_])_|_(?![^\W_])")
_STARTS_A_BLOCK = re.compile(r"^(\d+(?=[.)](?:\s|$))|(?=[-+=]))")
_WORD = re.compile(r"([^\s`|<>]+)")
# GitHub makes mentions, links, emoji and formulas of these even when escaped, but not in code.
_ACTIVE = re.compile(r"[@$]|://|www\.|(#|GH-)\d|:[\w+-]+:", re.IGNORECASE)


def render(report: Report) -> str:
    """Cut to what GitHub will show, with a line that says so."""
    return "\n\n".join(_within(_MOST_BYTES, _parts(report), "parts")) + "\n"


def _parts(report: Report) -> Iterator[str]:
    repository = Repository()
    yield f"## torchdoctor: {standing(report)}"
    yield _text(outcome(report))
    if len(report.targets) > 1:
        yield _table(matrix_rows(report))
    yield _listed("Could not be checked", merged.gaps(report, blocking=True))
    found = ("\n\n".join(_fault(fault, report, repository)) for fault in merged.faults(report))
    yield from _within(_MOST_FOR_FINDINGS, found, "findings")
    if report.plan:
        yield from _plan(report.plan)
    for section in report.sections:
        rows = (f"{label}: {words}" if label else words for label, words in section.rows)
        yield _listed(_text(section.title), rows)
    yield _listed("Checked", (line for part in report.targets for line in _checked(part)))
    yield _listed("Not checked", merged.gaps(report, blocking=False))
    yield _listed("Assumed", merged.assumptions(report))
    yield _listed("Environment", _environment(report.environment, repository))


def _fault(fault: merged.Fault, report: Report, repository: Repository) -> Iterator[str]:
    def named(place: Location | Related) -> str:
        return _inline(repository.where(place), as_code=True)

    finding, place = fault.worst, fault.worst.location
    yield f"### {finding.severity}: {_text(finding.rule)}{f' at {named(place)}' if place else ''}"
    yield from map(_text, merged.messages(fault, report))
    if place and (source := source_line(place)):
        yield _block(wording.publishable(source)[:_LONGEST_SOURCE_LINE], "python")
    if fault.related:
        yield _items(f"See {named(line)}: {_text(line.note)}" for line in fault.related)
    for index, fix in enumerate(fault.fixes):
        yield f"**{'Or' if index else 'Fix'}:** {_text(wording.fix_title(fix))}"
        if fix.patch:
            yield _block(fix.patch, "diff")
        if (typed := wording.to_type(fix)) and not (fix.is_plan and report.plan):
            yield _block(typed, "sh")


def _plan(plan: Plan) -> Iterator[str]:
    yield "### Install plan" if plan.command else "### No install plan"
    if rows := [(m.package, m.before or "absent", wording.planned(m)) for m in plan.moves]:
        yield _table([("package", "now", "planned"), *rows])
    if plan.command:
        yield _block(plan.command, "sh")
    yield from (_text(f"{label.title()}: {words}") for label, words in wording.plan_remarks(plan))


def _checked(part: TargetReport) -> Iterator[str]:
    rows = [("rehearsed", wording.rehearsed(part.trace)), ("peak memory", peak(part))]
    for label, words in (*rows, *wording.rule_lists(part)):
        if words:
            yield f"{label.capitalize()} on {part.target.name}: {words}"


def _environment(environment: Environment, repository: Repository) -> Iterator[str]:
    python, platform, torch = environment.interpreter, environment.platform, environment.torch
    yield f"torchdoctor {__version__}"
    source = repository.shown(environment.source) if environment.source else python.executable
    yield f"Python {python.version or 'unknown'} ({environment.origin}: {source})"
    if torch:
        yield f"torch {torch.version}"
    if platform.system:
        system = f"macOS {platform.macos}" if platform.macos else platform.system
        yield f"{system} {platform.machine}"
    if environment.gpus:
        names = ", ".join(dict.fromkeys(gpu.name for gpu in environment.gpus))
        yield f"{len(environment.gpus)} GPU: {names}, driver {environment.driver or 'unknown'}"


def _listed(title: str, lines: Iterable[str]) -> str:
    listed = _items(map(_text, lines))
    return listed and f"### {title}\n\n{listed}"


def _within(room: int, parts: Iterable[str], what: str) -> Iterator[str]:
    left_out = 0
    for part in filter(None, parts):
        if (size := len(part.encode()) + 2) <= room:
            room -= size
            yield part
        else:
            left_out += 1
    if left_out:
        yield f"**{left_out} more {what} did not fit here.** The JSON report has them all."


def _text(words: str) -> str:
    """On one line, and so that GitHub shows it as it is."""
    return _STARTS_A_BLOCK.sub(r"\1\\", _inline(words, as_code=False))


def _block(lines: str, language: str) -> str:
    lines = wording.publishable(lines).removesuffix("\n")
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", lines))])
    return f"{fence}{language}\n{lines}\n{fence}"


def _items(lines: Iterable[str]) -> str:
    """The lines are Markdown already."""
    return "\n".join(f"- {line}" for line in lines)


def _table(rows: Sequence[Sequence[str]]) -> str:
    heading, *body = ([_text(cell) for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (heading, ["---"] * len(heading), *body))


def _inline(words: str, as_code: bool) -> str:
    pieces = _WORD.split(" ".join(wording.publishable(words).split()))
    return "".join(
        f"`{piece}`" if place % 2 and (as_code or _ACTIVE.search(piece)) else _escaped(piece)
        for place, piece in enumerate(pieces)
    )


def _escaped(words: str) -> str:
    return _MARKUP.sub(lambda mark: _ENTITIES.get(mark[0], f"\\{mark[0]}"), words)
