"""Reads the examined machine, live or recorded."""

from ..collect.machine.environment import read_environment
from ..facts import Environment
from .request import Progress, Request


def examine(request: Request, progress: Progress, imports: bool = True) -> Environment:
    progress("Reading the environment")
    environment = read_environment(request.python)
    if request.static or not imports:
        return environment
    return with_libraries(probed(environment, request, progress), request, progress)


def probed(environment: Environment, request: Request, progress: Progress) -> Environment:
    from ..collect.machine.probe import probe_torch

    progress("Importing torch")
    devices = request.with_devices_for(environment).devices
    real = [d.index for d in devices if d.is_local_gpu(request.local)]
    return probe_torch(environment, request.timeout, real)


def with_libraries(environment: Environment, request: Request, progress: Progress) -> Environment:
    from ..collect.machine.imports import import_libraries

    return import_libraries(environment, request.deep, request.timeout, progress)


def read_recorded(name: str) -> Environment:
    from ..base.text_file import read_text
    from ..collect.recorded.pasted import read_pasted
    from ..collect.recorded.snapshot import is_snapshot, read_snapshot

    text = read_text("--env", name)
    return read_snapshot(text, name) if is_snapshot(text) else read_pasted(text, name)
