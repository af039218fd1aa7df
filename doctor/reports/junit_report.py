"""JUnit XML: a suite for each target, and a test case for each rule."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ..facts import Report, TargetReport
from ..facts.finding import worst_first
from . import wording
from .merged import Fault
from .outcome import LET_THROUGH, outcome, standing
from .repository import Repository

_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def render(report: Report) -> str:
    """It is green exactly where the exit code is 0."""
    root, repository = Element("testsuites", name="torchdoctor"), Repository()
    for part in report.targets:
        _add_suite(root, report, part, repository)
    _count(root, "tests", "failures", "errors")
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _add_suite(root: Element, report: Report, part: TargetReport, repository: Repository) -> None:
    suite = _add(root, "testsuite", name=f"torchdoctor.{part.target.name}")
    gaps = [skip for skip in part.skipped if skip.applies or skip.blocking]
    rules = [*(found.rule for found in part.findings), *(gap.rule for gap in gaps), *part.checked]
    for rule in dict.fromkeys(rules):
        findings = tuple(found for found in part.findings if found.rule == rule)
        skipped = tuple(gap for gap in gaps if gap.rule == rule)
        of_rule = replace(part, findings=findings, skipped=skipped)
        _add_case(_case(suite, rule), report, of_rule, repository)
    if not rules:  # a reader can take a report with no test for a broken one
        _add(_case(suite, "rules"), "skipped", message="No rule applied.")
    _add(suite, "system-out", wording.overview(report, part))
    _count(suite, *_COUNTED)


def _add_case(case: Element, report: Report, part: TargetReport, repository: Repository) -> None:
    details = _details(part, replace(report, targets=(part,)), repository)
    if part.verdict == "fail":
        first, *more = worst_first(part.findings)
        message = first.message + (f" (and {len(more)} more)" if more else "")
        _add(case, "failure", details, message=message, type=first.severity)
    elif part.verdict == "incomplete":  # as `skipped`, it would show green
        reason = next(skip.reason for skip in part.skipped if skip.blocking)
        _add(case, "error", details, message=reason, type="incomplete")
    elif standing(part) == LET_THROUGH:  # as pytest writes an expected failure
        _add(case, "skipped", details, message=outcome(report, part))
    else:
        if part.skipped:
            _add(case, "skipped", message=" ".join(skip.reason for skip in part.skipped))
        if part.findings:
            _add(case, "system-out", details)


def _details(part: TargetReport, report: Report, repository: Repository) -> Iterator[str]:
    for finding in part.findings:
        where = f"{repository.where(finding.location)}: " if finding.location else ""
        yield f"{where}{finding.severity}[{finding.rule}]"
        yield from wording.story(Fault({part.target.name: finding}), report, repository)
        yield from (fix.patch for fix in finding.fixes if fix.patch)
        yield ""
    yield from (f"Not checked: {skip.reason}" for skip in part.skipped)


def _case(suite: Element, name: str) -> Element:
    return _add(suite, "testcase", classname=suite.attrib["name"], name=name, time="0")


def _add(parent: Element, tag: str, lines: Iterable[str] = (), **attributes: str) -> Element:
    safe = {name: wording.publishable(value) for name, value in attributes.items()}
    element = SubElement(parent, tag, safe)
    element.text = wording.publishable("\n".join(lines))
    return element


def _count(element: Element, *names: str) -> None:
    for name in names:
        element.set(name, str(len(element.findall(f".//{_COUNTED[name]}"))))
    element.set("time", "0")
