"""What MPS lacks in the judged torch. The fixes are slow to import, so only a finding does."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from packaging.version import Version

from torchdoctor.facts import Finding, Fix, Target, TorchBuild
from torchdoctor.facts.source import Sighting
from torchdoctor.knowledge import mps_calls, mps_ops
from torchdoctor.knowledge.mps_limits import Limit, limits

from ._judging import Case

_GRID_SAMPLE = "torch.nn.functional.grid_sample"
# The conditions of the table of limits that a call and its literal arguments can meet.
_CALLS: dict[str, tuple[str, Mapping[str, Any]]] = {
    "conv3d": ("torch.nn.Conv3d", {}),
    "conv_transpose3d": ("torch.nn.ConvTranspose3d", {}),
    "border_padding": (_GRID_SAMPLE, {"padding_mode": "border"}),
    "bicubic": (_GRID_SAMPLE, {"mode": "bicubic"}),
    "autocast": ("torch.autocast", {}),
}
TABLED = ("dtype-unsupported", "op-unsupported", "op-limit", "autocast-unsupported")


def is_in_the_tables(target: Target) -> bool:
    return target.torch is not None and target.torch.minor >= mps_ops.versions()[0]


def watched(target: Target) -> set[str]:
    """The names that a file must hold to break one of these rules, besides float64's."""
    if target.kind != "mps" or not target.torch or not is_in_the_tables(target):
        return set()
    in_force = [limit for rule in TABLED for limit in _in_force(rule, target)]
    return {
        *mps_calls.missing_calls(target.torch),
        *(dtype for limit in in_force for dtype in limit.dtypes),
        *(_CALLS[limit.condition][0] for limit in in_force if limit.condition in _CALLS),
    }


def _in_force(rule: str, target: Target) -> list[Limit]:
    assert target.torch
    return _limits_of(rule, target.torch.minor, target.macos)


@cache
def _limits_of(rule: str, minor: Version, macos: Version | None) -> list[Limit]:
    return [limit for limit in limits(rule) if limit.holds(minor, macos)]


def _limited(
    case: Case, limit: Limit, message: str, advice: str | None, **evidence: Any
) -> Finding:
    from torchdoctor.rules.shared.limits import limit_finding

    finding = limit_finding(limit, message, case.environment, case.target, evidence, [advice])
    return replace(finding, confidence="derived") if finding.confidence == "observed" else finding


def dtypes(case: Case) -> Iterator[Finding]:
    for limit in _in_force("dtype-unsupported", case.target):
        for group in case.grouped(s for s in case.source.saw("dtype") if s.subject in limit.dtypes):
            dtype, advice = group[0].subject, "Do this part on the CPU"
            message = f"A tensor from this line reaches the device as {dtype}. {limit.message}."
            if group[0].details["from_numpy"]:
                message += " NumPy makes float64 by default."
                advice = "Cast it where it leaves NumPy: torch.from_numpy(array).float()"
            elif limit.instead:
                advice = f"Use torch.{limit.instead} here, or keep the precise part on the CPU"
            yield case.located(
                _limited(case, limit, message, advice, dtype=dtype), group, "reaches mps here"
            )


def op_limits(case: Case) -> Iterator[Finding]:
    return _limits_met(case, "op-limit")


def autocasts(case: Case) -> Iterator[Finding]:
    return _limits_met(case, "autocast-unsupported")


def _limits_met(case: Case, rule: str) -> Iterator[Finding]:
    for limit in _in_force(rule, case.target):
        name, arguments = _CALLS.get(limit.condition or "", ("", {}))
        hits = (s for s in _calls_of(case, name) if arguments.items() <= s.details.items())
        for group in case.grouped(hits):
            finding = _limited(
                case, limit, f"{limit.message}.", limit.advice, call=group[0].subject
            )
            yield case.located(finding, group, "called here")


def _calls_of(case: Case, name: str) -> list[Sighting]:
    wanted = mps_calls.spelling(name)
    return [s for s in case.source.saw("call") if mps_calls.spelling(s.subject) == wanted]


def missing_ops(case: Case) -> Iterator[Finding]:
    build = case.target.torch
    if not build or not case.source.saw("call"):
        return
    for call, op in mps_calls.missing_calls(build).items():
        for group in case.grouped(_calls_of(case, call)):
            yield case.located(_missing(case, build, call, op), group, "called here")


def _missing(case: Case, build: TorchBuild, call: str, op: str | None) -> Finding:
    from torchdoctor.advice.torch_builds import mps_release_fix
    from torchdoctor.knowledge.error_messages import FALLBACK_FIX

    name = op and f"aten::{mps_ops.error_name(op)}"
    evidence = {"op": name, "call": call, "torch": build.version}
    if (
        case.source.mps_fallback
        or case.environment.variables.get("PYTORCH_ENABLE_MPS_FALLBACK") == "1"
    ):
        message = f"{call} runs on the CPU in torch {build.release}, which is slower."
        return Finding("op-unsupported", "note", "derived", message, evidence=evidence)
    first = mps_calls.first_release_running(call, build)
    upgrade = (
        [mps_release_fix(case.environment, case.target, first, "has the kernel")] if first else []
    )
    finding = Finding(
        "op-unsupported",
        "error",
        "derived",
        f"MPS has no kernel for {name or 'an op'} in torch {build.release}. {call} needs it.",
        evidence=evidence,
        fixes=(
            *upgrade,
            FALLBACK_FIX,
            Fix("advice", "Run it on CPU tensors, and move the result back"),
        ),
        raises=True,
    )
    if build.minor > mps_ops.versions()[-1] and build.mps_ops is None:
        doubt = f"That held up to torch {mps_ops.versions()[-1]}, the newest in the tables."
        return replace(
            finding,
            severity="warning",
            confidence="suspected",
            message=f"{finding.message} {doubt}",
        )
    return finding
