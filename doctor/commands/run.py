"""`run`: the user's own command, rehearsed on each target."""

from collections.abc import Sequence
from functools import partial

from ..collect.rehearsal.command import INTERRUPTED, Command, interpreter_of, rehearse_command
from ..collect.rehearsal.options import RehearsalOptions
from ..facts import Environment, Report, Target, Trace
from ..knowledge.backends import Device
from .examine import examine, recorded, unopened
from .pipeline import Collected, diagnose
from .rehearsing import is_examined, rehearsed
from .request import Progress, Request


def run(request: Request, command: Command, progress: Progress) -> Report:
    """After Ctrl-C, the targets that are left are not rehearsed."""
    return diagnose(request, progress, partial(_collect, request, command, progress))


def _collect(
    request: Request, command: Command, progress: Progress, devices: Sequence[Device]
) -> Collected:
    other = recorded(request)
    here = unopened(request.python or interpreter_of(command), progress)
    interrupted: list[Trace] = []

    def on_target(machine: Environment, target: Target, options: RehearsalOptions) -> list[Trace]:
        if interrupted:
            return interrupted
        timeout, judged = request.timeout, other or machine
        trace = rehearse_command(machine, target, command, timeout, progress, options, judged)
        if trace.failure and trace.failure.stage == INTERRUPTED:
            interrupted.append(Trace(command=command.words, failure=trace.failure))
        return [trace]

    found = rehearsed(request, progress, devices, here, other, on_target, needs_torch=False)
    traces = (trace for of_target in found.traces for trace in of_target)
    # A shell script can activate an environment of its own.
    used = next((trace.interpreter for trace in traces if trace.interpreter), None)
    if used and not (other or request.python or is_examined(used, here)):
        found = found._replace(environment=examine(request, used, found.devices, progress))
    return found.collected(request)
