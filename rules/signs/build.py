"""A torch that is absent or lacks the device, and NumPy's ABI."""

import re
from collections.abc import Iterator
from dataclasses import replace

from packaging.version import Version

from torchdoctor.advice.commands import install_fix
from torchdoctor.advice.general import FOLLOW_AN_INPUT
from torchdoctor.facts import Finding
from torchdoctor.facts.sign import LogContext, Signs
from torchdoctor.rules.build.cuda_not_built import ON_A_MAC, USE_MPS
from torchdoctor.rules.build.mps_unavailable import NATIVE_PYTHON, NO_SANDBOX
from torchdoctor.rules.shared.imports import NUMPY_ABI

from .causes import cause, guess, ran_without
from .driver import absent_gpu
from .fixes import HARDCODED, OLD_DRIVER, build_fix, fixes_of_import

SIGNS = Signs()


@SIGNS.on(r"No module named '?torch(?![\w.])|requires the PyTorch library but it was not found")
def _no_torch(case: LogContext, _: re.Match[str]) -> Iterator[Finding]:
    if case.mentions(r"pip-build-env|Getting requirements to build|Preparing metadata"):
        yield cause(
            "torch-missing",
            "This package imports torch while it is built, and pip builds it in isolation.",
            "Install torch first, and then the package with pip's --no-build-isolation",
        )
    else:
        yield cause(
            "torch-missing",
            "The interpreter that ran this has no torch.",
            "Activate the environment that you train in",
            install_fix("Install torch", case.environment, ["torch"], elsewhere=True),
        )


SIGNS.means(
    r"(?:No matching distribution found for|satisfies the requirement) torch(?![\w-])",
    "torch-missing",
    "The index has no such torch for this Python and platform.",
    "Use a 64-bit Python that this release has wheels for. On a Mac it must be an arm64 one",
    "For a +cu build, add --extra-index-url with PyTorch's index for that CUDA",
)


@SIGNS.on(
    r"Torch not compiled with CUDA|not linked with support for cuda|without ATen_?cuda library"
    r"|torch\._?C' has no attribute '_*cuda_?\w+'|type torch\.cuda\.\w+ not available"
    r"|Could not run 'aten::[\w.]+' with arguments from the 'CUDA' backend"
    r"|Cannot (?:get|initialize) .{0,40}without ATen_?cuda|package doesn't have NCCL built in"
)
def _without_cuda(case: LogContext, _: re.Match[str]) -> Iterator[Finding]:
    environment, hardcoded = case.environment, HARDCODED
    if case.says("NCCL"):
        yield cause(
            "device-hardcoded",
            "The code names the back end nccl, which only Linux builds with CUDA have.",
            'Pass backend="gloo" to init_process_group, or train in one process',
        )
    elif ran_without(case, "cuda"):
        yield hardcoded
    elif environment.platform.is_mac:
        on_mac = cause("cuda-not-built", ON_A_MAC, USE_MPS)
        # A program that was already on MPS has one line that is not.
        if case.ran(r"\.cuda\(|torch\.cuda\.\w+Tensor") or case.mentions(r"(?i)device\W+mps"):
            yield from (hardcoded, on_mac.doubted())
        else:
            yield from (on_mac, hardcoded.doubted())
    else:
        fixes = [build_fix(case)]
        if not environment.platform.system:
            fixes.append(replace(USE_MPS, title="On a Mac, train on torch.device('mps')"))
        message = "CUDA was asked for, and this torch is built without it."
        yield cause("cuda-not-built", message, *fixes, packages=("torch",))
        if not environment.gpus:
            yield hardcoded.doubted()


@SIGNS.on(r"Attempting to deserialize object on (?:a )?(?:CUDA|MPS) device but")
def _saved_on_a_gpu(case: LogContext, _: re.Match[str]) -> Iterator[Finding]:
    yield cause(
        "device-hardcoded",
        "The checkpoint names the device that it was saved from, which is not available here.",
        'Pass map_location="cpu" to torch.load, and move the model afterwards',
    )
    if not case.environment.platform.is_mac and case.says("CUDA device"):
        yield _cpu_build(case)


@SIGNS.on(
    r"Invalid CUDA '?-*device.{0,30}requested|CUDA unavailable, invalid device"
    r"|Torch is not able to use GPU|No supported gpu backend found|CUDAAccelerator can ?not run"
    r"|You requested gpu: .{0,60}only has: \[\]|GPUs? (?:were )?requested.{0,30}none are available"
    r"|(?:Error|Exception): (?:CUDA|GPU) (?:is )?(?:not |un)available|Error: No GPU found"
    r"|torch\.cuda\.is_?available\(\) should be True|ProcessGroupNCCL is only supported with GPUs"
    r"|mixed precision (?:requires a GPU|training .{0,80}can only be used on CUDA)"
    r"|Unsloth.{0,40}(?:No NVIDIA GPU|cannot find any torch accelerator)"
)
def _no_cuda(case: LogContext, _: re.Match[str]) -> Iterator[Finding]:
    """A library has asked torch, and says no more than that there is no CUDA."""
    build, count = case.environment.torch, case.says(r"device_?count\(\): ([1-9])")
    if count and case.says(r"is_?available\(\): True"):
        message = f"A GPU is asked for that is not among the {count[1]} that torch finds."
        yield cause("device-ordinal", message, "Use a GPU index that exists")
    elif case.environment.platform.is_mac:
        yield cause("cuda-not-built", ON_A_MAC, USE_MPS)
    elif build and build.verified and not (build.cuda or build.hip):
        message = f"CUDA was asked for, and torch {build.version} is built without it."
        yield cause("cuda-not-built", message, build_fix(case), packages=("torch",))
    else:
        if not (build and (build.cuda or build.hip)):
            yield _cpu_build(case)
        yield absent_gpu(case).doubted()
        yield OLD_DRIVER


def _cpu_build(case: LogContext) -> Finding:
    message = "This torch is built without CUDA, as PyPI's wheels for Windows are."
    return guess("cuda-not-built", message, build_fix(case), packages=("torch",))


@SIGNS.on(r"MPS backend is supported on MacOS (\d+\.\d+)")
def _macos_too_old(case: LogContext, found: re.Match[str]) -> Iterator[Finding]:
    stated = Version(found[1])
    # torch 2.5 needs macOS 13 and still says 12.3. The bounds are the table's minimum_macos.
    needed, older = ("13", "2.5") if stated.major < 14 else (str(stated.major), "2.9")
    fixes = [f"Update to macOS {needed} or newer"]
    title = "Use a torch that runs on an older macOS"
    back = install_fix(title, case.environment, [f"torch<{older}"], elsewhere=True)
    note = " torch 2.5 says 12.3, and needs 13." if stated.major < 13 else ""
    yield cause(
        "mps-unavailable", f"This macOS is too old for this torch's MPS.{note}", *fixes, back
    )
    yield guess("mps-unavailable", "torch cannot reach a Metal GPU, as in a sandbox.", NO_SANDBOX)


@SIGNS.on(
    r"not linked with support for mps|without (?:ATen_?mps library|MPS backend)"
    r"|at start of device string: mps|torch\.backends' has no attribute 'mps'"
    r"|MPS (?:backend |device )?(?:is )?not available(?!: False)|MPSAccelerator can ?not run"
    r"|Could not run 'aten::empty\w*(?:\.\w+)?' with arguments from the 'MPS' backend"
)
def _without_mps(case: LogContext, _: re.Match[str]) -> Iterator[Finding]:
    elsewhere = "MPS exists only on a Mac, and the code names it."
    hardcoded = cause("device-hardcoded", elsewhere, FOLLOW_AN_INPUT)
    if ran_without(case, "mps") or case.environment.platform.system in ("Linux", "Windows"):
        yield hardcoded
        yield guess("mps-unavailable", "This machine is not a Mac.", "Train on cuda or cpu here")
        return
    fix = install_fix("Install PyPI's Mac build", case.environment, ["torch>=2"], elsewhere=True)
    yield cause("mps-unavailable", "This torch is built without MPS.", fix, NATIVE_PYTHON)
    if not case.complaint.calls:
        yield hardcoded.doubted()


@SIGNS.on(
    r"Failed to initialize NumPy: (?:_?ARRAY_?API|module compiled|numpy\.core)|using NumPy 1\.x"
    r"|compiled against (?:API|ABI) version",
    loud=True,
    leads_to=r"(?i)numpy|expected np\.ndarray",
)
@SIGNS.on(
    rf"{NUMPY_ABI}|Numpy is not available|numpy\.(?:ndarray|ufunc) size changed"
    r"|Could not infer dtype of numpy\.(?:float|u?int)(?:32|64|8)"
    r"|expected np\.ndarray \(got numpy\.ndarray\)|No module named 'numpy\._core"
)
def _numpy_abi(case: LogContext, _: re.Match[str]) -> Iterator[Finding]:
    numpy = case.environment.packages.get("numpy")
    if case.mentions(r"Failed to initialize NumPy: No module named"):
        fix = install_fix("Install NumPy", case.environment, ["numpy"])
        yield cause("numpy-abi", "torch found no NumPy when it was imported.", fix)
    elif case.says(r"against API version|numpy\._core'|ndarray size") or (
        numpy and numpy.version.major < 2
    ):
        message = "A library or a pickle was made with a newer NumPy than the one installed."
        fix = install_fix("Use the last NumPy 1", case.environment, ["numpy>=1.26.4,<2"])
        yield cause("numpy-abi", message, fix)
    else:
        message = "torch or another library is compiled for NumPy 1, and NumPy 2 is installed."
        finding = cause("numpy-abi", message, *fixes_of_import(case, "numpy-abi", "numpy"))
        yield finding.doubted() if case.says("infer dtype") else finding
