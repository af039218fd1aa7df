"""The kernels that torch has for a GPU, and the CUDA libraries that run them."""

import re
from collections.abc import Iterator
from dataclasses import replace

from torchdoctor.advice.general import FLOAT16_BEFORE_AMPERE
from torchdoctor.facts import Finding, Fix
from torchdoctor.facts.sign import LogContext, Signs
from torchdoctor.knowledge import arches
from torchdoctor.knowledge.libraries import EXTENSIONS
from torchdoctor.rules.cuda.cuda_arch_missing import borrowed_kernels
from torchdoctor.rules.cuda.cuda_library_mismatch import OWN_WHEELS

from .causes import cause, guess, on
from .fixes import CLEAR_PATH, OLD_DRIVER, build_fix, extension_fault
from .memory import exhausted

SIGNS = Signs()
KERNEL_FAILED = r"(?i)kernel image|cublas|cudnn|CUDA error|HIP error|nvrtc|find an engine"


@SIGNS.on(
    r"with CUDA capability sm_?\d+ is not compatible|no longer supports this GPU"
    r"|which is of (?:cuda|compute) capability|requires CUDA_?VERSION >= \d+",
    loud=True,
    leads_to=KERNEL_FAILED,
)
def _warned_of_the_arch(case: LogContext, _: re.Match[str]) -> Iterator[Finding]:
    yield _no_kernels(case)


def _no_kernels(case: LogContext) -> Finding:
    gpu, build = on(case, "cuda").gpu, case.environment.torch
    fixes: list[Fix | str]
    if gpu and (gpu.capability or gpu.gfx):
        arch = gpu.gfx or (gpu.capability and arches.arch_name(gpu.capability))
        named = gpu.name + f" ({arch})" * (str(arch) not in gpu.name)
        fixes = [*(borrowed_kernels(build, gpu) if build else ()), build_fix(case)]
    else:
        named = "this GPU"
        title = "Find the build that has them, by running this on that machine"
        fixes = [Fix("command", title, "torchdoctor check --device cuda")]
    if case.says(r"\bHIP\b|hipError|rocBLAS") and not (build and build.arches):
        fixes.append(
            "Borrow a close relative's kernels with HSA_OVERRIDE_GFX_VERSION: 10.3.0 for gfx103x, "
            "11.0.0 for gfx11xx. AMD does not support that, but it often works"
        )
    message = f"This build of torch has no kernels for {named}."
    return cause("cuda-arch-missing", message, *fixes, packages=("torch",))


@SIGNS.on(
    r"no kernel image is available|invalid device function|NoBinaryForGpu|ARCH_?MISMATCH"
    r"|NO_?BINARY_?FOR_?GPU|NoKernelImageForDevice|rocBLAS error: Cannot read .{0,200}Tensile"
    r"|invalid value for --gpu-architecture"
)
def _no_kernel_image(case: LogContext, _: re.Match[str]) -> Iterator[Finding]:
    gpu, build = on(case, "cuda").gpu, case.environment.torch
    capability = gpu.capability if gpu else None
    served = (
        capability and build and arches.runs_as_cubin(build.arches or (), capability, build.cuda)
    )
    extension = next((name for name in case.packages[:2] if name in EXTENSIONS), None)
    if served or extension:
        fault = extension_fault(case, extension or "an extension", sure=bool(served))
        message = f"{extension or 'An extension'} is compiled without kernels for this GPU."
        arch = "Compile it with TORCH_CUDA_ARCH_LIST set to this GPU's capability"
        yield replace(fault, message=message, fixes=(*fault.fixes, Fix("advice", arch)))
    if not served:
        yield _no_kernels(case).doubted() if extension else _no_kernels(case)


SIGNS.suggests(
    r"device kernel image is invalid",
    OLD_DRIVER.doubted("The driver is older than the CUDA that compiled this kernel."),
    guess(
        "cuda-arch-missing",
        "The kernel was compiled for another GPU.",
        "Install the builds for this GPU",
    ),
)


@SIGNS.on(
    r"Unsupported gpu architecture '|Unknown CUDA arch \(|is not defined for option 'gpu-name'"
)
def _old_compiler(case: LogContext, _: re.Match[str]) -> Iterator[Finding]:
    yield cause(
        "cuda-arch-missing",
        "The CUDA compiler, or the torch that calls it, does not know this GPU's arch.",
        "Use a torch and a CUDA toolkit of one version, recent enough for this GPU",
    )


@SIGNS.on(
    r"cuDNN version (?:incompatib|mismatch)|CUDNN_?STATUS_?(?:SUBLIBRARY|VERSION_?MISMATCH)"
    r"|(?:Could not load (?:library|symbol)|Unable to load any of|Could not locate) "
    r"\W?(?:lib)?(?:cudnn|cublas|zlibwapi)|Cannot load symbol cu(?:dnn|blas)"
    r"|failed to open (?:lib)?nvrtc-builtins|Library (?:lib)?cublas\S{0,20} is not found",
    leads_to=KERNEL_FAILED,
)
def _other_library(case: LogContext, _: re.Match[str]) -> Iterator[Finding]:
    message = "The CUDA library that was found, if any, is not the one that its user was built for."
    windows = case.environment.platform.system == "Windows"
    path: Fix | str = "Take other copies of CUDA and cuDNN off PATH" if windows else CLEAR_PATH
    yield cause("cuda-library-mismatch", message, path, OWN_WHEELS, packages=("torch",))


@SIGNS.on(
    r"CU(?:BLAS|DNN|SOLVER|SPARSE)_?STATUS_?(?:NOT_?INITIALIZED|INTERNAL_?ERROR|EXECUTION_?FAILED"
    r"|INVALID_?VALUE|NOT_?SUPPORTED|MAPPING_?ERROR)|CUFFT_?INTERNAL_?ERROR"
    r"|unable to find (?:an engine to execute|a valid cuDNN algorithm)"
)
def _library_failed(case: LogContext, _: re.Match[str]) -> Iterator[Finding]:
    if case.says("non-contiguous"):
        return
    if case.mentions(r"Assertion .{0,200} failed\.|device-side assert triggered"):
        return  # a bad index has stopped the GPU, and every later call fails
    if case.says("CUDA_?R_?16BF") and case.says("NOT_?SUPPORTED"):
        yield guess("dtype-unsupported", "This GPU has no bfloat16.", FLOAT16_BEFORE_AMPERE)
    message = "The CUDA library that was loaded is not the one that torch was built for."
    mismatch = guess("cuda-library-mismatch", message, CLEAR_PATH, OWN_WHEELS, packages=("torch",))
    memory = exhausted(case).doubted("The GPU had no memory left for the library's workspace.")
    arch = _no_kernels(case).doubted()
    if case.says("valid cuDNN algorithm|STATUS_?INTERNAL"):
        yield from (memory, mismatch, arch)
    else:
        yield from (
            (mismatch, arch, memory) if case.says("EXECUTION|CUFFT") else (mismatch, memory, arch)
        )
