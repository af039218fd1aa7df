"""The JSON report. report.schema.json describes it."""

import json
from dataclasses import asdict
from typing import Any

from ..base.paths import shown_path
from ..base.version import __version__
from ..facts import Finding, Fix, Invention, Report, TargetReport
from .memory_bar import memory_data

SCHEMA_VERSION = 1


def render(report: Report) -> str:
    environment, python = report.environment, report.environment.interpreter
    rehearsals = [_rehearsal(part) for part in report.targets]
    document = {
        "schema_version": SCHEMA_VERSION,
        "tool": {"name": "torchdoctor", "version": __version__},
        "verdict": report.verdict,
        "environment": {
            "origin": environment.origin,
            "source": environment.source,
            "python": None if environment.origin == "recorded" else python.executable,
            "python_version": python.version and str(python.version),
            "platform": environment.platform.wheel_key if environment.platform.system else None,
            "assumptions": environment.assumptions,
            "torch": environment.torch and environment.torch.version,
        },
        "targets": [_target(part) for part in report.targets],
        "findings": [
            _finding(finding, part.target.name)
            for part in report.targets
            for finding in part.findings
        ],
        "skipped": [
            {
                "rule": skip.rule,
                "reason": skip.reason,
                "target": part.target.name,
                "blocking": skip.blocking,
            }
            for part in report.targets
            for skip in sorted(part.skipped, key=lambda skip: not skip.blocking)
        ],
        "plan": report.plan and asdict(report.plan),
        "rehearsal": next(filter(None, rehearsals), None),
        **{section.key: section.data for section in report.sections},
    }
    return json.dumps(document, indent=2) + "\n"


def _target(part: TargetReport) -> dict[str, Any]:
    target = part.target
    return {
        "name": target.name,
        "virtual": target.virtual,
        "torch": target.torch and target.torch.version,
        "verdict": part.verdict,
        "checked": part.checked,
        "assumptions": part.assumptions,
        "rehearsal": _rehearsal(part),
    }


def _rehearsal(part: TargetReport) -> dict[str, Any] | None:
    trace = part.trace
    if trace is None or (trace.failure and trace.failure.stage == "start"):
        return None
    return {
        "steps": trace.steps,
        "peak_memory_bytes": trace.peak_memory_bytes,
        "model": trace.model,
        "command": trace.command or None,
        "inputs": trace.inputs,
        "phases": trace.phases,
        "never_ran": trace.never_ran,
        "real_device": trace.real is not None,
        "memory": memory_data(part),
        "shapes_only": trace.shapes_only,
        "invented": list(map(_invention, trace.inventions)),
    }


def _invention(invention: Invention) -> dict[str, Any]:
    frame = invention.site.blamed
    return {
        "value": invention.value,
        "location": frame and {"file": shown_path(frame.file), "line": frame.line},
        "decides_shapes": invention.decides_shapes,
    }


def _finding(finding: Finding, target: str) -> dict[str, Any]:
    place = finding.location
    return {
        "rule": finding.rule,
        "severity": finding.severity,
        "confidence": finding.confidence,
        "target": target,
        "message": finding.message,
        "location": place and {"file": shown_path(place.file), "line": place.line},
        "related": [
            {"file": shown_path(line.file), "line": line.line, "note": line.note}
            for line in finding.related
        ],
        "evidence": dict(finding.evidence),
        "fixes": [_fix(fix) for fix in finding.fixes],
    }


def _fix(fix: Fix) -> dict[str, Any]:
    payload: dict[str, Any] = {} if fix.kind == "advice" else {fix.kind: getattr(fix, fix.kind)}
    if fix.proof:
        payload["proof"] = fix.proof
    return {"kind": fix.kind, "title": fix.title, **payload, "verified": fix.verified}
