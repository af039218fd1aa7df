"""Rehearses a model on the virtual device, and on the real one where it is present."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ...facts import Environment, Failure, Target, Trace
from .model_request import ModelRequest
from .options import RehearsalOptions
from .sequence import rehearse_on, request_for
from .traces import read_trace


def rehearse(
    environment: Environment,
    target: Target,
    model: ModelRequest,
    timeout: float,
    progress: Callable[[str], None],
    options: RehearsalOptions = RehearsalOptions(),  # noqa: B008 - frozen
) -> Trace:
    """What stops the model is in the trace. Only a slip in a flag raises."""
    if environment.torch is None or (environment.probe and environment.probe.failure):
        problem = "is not installed" if environment.torch is None else "cannot be imported"
        message = f"torch {problem} in the examined interpreter"
        return Trace(failure=Failure("start", message, stopped="input"))
    request = replace(request_for(target, timeout, options, environment, environment), model=model)
    python = environment.interpreter.executable
    trace_of = partial(read_trace, torch_version=environment.torch.version)
    return rehearse_on(target, request, python, {}, options, progress, trace_of)
