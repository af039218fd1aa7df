from collections.abc import Iterator

from torchdoctor.advice.torch_builds import cuda_build_fix
from torchdoctor.facts import Environment, Finding, Fix, Rule, Skipped, Target
from torchdoctor.facts.rule import Weighing

ID = "cuda-not-built"
ON_A_MAC = "CUDA was asked for, and no Mac has it. The GPU of a Mac is the device mps."
USE_MPS = Fix("advice", "Train on torch.device('mps'), and check it with --device mps")


def check(environment: Environment, target: Target) -> Iterator[Finding | Skipped]:
    build, installed = target.torch, environment.torch
    if build is None:
        yield Skipped(ID, "torch is not installed.")
    elif build.cuda and target.gpu and target.gpu.gfx:
        message = (
            f"This machine has an AMD GPU ({target.gpu.gfx}), and torch {build.version} is built "
            "for NVIDIA's."
        )
        yield Finding(
            ID,
            "error",
            "observed",
            message,
            fixes=(cuda_build_fix(environment, target),),
            packages=("torch",),
        )
    elif build.cuda or build.hip:
        if (
            target.virtual
            and installed
            and not installed.cuda
            and build.release == installed.release
            and not build.installed
        ):
            message = (
                f"torch {installed.version} has no CUDA, so the same release's Linux build, "
                f"{build.version}, is judged for {target.name}."
            )
            yield Finding(ID, "note", "derived", message, evidence={"judged": build.version})
    elif not build.verified:
        reason = f"Which CUDA torch {build.version} is built for, if any, is not known."
        yield Skipped(ID, reason, blocking=not target.present)
    elif environment.platform.is_mac and not target.virtual:
        yield Finding(
            ID,
            "error",
            "observed",
            ON_A_MAC,
            evidence={"torch": build.version},
            fixes=(USE_MPS,),
        )
    else:
        fixes = [cuda_build_fix(environment, target)]
        if not target.virtual and not environment.gpus and environment.lists_hardware:
            fixes.append(
                Fix(
                    "advice",
                    "No NVIDIA GPU was found here either. To judge another machine, "
                    "name its GPU: --device a100",
                )
            )
        yield Finding(
            ID,
            "error",
            "observed" if build.installed else "derived",
            f"CUDA was asked for, and torch {build.version} is built without it.",
            evidence={"torch": build.version},
            fixes=tuple(fixes),
            packages=("torch",),
        )


RULE = Rule(
    ID,
    "CUDA is asked for, and this torch is built without it.",
    why="PyPI's wheels for Windows and macOS have no CUDA. On Windows and Linux the cure is a CUDA "
    "build. On a Mac there is none, and the cure is the device mps.",
    before="python -m pip install torch==2.8.0   # on Windows",
    after="python -m pip install torch==2.8.0+cu128 "
    "--extra-index-url https://download.pytorch.org/whl/cu128",
    check=check,
    weighing=Weighing(is_of_the_whole=True),
    devices=("cuda",),
    language="console",
)
