from collections.abc import Hashable, Iterator

from torchdoctor.advice.commands import install_fix
from torchdoctor.advice.torch_builds import mps_release_fix
from torchdoctor.facts import Environment, Finding, Fix, OpUse, Rule, Skipped, Target, Trace
from torchdoctor.knowledge import mps_ops
from torchdoctor.knowledge.error_messages import FALLBACK_FIX
from torchdoctor.knowledge.torch_sources import FALLBACK, MISSING, SPARSE
from torchdoctor.rules.shared.findings import grouped, line_of, located, unless_caught
from torchdoctor.rules.shared.kernels import refused_fused_optimizers
from torchdoctor.rules.shared.limits import is_rehearsed_release, judged_build, outside_tables
from torchdoctor.rules.shared.on_mps import status_on_mps, story_of

ID = "op-unsupported"


def check(environment: Environment, target: Target, trace: Trace) -> Iterator[Finding | Skipped]:
    if target.torch:
        yield from _newer_functions(environment, target, trace)
    fused = list(refused_fused_optimizers(ID, environment, target, trace))
    yield from fused
    if target.kind != "mps":
        return
    if skipped := outside_tables(ID, target):
        yield skipped
        return
    build = judged_build(target)
    ops = [op for op in trace.ops if not op.is_call and _target_would_call(op, target, trace)]
    ops = [op for op in ops if not (fused and op.base.startswith("_fused_"))]
    for status in (MISSING, FALLBACK):
        found = [op for op in ops if status_on_mps(op, build) == status]
        for group in grouped(found, _cause):
            if status == MISSING and not (trace.mps_fallback and not group[0].is_sparse):
                yield _missing(group, environment, target, trace)
            else:
                message = (
                    f"{_names(group)} runs on the CPU in torch {build.release}, which is slower."
                )
                yield located(Finding(ID, "note", "derived", message), *story_of(group[0]))
    yield from _linear_double_backward(environment, target, trace)
    if custom := sorted({op.base for op in ops if "::" in op.name}):
        yield Skipped(ID, f"The tables cover torch's own ops, and not {', '.join(custom)}.")


def _cause(op: OpUse) -> Hashable:
    """A call's forward and backward ops go together, and so does all that is sparse."""
    return None if op.is_sparse else (op.call, line_of(*(site for site, _ in story_of(op))))


def _target_would_call(op: OpUse, target: Target, trace: Trace) -> bool:
    """Another release's optimizer and gradient clipping choose their ops for themselves."""
    if is_rehearsed_release(target, trace) or op.base.startswith("_fused_"):
        return True
    if op.base.startswith("_foreach_"):
        return any(other.is_call and other.name == op.call for other in trace.ops)
    return not op.by_optimizer


def _missing(group: list[OpUse], environment: Environment, target: Target, trace: Trace) -> Finding:
    first, build = group[0], judged_build(target)
    message = f"MPS has no kernel for {_names(group)} in torch {build.release}."
    if first.phase == "backward":
        message += f" The backward pass of {first.call} needs it."
    elif first.call.strip("_") not in first.name:
        message += f" {first.call} calls it."
    rehearsed = is_rehearsed_release(target, trace)
    prefix = SPARSE if first.is_sparse else ""
    arrivals = [mps_ops.first_native(prefix + op.name, build.minor) for op in group]
    fixes = []
    if all(arrivals):
        newest = max(arrival for arrival in arrivals if arrival)
        fixes.append(mps_release_fix(environment, target, newest, "has the kernel"))
    if not first.is_sparse:
        fixes.append(FALLBACK_FIX)
    fixes.append(Fix("advice", f"Run {first.call} on CPU tensors, and move the result back"))
    finding = Finding(
        ID,
        "error",
        "derived",
        message,
        evidence={
            "op": f"aten::{mps_ops.error_name(first.name)}",
            "call": first.call,
            "phase": first.phase,
            "torch": build.version,
            "rehearsed_with": None if rehearsed else trace.torch,
        },
        fixes=tuple(fixes),
        raises=True,
    )
    if first.phase != "backward":
        finding = unless_caught(finding, first.site, "NotImplementedError", "RuntimeError")
    return located(finding, *story_of(first))


def _names(group: list[OpUse]) -> str:
    return " and ".join(dict.fromkeys(f"aten::{mps_ops.error_name(op.name)}" for op in group))


def _linear_double_backward(
    environment: Environment, target: Target, trace: Trace
) -> Iterator[Finding]:
    """MPS has its own linear_backward, which the CPU never shows."""
    first = mps_ops.linear_double_backward_from()
    linear = next((op for op in trace.ops if op.call == "linear" and op.create_graph), None)
    second = next((op for op in trace.ops if op.call == "grad" and op.phase == "backward"), None)
    if judged_build(target).minor < first and linear and second:
        finding = Finding(
            ID,
            "error",
            "derived",
            f"MPS has no second derivative of Linear (aten::linear_backward) before torch {first}.",
            evidence={"op": "aten::linear_backward", "phase": "backward"},
            fixes=(mps_release_fix(environment, target, first, "has it"),),
            raises=True,
        )
        yield located(finding, (second.site, "differentiated here"), *story_of(linear))


def _newer_functions(environment: Environment, target: Target, trace: Trace) -> Iterator[Finding]:
    """The user's code may test the version first, which a rehearsal on another one cannot show."""
    build = judged_build(target)
    calls = [op for op in trace.ops if op.is_call and op.site and op.site.frames[0].user]
    for op, *_ in grouped(calls, lambda op: (op.name, line_of(op.site))):
        first = mps_ops.first_release_with(op.name)
        if first and mps_ops.versions()[0] <= build.minor < first:
            fix = install_fix(
                f"Use torch {first} or newer", environment, [f"torch>={first}"], elsewhere=True
            )
            message = f"{op.name} came with torch {first}, so torch {build.release} lacks it."
            finding = Finding(
                ID, "warning", "suspected", message, evidence={"call": op.name}, fixes=(fix,)
            )
            yield located(finding, (op.site, "called here"))


RULE = Rule(
    ID,
    "The model runs an op that has no kernel on the target, in this torch.",
    why="MPS gains ops with every release, and a missing one raises only when it is reached, "
    "perhaps in backward. Ops that composites hide are found too. An op that falls back to the "
    "CPU is a note.",
    before="i, j = torch.tril_indices(n, n, device=x.device)   # torch 2.5 on MPS",
    after="i, j = torch.tril_indices(n, n).to(x.device)",
    check=check,
)
