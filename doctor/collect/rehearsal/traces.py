"""Builds a trace from what the agent wrote."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ...facts import (
    AutocastUse,
    DeviceRequest,
    DtypeUse,
    Invention,
    MemoryUse,
    Mismatch,
    NumpyUse,
    OpUse,
    Trace,
)
from ..processes.agent_run import AgentRun
from ..processes.events import decode, failure_of, incident_of

if TYPE_CHECKING:
    from ...guard import Guard


def read_trace(run: AgentRun, torch_version: str) -> Trace:
    def all_of(kind: Callable[..., Any], name: str) -> tuple[Any, ...]:
        return tuple(decode(kind, event) for event in run.of_kind(name))

    def texts(*names: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(event["text"] for name in names for event in run.of_kind(name)))

    inputs, coverage = run.last("inputs") or {}, run.last("coverage") or {}
    model, summaries, failure = run.last("model"), run.of_kind("summary"), failure_of(run)
    imported = sorted({name for summary in summaries for name in summary["imported"]})
    # A process tells of a device again as it fills, and several processes can use one in turn.
    uses = sorted(all_of(MemoryUse, "memory"), key=lambda use: use.peak)
    memory = {use.device: use for use in uses}
    counts = (event["count"] for event in run.of_kind("step"))
    return Trace(
        torch=torch_version,
        model=model["name"] if model else None,
        steps=max(counts, default=int("optimizer" in texts("phase"))),
        inputs=tuple(inputs.get("shown", ())),
        sizes_guessed=inputs.get("guessed", False),
        phases=texts("phase"),
        failure=failure,
        ops=all_of(OpUse, "op"),
        dtypes=all_of(DtypeUse, "dtype"),
        mismatches=all_of(Mismatch, "mismatch"),
        device_requests=all_of(DeviceRequest, "device_request"),
        numpy_uses=all_of(NumpyUse, "numpy"),
        autocasts=all_of(AutocastUse, "autocast"),
        incidents=tuple(map(incident_of, run.of_kind("incident"))),
        mps_fallback=run.last("mps_fallback") is not None,
        never_ran=tuple(coverage.get("never_ran", ())),
        never_ran_with_parameters=tuple(coverage.get("with_parameters", ())),
        omitted_inputs=tuple(coverage.get("omitted", ())),
        not_rehearsed=texts("not_rehearsed"),
        assumptions=texts("assumption", "cut"),
        imported=tuple(imported) if summaries and not failure else None,
        peak_memory_bytes=uses[-1].peak if uses else None,
        memory=tuple(memory[device] for device in sorted(memory)),
        shapes_only=run.last("shapes_only") is not None,
        inventions=all_of(Invention, "invented"),
    )


def with_guard(trace: Trace, run: AgentRun, guard: "Guard") -> Trace:
    trace = replace(trace, assumptions=(*trace.assumptions, guard.description))
    # An earlier denial may have been tolerated.
    failure, last_lines = trace.failure, "\n".join(run.output_tail.splitlines()[-3:])
    path = failure and (guard.denied_path(failure.message) or guard.denied_path(last_lines))
    if not (failure and path):
        return trace
    advice = (
        f"The write guard kept it from '{path}'. To let it write there, pass --allow-write with "
        "a folder that exists."
    )
    return replace(
        trace, failure=replace(failure, message=f"{failure.message.rstrip('.')}. {advice}")
    )


def standing_in(virtual: Trace, real: Trace) -> Trace:
    if not virtual.failure or real.failure:
        return virtual
    gap = f"The virtual device stopped ({virtual.failure}), so the real step stands in for it."
    return replace(real, ops=virtual.ops, not_rehearsed=(*real.not_rehearsed, gap))
