"""torch.cuda.FloatTensor and its kin, and the default dtype and tensor type."""

from __future__ import annotations

from typing import Any

import torch

from ... import sites
from ...protocol.base import NOWHERE
from ..state import State
from . import replace

_TYPES = ("Float", "Double", "Half", "BFloat16", "Long", "Int", "Short", "Char", "Byte", "Bool")


def install(state: State) -> None:
    replace(torch.cuda, **{f"{name}Tensor": _cuda_type(f"{name}Tensor") for name in _TYPES})
    set_dtype = torch.set_default_dtype

    def set_default_dtype(dtype: Any) -> None:
        set_dtype(dtype)
        state.default_dtype_site = NOWHERE if dtype is torch.float32 else sites.here()

    def set_default_tensor_type(kind: Any) -> None:
        name = kind if isinstance(kind, str) else f"{kind.__module__}.{kind.__name__}"
        state.default_device = state.resolve("cuda") if ".cuda." in name else None
        set_default_dtype(getattr(torch, name.rpartition(".")[2]).dtype)

    torch.set_default_dtype = set_default_dtype
    torch.set_default_tensor_type = set_default_tensor_type


def _cuda_type(name: str) -> type:
    on_cpu = getattr(torch, name)

    class CudaType(type):
        def __call__(cls, *args: Any, device: Any = None) -> Any:
            is_tensor = args and isinstance(args[0], torch.Tensor)
            return (args[0] if is_tensor else on_cpu(*args)).to(device or "cuda", on_cpu.dtype)

        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, on_cpu) and value.is_cuda

    return CudaType(name, (), {"__module__": "torch.cuda", "dtype": on_cpu.dtype, "is_cuda": True})
