"""Collects the facts of `check` and of `run`, importing torch as seldom as can be."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..collect.rehearsal.options import RehearsalOptions
from ..facts import Environment, Probe, Target, Trace, seen
from ..knowledge.backends import Device, backend_of
from .examine import examine, probed, read_recorded, with_libraries
from .request import Progress, Request

if TYPE_CHECKING:
    from ..collect.rehearsal.command import Command

Traces = Sequence[Sequence[Trace | None]]  # for each target, one for each model
# On this machine, for the judged one: rehearses on these targets.
Rehearsal = Callable[[Environment, Environment, Sequence[Target], RehearsalOptions], Traces]


class Case(NamedTuple):
    environment: Environment
    devices: Sequence[Device]
    traces: Traces
    rehearse: Callable[[RehearsalOptions], Traces]


def model_case(request: Request, progress: Progress) -> Case:
    other = read_recorded(request.recorded) if request.recorded else None
    here = None
    if request.model or not other:
        here = examine(request, progress, imports=not (request.model or request.requirements))
    if request.requirements:
        from ..collect.recorded.requirements import (
            with_requirements,  # its resolver is slow to import
        )

        other = with_requirements(other or here, request.requirements)  # type: ignore[arg-type]
    if here is None or request.model is None:
        environment = other or here
        assert environment
        devices = request.with_devices_for(environment).devices
        nothing = [[None] for _ in request.targets(environment)]
        return Case(environment, devices, nothing, lambda _: nothing)
    from ..collect.rehearsal.model import rehearse

    models = (request.model, *request.other_models)

    def rehearsal(
        here: Environment, _: Environment, targets: Sequence[Target], options: RehearsalOptions
    ) -> Traces:
        return [
            [rehearse(here, target, model, request.timeout, progress, options) for model in models]
            for target in targets
        ]

    case, here = _rehearsed(request, here, other, rehearsal, progress)
    if here.probe and here.probe.failure:  # which says why better than a crashed rehearsal
        return case._replace(traces=case.rehearse(request.options))
    return case


def command_case(request: Request, command: "Command", progress: Progress) -> Case:
    from ..collect.rehearsal.command import INTERRUPTED, interpreter_of, rehearse_command

    def rehearsal(
        here: Environment, judged: Environment, targets: Sequence[Target], options: RehearsalOptions
    ) -> Traces:
        traces: list[Trace] = []
        for target in targets:
            stop = traces[-1].failure if traces else None
            traces.append(
                Trace(command=command.words, failure=stop)
                if stop and stop.stage == INTERRUPTED
                else rehearse_command(
                    here, target, command, request.timeout, progress, options, judged
                )
            )
        return [[trace] for trace in traces]

    recorded = read_recorded(request.recorded) if request.recorded else None
    python = request.python or interpreter_of(command)
    here = examine(replace(request, python=python), progress, imports=False)
    case, here = _rehearsed(request, here, recorded, rehearsal, progress)
    # A shell script can activate an environment of its own.
    used = next((t.interpreter for ts in case.traces for t in ts if t and t.interpreter), None)
    if used and not (recorded or request.python or _is_examined(used, here)):
        own = replace(request, python=used, devices=case.devices)
        return case._replace(environment=examine(own, progress))
    return case


def _rehearsed(
    request: Request,
    here: Environment,
    other: Environment | None,
    rehearsal: Rehearsal,
    progress: Progress,
) -> tuple[Case, Environment]:
    """`other` is judged in place of this machine. Also gives this machine, probed."""
    from ..collect.machine.probe import with_build

    def rehearse(options: RehearsalOptions) -> Traces:
        # A step on this machine's device would not speak for another environment.
        targets = [replace(t, present=False) if other else t for t in chosen.targets(other or here)]
        return rehearsal(here, other or here, targets, options)

    rides_along = bool(here.torch and (other or not _opens_a_device(request, here)))
    unprobed = here
    here = replace(here, probe=Probe()) if rides_along else probed(here, request, progress)
    chosen = request.with_devices_for(other or here)
    traces = rehearse(request.options)
    if rides_along:
        loads = (i for ts in traces for t in ts if t for i in t.saw(seen.TorchLoaded))
        said = next((said for said in loads if _is_examined(said.executable, here)), None)
        if said:
            probe = Probe(mps_available=None if said.mps else False, numpy_works=said.numpy)
            here = replace(with_build(here, said), probe=probe)
        else:
            here = probed(unprobed, request, progress)
    if not other:
        here = with_libraries(here, request, progress)
    return Case(other or here, chosen.devices, traces, rehearse), here


def _opens_a_device(request: Request, here: Environment) -> bool:
    """If none has to be opened, the rehearsal's own import of torch tells the rest."""
    build = here.torch
    if build and not (build.cuda or build.hip or here.platform.is_mac):
        return False
    targets = request.targets(here)
    return not request.devices or not all(t.virtual or backend_of(t).is_host for t in targets)


def _is_examined(executable: str, here: Environment) -> bool:
    return Path(executable).parent == Path(here.interpreter.executable).parent
