"""The way through `cluster`: each rank judges its own machine, and rank 0 makes one report."""

import inspect
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from ..base.errors import UsageError
from ..collect.cluster.meeting import Meeting, meet
from ..collect.cluster.messages import Answers, Checkup, nodes_of
from ..collect.cluster.place import Place
from ..collect.machine.environment import read_environment
from ..collect.machine.imports import import_libraries
from ..collect.machine.probe import probe_torch
from ..engine.judge import judge, load_rules
from ..facts import Environment, Finding, Report, Section, Skipped, TargetReport
from ..facts.finding import SEVERITIES
from ..facts.node import Node, hosts_of, named, ranks_of
from ..knowledge.backends import Device
from .pipeline import report_on
from .request import Request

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
    on_gpu = not request.devices or any(device.backend.is_numbered for device in request.devices)
    tried = {d.index for d in _devices(machine, place, request) if d.is_local_gpu(False)}
    machine = probe_torch(machine, request.timeout, tried or [_own_gpu(machine, place)] * on_gpu)
    machine = import_libraries(machine, False, request.timeout, lambda _: None)
    report = report_on(machine, replace(request, devices=_devices(machine, place, request)))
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
    return [
        Device(device.name + suffix, device.backend, index)
        if device.backend.is_numbered and device.name == device.backend.kind
        else device
        for device in request.with_devices_for(machine).devices
    ]


def _own_gpu(machine: Environment, place: Place) -> int:
    # srun --gpus-per-task shows each task its own GPU alone, as number 0.
    bound = place.from_slurm or "CUDA_VISIBLE_DEVICES" in machine.variables
    return 0 if bound and len(machine.gpus) == 1 else place.local_rank


def report_of(meeting: Meeting, size: int, request: Request) -> Report:
    nodes, checkups = nodes_of(meeting, size)
    machine = next((node.environment for node in nodes if node.environment), None)
    if machine is None:
        if 0 in checkups and checkups[0].misused:
            raise UsageError(checkups[0].problem)
        machine = read_environment(request.python)
    rules = [
        rule
        for rule in load_rules()[0]
        if request.policy.runs(rule.id) and "nodes" in inspect.signature(rule.check).parameters
    ]
    gaps = list(_gaps(nodes, meeting))
    plans = {checkup.plan for checkup in checkups.values() if checkup.plan}
    parts = []
    for at, target in enumerate(request.targets(machine)):
        whole = judge(rules, machine, target, None, request.fail_on, gaps, nodes)
        own = {rank: c.answers[at] for rank, c in sorted(checkups.items()) if at < len(c.answers)}
        parts.append(_merged(whole, own, nodes, {rule.id for rule in rules}, len(plans) == 1))
    plan = plans.pop() if len(plans) == 1 else None
    return Report(machine, tuple(parts), plan, (_section(nodes),))


def _gaps(nodes: Sequence[Node], meeting: Meeting) -> Iterator[Skipped]:
    """Apart from any rule, so that ignoring one cannot pass a machine that nobody saw."""
    if unseen := [node for node in nodes if node.environment is None]:
        cause = f" Rank 0 lost its line: {meeting.problem}" if meeting.problem else ""
        yield Skipped("cluster", f"No facts came from {named(unseen)}.{cause}", blocking=True)
    elif not all(node.all_reduce and node.all_reduce.lowest is not None for node in nodes):
        cause = meeting.problem or "not every rank could take part."
        yield Skipped("cluster", f"The all-reduce did not run to its end: {cause}", blocking=True)


def _merged(
    whole: TargetReport,
    own: Mapping[int, Answers],
    nodes: Sequence[Node],
    judged_here: set[str],
    one_plan: bool,
) -> TargetReport:
    """What several ranks found is said once."""
    alike: dict[tuple[object, ...], tuple[Finding, list[Node]]] = {}
    skips: dict[Skipped, list[Node]] = {}
    for rank, answers in own.items():
        for found in answers.findings:
            key = (found.rule, found.severity, found.message, *(f.command for f in found.fixes))
            alike.setdefault(key, (found, []))[1].append(nodes[rank])
        for skip in answers.skipped:
            if skip.rule not in judged_here and "--model" not in skip.reason:  # no such flag here
                skips.setdefault(skip, []).append(nodes[rank])
    findings = [
        replace(
            found,
            message=f"On {named(where)}: {found.message}",
            evidence={**found.evidence, "ranks": [node.rank for node in where]},
            fixes=tuple(replace(fix, is_plan=fix.is_plan and one_plan) for fix in found.fixes),
        )
        for found, where in alike.values()
    ]
    skipped = [
        replace(skip, reason=f"On {named(where)}: {skip.reason}") if len(where) < len(own) else skip
        for skip, where in skips.items()
    ]
    checked = dict.fromkeys(rule for answers in own.values() for rule in answers.checked)
    findings = sorted([*findings, *whole.findings], key=lambda f: SEVERITIES.index(f.severity))
    return replace(
        whole,
        findings=tuple(findings),
        skipped=(*whole.skipped, *skipped),
        checked=(*checked, *whole.checked),
    )


def _section(nodes: Sequence[Node]) -> Section:
    groups: dict[tuple[object, ...], list[Node]] = {}
    for node in nodes:
        key = (node.presence, node.all_reduce, *node.traits.items(), *sorted(node.versions.items()))
        groups.setdefault(key, []).append(node)
    data = [
        {
            "ranks": [node.rank for node in group],
            "hosts": hosts_of(group),
            "presence": group[0].presence,
            **{trait.replace(" ", "_"): value for trait, value in group[0].traits.items()},
            "packages": group[0].versions,
            "all_reduce": group[0].all_reduce and asdict(group[0].all_reduce),
        }
        for group in groups.values()
    ]
    rows = tuple((ranks_of(group), _described(group)) for group in groups.values())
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
    hosts = named(group).removeprefix(ranks_of(group))
    return (", ".join(words) or "not checked") + hosts
