"""Reads the examined machine, live or recorded."""

from collections.abc import Sequence

from ..collect.machine.environment import read_environment
from ..facts import Environment
from ..knowledge.backends import Device, best_device
from .request import Progress, Request


def examine(
    request: Request, python: str | None, devices: Sequence[Device], progress: Progress
) -> Environment:
    """With what importing torch and its libraries shows, unless that is forbidden."""
    environment = unopened(python, progress)
    if request.static:
        return environment
    return with_libraries(request, probed(request, environment, devices, progress), progress)


def unopened(python: str | None, progress: Progress) -> Environment:
    """From its files alone."""
    progress("Reading the environment")
    return read_environment(python)


def probed(
    request: Request, environment: Environment, devices: Sequence[Device], progress: Progress
) -> Environment:
    """With what torch says, and a small kernel run on each of its GPUs that is asked for."""
    from ..collect.machine.probe import probe_torch

    progress("Importing torch")
    asked = devices or [best_device(environment)]
    gpus = [device.index for device in asked if device.is_local_gpu(request.local)]
    return probe_torch(environment, request.timeout, gpus)


def with_libraries(request: Request, environment: Environment, progress: Progress) -> Environment:
    """With the libraries imported that only an import can judge, or all under --deep."""
    from ..collect.machine.imports import import_libraries

    return import_libraries(environment, request.deep, request.timeout, progress)


def recorded(request: Request) -> Environment | None:
    """The machine of --env."""
    if not (name := request.recorded):
        return None
    from ..base.text_file import read_text
    from ..collect.recorded.pasted import read_pasted
    from ..collect.recorded.snapshot import is_snapshot, read_snapshot

    text = read_text("--env", name)
    return read_snapshot(text, name) if is_snapshot(text) else read_pasted(text, name)
