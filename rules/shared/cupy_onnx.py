"""CuPy and ONNX Runtime, which load a CUDA runtime that they do not bring."""

import re
from collections.abc import Iterator
from dataclasses import replace

from packaging.version import Version

from torchdoctor.advice.commands import install_fix, replace_fix
from torchdoctor.advice.torch_builds import serving_builds
from torchdoctor.facts import Environment, Finding, Fix, Package, Target
from torchdoctor.knowledge import arches
from torchdoctor.knowledge import packages as index
from torchdoctor.rules.shared.findings import misfit

ID = "cuda-library-mismatch"
_CUPY_TAKES_ANY_MINOR_FROM = Version("11.2")
_ONNX = "onnxruntime-gpu"


def neighbour_findings(environment: Environment, target: Target) -> Iterator[Finding]:
    """Each against the CUDA runtimes that it could find."""
    build = target.torch if target.virtual else environment.torch
    toolkit = environment.packages.get("cudatoolkit")
    found = [build and build.cuda, environment.system_cuda, toolkit and str(toolkit.version)]
    found += [
        str(p.version)
        for name, p in environment.packages.items()
        if name.startswith("nvidia-cuda-runtime")
    ]
    runtimes = [Version(version) for version in found if version]
    if target.kind != "cuda" or not runtimes:
        return
    wheels = [
        p for name, p in environment.packages.items() if re.fullmatch(r"cupy-cuda\d+x?", name)
    ]
    if wheels:
        yield from _cupy(wheels, runtimes, environment, target)
    if onnx := environment.packages.get(_ONNX):
        yield from _onnx(onnx, runtimes, environment)


def _warning(message: str, fix: Fix, package: Package, sign: str) -> Finding:
    return replace(
        misfit(ID, "warning", message, {package.name: package.version}, fix), import_error=sign
    )


def cupy_for(cuda: Version) -> str:
    """The name of CuPy's wheel for it."""
    return f"cupy-cuda{cuda.major}{'x' if cuda >= _CUPY_TAKES_ANY_MINOR_FROM else cuda.minor}"


def _cupy(
    wheels: list[Package], runtimes: list[Version], environment: Environment, target: Target
) -> Iterator[Finding]:
    capability = target.gpu.capability if target.gpu else None
    usable = [
        cuda
        for cuda in runtimes
        if not (capability and arches.toolkit_cannot_target(str(cuda), capability))
    ]
    if runtimes[0] not in usable and (choice := next(serving_builds(environment, [target]), None)):
        # torch must change, and its new CUDA decides.
        usable.insert(0, Version(choice[1].cuda or "0"))
    if not usable:
        return
    served = {
        name for cuda in usable for name in (cupy_for(cuda), f"cupy-cuda{cuda.major}{cuda.minor}")
    }
    first, names = wheels[0], [wheel.name for wheel in wheels]
    if len(wheels) > 1:
        message = f"{' and '.join(names)} write the same files."
    elif first.name in served or (environment.imports_cleanly(first.name) and environment.gpus):
        return
    else:
        message = (
            f"{first.name} is built for another CUDA than the "
            f"{usable[0].major}.{usable[0].minor} that it would get."
        )
    right = cupy_for(usable[0])
    again = [right] if right in names else []
    others = [name for name in names if name != right]
    fix = replace_fix(f"Keep {right} alone", environment, others, [] if again else [right], again)
    yield _warning(message, fix, first, "cupy|libcu|libnv")


def _onnx(onnx: Package, runtimes: list[Version], environment: Environment) -> Iterator[Finding]:
    if "onnxruntime" in environment.packages:
        message = f"onnxruntime and {_ONNX} write the same files, so the GPU may go unused."
        fix = replace_fix(f"Keep {_ONNX} alone", environment, ["onnxruntime"], reinstall=[_ONNX])
        yield _warning(message, fix, onnx, "onnxruntime")
        return
    release = index.release_of(_ONNX, onnx.version)
    own = onnx.cuda or (release.cuda if release else ())
    majors = [cuda.major for cuda in runtimes]
    if not own or Version(own[0]).major in majors:
        return
    fitting = [
        r.version
        for r in index.releases(_ONNX).values()
        if r.cuda and Version(r.cuda[0]).major == majors[0]
    ]
    fix = Fix("advice", f"Install a build of {_ONNX} for CUDA {majors[0]}")
    if fitting:
        line = f"{_ONNX}>={fitting[0]},<={fitting[-1]}"
        fix = install_fix(f"Install a release for CUDA {majors[0]}", environment, [line])
    message = (
        f"{_ONNX} {onnx.version} from PyPI loads CUDA {Version(own[0]).major}, and only CUDA "
        f"{majors[0]} is here. "
        "It falls back to the CPU."
    )
    yield _warning(message, fix, onnx, "libcu")
