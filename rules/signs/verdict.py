"""Puts the first cause first, and leaves out what only follows from it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from torchdoctor.facts import Environment, Finding, Fix, Location, Target
from torchdoctor.facts.log import Complaint, Log
from torchdoctor.rules.build.cuda_not_built import USE_MPS
from torchdoctor.rules.shared.findings import grouped, located

from .reading import Reading, read
from .sign import LogContext, doubted

_MOST_FAULTS, _QUOTED = 8, 240
# What one process says when another has died.
_AFTERMATH = re.compile(
    r"ChildFailedError|ProcessExitedException|ProcessRaisedException|CalledProcessError"
    r"|SignalException|exited unexpectedly|EOFError|BrokenPipeError|ConnectionResetError"
    r"|KeyboardInterrupt|Connection (?:closed|reset) by|collective operation timeout"
    r"|NCCL communicator was aborted|ncclRemoteError|remote process exited"
    r"|Engine core initialization failed|Engine process failed|ActorDiedError|exitcode ?: "
)
_CARRIED_ON = re.compile(
    r"(?i)retry|skipp|ignor|(?:using|back to|running on) (?:the )?cpu|\.cc:\d+\]"
)
_CHECKED_BY_RUN = re.compile(
    r"dtype|op-|autocast|memory|device-[hm]|on-device|worker|guard|gather|replica|ddp"
)


@dataclass(frozen=True)
class Explanation:
    findings: tuple[Finding, ...]
    unknown: tuple[Complaint, ...]  # errors that no sign fits, each the first of its chain
    followed: tuple[Complaint, ...]  # errors that only follow from another
    failed: bool  # the log shows a failure at all


def explain(
    log: Log, environment: Environment, target: Target, foreseen: Sequence[Finding]
) -> Explanation:
    readings = [
        read(LogContext(found, log, environment, target, tuple(foreseen)))
        for found in log.complaints
    ]
    errors = [r for r in readings if r.complaint.kind == "error"]
    others = [r for r in readings if r.complaint.kind != "error" and r.causes]
    if last_words := _last_words(errors, others):
        errors = [last_words, *errors]
        others.remove(last_words)
    firsts = [_first_cause(chain) for chain in grouped(errors, lambda r: r.complaint.chain)]
    roots = [r for r in firsts if r.is_sure or not _AFTERMATH.search(str(r.complaint))] or firsts
    roots = [_with_warning(root, others) for root in roots]
    findings = [finding for root in roots for finding in _told(root, root.is_fatal)]
    rules = {finding.rule for finding in findings}
    for other in others:
        is_alone = other.complaint.last and other.complaint.kind == "warning" and not errors
        if (other.is_loud or is_alone) and other.causes[0].rule not in rules:
            findings += _told(replace(other, causes=other.causes[:1]), fatal=False)
    return Explanation(
        tuple(group[0] for group in grouped(findings, _fault))[:_MOST_FAULTS],
        tuple(root.complaint for root in roots if not root.causes),
        tuple(
            r.complaint for r in errors if all(r.complaint is not root.complaint for root in roots)
        ),
        any(error.is_fatal for error in errors),
    )


def _last_words(errors: list[Reading], others: list[Reading]) -> Reading | None:
    """A program can die with a bare line: an abort, a printed exception, a pasted message."""
    if not all(_AFTERMATH.search(str(error.complaint)) for error in errors):
        return None
    died = any(error.complaint.name != "KeyboardInterrupt" for error in errors)
    for other in others:
        said = other.complaint
        fits = said.kind == "remark" and (said.last or (died and not other.is_loud))
        if fits and not _CARRIED_ON.search(said.message):
            return other
    return None


def _fault(finding: Finding) -> object:
    """Each rank, worker and retry reports the same one."""
    return (
        finding.rule,
        finding.packages,
        *(fix.title for fix in finding.fixes[:1]),
        finding.evidence.get("op"),
    )


def _first_cause(chain: list[Reading]) -> Reading:
    """An earlier error that nothing fits was often expected and handled, so it hides none."""
    known = next((r for r in chain if r.is_sure), None) or next(
        (r for r in chain if r.causes), None
    )
    plain = [r for r in chain if not _AFTERMATH.search(str(r.complaint))]
    if known and (known.is_sure or known in plain or not plain):
        return known
    wrapper = re.compile(r"Caught \w+ in ")
    return next((r for r in plain if not wrapper.match(r.complaint.message)), (plain or chain)[0])


def _with_warning(error: Reading, warnings: list[Reading]) -> Reading:
    """A warning before the crash can name the cause that the error leaves open."""
    said, rules = str(error.complaint), [cause.rule for cause in error.causes]
    for warning in warnings:
        sign, first = warning.sign, warning.causes[0]
        if not (sign and sign.leads_to and warning.is_sure and re.search(sign.leads_to, said)):
            continue
        of_machine = error.is_sure and rules[0] in (
            "torch-missing",
            "device-hardcoded",
            "device-ordinal",
        )
        if first.rule in rules or (sign.loud and (of_machine or not error.is_sure)):
            evidence = {**first.evidence, "warning": quoted(warning.complaint)}
            return replace(error, causes=(replace(first, evidence=evidence),))
    return error


def _told(reading: Reading, fatal: bool) -> Iterator[Finding]:
    complaint, count = reading.complaint, len(reading.causes)
    seen = {"error": quoted(complaint), "log_line": complaint.line, "rank": complaint.rank}
    for place, cause in enumerate(reading.causes):
        if place and reading.is_sure and cause.rule != "known-bad-version":
            cause = doubted(cause)
        if cause.confidence == "suspected":
            lead = "Or" if place else "Likeliest" if count > 1 else "Possibly"
            cause = replace(cause, message=f"{lead}: {cause.message}")
        if cause.severity == "error" and not fatal:
            cause = replace(cause, severity="warning")
        cause = replace(cause, evidence={**cause.evidence, **seen, "likelihood": place + 1})
        if place:
            yield replace(cause, location=None, related=())
            continue
        is_open = any(other.confidence == "suspected" for other in reading.causes)
        yield replace(
            _located(cause, complaint),
            message=f"{cause.message} Line {complaint.line} of the log says: {quoted(complaint)}",
            fixes=(*cause.fixes, *[_deciding(reading)] * is_open),
        )


def _located(cause: Finding, complaint: Complaint) -> Finding:
    """The location carries its text, so that no file of this machine is read for it."""
    cause = cause if cause.location else located(cause, (complaint.site, "raised here"))
    if (at := cause.location) is None:
        return cause
    code = {(call.file, call.line): call.code for call in complaint.calls}
    return replace(cause, location=Location(at.file, at.line, code.get((at.file, at.line), "")))


def _deciding(reading: Reading) -> Fix:
    rules = [cause.rule for cause in reading.causes]
    title = "To tell the causes apart" if len(rules) > 1 else "To be sure"
    said = str(reading.complaint).lower()
    on_mac = any(USE_MPS in cause.fixes for cause in reading.causes)
    if on_mac or all(_CHECKED_BY_RUN.search(rule) for rule in rules):
        device = (
            " --device mps"
            if on_mac or "mps" in said
            else " --device 2xa100"
            if "gather" in rules[0]
            else ""
        )
        command = f"torchdoctor run{device} -- python {_script(reading.complaint)}"
        return Fix("command", f"{title}, rehearse the program with its own arguments", command)
    flag = " --device mps" if "mps-unavailable" in rules else " --deep"
    if {"cuda-not-built", "device-ordinal", "cuda-arch-missing", "driver-too-old"} & set(rules):
        flag = " --device cuda"
    return Fix("command", f"{title}, run this in that environment", f"torchdoctor check{flag}")


def _script(complaint: Complaint) -> str:
    files = (re.split(r"[/\\]", call.file)[-1] for call in complaint.calls if call.user)
    name = next(files, "")
    return name if re.fullmatch(r"\w[\w.-]*\.py", name, re.ASCII) else "train.py"


def quoted(complaint: Complaint) -> str:
    said = str(complaint)
    return said if len(said) <= _QUOTED else f"{said[:_QUOTED]}..."
