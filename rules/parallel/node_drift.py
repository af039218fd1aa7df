from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from torchdoctor.facts import Finding, Rule, Severity, Skipped
from torchdoctor.facts.lines import grouped
from torchdoctor.facts.node import Node, named, ranks_of
from torchdoctor.facts.wording import listed
from torchdoctor.rules.shared.findings import fault

ID = "node-drift"
_ADVICE = {
    "torch": "Install one build of torch on every node",
    "python": "Use one environment or container image on every node",
    "platform": "Keep the job to one kind of node",
    "driver": "Bring the nodes to one driver, or keep the job off the odd ones",
    "gpu": "Keep the job to one kind of GPU: the slowest and the smallest set the pace",
    "gpu count": "See with nvidia-smi whether a GPU has dropped out, or is hidden",
}
_INSTALLERS = ("pip", "uv", "wheel", "poetry", "conda", "mamba")  # training never imports them
_MOST_NAMED = 8
_Groups = list[list[Node]]


def _check(nodes: Sequence[Node]) -> Iterator[Finding | Skipped]:
    yield from _missing(nodes)
    seen = [node for node in nodes if node.environment]
    yield from _without_gpu(seen)
    for trait in _ADVICE:
        yield from _trait(trait, [node for node in seen if trait in node.traits])
    yield from _packages(seen)
    if all(node.presence == "present" for node in nodes):  # or its failure is only a symptom
        yield from _all_reduce(nodes)


def _missing(nodes: Sequence[Node]) -> Iterator[Finding]:
    if absent := [node for node in nodes if node.presence == "absent"]:
        advice = (
            "Read that rank's own output. Check that it was started, that torch imports there, "
            "and that it can reach MASTER_ADDR. If it is only slow, raise --timeout"
        )
        yield _finding("error", f"{named(absent)} never arrived.", absent, advice, "arrival")
    if lost := [node for node in nodes if node.presence == "lost"]:
        advice = "Read that rank's own output, and its node's kernel log for the OOM killer"
        yield _finding("error", f"{named(lost)} arrived, and then died.", lost, advice, "arrival")
    for group in grouped((node for node in nodes if node.problem), lambda node: node.problem):
        message = f"{named(group)} could not be examined: {group[0].problem}"
        yield _finding("error", message, group, _ADVICE["python"], "arrival")


def _without_gpu(nodes: Sequence[Node]) -> Iterator[Finding]:
    working = [n for n in nodes if n.environment and n.environment.imports_cleanly("torch")]
    lacking = [node for node in working if node.gpu is None]
    if lacking and (others := [node for node in working if node.gpu is not None]):
        message = f"{named(lacking)} cannot use a GPU, and {ranks_of(others)} can."
        advice = "Give every rank a GPU that works, or pass --device cpu for a job on CPUs"
        yield _finding("error", message, lacking, advice, "usable gpu")


def _trait(trait: str, nodes: Sequence[Node]) -> Iterator[Finding]:
    groups = _split(nodes, lambda node: node.traits[trait])
    # A node with no GPU has no driver and no count either, which is one difference.
    implied = trait in ("driver", "gpu count") and _same(
        groups, _split(nodes, lambda node: node.traits["gpu"] == "none")
    )
    if len(groups) < 2 or implied:
        return
    builds = (node.environment.torch for node in nodes if node.environment)
    releases_differ = trait == "torch" and len({build.minor for build in builds if build}) > 1
    values = {group[0].traits[trait]: group for group in groups}
    sides = "; ".join(f"{value} on {named(group)}" for value, group in values.items())
    name = {"python": "Python", "torch": "torch"}.get(trait, f"The {trait.replace('gpu', 'GPU')}")
    yield _finding(
        "error" if releases_differ else "warning",
        f"{name} differs between ranks: {sides}.",
        [node for group in groups[1:] for node in group],
        _ADVICE[trait],
        trait,
        values={value: _ranks(group) for value, group in values.items()},
    )


def _packages(nodes: Sequence[Node]) -> Iterator[Finding]:
    """One finding for each set of ranks that departs from what most ranks have."""
    versions = {node.rank: node.versions for node in nodes}
    departures: dict[int, dict[str, tuple[str | None, str | None]]] = {}
    for name in sorted({name for own in versions.values() for name in own} - {"torch"}):
        usual, *odd = _split(nodes, lambda node, name=name: versions[node.rank].get(name))
        for node in (node for group in odd for node in group):
            pair = versions[node.rank].get(name), versions[usual[0].rank].get(name)
            departures.setdefault(node.rank, {})[name] = pair
    odd_ones = (node for node in nodes if node.rank in departures)
    for group in grouped(odd_ones, lambda node: tuple(departures[node.rank].items())):
        own = departures[group[0].rank]
        names = sorted(own, key=lambda name: (name in _INSTALLERS, None in own[name]))
        told = [f"{n} {own[n][0] or 'missing'} (others: {own[n][1] or 'none'})" for n in names]
        yield _finding(
            "note" if names[0] in _INSTALLERS else "warning",
            f"packages differ on {named(group)}: {listed(told, _MOST_NAMED)}.",
            group,
            _ADVICE["python"],
            "packages",
            packages={name: {"found": own[name][0], "usual": own[name][1]} for name in names},
        )


def _all_reduce(nodes: Sequence[Node]) -> Iterator[Finding]:
    expected = len(nodes) * (len(nodes) + 1) // 2
    tried = [node for node in nodes if node.all_reduce]
    raised = any(node.all_reduce and node.all_reduce.error for node in tried)
    for group in grouped(tried, lambda node: node.all_reduce):
        result = group[0].all_reduce
        if result is None or result.lowest == result.highest == expected:
            continue
        variable = f"{result.backend.upper()}_SOCKET_IFNAME"
        advice = f"Check the network between the nodes, and name its interface in {variable}"
        advice += ". NCCL_DEBUG=INFO shows more" * (result.backend == "nccl")
        if result.error:
            fate = f"failed on {named(group)}: {result.error}"
        elif result.lowest is not None:
            fate = f"gave {result.lowest} to {result.highest} on {named(group)}, not {expected}."
            advice = "Take these nodes out of service, and have their memory and links tested"
        elif raised:
            continue  # they only waited for the ranks that failed
        else:
            fate = f"did not finish on {named(group)}."
        message = f"a small all-reduce over {result.backend} {fate}"
        yield _finding("error", message, group, advice, "all-reduce", backend=result.backend)


def _finding(
    severity: Severity, message: str, odd: list[Node], advice: str, differs: str, **evidence: Any
) -> Finding:
    message = message if differs == "torch" else message[0].upper() + message[1:]
    found = fault(ID, message, advice, differs=differs, ranks=_ranks(odd), **evidence)
    return replace(found, severity=severity)


def _split(nodes: Sequence[Node], key: Callable[..., Any]) -> _Groups:
    """The largest group first. Of equal ones, that with the lowest rank."""
    return sorted(grouped(nodes, key), key=lambda group: -len(group))


def _same(one: _Groups, other: _Groups) -> bool:
    return list(map(_ranks, one)) == list(map(_ranks, other))


def _ranks(group: list[Node]) -> list[int]:
    return sorted(node.rank for node in group)


RULE = Rule(
    ID,
    "A rank of a job differs from the others, is missing, or cannot join an all-reduce.",
    why="One odd node hangs or skews a whole job. A missing rank, a failed all-reduce, another "
    "minor release of torch and a rank with no GPU beside ranks with one are errors. Other "
    "differences in torch, Python, the driver, the GPUs and the packages often do no harm, and "
    "are warnings.",
    before="ranks 0-7   torch 2.8.0\nranks 8-15  torch 2.7.1",
    after="ranks 0-15  torch 2.8.0",
    check=_check,
    language="text",
)
