"""`cluster`: each rank judges its own machine, and rank 0 makes one report."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

from ..base.errors import UsageError
from ..collect.cluster.meeting import Meeting, meet
from ..collect.cluster.messages import Answers, Checkup, nodes_of
from ..collect.cluster.place import Place
from ..collect.machine.environment import read_environment
from ..collect.machine.imports import import_libraries
from ..collect.machine.probe import probe_torch
from ..engine.inputs import Facts
from ..facts import Environment, Report, Section, Skipped
from ..facts.lines import grouped
from ..facts.node import Node, hosts_of, named, ranks_of
from ..facts.wording import listed
from ..knowledge.backends import Device, best_device
from .pipeline import Collected, diagnose, machine_alone, planned
from .request import Request

_MOST_HOSTS = 4
_STATES = {"absent": "never arrived", "lost": "died on the way", "unheard": "not heard from"}


def attend(place: Place, request: Request, stop: threading.Event) -> Meeting:
    """Whatever is wrong with this machine is news for rank 0, and no reason to leave."""
    try:
        machine = read_environment(request.python)
    except UsageError as error:
        checkup = Checkup(problem=str(error), misused=True)
        return meet(place, None, checkup.as_json, request.timeout, stop)

    def check() -> dict[str, Any]:
        try:
            return check_machine(machine, place, request).as_json()
        except UsageError as error:
            return Checkup(problem=str(error), misused=True).as_json()
        except Exception as error:
            return Checkup(problem=f"Its check crashed: {type(error).__name__}: {error}").as_json()

    return meet(place, machine.interpreter.executable, check, request.timeout, stop)


def check_machine(machine: Environment, place: Place, request: Request) -> Checkup:
    """This rank's own machine, judged for its own GPU."""
    on_gpu = not request.devices or any(device.backend.is_numbered for device in request.devices)
    tried = {d.index for d in _devices(machine, place, request) if d.is_local_gpu(False)}
    machine = probe_torch(machine, request.timeout, tried or [_own_gpu(machine, place)] * on_gpu)
    machine = import_libraries(machine, False, request.timeout, lambda _: None)
    report = planned(request, machine_alone(request, machine, _devices(machine, place, request)))
    kernels = machine.probe.kernels if machine.probe else {}
    return Checkup(
        machine.imports_cleanly("torch"),
        next((index for index, problem in kernels.items() if problem is None), None),
        machine,
        tuple(Answers(part.findings, part.skipped, part.checked) for part in report.targets),
        report.plan,
    )


def _devices(machine: Environment, place: Place, request: Request) -> list[Device]:
    """A plain `cuda` is this rank's own GPU."""
    index = _own_gpu(machine, place)
    suffix = f":{index}" if index >= max(len(machine.gpus), 1) else ""
    asked = request.devices or [best_device(machine)]
    own = {d: Device(d.name + suffix, d.backend, index) for d in asked if d.name == d.backend.kind}
    return [own.get(device, device) if device.backend.is_numbered else device for device in asked]


def _own_gpu(machine: Environment, place: Place) -> int:
    # srun --gpus-per-task shows each task its own GPU alone, as number 0.
    bound = place.from_slurm or "CUDA_VISIBLE_DEVICES" in machine.variables
    return 0 if bound and len(machine.gpus) == 1 else place.local_rank


def report_of(meeting: Meeting, size: int, request: Request) -> Report:
    """Rank 0's one report on all that it heard."""
    nodes, checkups = nodes_of(meeting, size)
    machine = next((node.environment for node in nodes if node.environment), None)
    if machine is None and 0 in checkups and checkups[0].misused:
        raise UsageError(checkups[0].problem)
    machine = machine or read_environment(request.python)
    devices = request.devices or [best_device(machine)]
    plans = {checkup.plan for checkup in checkups.values() if checkup.plan}
    plan, gaps = plans.pop() if len(plans) == 1 else None, list(_gaps(nodes, meeting))
    facts = []
    for at, target in enumerate(request.targets(machine, devices)):
        own = {rank: c.answers[at] for rank, c in sorted(checkups.items()) if at < len(c.answers)}
        if plan is None:
            own = {rank: _with_own_commands(answers) for rank, answers in own.items()}
        facts.append(Facts(machine, target, nodes=nodes, by_rank=own, gaps=gaps))
    collected = Collected(machine, devices, facts, (_section(nodes),), plan=plan)
    return diagnose(request, lambda _: None, lambda _: collected)


def _with_own_commands(answers: Answers) -> Answers:
    """Where the ranks need different plans, each finding gives its own."""
    findings = (
        replace(found, fixes=tuple(replace(fix, is_plan=False) for fix in found.fixes))
        for found in answers.findings
    )
    return replace(answers, findings=tuple(findings))


def _gaps(nodes: Sequence[Node], meeting: Meeting) -> Iterator[Skipped]:
    """Apart from any rule, so that ignoring one cannot pass a machine that nobody saw."""
    if unseen := [node for node in nodes if node.environment is None]:
        cause = f" Rank 0 lost its line: {meeting.problem}" if meeting.problem else ""
        yield Skipped("cluster", f"No facts came from {named(unseen)}.{cause}", blocking=True)
    elif not all(node.all_reduce and node.all_reduce.lowest is not None for node in nodes):
        cause = meeting.problem or "not every rank could take part."
        yield Skipped("cluster", f"The all-reduce did not run to its end: {cause}", blocking=True)


def _section(nodes: Sequence[Node]) -> Section:
    groups = grouped(
        nodes, lambda n: (n.presence, n.all_reduce, *n.traits.items(), *sorted(n.versions.items()))
    )
    data = [
        {
            "ranks": [node.rank for node in group],
            "hosts": hosts_of(group),
            "presence": group[0].presence,
            **{trait.replace(" ", "_"): value for trait, value in group[0].traits.items()},
            "packages": group[0].versions,
            "all_reduce": group[0].all_reduce and asdict(group[0].all_reduce),
        }
        for group in groups
    ]
    rows = tuple((ranks_of(group), _described(group)) for group in groups)
    return Section("nodes", "nodes", rows, data)


def _described(group: Sequence[Node]) -> str:
    node, traits = group[0], group[0].traits
    words = [_STATES[node.presence]] if node.presence in _STATES else []
    if traits:
        words += [f"Python {traits['python']}", f"torch {traits.get('torch', 'missing')}"]
        if traits["gpu"] != "none":
            words += [f"{traits['gpu count']} x {traits['gpu']}", f"driver {traits['driver']}"]
        words.append(f"{len(node.versions)} packages")
    if (result := node.all_reduce) and result.lowest is not None:
        words.append(f"all-reduce over {result.backend} gave {result.lowest}")
    state, hosts = ", ".join(words) or "not checked", hosts_of(group)
    return f"{state} ({listed(hosts, _MOST_HOSTS)})" if hosts else state
