"""Markdown, for a job summary or a bug report."""

import shlex
from collections.abc import Iterable, Iterator

from ..base.source_lines import source_line
from ..base.version import __version__
from ..facts import Environment, Location, Plan, Related, Report, TargetReport
from ..knowledge.memory import fullest, shown_size
from . import merged, wording
from .markdown_text import block, code, items, table, text
from .matrix import matrix_rows
from .repository import Repository

# GitHub drops a job summary of more than 1 MiB. Findings leave room for what follows them.
_MOST_BYTES, _MOST_FOR_FINDINGS = 1_000_000, 800_000
_LONGEST_SOURCE_LINE = 200


def render(report: Report) -> str:
    return "\n\n".join(_within(_MOST_BYTES, _parts(report), "parts")) + "\n"


def _parts(report: Report) -> Iterator[str]:
    repository, gaps = Repository(), merged.gaps(report)
    yield f"## torchdoctor: {report.verdict}"
    if len(report.targets) > 1:
        yield table(matrix_rows(report))
    yield items(text(wording.outcome(part)) for part in report.targets)
    blocking = (wording.not_checked(gap, report) for gap in gaps if gap.blocking)
    yield from _listed("Could not be checked", blocking)
    found = ("\n\n".join(_fault(fault, report, repository)) for fault in merged.faults(report))
    yield from _within(_MOST_FOR_FINDINGS, found, "findings")
    if report.plan:
        yield from _plan(report.plan)
    for section in report.sections:
        rows = (f"{label}: {words}" if label else words for label, words in section.rows)
        yield f"### {text(section.title)}"
        yield items(map(text, rows))
    yield from _listed("Checked", (line for part in report.targets for line in _checked(part)))
    lesser = (wording.not_checked(gap, report) for gap in gaps if not gap.blocking)
    yield from _listed("Not checked", lesser)
    yield from _listed("Assumed", merged.assumptions(report))
    yield from _listed("Environment", _environment(report.environment, repository))


def _fault(fault: merged.Fault, report: Report, repository: Repository) -> Iterator[str]:
    def named(place: Location | Related) -> str:
        return code(f"{repository.shown(place.file)}:{place.line}")

    finding, place = fault.worst, fault.worst.location
    yield f"### {finding.severity}: {text(finding.rule)}{f' at {named(place)}' if place else ''}"
    yield from map(text, wording.messages(fault, report))
    if place and (source := source_line(place)):
        yield block(wording.publishable(source)[:_LONGEST_SOURCE_LINE], "python")
    if fault.related:
        yield items(f"See {named(line)}: {text(line.note)}" for line in fault.related)
    for index, fix in enumerate(fault.fixes):
        yield f"**{'Or' if index else 'Fix'}:** {text(wording.fix_title(fix))}"
        if fix.patch:
            yield block(fix.patch, "diff")
        if (typed := wording.to_type(fix)) and not (fix.is_plan and report.plan):
            yield block(typed, "sh")


def _plan(plan: Plan) -> Iterator[str]:
    yield "### Install plan" if plan.command else "### No install plan"
    rows = [("package", "now", "planned")]
    for move in plan.moves:
        after = "reinstalled" if move.after == move.before else move.after or "removed"
        rows.append((move.package, move.before or "absent", after))
    if plan.moves:
        yield table(rows)
    if plan.command:
        yield block(plan.command, "sh")
    yield from map(text, wording.plan_remarks(plan))


def _checked(part: TargetReport) -> Iterator[str]:
    name, trace = part.target.name, part.trace
    if trace and (trace.model or trace.command):
        what = shlex.join(trace.command) or f"{trace.model}({', '.join(trace.inputs)})"
        guessed = ", input sizes guessed" * trace.sizes_guessed
        real = "; also on the real device" if trace.real else ""
        real += "; on shapes alone" * trace.shapes_only
        reached = ", ".join(trace.phases) or "no phase finished"
        yield f"Rehearsed on {name}: {what}{guessed}: {reached}{real}"
    if trace and (fit := fullest(part.target, trace)) and fit.use.peak:
        room = f" of {shown_size(fit.capacity.size)}" if fit.capacity else ""
        so_far = "at least " if trace.failure else ""
        yield f"Peak memory on {name}: {so_far}{shown_size(fit.use.peak)}{room}"
    if part.checked:
        yield f"Rules on {name}: {', '.join(part.checked)}"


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


def _listed(title: str, lines: Iterable[str]) -> Iterator[str]:
    if listed := items(map(text, lines)):
        yield f"### {title}"
        yield listed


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
