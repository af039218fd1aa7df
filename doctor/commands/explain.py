"""The way through `explain`: a log's facts, the rules' findings, and the install plan."""

from collections.abc import Iterator
from dataclasses import replace

from torchdoctor.rules.signs.parallel import drift
from torchdoctor.rules.signs.verdict import Explanation, explain, quoted

from ..base.errors import UsageError
from ..collect.log import read_log
from ..collect.log.machine import backend_in, machine_of
from ..collect.log.versions import versions_by_rank
from ..collect.targets import resolve_target
from ..engine.judge import judge, load_rules
from ..facts import Environment, Finding, Platform, Report, Section, Skipped, TargetReport
from ..facts.log import Complaint, Log
from ..knowledge.backends import Device, best_device
from ..repair.plan import with_plan
from .examine import read_recorded
from .request import Request

_LOG = "log"  # stands in `skipped` for a gap that no rule owns
_MOST_LISTED = 5


def explain_log(name: str, request: Request) -> Report:
    recorded = read_recorded(request.recorded) if request.recorded else None
    log = read_log(name)
    if not log.text.strip():
        raise UsageError(f"explain: {log.source} is empty. Errors go to stderr, so pipe with 2>&1.")
    return report_on_log(log, recorded, request)


def report_on_log(log: Log, recorded: Environment | None, request: Request) -> Report:
    environment = machine_of(log, recorded, {"torch": request.torch} if request.torch else {})
    device, environment = _device(log, environment, request)
    rules, _ = load_rules()

    def judged(machine: Environment) -> list[Finding]:
        target = resolve_target(device, machine, local=True)
        return [f for f in judge(rules, machine, target, None).findings if f.severity != "note"]

    target = resolve_target(device, environment, local=True)
    foreseen = judged(environment) if environment.packages or environment.torch else []
    found = explain(log, environment, target, foreseen)
    findings = [*found.findings, *(drift(*seen) for seen in versions_by_rank(log).items())]
    findings = [_plannable(finding, environment) for finding in findings]
    part = TargetReport(
        target, None, tuple(findings), tuple(_gaps(log, found)), (), request.fail_on
    )
    report = Report(environment, (part,), sections=(_section(log, found),))
    return with_plan(report, judged, request.online, request.timeout)


def _device(log: Log, environment: Environment, request: Request) -> tuple[Device, Environment]:
    """A log has one device. The flags only add what it leaves unsaid."""
    seen = backend_in(log)
    named = next((device for device in request.devices if seen in (None, device.backend)), None)
    device = named or (Device(seen.kind, seen) if seen else best_device(environment))
    if not (named or seen) and device.backend.is_host:
        device = replace(device, name="unknown device")
    platform = environment.platform
    only_on_macs = device.backend.systems == ("Darwin",)
    may_be_a_mac = request.macos and (seen is None or "Darwin" in seen.systems)
    if not platform.system and (only_on_macs or may_be_a_mac):
        platform = Platform("Darwin", "arm64")
    if platform.is_mac:
        platform = replace(platform, macos=request.macos or platform.macos)
    environment = replace(environment, platform=platform, gpus=environment.gpus or device.gpus)
    return replace(device, gpus=()), environment


def _plannable(finding: Finding, environment: Environment) -> Finding:
    """A plan is made of known versions. Without them, and for a guess, each fix stands alone."""
    names = {
        *finding.packages,
        *(change.package for fix in finding.fixes for change in fix.changes),
    }
    if finding.confidence != "suspected" and names - {"python"} <= set(environment.packages):
        return finding
    return replace(finding, fixes=tuple(replace(fix, changes=()) for fix in finding.fixes))


def _gaps(log: Log, found: Explanation) -> Iterator[Skipped]:
    def gap(reason: str) -> Skipped:
        return Skipped(_LOG, reason, blocking=True)

    for error in found.unknown[:_MOST_LISTED]:
        yield gap(f"The error on line {error.line} is not recognised: {quoted(error)}")
    if log.overflowed:
        yield gap("The log has too many kinds of error. Later ones were read only near its end.")
    if not found.failed:
        yield gap("No error was found in the log. That does not show that the run was healthy.")
    elif not (found.unknown or any(finding.severity == "error" for finding in found.findings)):
        yield gap("The log does not show which cause it is, if any of these.")


def _section(log: Log, found: Explanation) -> Section:
    def entries(complaints: tuple[Complaint, ...]) -> list[dict[str, object]]:
        listed = complaints[:_MOST_LISTED]
        return [{"line": c.line, "rank": c.rank, "error": quoted(c)} for c in listed]

    how = ", of which the start, the end and each new kind of error were kept" * log.abridged
    rows = [("read", f"{log.lines} line{'s' * (log.lines != 1)}{how}")]
    rows += [("also", f"line {c.line}: {quoted(c)[:100]}") for c in found.followed[:_MOST_LISTED]]
    data = {
        "lines": log.lines,
        "abridged": log.abridged,
        "unrecognised": entries(found.unknown),
        "related": entries(found.followed),
    }
    return Section("log", "log", tuple(rows), data)
