"""Binaries that do not load, and whose they are."""

import re
from collections.abc import Iterator

from packaging.version import Version

from torchdoctor.facts import Finding, Fix
from torchdoctor.facts.sign import LogContext, Signs
from torchdoctor.knowledge import companions
from torchdoctor.knowledge.libraries import EXTENSIONS, distribution_of, is_known
from torchdoctor.knowledge.nvidia_wheels import SHARING_FILES
from torchdoctor.rules.build.mps_unavailable import NATIVE_PYTHON
from torchdoctor.rules.cuda.cuda_library_mismatch import OWN_WHEELS
from torchdoctor.rules.shared.cupy_onnx import cupy_for

from .causes import cause
from .fixes import CLEAR_PATH, companion_fault, extension_fault, reinstall_torch

SIGNS = Signs()
_COMPANIONS = (*companions.COMPANIONS, "torchtext")
_NVIDIA = (
    r"cudnn|cublas|cudart|cusparse|cusolver|cufft|curand|cufile|cupti|nccl|nvjitlink|nvrtc"
    r"|nvshmem|nvToolsExt"
)
_OF_TORCH = (
    r"ZNK?(?:3c10|2at|5torch|6caffe2)|N(?:3c10|2at|5torch)|THPVariable|aoti_torch|lib(?:c10|torch)"
)


@SIGNS.on(
    r"undefined symbol|Symbol not found|cannot open shared object|DLL load failed"
    r"|WinError (?:12[67]|1114|193|182)\b|Library not loaded|incompatible architecture"
    r"|version .{1,30} not (?:found|defined in file)"
    r"|Could not (?:load this library|find module ')|Failed to load PyTorch C extensions"
    r"|No module named '?torch\._C|name '_C' is not defined|cannot enable executable stack"
    r"|static TLS block|not found in the system path|Failed to import CuPy"
    r"|CuPy (?:is not correctly installed|failed to load)|LoadLibrary failed with error 126"
)
def _does_not_load(case: LogContext, _: re.Match[str]) -> Iterator[Finding]:
    if case.says("dso_loader|Could not load dynamic library|Failed to load image"):
        return  # TensorFlow and torchvision say so in healthy runs
    owner, nvidia = owner_of(case), case.says(_NVIDIA)
    if owner in _COMPANIONS:
        yield companion_fault(case, owner)
    elif owner in ("cupy", "onnxruntime", "ctranslate2") and (
        nvidia or case.says("providers_cuda")
    ):
        yield _neighbour(case, owner)
    elif (
        owner in ("torch", "nvidia")
        or case.says(r"PyTorch C extensions|torch\._C\b")
        or (not owner and case.says("libmkl|libiomp|libomp"))
    ):
        yield from _torch_fails(case)
    elif owner in EXTENSIONS or case.says(_OF_TORCH) or case.says("importing _C:"):
        yield extension_fault(case, owner or "The extension")
    elif nvidia:
        message = f"{owner or 'The program'} needs a version of {nvidia[0]} that it does not find."
        advice = "Install the build of it that is for this machine's CUDA"
        yield cause("cuda-library-mismatch", message, advice, OWN_WHEELS)
        yield extension_fault(case, owner or "An extension", sure=False)


SIGNS.means(
    r"multiple CuPy packages are installed|Failed to create CUDAExecutionProvider",
    "cuda-library-mismatch",
    "CuPy or ONNX Runtime is there in a build for another CUDA, or in several.",
    "Uninstall every build of it, and install the one for the CUDA that torch uses",
    loud=True,
)


def owner_of(case: LogContext) -> str | None:
    """The package whose binary it is, by the path in the message or else by the frames."""
    if case.says("CuPy"):
        return "cupy"
    path = case.says(
        r"-packages[/\\]+([a-z_][\w-]{0,60})"
        r"|\b(?:lib)(torch(?:audio|text|vision)?|onnxruntime)[\w]{0,30}\.(?:so|pyd|dll"
        r"|dylib)(?!\S*: cannot open)"
    )
    named = distribution_of(path[1] or path[2]) if path else None
    # torch loads the binaries of others too, through torch.ops.load_library.
    callers = [name for name in case.packages if name != "torch" or not case.ran("load_library")]
    if named and (is_known(named) or named in ("nvidia", *_COMPANIONS) or not callers):
        return named
    return next(iter(callers), named)


def _neighbour(case: LogContext, owner: str) -> Finding:
    build = case.environment.torch
    advice = f"Install the build of {owner} for the CUDA that torch uses, and no other"
    if owner == "cupy":
        usual = "the one for torch's CUDA, such as cupy-cuda12x"
        right = cupy_for(Version(build.cuda)) if build and build.cuda else usual
        advice = f"Uninstall every cupy package, and install {right}"
    message = f"{owner} is built for another CUDA or cuDNN than the one that is there."
    return cause("cuda-library-mismatch", message, advice, packages=(owner,))


def _torch_fails(case: LogContext) -> Iterator[Finding]:
    fixes: list[Fix | str] = list(reinstall_torch(case))
    if case.says("incompatible architecture"):
        fixes.insert(0, NATIVE_PYTHON)
    elif case.says(r"WinError (?:126|1114)|DLL load"):
        fixes.insert(0, "Install Microsoft's newest Visual C++ Redistributable")
    elif case.says("static TLS|WinError 127"):
        fixes.insert(0, "Import torch before any other compiled library")
    elif case.says("GLIBC"):
        fixes.insert(0, "Use a newer system or libstdc++, or an older torch")
    elif case.says("C extensions"):
        fixes.insert(0, "Run from a folder that has no folder named torch")
    broken = cause(
        "torch-import-fails", "torch is installed, but does not load.", *fixes, packages=("torch",)
    )
    symbol = case.says(rf"undefined symbol: _*({_NVIDIA}|cuda|(?-i:cu(?=[A-Z])))")
    library = symbol or case.says(f"({_NVIDIA})")
    if library is None:
        yield broken
        return
    rule, name = "cuda-library-mismatch", re.sub("^cu(da)?$", "CUDA", library[1].lower())
    remedies: list[Fix | str] = [OWN_WHEELS]
    if not case.says("cannot open|not found in the system") and not case.says("WinError|DLL"):
        remedies.insert(0, CLEAR_PATH)
    if name in SHARING_FILES:
        remedies.insert(
            0,
            f"The wheels nvidia-{name}-cu11, nvidia-{name}-cu12 and nvidia-{name}-cu13 write the "
            "same files. Uninstall them all, and install only the one that torch pins",
        )
    message = f"torch finds no {name}, or another than the one that it was built with."
    yield cause(rule, message, *remedies, packages=("torch",))
    yield broken.doubted("torch's own files are incomplete.")
