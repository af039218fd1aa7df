"""Adds the step on the real device to a virtual rehearsal."""

from collections.abc import Callable
from dataclasses import replace

from ...facts import RealStep, Target, Trace, seen
from .options import RehearsalOptions
from .traces import standing_in


def with_real_step(
    virtual: Trace, target: Target, options: RehearsalOptions, take_step: Callable[[], Trace]
) -> Trace:
    if not target.present or options.shapes_only:
        return virtual
    if target.kind == "cpu" and _ran_unaided(virtual):
        return replace(virtual, real=RealStep(virtual.phases))
    real = take_step()
    # A program can swallow its errors, so only a run that got as far disproves anything.
    fell_short = real.command and (real.failure or not set(virtual.phases) <= set(real.phases))
    step = RealStep(() if fell_short else real.phases, real.failure)
    return replace(standing_in(virtual, real), real=step)


def _ran_unaided(trace: Trace) -> bool:
    """On the CPU the kernels are real, so a run that needed no repair or stand-in was real."""
    harmless = trace.saw(seen.TrainedOn, seen.SourceLoaded, seen.TorchLoaded)
    repaired = trace.device_requests or len(harmless) < len(trace.incidents)
    return not (trace.failure or trace.not_rehearsed or repaired)
