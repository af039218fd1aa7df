"""What torch says of how it was built, where the target's build is not the installed one."""

from __future__ import annotations

import types
from typing import Any, Callable

import torch

from .... import sites
from ...shims import answer, replace
from ...state import State
from ...tags import CPU


def install(state: State) -> None:
    """A CPU target keeps its build, and so does a GPU's where that has CUDA."""
    spec, installed = state.spec, torch.version.cuda or getattr(torch.version, "hip", None)
    cudnn = (torch.backends.cudnn, torch.backends.cudnn.m)
    if state.kind == "cuda" and not installed:
        _show_to_programs(spec.cuda, _cudnn_number(spec.libraries.get("cudnn")))
        replace(torch.cuda, get_arch_list=lambda: list(spec.arches))
        if nccl := spec.libraries.get("nccl"):
            replace(torch.cuda.nccl, version=answer(nccl[:3]))
    elif state.kind not in ("cuda", CPU) and installed:
        torch.version.cuda = None
        replace(torch.backends.cuda, is_built=answer(False))
        replace(torch.cuda, get_arch_list=list)
        for module in cudnn:
            replace(module, is_available=answer(False), version=answer(None))
    for module in cudnn:  # or a CUDA build flattens RNN weights with cuDNN
        replace(module, is_acceptable=answer(False))


def _show_to_programs(cuda: str | None, cudnn: int | None) -> None:
    """torch itself must go on seeing the build that it is, or it calls what is not there."""

    def outside(value: Any, inside: Any) -> Callable[..., Any]:
        return lambda *_: inside if sites.owner_of(sites.caller()) == "torch" else value

    class Version(types.ModuleType):
        def __getattribute__(self, name: str) -> Any:
            real = super().__getattribute__(name)
            return outside(cuda, None)() if name == "cuda" and real is None else real

    torch.version.__class__ = Version
    replace(
        torch.backends.cuda,
        is_built=outside(True, False),
        is_flash_attention_available=outside(True, False),
    )
    for module in (torch.backends.cudnn, torch.backends.cudnn.m):
        replace(module, is_available=outside(True, False), version=outside(cudnn, None))


def _cudnn_number(version: tuple[int, ...] | None) -> int | None:
    """As CUDNN_VERSION counts, which gained a digit with cuDNN 9."""
    if not version:
        return None
    major, minor, patch = version[:3]
    return major * (10000 if major >= 9 else 1000) + minor * 100 + patch
