"""Lets a step on the real device overrule what the tables and the virtual device said."""

from dataclasses import replace

from ..facts import Failure, Finding, Location, Skipped, Target, Trace
from ..knowledge.error_messages import meaning_of
from .gaps import REHEARSAL, explain_stop


def overrule(
    findings: list[Finding], trace: Trace, target: Target
) -> tuple[list[Finding], list[Skipped]]:
    real = trace.real
    if real is None:
        return findings, []
    whole = real.failure is None and set(trace.phases) <= set(real.phases)

    def disproved(finding: Finding) -> bool:
        # A step that runs says nothing of silently wrong values, nor of inputs that it lacked.
        return finding.raises and (whole or finding.evidence.get("phase") in real.phases)

    findings = [finding for finding in findings if not disproved(finding)]
    if real.failure is None:
        return findings, []
    return _with_failure(findings, real.failure, trace, target)


def _with_failure(
    findings: list[Finding], failure: Failure, trace: Trace, target: Target
) -> tuple[list[Finding], list[Skipped]]:
    meaning = meaning_of(failure.message)
    if meaning is None:
        if trace.failure:  # the same stop, which every rule about the model reports already
            return findings, []
        return findings, [Skipped(REHEARSAL, f"On {target.device}: {explain_stop(failure)}", True)]
    evidence = {"real_device_error": str(failure)}
    lines = {(frame.file, frame.line) for frame in failure.site.frames}

    def foresaw(finding: Finding) -> bool:
        places = {(p.file, p.line) for p in (finding.location, *finding.related) if p}
        return (
            finding.raises
            and finding.rule == meaning.rule
            and bool(places & lines or not (lines and places))
        )

    if foreseen := next(filter(foresaw, findings), None):
        confirmed = replace(
            foreseen,
            severity="error",
            confidence="observed",
            evidence={**foreseen.evidence, **evidence},
            fixes=foreseen.fixes or (meaning.fix,),
        )
        return [confirmed if finding is foreseen else finding for finding in findings], []
    frame = failure.site.blamed
    new = Finding(
        meaning.rule,
        "error",
        "observed",
        f"A real step on {target.device} failed with {failure}",
        Location(frame.file, frame.line) if frame else None,
        evidence=evidence,
        fixes=(meaning.fix,),
    )
    return [*findings, new], []
