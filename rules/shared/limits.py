"""Shared by the rules that read the table of MPS limits."""

from collections.abc import Iterable, Mapping
from typing import Any

from packaging.version import Version

from torchdoctor.advice.torch_builds import mps_release_fix
from torchdoctor.facts import (
    Confidence,
    Environment,
    Finding,
    Fix,
    Severity,
    Skipped,
    Target,
    TorchBuild,
    Trace,
    minor_of,
)
from torchdoctor.knowledge import mps_ops
from torchdoctor.knowledge.mps_limits import Limit, limits


def outside_tables(rule: str, target: Target) -> Skipped | None:
    if target.torch and target.torch.minor >= mps_ops.versions()[0]:
        return None
    return Skipped(
        rule, f"The MPS tables start at torch {mps_ops.versions()[0]}.", not target.present
    )


def judged_build(target: Target) -> TorchBuild:
    assert target.torch, "outside_tables comes first"
    return target.torch


def limits_in_force(rule: str, target: Target) -> list[Limit]:
    return [
        limit for limit in limits(rule) if limit.holds(judged_build(target).minor, target.macos)
    ]


def is_rehearsed_release(target: Target, trace: Trace) -> bool:
    return judged_build(target).minor == TorchBuild(trace.torch).minor


def limit_finding(
    limit: Limit,
    message: str,
    environment: Environment,
    target: Target,
    evidence: Mapping[str, Any],
    advice: Iterable[str | None],
    doubt: str | None = None,
) -> Finding:
    """`doubt` is a reason why the real program might not meet this limit."""
    build = judged_build(target)
    if build.minor > mps_ops.versions()[-1] and not limit.permanent:
        doubt = f"That held up to torch {mps_ops.versions()[-1]}, the newest in the tables."
    elif not limit.verified:
        doubt = doubt or "The releases affected are known from reports alone."
    severity: Severity = "warning" if doubt or limit.effect == "warning" else "error"
    if limit.rare or limit.effect == "cpu_fallback":
        severity = "note"
    confidence: Confidence = "suspected" if doubt else "observed" if limit.permanent else "derived"
    fixes = [Fix("advice", text) for text in advice if text]
    if first := _first_release_without(limit, build.minor, target.macos):
        fixes.append(mps_release_fix(environment, target, first, "lifts this limit"))
    if limit.macos_below:
        fixes.append(Fix("advice", f"Update to macOS {limit.macos_below} or newer"))
    return Finding(
        limit.rule,
        severity,
        confidence,
        f"{message} {doubt}" if doubt else message,
        evidence={**evidence, "limit": limit.id, "torch": build.version},
        fixes=tuple(fixes),
        raises=limit.effect == "error",
    )


def _first_release_without(limit: Limit, current: Version, macos: Version | None) -> Version | None:
    if limit.fixed_in:
        return minor_of(Version(limit.fixed_in))
    # One limit can give way to another on the same arguments, which is no cure.
    kin = [
        other
        for other in limits(limit.rule)
        if (other.condition, other.ops, other.dtypes) == (limit.condition, limit.ops, limit.dtypes)
    ]
    later = (minor for minor in mps_ops.versions() if minor > current)
    return next((minor for minor in later if not any(k.holds(minor, macos) for k in kin)), None)
