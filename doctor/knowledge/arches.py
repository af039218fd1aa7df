"""NVIDIA's rules for which compiled code runs on which GPU."""

import re
from collections.abc import Iterable

from packaging.version import Version

Capability = tuple[int, int]

# Tegra chips take no machine code that was built for desktop GPUs, nor the other way round.
_TEGRA = {(5, 3), (6, 2), (7, 2), (8, 7), (10, 1)}
_ORIN, _ORIN_TAKES_DESKTOP_CODE_FROM = (8, 7), Version("13.2")
_RENAMED = {(10, 1): (11, 0)}
# From docs.nvidia.com/datacenter/tesla/drivers/cuda-toolkit-driver-and-architecture-matrix.html:
# the first toolkit for each major capability, and the oldest capability of each major toolkit.
_FIRST_TOOLKIT = {8: "11.0", 9: "11.8", 10: "12.8", 11: "12.8", 12: "12.8"}
_OLDEST_GPU = {11: (3, 5), 12: (5, 0), 13: (7, 5)}


def arch_name(capability: Capability) -> str:
    """As nvcc writes it: sm_86."""
    return f"sm_{capability[0]}{capability[1]}"


def runs_as_cubin(arches: Iterable[str], gpu: Capability, cuda: str | None = None) -> bool:
    """Whether one of these is machine code for the GPU. `cuda` matters only to Orin."""
    return any(_serves(arch, "sm", gpu, cuda) for arch in arches)


def runs_as_ptx(arches: Iterable[str], gpu: Capability) -> bool:
    """Whether the driver can compile one of these for the GPU."""
    return any(_serves(arch, "compute", gpu, None) for arch in arches)


def toolkit_cannot_target(cuda: str, gpu: Capability) -> bool:
    """Whether the GPU is too old or too new for any build with this CUDA."""
    toolkit = Version(cuda)
    oldest = _OLDEST_GPU.get(min(toolkit.major, max(_OLDEST_GPU)), (0, 0))
    return gpu < oldest or toolkit < Version(_FIRST_TOOLKIT.get(gpu[0], "0"))


def gfx_override(gfx: str, arches: Iterable[str]) -> str | None:
    """The HSA_OVERRIDE_GFX_VERSION under which an AMD GPU borrows its family's kernels."""
    for family, sibling, value in (("gfx103", "gfx1030", "10.3.0"), ("gfx11", "gfx1100", "11.0.0")):
        if gfx.startswith(family) and sibling in arches:
            return value
    return None


def gfx_name(major: int, minor: int, step: int) -> str:
    """As ROCm writes it: gfx90a."""
    return f"gfx{major}{minor:x}{step:x}"


def _serves(arch: str, prefix: str, gpu: Capability, cuda: str | None) -> bool:
    match = re.fullmatch(rf"{prefix}_(\d+)(\d)([af]?)", arch)
    if not match:
        return False
    code, suffix = (int(match[1]), int(match[2])), match[3]
    if _RENAMED.get(code, code) == _RENAMED.get(gpu, gpu):
        return True
    if suffix == "a":
        return False
    if prefix == "compute" and not suffix:
        return code <= gpu
    unified = gpu == _ORIN and cuda is not None and Version(cuda) >= _ORIN_TAKES_DESKTOP_CODE_FROM
    if (gpu in _TEGRA and not unified) or code in _TEGRA:
        return False
    return code[0] == gpu[0] and code[1] <= gpu[1]
