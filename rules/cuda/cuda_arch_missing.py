import re
from collections.abc import Iterator
from dataclasses import replace

from torchdoctor.advice.torch_builds import cuda_build_fix
from torchdoctor.facts import (
    Environment,
    Finding,
    Fix,
    Gpu,
    Rule,
    Severity,
    Skipped,
    Target,
    TorchBuild,
)
from torchdoctor.knowledge import arches

ID = "cuda-arch-missing"
_NO_KERNEL = re.compile(r"no kernel image|invalid device function|NoBinaryForGpu|ARCH_MISMATCH")
_Fault = tuple[Severity, str]


def check(environment: Environment, target: Target) -> Iterator[Finding | Skipped]:
    build, gpu = target.torch, target.gpu
    if build is None or gpu is None or not (build.hip if gpu.gfx else build.cuda):
        yield Skipped(ID, "There is no GPU, or no known CUDA build, to compare.")
        return
    gpu = _as_overridden(gpu, environment)
    fault = _on_amd(build, gpu) if gpu.gfx else _on_nvidia(build, gpu)
    tried = environment.probe.kernels if environment.probe and target.present else {}
    if problem := kernel_problem_of_the_arch(environment, target):
        foreseen = (
            fault[1]
            if isinstance(fault, tuple)
            else f"torch {build.version} cannot run on {gpu.name}."
        )
        fault = "error", f"{foreseen} A small kernel fails: {problem}"
    elif tried.get(target.index, "not tried") is None:  # a real kernel overrules the tables
        fault = fault if isinstance(fault, tuple) and "PTX" in fault[1] else None
    if isinstance(fault, str):
        yield Skipped(ID, fault, blocking=not target.present)
    elif fault is None and not build.verified and target.index not in tried:
        yield Skipped(
            ID, f"torch {build.version} seems to serve {gpu.name}, by an unconfirmed list."
        )
    elif fault:
        arch = gpu.gfx or (gpu.capability and arches.arch_name(gpu.capability))
        seen = problem or (build.installed and build.arches and not build.catalogued)
        yield Finding(
            ID,
            fault[0],
            "observed" if seen else "derived",
            fault[1],
            evidence={
                "gpu": gpu.name,
                "arch": arch,
                "compiled_for": list(build.arches or ()),
                "cuda": build.cuda,
            },
            fixes=(*borrowed_kernels(build, gpu), cuda_build_fix(environment, target)),
            raises=True,
            packages=("torch",),
        )


def kernel_problem_of_the_arch(environment: Environment, target: Target) -> str | None:
    problem = (
        environment.probe.kernels.get(target.index)
        if environment.probe and target.present
        else None
    )
    gpu, build = target.gpu, target.torch
    if not (problem and gpu and build):
        return None
    # ROCm crashes where CUDA raises, and cuBLAS has words of its own.
    foreseen = isinstance(_on_amd(build, gpu) if gpu.gfx else _on_nvidia(build, gpu), tuple)
    return problem if foreseen or _NO_KERNEL.search(problem) else None


def _on_nvidia(build: TorchBuild, gpu: Gpu) -> _Fault | str | None:
    """A fault, or why there is no telling, or None."""
    if gpu.capability is None:
        return f"The capability of {gpu.name} is not known."
    arch, listed = arches.arch_name(gpu.capability), build.arches or ()
    subject = (
        f"torch {build.version} has no kernels for {gpu.name}{f' ({arch})' * (gpu.name != arch)}"
    )
    if arches.runs_as_cubin(listed, gpu.capability, build.cuda):
        return None
    if arches.runs_as_ptx(listed, gpu.capability):
        return "warning", (
            f"{subject}. The driver must compile them from PTX, which can take many minutes at "
            "first use, and libraries such as cuDNN may still fail."
        )
    if listed and build.verified:
        return (
            "error" if gpu.verified else "warning",
            f"{subject}. It is compiled for {' '.join(listed)}.",
        )
    if build.cuda and arches.toolkit_cannot_target(build.cuda, gpu.capability):
        return (
            "error" if gpu.verified else "warning",
            f"{subject}: CUDA {build.cuda} cannot target it.",
        )
    if listed:
        return "warning", f"{subject}, going by an unconfirmed list: {' '.join(listed)}."
    return f"The arches of torch {build.version} are not known."


def _on_amd(build: TorchBuild, gpu: Gpu) -> _Fault | str | None:
    if not build.arches:
        return f"The arches of torch {build.version} are not known."
    listed = [arch.partition(":")[0] for arch in build.arches]
    if gpu.gfx in listed or any("generic" in arch for arch in listed):
        return None
    message = (
        f"torch {build.version} has no kernels for {gpu.gfx}. It is compiled for "
        f"{' '.join(listed)}."
    )
    return "error" if build.verified else "warning", message


def _as_overridden(gpu: Gpu, environment: Environment) -> Gpu:
    value = re.fullmatch(
        r"(\d+)\.(\d+)\.(\d+)", environment.variables.get("HSA_OVERRIDE_GFX_VERSION", "")
    )
    return (
        replace(gpu, gfx=arches.gfx_name(*map(int, value.groups()))) if value and gpu.gfx else gpu
    )


def borrowed_kernels(build: TorchBuild, gpu: Gpu) -> Iterator[Fix]:
    if gpu.gfx and (value := arches.gfx_override(gpu.gfx, build.arches or ())):
        title = "Use the kernels of a close relative. AMD does not support that, but it often works"
        yield Fix("env", title, env={"HSA_OVERRIDE_GFX_VERSION": value})


RULE = Rule(
    ID,
    "This torch build has no kernels that the GPU can run.",
    why="Code for sm_XY runs on capability X.Y and on later minors of the same major: sm_80 serves "
    "an RTX 3090 (8.6), and sm_70 does not serve an A100 (8.0). PTX can be compiled for anything "
    'newer. Otherwise the first op fails with "no kernel image is available". '
    "ROCm code runs on its own gfx arch alone.",
    before="python -m pip install torch==2.6.0   # for an RTX 5090",
    after="python -m pip install torch==2.8.0",
    check=check,
    devices=("cuda",),
    language="console",
)
