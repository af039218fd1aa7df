from collections.abc import Iterator
from functools import partial

from torchdoctor.facts import Environment, Finding, OpUse, Rule, Skipped, Target, Trace
from torchdoctor.facts.lines import grouped, located
from torchdoctor.knowledge.backends import ACCELERATORS
from torchdoctor.knowledge.mps_limits import Limit
from torchdoctor.knowledge.torch_sources import FALLBACK, MISSING
from torchdoctor.rules.shared.conditions import CONDITIONS
from torchdoctor.rules.shared.findings import line_of, unless_caught
from torchdoctor.rules.shared.kernels import attention_without_back_end, half_ffts
from torchdoctor.rules.shared.limits import (
    judged_build,
    limit_finding,
    limits_in_force,
    limits_in_source,
    outside_tables,
    watched_for,
)
from torchdoctor.rules.shared.on_mps import NOT_REACHED, status_on_mps, steps_of

ID = "op-limit"


def check(environment: Environment, target: Target, trace: Trace) -> Iterator[Finding | Skipped]:
    yield from attention_without_back_end(ID, target, trace)
    yield from half_ffts(ID, trace)
    if skipped := outside_tables(ID, target):
        yield skipped
        return
    ops = [op for op in trace.ops if op.args and not op.tentative]
    for limit in limits_in_force(ID, target):
        hits = [op for op in ops if _meets(op, limit, target)]
        for op, *_ in grouped(hits, lambda op: line_of(*(step.site for step in steps_of(op)))):
            yield _finding(op, limit, environment, target, trace)
            if limit.rare:
                break


def _meets(op: OpUse, limit: Limit, target: Target) -> bool:
    if not {"*", op.base, op.base.rstrip("_")} & set(limit.ops):
        return False
    on_mps = op.is_call or status_on_mps(op, judged_build(target)) not in (
        MISSING,
        FALLBACK,
        NOT_REACHED,
    )
    return on_mps and CONDITIONS[limit.condition or "always"](op)


def _finding(
    op: OpUse, limit: Limit, environment: Environment, target: Target, trace: Trace
) -> Finding:
    shapes = ["x".join(map(str, t.shape)) for t in (*op.tensors[:1], op.output) if t]
    seen = f" Here {shapes[0]} becomes {shapes[-1]}." if limit.sized else ""
    guessed = limit.sized and trace.sizes_guessed
    finding = limit_finding(
        limit,
        f"{limit.message}.{seen}",
        environment,
        target,
        {"op": f"aten::{op.name}", "call": op.call, "shapes": shapes, "phase": op.phase},
        [limit.advice],
        doubt="The input's size was guessed: pass the real one with --input." if guessed else None,
    )
    if finding.raises:
        finding = unless_caught(finding, op.site, "RuntimeError", "NotImplementedError")
    return located(finding, *steps_of(op))


RULE = Rule(
    ID,
    "The op exists on the target, but fails or is silently wrong for these arguments.",
    why="Such limits depend on shapes, dtypes, the torch release and macOS, and "
    "PYTORCH_ENABLE_MPS_FALLBACK cures none of them. One that depends on a size which torchdoctor "
    "had to guess is a warning. On CUDA, a forced attention back end must suit the GPU.",
    before="x = F.adaptive_avg_pool2d(x, 7)   # x is 10 by 10",
    after="x = F.adaptive_avg_pool2d(x, 5)",
    check=check,
    check_source=partial(limits_in_source, ID),
    watches=partial(watched_for, ID),
    patcher="torchdoctor.rules.patches.ops:run_on_cpu",
    devices=ACCELERATORS,
)
