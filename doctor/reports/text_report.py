"""The terminal report, in the manner of a compiler's errors."""

import io
import shlex
import sys

from ..base.paths import shown_path
from ..base.source_lines import source_line
from ..facts import Environment, Finding, Plan, Report, Skipped, TargetReport, Trace
from ..facts.finding import REHEARSAL
from .matrix import matrix_rows
from .memory_bar import print_memory
from .terminal import LABEL_WIDTH, Page, terminal, wants_style
from .wording import fix_title, outcome, to_type

_STYLES = {
    "error": "bold red",
    "warning": "bold yellow",
    "note": "bold cyan",
    "fail": "bold red",
    "incomplete": "bold yellow",
    "pass": "bold green",
}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def print_text(report: Report) -> None:
    write(report, Page(sys.stdout, terminal() if wants_style() else None))


def render(report: Report) -> str:
    buffer = io.StringIO()
    write(report, Page(buffer))
    return buffer.getvalue()


def write(report: Report, page: Page) -> None:
    environment = report.environment
    absent = "no torch" if environment.lists_all_packages else "torch unknown"
    torch = f"torch {environment.torch.version}" if environment.torch else absent
    python = environment.interpreter
    name, version = environment.source or shown_path(python.executable), python.version or "unknown"
    page.line((f"{name}: Python {version}, {torch}", "dim"))
    for assumption in environment.assumptions:
        page.prose("  assumed", "dim", assumption, indent=LABEL_WIDTH)
    for part in report.targets:
        for finding in part.findings:
            _print_finding(page, finding, part.target.name if len(report.targets) > 1 else None)
    if report.plan:
        _print_plan(page, report.plan, environment)
    for section in report.sections:
        page.line()
        page.line((section.title, "bold"))
        for label, words in section.rows:
            page.prose(f"  {label} ", "dim", words, indent=max(LABEL_WIDTH, len(label) + 3))
    for part in report.targets:
        _print_summary(page, part)
    if len(report.targets) > 1:
        _print_matrix(page, report)


def _print_finding(page: Page, finding: Finding, target: str | None) -> None:
    page.line()
    heading = f"{finding.severity}[{finding.rule}]{f' on {target}' if target else ''}"
    page.prose(f"{heading}: ", _STYLES[finding.severity], finding.message, "bold")
    if place := finding.location:
        page.line(("  --> ", "blue"), (f"{shown_path(place.file)}:{place.line}", ""))
        if source := source_line(place):
            page.line((f"{place.line:>5} | ", "blue"), (source[:200], ""))
    for line in finding.related:
        page.line(
            ("  see   ", "blue"),
            (f"{shown_path(line.file)}:{line.line}", ""),
            (f"  {line.note}", "dim"),
        )
    for index, fix in enumerate(finding.fixes):
        page.prose("  or    " if index else "  fix   ", "bold green", fix_title(fix))
        for row in (fix.patch or "").split("\n")[:-1]:
            page.line((" " * 8 + row.rstrip("\r").expandtabs(4), _DIFF_STYLES.get(row[:1], "")))
        if not fix.is_plan:
            _print_typed(page, to_type(fix))


def _print_typed(page: Page, text: str) -> None:
    for line in text.splitlines():
        page.line((" " * 8 + line, "green"))


def _print_plan(page: Page, plan: Plan, environment: Environment) -> None:
    page.line()
    page.line(("install plan" if plan.command else "no install plan", "bold"))
    for move in plan.moves:
        after = "reinstalled" if move.after == move.before else move.after or "removed"
        page.line((f"  {move.package} {move.before or '(absent)'} -> {after}", ""))
    _print_typed(page, plan.command or "")
    if plan.command and environment.origin == "planned":
        page.line((f"  Keep these versions in {environment.source}.", ""))
    if plan.proof:
        page.prose("  proved " if plan.verified else "  unproved ", "dim", plan.proof)
    for reason in plan.unresolved:
        page.prose("  unresolved ", _STYLES["warning"], reason)


def _print_matrix(page: Page, report: Report) -> None:
    rows = matrix_rows(report)
    widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]
    page.line()
    for row in rows:
        padded = [cell.ljust(width) for cell, width in zip(row[:-1], widths, strict=False)]
        page.line(*((cell, _STYLES.get(cell.strip(), "")) for cell in (*padded, row[-1])))


def _print_summary(page: Page, part: TargetReport) -> None:
    def row(label: str, words: str, style: str = "dim") -> None:
        page.prose(f"  {label}", style, words, indent=LABEL_WIDTH)

    page.line()
    rest = outcome(part).removeprefix(part.verdict)
    page.line((part.verdict, _STYLES[part.verdict]), (rest, "bold"))
    if part.trace and (part.trace.model or part.trace.command):
        row("rehearsed", _rehearsed(part.trace))
        print_memory(page, part)
    if part.checked:
        row("checked", ", ".join(part.checked))
    for assumption in part.assumptions:
        row("assumed", assumption)
    by_reason: dict[str, list[Skipped]] = {}
    for skip in sorted(part.skipped, key=lambda skip: not skip.blocking):
        if skip.applies:
            by_reason.setdefault(skip.reason, []).append(skip)
    for reason, skips in by_reason.items():
        rules = ", ".join(skip.rule for skip in skips if skip.rule != REHEARSAL)
        style = _STYLES["incomplete"] if skips[0].blocking else "dim"
        row("not checked", f"{reason} [{rules}]" if rules else reason, style)


def _rehearsed(trace: Trace) -> str:
    inputs = f"({', '.join(trace.inputs)})" if trace.inputs else ""
    guessed = ", input sizes guessed" if trace.sizes_guessed else ""
    real = "; also on the real device" if trace.real else ""
    real += "; on shapes alone" * trace.shapes_only
    if trace.command:
        steps = f"{trace.steps} step{'s' * (trace.steps != 1)}"
        return f"{shlex.join(trace.command)}: {', '.join((steps, *trace.phases))}{real}"
    return f"{trace.model}{inputs}{guessed}: {', '.join(trace.phases) or 'built'}{real}"
