"""Rehearses a program or a model, with or without --shapes-only."""

from tests.support.commands import inside
from tests.support.rehearsal import PYTHON, environment, target_for
from torchdoctor.collect.rehearsal.command import parse_command, rehearse_command
from torchdoctor.collect.rehearsal.model import rehearse
from torchdoctor.collect.rehearsal.model_request import parse_model_request
from torchdoctor.collect.rehearsal.options import RehearsalOptions

MIB = 2**20


def program_trace(path, device, *args, shapes_only=False, steps=None, launcher=(PYTHON,)):
    command = parse_command([*launcher, str(path), *map(str, args)], steps)
    options, here = RehearsalOptions("python", shapes_only=shapes_only), environment()
    with inside(path.parent):
        trace = rehearse_command(here, target_for(device), command, 900, _quiet, options, here)
    assert trace.failure is None, trace.failure
    return trace


def model_trace(model, device, *inputs, shapes_only=False):
    request, options = (
        parse_model_request(str(model), (), inputs),
        RehearsalOptions(shapes_only=shapes_only),
    )
    trace = rehearse(environment(), target_for(device), request, 900, _quiet, options)
    assert trace.failure is None, trace.failure
    return trace


def _quiet(_):
    pass


def by_gpu(trace):
    return {int(use.device.partition(":")[2]): use for use in trace.memory}
