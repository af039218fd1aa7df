from collections.abc import Iterator
from dataclasses import replace

from torchdoctor.advice.general import NAME_A_GPU
from torchdoctor.advice.torch_builds import cuda_build_fix
from torchdoctor.facts import Environment, Finding, Fix, Rule, Skipped, Target
from torchdoctor.facts.rule import Weighing
from torchdoctor.rules.shared.findings import fault

ID = "cuda-not-built"
ON_A_MAC = "CUDA was asked for, and no Mac has it. The GPU of a Mac is the device mps."
USE_MPS = Fix("advice", "Train on torch.device('mps'), and check it with --device mps")


def _check(environment: Environment, target: Target) -> Iterator[Finding | Skipped]:
    build, installed = target.torch, environment.torch
    if build is None:
        yield Skipped(ID, "torch is not installed.")
    elif build.cuda and target.gpu and target.gpu.gfx:
        message = (
            f"This machine has an AMD GPU ({target.gpu.gfx}), and torch {build.version} is built "
            "for NVIDIA's."
        )
        yield fault(ID, message, cuda_build_fix(environment, target), of="torch")
    elif build.cuda or build.hip:
        is_stand_in = installed and not installed.cuda and build.release == installed.release
        if installed and is_stand_in and target.virtual and not build.installed:
            message = (
                f"torch {installed.version} has no CUDA, so the same release's Linux build, "
                f"{build.version}, is judged for {target.name}."
            )
            yield Finding(ID, "note", "derived", message, evidence={"judged": build.version})
    elif not build.verified:
        reason = f"Which CUDA torch {build.version} is built for, if any, is not known."
        yield Skipped(ID, reason, blocking=not target.present)
    elif environment.platform.is_mac and not target.virtual:
        yield fault(ID, ON_A_MAC, USE_MPS, torch=build.version)
    else:
        fixes: list[Fix | str] = [cuda_build_fix(environment, target)]
        if not target.virtual and not environment.gpus and environment.lists_hardware:
            fixes.append(f"No NVIDIA GPU was found here either. {NAME_A_GPU}")
        message = f"CUDA was asked for, and torch {build.version} is built without it."
        finding = fault(ID, message, *fixes, of="torch", torch=build.version)
        yield finding if build.installed else replace(finding, confidence="derived")


RULE = Rule(
    ID,
    "CUDA is asked for, and this torch is built without it.",
    why="PyPI's wheels for Windows and macOS have no CUDA. On Windows and Linux the cure is a CUDA "
    "build. On a Mac there is none, and the cure is the device mps.",
    before="python -m pip install torch==2.8.0   # on Windows",
    after="python -m pip install torch==2.8.0+cu128 "
    "--extra-index-url https://download.pytorch.org/whl/cu128",
    check=_check,
    weighing=Weighing(is_of_the_whole=True),
    devices=("cuda",),
    language="console",
)
