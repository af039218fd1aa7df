from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.machines import cuda_build, machine, package
from torchdoctor.agent.protocol.cluster import Gathered, Heard
from torchdoctor.collect.cluster.meeting import Meeting
from torchdoctor.collect.cluster.place import Place
from torchdoctor.collect.processes.agent_run import AgentRun
from torchdoctor.collect.processes.events import Stamped
from torchdoctor.collect.processes.watch import Ending
from torchdoctor.collect.targets import parse_device
from torchdoctor.commands import cluster
from torchdoctor.commands.request import Request
from torchdoctor.facts import Probe
from torchdoctor.facts.node import AllReduce, Node, ranks_of
from torchdoctor.rules.parallel.node_drift import RULE

BUILD = cuda_build("2.8.0+cu128", "12.8", "80 90")
PACKAGES = (package("einops", "0.8.0"), package("pip", "25.0"))
RIGHT = AllReduce("nccl", 10, 10)


def host(**facts):
    usual = dict(torch=BUILD, gpus=["a100"] * 2, packages=PACKAGES, driver="570.86")
    return machine(**usual | facts)


def job(**odd):
    """Four like ranks, but for what is given of rank 2."""
    nodes = [Node(r, "present", f"gpu{r // 2}", host(), r % 2, None, RIGHT) for r in range(4)]
    nodes[2] = replace(nodes[2], **odd)
    return nodes


def found(nodes):
    return [(f.severity, f.evidence["differs"], f.evidence["ranks"]) for f in RULE.check(nodes)]


def test_like_ranks_are_silent():
    assert found(job()) == []


@pytest.mark.parametrize(
    ("facts", "severity", "differs"),
    [
        (dict(torch=replace(BUILD, version="2.7.1+cu128")), "error", "torch"),
        (dict(torch=replace(BUILD, version="2.8.1+cu128")), "warning", "torch"),
        (dict(torch=replace(BUILD, version="2.8.0", cuda="12.6")), "warning", "torch"),
        (dict(driver="575.51"), "warning", "driver"),
        (dict(gpus=["h100"] * 2), "warning", "gpu"),
        (dict(gpus=["a100"]), "warning", "gpu count"),
        (dict(python="3.12"), "warning", "python"),
        (dict(packages=(package("einops", "0.7.0"), PACKAGES[1])), "warning", "packages"),
        (dict(packages=PACKAGES[1:]), "warning", "packages"),
        (dict(packages=(PACKAGES[0], package("pip", "24.0"))), "note", "packages"),
    ],
)
def test_each_difference_names_the_odd_rank(facts, severity, differs):
    assert found(job(environment=host(**facts))) == [(severity, differs, [2])]


def test_one_build_under_two_spellings_is_no_difference():
    assert found(job(environment=host(torch=replace(BUILD, version="2.8.0")))) == []


def test_rank_0_can_be_the_odd_one():
    nodes = job()
    nodes[0] = replace(nodes[0], environment=host(driver="575.51"))
    assert found(nodes) == [("warning", "driver", [0])]


def test_a_rank_with_no_gpu():
    nodes = job(environment=host(gpus=(), driver=None), gpu=None)
    assert found(nodes) == [("error", "usable gpu", [2]), ("warning", "gpu", [2])]


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (AllReduce("nccl", 9, 10), "gave 9 to 10 on rank 2 (gpu1), not 10"),
        (AllReduce("nccl", error="unhandled system error"), "failed on rank 2 (gpu1): unhandled"),
        (AllReduce("nccl"), "did not finish on rank 2"),
    ],
)
def test_an_all_reduce_that_goes_wrong(result, words):
    [finding] = RULE.check(job(all_reduce=result))
    assert finding.severity == "error"
    assert words in finding.message


def test_the_ranks_that_waited_for_a_dead_one_are_not_blamed():
    nodes = [replace(n, all_reduce=AllReduce("nccl", error="reset")) for n in job(presence="lost")]
    assert found(nodes) == [("error", "arrival", [2])]


@given(st.sets(st.integers(0, 40), min_size=1))
def test_spans_of_ranks_read_back(ranks):
    spans = [span.split("-") for span in ranks_of(map(Node, ranks)).split(" ", 1)[1].split(", ")]
    assert [r for s in spans for r in range(int(s[0]), int(s[-1]) + 1)] == sorted(ranks)
    assert len(spans) == sum(rank - 1 not in ranks for rank in ranks)


@pytest.fixture
def checkup(monkeypatch):
    """A rank's own check, with torch's answers for GPUs that are not here."""

    def probed(environment, _, indexes):
        count = len(environment.gpus)
        kernels = {index: None for index in indexes if index < count}
        return replace(environment, probe=Probe(cuda_devices=count, kernels=kernels))

    monkeypatch.setattr(cluster, "probe_torch", probed)

    def of(environment, local_rank, *devices, slurm=False):
        place = Place(0, 4, local_rank, "head", 1, from_slurm=slurm)
        return cluster.check_machine(environment, place, Request(list(map(parse_device, devices))))

    return of


def test_each_rank_takes_its_own_gpu(checkup):
    assert checkup(host(), 1).gpu == checkup(host(), 1, "cuda").gpu == 1
    assert checkup(host(gpus=["a100"]), 3, slurm=True).gpu == 0
    assert checkup(host(), 1, "cpu").gpu is None
    beyond = checkup(host(), 2)
    assert (beyond.gpu, [f.rule for f in beyond.answers[0].findings]) == (None, ["device-ordinal"])


def report_from(bodies, *events, **facts):
    heard = [
        Heard(kind, rank, body)
        for rank, facts in enumerate(bodies)
        for kind, body in (("hello", {"host": f"gpu{rank // 2}"}), ("facts", facts))
    ]
    run = AgentRun([Stamped(event) for event in (*heard, *events)], Ending(0, ""))
    return cluster.report_of(Meeting(None, run, None, **facts), 4, Request())


GATHERED = Gathered(lost=[])


def test_a_fault_of_one_node_is_said_once_with_its_ranks(checkup):
    broken = host(packages=(package("diffusers", "0.27.2"), package("huggingface-hub", "0.26.5")))
    machines = [host()] * 2 + [broken] * 2
    report = report_from([checkup(m, r % 2).as_json() for r, m in enumerate(machines)], GATHERED)
    [error] = [f for f in report.targets[0].findings if f.severity == "error"]
    assert (error.rule, error.evidence["ranks"]) == ("known-bad-version", [2, 3])
    assert error.message.startswith("On ranks 2-3 (gpu1): ")
    assert error.fixes[0].command == report.plan.command
    assert [group["ranks"] for group in report.sections[0].data] == [[0, 1], [2, 3]]


def test_nobody_is_blamed_when_rank_0_lost_its_line(checkup):
    report = report_from([checkup(host(), 0).as_json()] * 2)
    assert (report.verdict, report.targets[0].findings) == ("incomplete", ())


@pytest.mark.parametrize("events", [(), (GATHERED,)])
def test_a_rank_that_was_only_slow_is_not_named_with_the_dead_one(checkup, events):
    alive = {0: True, 1: True, 2: False, 3: True}
    report = report_from([checkup(host(), 0).as_json()] * 2, *events, alive=alive)
    assert [f.evidence["ranks"] for f in report.targets[0].findings] == [[2]]


def test_no_pass_without_the_all_reduce(checkup):
    assert report_from([checkup(host(), 0).as_json()] * 4, GATHERED).verdict == "incomplete"


def test_an_answer_that_cannot_be_read(checkup):
    report = report_from([checkup(host(), 0).as_json()] * 3 + [{"environment": 7}], GATHERED)
    assert [f.evidence["ranks"] for f in report.targets[0].findings] == [[3]]
