"""Rehearses a model on the virtual device, and on the real one where it is present."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from ...facts import Environment, Failure, Target, Trace
from ..processes.agent_run import AgentRun, run_agent
from ..processes.patched_sources import encoded, reading_served
from .model_request import ModelRequest, raise_if_misnamed
from .options import RehearsalOptions, describe_target, variables_for
from .real_step import with_real_step
from .traces import read_trace, with_guard


def rehearse(
    environment: Environment,
    target: Target,
    model: ModelRequest,
    timeout: float,
    progress: Callable[[str], None],
    options: RehearsalOptions = RehearsalOptions(),  # noqa: B008 - frozen
) -> Trace:
    if environment.torch is None or (environment.probe and environment.probe.failure):
        problem = "is not installed" if environment.torch is None else "cannot be imported"
        return Trace(failure=Failure("start", f"torch {problem} in the examined interpreter"))
    python, version = environment.interpreter.executable, environment.torch.version
    request = {
        "task": "rehearse",
        "model": asdict(model),
        "target": describe_target(target, options, environment),
        "served": encoded(options.served),
    }

    def attempt(virtual: bool, **more: Any) -> tuple[AgentRun, Trace]:
        with options.guard(insist=False) as guard, reading_served(options.served):
            variables = variables_for(target, environment, virtual)
            run = run_agent(
                python, {**request, "virtual": virtual, **more}, timeout, variables, guard
            )
            raise_if_misnamed(run)
            return run, with_guard(read_trace(run, version), run, guard)

    def real_step() -> Trace:
        progress(f"Taking a real step on {target.device}")
        chosen = run.last("inputs")
        return attempt(virtual=False, inputs=chosen and chosen["specs"])[1]

    progress(f"Rehearsing on a virtual {target.name}")
    run, trace = attempt(virtual=True)
    # A model that hung, or that needs another flag, would only do the same again.
    if run.ending.code is None or run.last("needs"):
        return trace
    return with_real_step(trace, target, options, real_step)
