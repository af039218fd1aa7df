"""The terminal report, in the manner of a compiler's errors."""

import io

from ..base.paths import shown_path
from ..base.source_lines import source_line
from ..facts import Environment, Finding, Plan, Report, Section
from ..facts.wording import counted
from . import merged
from .memory_bar import memory_matters, print_memory
from .outcome import LET_THROUGH, described, matrix_rows, outcome, standing
from .terminal import Page
from .wording import fix_title, plan_remarks, planned, rehearsed, rule_lists, to_type

_STYLES = {
    "error": "bold red",
    "warning": "bold yellow",
    "note": "bold cyan",
    "fail": "bold red",
    "incomplete": "bold yellow",
    LET_THROUGH: "bold red",
    "pass": "bold green",
}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def render(report: Report, verbose: bool = False) -> str:
    """Plain and unwrapped, as a pipe gets it."""
    buffer = io.StringIO()
    write(report, Page(buffer), verbose)
    return buffer.getvalue()


def write(report: Report, page: Page, verbose: bool = False) -> None:
    """The findings, what was not checked, and one closing line. `verbose` adds the bookkeeping."""
    several = len(report.targets) > 1
    page.line((_header(report, verbose), "dim"))
    for part in report.targets:
        for finding in part.findings:
            _print_finding(page, finding, part.target.name if several else None)
    if report.plan:
        _print_plan(page, report.plan, report.environment)
    for section in report.sections:
        if verbose or not _only_counts_input(section):
            page.title(section.title)
            for label, words in section.rows:
                page.row(label, words)
    for part in report.targets:
        if verbose or memory_matters(part):
            page.title(described(part.target))
            if ran := rehearsed(part.trace):
                page.row("rehearsed", ran)
            print_memory(page, part)
            for label, words in rule_lists(part) if verbose else ():
                page.row(label, words)
    _print_limits(page, report, verbose)
    if several:
        _print_matrix(page, report)
    page.line()
    page.line((outcome(report), _STYLES[standing(report)]))


def _header(report: Report, verbose: bool) -> str:
    environment, python = report.environment, report.environment.interpreter
    absent = "no torch" if environment.lists_all_packages else "torch unknown"
    torch = f"torch {environment.torch.version}" if environment.torch else absent
    name, version = environment.source or shown_path(python.executable), python.version or "unknown"
    assumed = len(list(merged.assumptions(report)))
    more = counted(assumed, "assumption") if assumed else "what was checked"
    return f"{name}: Python {version}, {torch}" + ("" if verbose else f" (--verbose lists {more})")


def _only_counts_input(section: Section) -> bool:
    is_short = section.key in ("scan", "log") and len(section.rows) == 1
    return is_short and not section.data.get("abridged")


def _print_finding(page: Page, finding: Finding, target: str | None) -> None:
    page.line()
    heading = f"{finding.severity}[{finding.rule}]{f' on {target}' if target else ''}"
    page.prose(f"{heading}: ", _STYLES[finding.severity], finding.message, "bold")
    if place := finding.location:
        page.line(("  --> ", "blue"), (f"{shown_path(place.file)}:{place.line}", ""))
        if source := source_line(place):
            page.line((f"{place.line:>5} | ", "blue"), (source[:200], ""))
    for line in finding.related:
        at = f"{shown_path(line.file)}:{line.line}"
        page.line(("  see   ", "blue"), (at, ""), (f"  {line.note}", "dim"))
    for index, fix in enumerate(finding.fixes):
        page.prose("  or    " if index else "  fix   ", "bold green", fix_title(fix))
        for row in (fix.patch or "").split("\n")[:-1]:
            page.line((" " * 8 + row.rstrip("\r").expandtabs(4), _DIFF_STYLES.get(row[:1], "")))
        if not fix.is_plan:
            page.code(to_type(fix), "green")


def _print_plan(page: Page, plan: Plan, environment: Environment) -> None:
    page.title("install plan" if plan.command else "no install plan")
    for move in plan.moves:
        page.line((f"  {move.package} {move.before or '(absent)'} -> {planned(move)}", ""))
    page.code(plan.command or "", "green")
    if plan.command and environment.origin == "planned":
        page.line((f"  Keep these versions in {environment.source}.", ""))
    for label, words in plan_remarks(plan):
        page.row(label, words, _STYLES["warning"] if words in plan.unresolved else "dim")


def _print_matrix(page: Page, report: Report) -> None:
    rows = matrix_rows(report)
    widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]
    page.line()
    for row in rows:
        padded = [cell.ljust(width) for cell, width in zip(row[:-1], widths, strict=False)]
        page.line(*((cell, _STYLES.get(cell.strip(), "")) for cell in (*padded, row[-1])))


def _print_limits(page: Page, report: Report, verbose: bool) -> None:
    rows = [("assumed", text, "dim") for text in merged.assumptions(report)] if verbose else []
    for blocking, style in ((True, _STYLES["incomplete"]), (False, "dim")):
        rows += [("not checked", gap, style) for gap in merged.gaps(report, blocking, verbose)]
    if rows:
        page.line()
    for row in rows:
        page.row(*row)
