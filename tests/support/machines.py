"""Machines as facts, for the rules that need no process."""

from packaging.version import Version

from torchdoctor.collect.recorded.pasted import read_pasted
from torchdoctor.collect.targets import parse_device, resolve_target
from torchdoctor.commands.pipeline import machine_alone, planned
from torchdoctor.commands.request import Request
from torchdoctor.engine.inputs import Facts
from torchdoctor.engine.judge import judge
from torchdoctor.engine.plugins import load_rules
from torchdoctor.facts import Environment, Interpreter, Package, Platform, Probe, TorchBuild
from torchdoctor.knowledge.backends import best_device
from torchdoctor.knowledge.builds import cuda_of
from torchdoctor.knowledge.gpus import find_gpu

RULES = load_rules()[0]
LINUX, WINDOWS = Platform("Linux", "x86_64"), Platform("Windows", "x86_64")
CPU_BUILD = TorchBuild("2.8.0+cpu")


def cuda_build(version, cuda, arches):
    listed = tuple(a if a.startswith("compute") else f"sm_{a}" for a in arches.split())
    return TorchBuild(version, cuda=cuda, arches=listed or None)


def mac(macos, machine="arm64", rosetta=False):
    return Platform("Darwin", machine, Version(macos), rosetta)


def package(name, version, *requires):
    return Package(name, Version(version), requires, (name.replace("-", "_"),))


def machine(
    torch=CPU_BUILD, platform=LINUX, gpus=(), packages=(), python="3.11", driver=None, **facts
):
    found = tuple(map(find_gpu, gpus))
    facts.setdefault("probe", torch and Probe(cuda_devices=len(found) if torch.cuda else 0))
    return Environment(
        Interpreter("python", Version(python), {"python_version": python, "sys_platform": "linux"}),
        platform,
        {item.name: item for item in packages},
        torch,
        found,
        driver and Version(driver),
        **facts,
    )


def diagnosis(environment, device, trace=None, torch=None, macos=None, local=False):
    versions = (text and Version(text) for text in (torch, macos))
    target = resolve_target(parse_device(device), environment, *versions, local)
    report = judge(RULES, Facts(environment, target, trace))
    assert not [skip for skip in report.skipped if "rule crashed" in skip.reason]
    return report


def loud(report):
    return [(f.severity, f.rule) for f in report.findings if f.severity != "note"]


def report_on(environment, request):
    devices = request.devices or [best_device(environment)]
    return planned(request, machine_alone(request, environment, devices))


def report_for(environment, *devices):
    """With the install plan."""
    report = report_on(environment, Request([parse_device(device) for device in devices]))
    assert not [s for part in report.targets for s in part.skipped if "rule crashed" in s.reason]
    return report


def pasted(
    pins,
    torch="2.5.1+cu124",
    gpu="NVIDIA A100-SXM4-40GB",
    driver="570.86.15",
    system="Ubuntu 22.04.4 LTS (x86_64)",
    python="3.11.9",
    toolkit="Could not collect",
):
    """A machine as collect_env prints it. A torch of None is one that does not import."""
    cuda = cuda_of(torch.partition("+")[2]) if torch else "N/A"
    return "\n".join(
        [
            "Collecting environment information...",
            f"PyTorch version: {torch or 'N/A'}",
            f"CUDA used to build PyTorch: {cuda}",
            "",
            f"OS: {system}",
            "GCC version: (Ubuntu 11.4.0-1ubuntu1~22.04) 11.4.0",
            f"Python version: {python} (main, Jun 10 2024, 10:00:00) [GCC 11.4.0] (64-bit runtime)",
            f"Is CUDA available: {bool(cuda and gpu) if torch else 'N/A'}",
            f"CUDA runtime version: {toolkit}",
            f"GPU models and configuration: {f'GPU 0: {gpu}' if gpu else 'No CUDA'}",
            f"Nvidia driver version: {driver if gpu else 'No CUDA'}",
            "",
            "Versions of relevant libraries:",
            *(f"[pip3] {pin}" for pin in pins.split()),
            "[conda] Could not collect",
        ]
    )


def recorded(pins, **facts):
    return read_pasted(pasted(pins, **facts), "machine.txt")
